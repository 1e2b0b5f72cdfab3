//! Rows added, removed and changed. One statement counts them, and hands over only a few.

use super::columns::{Shared, is_number};
use super::digests::day_of;
use super::floats::{close, is_float, tolerance_of};
use super::result::{
    ChangedColumn, CommonValue, Counts, RowChange, RowDiff, SAMPLES, Sample, TableDiff,
};
use super::sides::{Sides, count_at};
use super::unmatched::unmatched_rows;
use crate::error::Result;
use crate::sql::time::TimeRange;
use crate::warehouse::{Column, Dialect, Rows};

const LONGEST_VALUE: usize = 200;
const LONGEST_COMMON_VALUE: usize = 60;

/// In the SQL the columns are `v0`, `v1` and on, so that no name of the user's meets one of ours.
pub struct Matcher<'a> {
    sides: &'a Sides<'a>,
    dialect: &'a dyn Dialect,
    shared: &'a [Shared],
    /// Places in `shared`.
    key: &'a [usize],
    tolerance: f64,
}

impl<'a> Matcher<'a> {
    pub fn new(sides: &'a Sides<'a>) -> Self {
        let (dialect, tolerance) = (sides.dialect, sides.pair.rules.tolerance);
        Matcher { sides, dialect, shared: &sides.shared, key: &sides.key, tolerance }
    }

    /// A row for each day and kind of difference, and one for each sample. Its columns are the
    /// day, the kind, whether it is a sample, a count, how often each column changed, the values
    /// that all those rows have, and a sample's new values.
    pub fn sql(&self, times: &[TimeRange]) -> Result<String> {
        let changes = self.each(|at, column| {
            let (own, partner) = (self.name(at), format!("p{at}"));
            let is_same = match tolerance_of(column, self.tolerance) {
                Some(tolerance) => close(self.dialect, &own, &partner, tolerance),
                None => self.dialect.is_same(&own, &partner),
            };
            format!("sum(case when kind = 'changed' and not ({is_same}) then 1 else 0 end)")
        });
        let sample = |value: String, column: &Column| {
            // Not every type has a `max`, and Trino would print a float as 1.0E0.
            let value = match is_float(column) {
                true => value,
                false => self.dialect.as_text(&value, &column.data_type),
            };
            format!("max(case when example > 0 then {value} end)")
        };
        let common = |value: String, column: &Column| {
            let text = self.dialect.as_text(&value, &column.data_type);
            format!(
                "case when count({value}) = count(*) and min({text}) = max({text}) \
                 and (example > 0 or length(max({text})) <= {LONGEST_COMMON_VALUE}) \
                 then max({text}) end"
            )
        };
        let own = self.each(|at, column| match is_float(column) {
            true => sample(self.name(at), column),
            false => common(self.name(at), column),
        });
        let partners = self.each(|at, column| sample(format!("p{at}"), column));
        let place = format!("row_number() over (partition by kind order by {})", self.order());
        Ok(format!(
            "select on_day, kind, example, count(*),\n{changes},\n{own},\n{partners}\nfrom (\n\
             select differences.*, case when {place} <= {SAMPLES} then {place} else 0 end as example\n\
             from (\n{}\n) as differences where kind is not null\n\
             ) as sampled group by on_day, kind, example order by kind, example",
            self.differences(&self.unmatched(times)?)
        ))
    }

    /// Each unmatched row with its `kind`. A changed one has its new values in `p0`, `p1` and on.
    /// If it has changed its day, it is there once more, as `moved` on the day that it has left.
    fn differences(&self, unmatched: &str) -> String {
        let day = self.name(self.shared.len());
        let values = self.each(|at, _| self.name(at));
        if self.key.is_empty() {
            let partners = self.each(|at, _| format!("{} as p{at}", self.name(at)));
            return format!(
                "select {values}, {partners}, {day} as on_day,\n\
                 case backstitch_side when 1 then 'removed' else 'added' end as kind\n\
                 from (\n{unmatched}\n) as found"
            );
        }
        let key = self.key.iter().map(|&at| match is_float(&self.shared[at].column) {
            true => self.dialect.float_key(&self.name(at)),
            false => self.name(at),
        });
        let key = key.collect::<Vec<_>>().join(", ");
        // Rows that share a key are paired off in order.
        let pair = format!("over (partition by {key}, twin order by backstitch_side)");
        let has_stayed = self.dialect.is_same(&format!("lag({day}) {pair}"), &day);
        let partners = self.each(|at, _| format!("lead({}) {pair} as p{at}", self.name(at)));
        format!(
            "select {values},\n{partners},\n\
             case when lead(backstitch_side) {pair} = 2 then lead({day}) {pair}\n\
             when lag(backstitch_side) {pair} = 1 then lag({day}) {pair} else {day} end as on_day,\n\
             case when lead(backstitch_side) {pair} = 2 then 'changed'\n\
             when backstitch_side = 1 then 'removed'\n\
             when lag(backstitch_side) {pair} is null then 'added'\n\
             when not ({has_stayed}) then 'moved' end as kind from (\n\
             select found.*,\n\
             row_number() over (partition by {key}, backstitch_side order by {day}, {values}) as twin\n\
             from (\n{unmatched}\n) as found\n) as numbered"
        )
    }

    /// The rows that have no equal on the other side, with their day as a last column.
    fn unmatched(&self, times: &[TimeRange]) -> Result<String> {
        let rows = |side: usize| -> Result<String> {
            let values =
                self.each(|at, _| format!("{} as {}", self.shared[at].values[side], self.name(at)));
            let (day, name) =
                (self.sides.day_text(self.sides.day(side)), self.name(self.shared.len()));
            let from = self.sides.rows(side, times)?;
            Ok(format!("(select {values}, {day} as {name} from {from}) as shared"))
        };
        let types = self.shared.iter().map(|one| one.column.data_type.as_str()).chain(["text"]);
        let column =
            |(at, kind): (usize, &str)| Column { name: format!("v{at}"), data_type: kind.into() };
        let columns: Vec<_> = types.enumerate().map(column).collect();
        Ok(unmatched_rows(self.dialect, &rows(0)?, &rows(1)?, &columns, self.tolerance))
    }

    /// The key first, so that the same tables always give the same samples.
    fn order(&self) -> String {
        let others = (0..self.shared.len()).filter(|at| !self.key.contains(at));
        let places = self.key.iter().copied().chain(others);
        places.map(|at| self.name(at)).collect::<Vec<_>>().join(", ")
    }

    fn name(&self, at: usize) -> String {
        self.dialect.quote(&format!("v{at}"))
    }

    fn each(&self, part: impl Fn(usize, &Column) -> String) -> String {
        let parts = self.shared.iter().enumerate().map(|(at, one)| part(at, &one.column));
        parts.collect::<Vec<_>>().join(", ")
    }

    /// What `add` starts from.
    pub fn nothing_found(&self) -> RowDiff {
        let columns: Vec<_> = self.shared.iter().map(|one| one.column.name.clone()).collect();
        RowDiff {
            key: self.key.iter().map(|at| columns[*at].clone()).collect(),
            columns,
            ..RowDiff::default()
        }
    }

    pub fn add(&self, reply: &Rows, diff: &mut TableDiff) -> Result<()> {
        for row in &reply.rows {
            let text = |at: usize| row.get(at).and_then(Option::as_deref);
            let entry = diff.entry(day_of(text(0)));
            let change = match text(1) {
                Some("added") => RowChange::Added,
                Some("removed") => RowChange::Removed,
                Some("changed") => RowChange::Changed,
                _ => {
                    entry.moved_away += count_at(row, 3)?;
                    continue;
                }
            };
            let found = self.read(row, change)?;
            entry.counts += found.counts;
            diff.rows.add(found);
        }
        Ok(())
    }

    /// What one row of the reply says.
    fn read(&self, row: &[Option<String>], change: RowChange) -> Result<RowDiff> {
        const FIRST_COLUMN: usize = 4;
        let (width, rules) = (self.shared.len(), self.sides.pair.rules);
        let values = |block: usize| -> Vec<Option<String>> {
            let values = row.iter().skip(FIRST_COLUMN + block * width).take(width);
            values.map(|value| value.as_deref().map(shortened)).collect()
        };
        let (rows, none, own) = (count_at(row, 3)?, Counts::default(), Some(values(1)));
        let (counts, old, new) = match change {
            RowChange::Added => (Counts { added: rows, ..none }, None, own),
            RowChange::Removed => (Counts { removed: rows, ..none }, own, None),
            RowChange::Changed => (Counts { changed: rows, ..none }, own, Some(values(2))),
        };
        let mut found = RowDiff { counts, ..RowDiff::default() };
        for (at, Shared { column, .. }) in self.shared.iter().enumerate() {
            let (name, rows) = (column.name.clone(), count_at(row, FIRST_COLUMN + at)?);
            found.changed_columns.push(ChangedColumn {
                inputs: rules.inputs_of(&name),
                name,
                rows,
            });
        }
        if !rules.shows_values {
            return Ok(found);
        }
        found.samples.extend((count_at(row, 2)? > 0).then_some(Sample { old, new }));
        for (Shared { column, .. }, value) in self.shared.iter().zip(values(1)) {
            let value = value.filter(|value| value.chars().count() <= LONGEST_COMMON_VALUE);
            found.common_values.extend(value.filter(|_| !is_float(column)).map(|value| {
                let (column, is_text) = (column.name.clone(), !is_number(column));
                CommonValue { rows: change, column, value, is_text }
            }));
        }
        Ok(found)
    }
}

pub fn shortened(value: &str) -> String {
    match value.char_indices().nth(LONGEST_VALUE) {
        Some((at, _)) => format!("{}…", &value[..at]),
        None => value.to_owned(),
    }
}
