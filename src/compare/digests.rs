//! For each day of each side: its number of rows, a hash of them, and the sums of its amounts.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::columns::{find, is_decimal, is_number, names_an_id};
use super::floats::{coarse, tolerance_of};
use super::result::{TableDiff, Totals};
use super::sides::{Sides, count_at};
use crate::error::Result;
use crate::sql::time::TimeRange;
use crate::warehouse::{Column, Rows};

/// A number of rows, and their hash.
type Digest = (u64, Option<String>);

pub struct Digests<'a> {
    sides: &'a Sides<'a>,
    sums: Vec<Sum<'a>>,
    /// Of the old side and the new. The rows with no day may come in several groups.
    found: BTreeMap<Option<Date>, [Vec<Digest>; 2]>,
}

struct Sum<'a> {
    name: &'a str,
    /// On the old side and on the new, where it is a number.
    columns: [Option<&'a Column>; 2],
}

impl<'a> Digests<'a> {
    pub fn new(sides: &'a Sides<'a>) -> Self {
        let (dialect, [old, new]) = (sides.dialect, &sides.columns);
        let removed = old.iter().filter(|column| find(dialect, new, &column.name).is_none());
        let is_an_amount = |column: &&Column| {
            let is_in_key = sides.key.iter().any(|at| sides.shared[*at].column.name == column.name);
            !is_in_key
                && !names_an_id(&column.name)
                && sides.day_column().as_ref() != Some(&column.name)
        };
        let sums = new.iter().chain(removed).filter(is_an_amount).filter_map(|column| {
            let columns = [old, new]
                .map(|side| find(dialect, side, &column.name).filter(|found| is_number(found)));
            columns.iter().any(Option::is_some).then_some(Sum { name: &column.name, columns })
        });
        Digests { sides, sums: sums.collect(), found: BTreeMap::new() }
    }

    pub fn summed_columns(&self) -> Vec<String> {
        self.sums.iter().map(|sum| sum.name.to_owned()).collect()
    }

    /// One statement, so that it sees both sides at one moment.
    pub fn sql(&self, times: &[TimeRange]) -> Result<String> {
        Ok(format!("{}\nunion all\n{}", self.of_side(0, times)?, self.of_side(1, times)?))
    }

    fn of_side(&self, side: usize, times: &[TimeRange]) -> Result<String> {
        let (sides, dialect) = (self.sides, self.sides.dialect);
        let day = sides.day(side);
        let mut values = vec![format!("{} as on_day", day.unwrap_or("0"))];

        let mut hashed = Vec::new();
        for (value, data_type) in self.hashed_values(side) {
            let name = format!("v{}", hashed.len());
            values.push(format!("{value} as {}", dialect.quote(&name)));
            hashed.push(Column { name, data_type });
        }
        let hash = sides.engine.filter(|_| !hashed.is_empty()).map(|it| it.digest(&hashed));
        let hash = hash.unwrap_or_else(|| dialect.as_text("null", "text"));

        // Money is added up exactly. Whole numbers are added as floats, as their sum may overflow.
        let mut sums = String::new();
        for (at, sum) in self.sums.iter().enumerate() {
            let column = sum.columns[side];
            let value = column.map_or("null".into(), |column| dialect.quote(&column.name));
            let value =
                if column.is_some_and(is_decimal) { value } else { dialect.as_float(&value) };
            values.push(format!("{value} as s{at}"));
            sums += &format!(", {}", dialect.as_float(&format!("sum(s{at})")));
        }
        Ok(format!(
            "select {}, {side}, count(*), {hash}{sums} from (\nselect {} from {}\n) as digested{}",
            sides.day_text(day.and(Some("on_day"))),
            values.join(", "),
            sides.rows(side, times)?,
            day.map_or("", |_| " group by on_day"),
        ))
    }

    /// Each with its type.
    fn hashed_values(&self, side: usize) -> Vec<(String, String)> {
        let mut values = Vec::new();
        for shared in &self.sides.shared {
            let (value, data_type) = (&shared.hashed[side], &shared.hashed_type);
            match tolerance_of(&shared.column, self.sides.pair.rules.tolerance) {
                Some(tolerance) => {
                    let parts = coarse(&self.sides.dialect.as_float(value), tolerance);
                    values.extend(parts.into_iter().map(|part| (part, data_type.clone())));
                }
                None => values.push((value.clone(), data_type.clone())),
            }
        }
        values
    }

    pub fn add(&mut self, reply: &Rows, diff: &mut TableDiff) -> Result<()> {
        for row in &reply.rows {
            let text = |at: usize| row.get(at).and_then(Option::as_deref);
            let (is_new, rows) = (count_at(row, 1)? > 0, count_at(row, 2)?);
            if rows == 0 {
                continue;
            }
            let day = day_of(text(0));
            diff.has_odd_times |= day.is_none() && text(0).is_some();
            let sums = (0..self.sums.len()).map(|at| text(4 + at)?.parse().ok()).collect();
            let entry = diff.entry(day);
            if is_new { &mut entry.new } else { &mut entry.old }.add(Totals { rows, sums });
            let digests = &mut self.found.entry(day).or_default()[usize::from(is_new)];
            digests.push((rows, text(3).map(str::to_owned)));
            digests.sort();
        }
        Ok(())
    }

    /// The days that their digests do not show to be the same.
    pub fn suspect_days(&self) -> Vec<Option<Date>> {
        let is_same = |[old, new]: &[Vec<Digest>; 2]| {
            old == new && old.iter().all(|(_, hash)| hash.is_some())
        };
        self.found.iter().filter(|(_, sides)| !is_same(sides)).map(|(day, _)| *day).collect()
    }
}

/// A day as the engine spelled it. What is no date goes with NULL.
pub fn day_of(text: Option<&str>) -> Option<Date> {
    text?.parse().ok()
}
