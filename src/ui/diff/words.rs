//! The sentences and tables of a diff, which every format shares.

use std::cmp::Reverse;

use super::series::{Measure, figure};
use crate::compare::{ChangedColumn, CommonValue, DayDiff, RowChange, RowDiff, TableDiff};
use crate::sql::literal;
use crate::ui::{DIM, count, number};

/// Sets off the user's own names and data, so that they stay text.
pub type Mark = fn(&str) -> String;

const WIDEST_SAMPLE: usize = 8;
const LONGEST_CELL: usize = 60;
const MOST_COLUMN_REMARKS: usize = 15;

pub struct Grid {
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Grid {
    pub fn aligned(&self) -> String {
        let lines = || [&self.head].into_iter().chain(&self.rows);
        let width = |at: usize| lines().map(|line| line[at].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.head.len()).map(width).collect();
        let line = |(at, cells): (usize, &Vec<String>)| {
            let cells = cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
            let style = if at == 0 { DIM } else { Default::default() };
            format!("    {style}{}{style:#}\n", cells.collect::<String>().trim_end())
        };
        lines().enumerate().map(line).collect()
    }
}

pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { '�' } else { c }).collect()
}

pub fn headline(diffs: &[TableDiff]) -> String {
    let different = diffs.iter().filter(|diff| !diff.is_same()).count() as u64;
    let all = diffs.len() as u64;
    match (different, all) {
        (_, 0) => "Nothing to compare.".into(),
        (0, _) => format!("No differences in {}.", count(all, "table")),
        (1, _) => format!("1 of {} differs.", count(all, "table")),
        _ => format!("{} of {} differ.", number(different), count(all, "table")),
    }
}

pub fn verdict(diff: &TableDiff) -> &'static str {
    match (diff.is_same(), diff.new_rows) {
        (false, _) => "different",
        (true, 0) => "both empty",
        (true, _) => "same",
    }
}

pub fn row_counts(diff: &TableDiff) -> String {
    before_and_after(Some(number(diff.old_rows)), Some(number(diff.new_rows)))
}

/// `3 of 90`, or nothing for a table without days.
pub fn differing_days(diff: &TableDiff) -> String {
    let differing = diff.dated().iter().filter(|day| day.differs()).count() as u64;
    match diff.dated().len() as u64 {
        0 => String::new(),
        all => format!("{} of {}", number(differing), number(all)),
    }
}

pub fn remarks(diff: &TableDiff, mark: Mark) -> Vec<String> {
    let mut lines = column_remarks(diff, mark);
    lines.extend(row_remarks(diff, mark));
    if diff.rows.counts.total() > 0 {
        lines.extend(day_remarks(diff, mark));
    }
    lines
}

pub fn row_remarks(diff: &TableDiff, mark: Mark) -> Vec<String> {
    let RowDiff { key, counts, changed_columns, .. } = &diff.rows;
    if counts.total() == 0 {
        return Vec::new();
    }
    let (added, removed) = (count(counts.added, "row"), number(counts.removed));
    let mut lines = vec![match &key[..] {
        [] => format!("{added} added, {removed} removed (no key, so a changed row is one of each)"),
        key => {
            let (changed, key) = (number(counts.changed), mark(&key.join(", ")));
            format!("{added} added, {removed} removed, {changed} changed, by {key}")
        }
    }];
    let changed = |ChangedColumn { name, rows, inputs }: &ChangedColumn| {
        let inputs: Vec<_> = inputs.iter().map(|input| mark(input)).collect();
        let origin = if inputs.is_empty() {
            String::new()
        } else {
            format!("; it comes from {}", inputs.join(", "))
        };
        format!("{} differs in {}{origin}", mark(name), count(*rows, "row"))
    };
    lines.extend(at_most_a_few(changed_columns.iter().map(changed).collect()));
    lines.extend(common_values(&diff.rows, mark));
    if diff.chunks > 1 && !key.is_empty() {
        lines.push(format!(
            "compared in {} chunks, so a row that moved may count as removed and added",
            diff.chunks
        ));
    }
    lines
}

/// `all 50,334 changed rows have country = 'JP'`
fn common_values(rows: &RowDiff, mark: Mark) -> impl Iterator<Item = String> {
    let condition = move |common: &CommonValue| {
        let value = if common.is_text { literal(&common.value) } else { common.value.clone() };
        mark(&format!("{} = {value}", common.column))
    };
    rows.common_values.chunk_by(|a, b| a.rows == b.rows).map(move |values| {
        let (change, conditions) =
            (values[0].rows, values.iter().map(condition).collect::<Vec<_>>());
        let kind = match change {
            RowChange::Added => "added",
            RowChange::Removed => "removed",
            RowChange::Changed => "changed",
        };
        let all = number(rows.counts.of(change));
        format!("all {all} {kind} rows have {}", conditions.join(" and "))
    })
}

pub fn column_remarks(diff: &TableDiff, mark: Mark) -> Vec<String> {
    let mut lines = Vec::new();
    for (verb, columns) in [("added", &diff.added_columns), ("removed", &diff.removed_columns)] {
        for column in columns {
            lines.push(format!(
                "column {} {verb} ({})",
                mark(&column.name),
                mark(&column.data_type)
            ));
        }
    }
    for column in &diff.retyped_columns {
        let [name, old, new] = [&column.name, &column.old, &column.new].map(|text| mark(text));
        lines.push(format!("column {name} was {old}, is {new}"));
    }
    let ignored = diff.ignored_columns.iter();
    lines.extend(ignored.map(|it| format!("column {} is left out: {}", mark(&it.name), it.reason)));
    at_most_a_few(lines)
}

fn at_most_a_few(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_COLUMN_REMARKS {
        let more = lines.drain(MOST_COLUMN_REMARKS..).count() as u64;
        lines.push(format!("… and {}", count(more, "more column")));
    }
    lines
}

fn day_remarks(diff: &TableDiff, mark: Mark) -> Vec<String> {
    let Some(column) = &diff.day_column else { return Vec::new() };
    let span = |test: fn(&DayDiff) -> bool| {
        let days: Vec<_> = diff.dated().iter().filter(|d| test(d)).filter_map(|d| d.day).collect();
        let (first, last) = (days.first()?, days.last()?);
        let span = if first == last { first.to_string() } else { format!("{first} to {last}") };
        Some((days.len() as u64, span))
    };
    let all = count(diff.dated().len() as u64, "day");
    let undated = diff.days.first().filter(|entry| entry.day.is_none() && entry.differs());
    let lines = [
        span(DayDiff::differs)
            .map(|(days, span)| format!("rows differ on {} of {all}: {span}", number(days))),
        span(|day| day.new.rows == 0)
            .map(|(days, span)| format!("no rows are left on {}: {span}", count(days, "day"))),
        undated.map(|_| format!("rows with no day in {} differ", mark(column))),
    ];
    lines.into_iter().flatten().collect()
}

pub fn value(value: &Option<String>, mark: Mark) -> String {
    match value.as_deref() {
        None => "NULL".into(),
        Some("") => "(empty)".into(),
        Some(text) if text.chars().count() > LONGEST_CELL => {
            mark(&text.chars().take(LONGEST_CELL).chain(['…']).collect::<String>())
        }
        Some(text) => mark(text),
    }
}

pub fn before_and_after(old: Option<String>, new: Option<String>) -> String {
    match (old, new) {
        (Some(old), Some(new)) if old != new => format!("{old} → {new}"),
        (old, new) => new.or(old).unwrap_or_default(),
    }
}

/// The `limit` days on which most rows differ, oldest first.
pub fn days(diff: &TableDiff, limit: usize, mark: Mark) -> Grid {
    let days = diff.days.iter().filter(|day| day.differs() && diff.day_column.is_some());
    let mut days: Vec<_> = days.collect();
    days.sort_by_key(|day| Reverse(day.counts.total()));
    days.truncate(limit);
    days.sort_by_key(|day| day.day);
    let measures: Vec<_> = Measure::worth_showing(diff).take(4).collect();
    let row = |day: &DayDiff| {
        let name = day.day.map_or("no day".into(), |day| day.to_string());
        let counts = [day.counts.added, day.counts.removed, day.counts.changed].map(number);
        let totals = measures.iter().map(|measure| {
            let [old, new] = measure.on(day).map(figure);
            before_and_after(Some(old), Some(new))
        });
        [name].into_iter().chain(counts).chain(totals).collect()
    };
    let head = ["day", "added", "removed", "changed"].map(str::to_owned).into_iter();
    let head = head.chain(measures.iter().map(|measure| measure.label(diff, mark)));
    Grid { head: head.collect(), rows: days.into_iter().map(row).collect() }
}

pub fn samples(rows: &RowDiff, mark: Mark) -> Grid {
    let mut shown: Vec<usize> = (0..rows.columns.len()).collect();
    shown.sort_by_key(|at| {
        let name = &rows.columns[*at];
        (!rows.key.contains(name), !rows.changed_columns.iter().any(|column| column.name == *name))
    });
    shown.truncate(WIDEST_SAMPLE);
    shown.sort();
    let lines = rows.samples.iter().map(|sample| {
        let kind = match (&sample.old, &sample.new) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let cells = shown.iter().map(|at| {
            let cell = |side: &Option<Vec<_>>| Some(value(side.as_ref()?.get(*at)?, mark));
            before_and_after(cell(&sample.old), cell(&sample.new))
        });
        [kind.to_owned()].into_iter().chain(cells).collect()
    });
    let names = shown.iter().map(|at| mark(&rows.columns[*at]));
    Grid { head: ["sample".to_owned()].into_iter().chain(names).collect(), rows: lines.collect() }
}

impl Measure {
    pub fn label(self, diff: &TableDiff, mark: Mark) -> String {
        match self {
            Measure::Rows => "rows".into(),
            Measure::Sum(at) => format!("sum of {}", mark(&diff.summed_columns[at])),
        }
    }
}
