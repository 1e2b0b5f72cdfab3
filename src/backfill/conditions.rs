//! Conditions that pick rows by their time or their key, in the engine's own spelling.

use super::ledger::{BUCKETS, Buckets, OutsideRows, Run};
use crate::sql::time::{TimeColumn, TimeRange};
pub use crate::warehouse::within;
use crate::warehouse::{Column, Dialect, Engine};
use crate::window::Span;

/// A table with no time column has all of its rows in any range.
pub fn within_any(
    dialect: &dyn Dialect,
    time: Option<&TimeColumn>,
    ranges: &[TimeRange],
) -> String {
    time.map_or("true".into(), |time| any(ranges.iter().map(|range| within(dialect, time, *range))))
}

pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    match &conditions.into_iter().collect::<Vec<_>>()[..] {
        [] => "false".into(),
        [only] => only.clone(),
        several => format!("(({}))", several.join(") or (")),
    }
}

/// Holds for just the rows for which `condition` does not.
pub fn not(condition: &str) -> String {
    format!("not coalesce({condition}, false)")
}

pub fn beside(range: Span, side: OutsideRows) -> TimeRange {
    match side {
        OutsideRows::Earlier => TimeRange { from: None, until: Some(range.from), with_nulls: true },
        OutsideRows::Later => TimeRange { from: Some(range.until), until: None, with_nulls: false },
    }
}

/// The rows on one side of the range of `run`, less those that have joined it.
pub fn outside(dialect: &dyn Dialect, time: &TimeColumn, run: &Run, side: OutsideRows) -> String {
    let Some(range) = run.range() else { return "false".into() };
    let joined: Vec<TimeRange> =
        run.extent().joined.into_iter().map(|span| run.times_of(span)).collect();
    match within(dialect, time, beside(range, side)) {
        all if joined.is_empty() => all,
        all => format!("{all} and {}", not(&within_any(dialect, Some(time), &joined))),
    }
}

pub fn in_buckets(engine: &dyn Engine, values: &[String], buckets: Buckets) -> String {
    let hash = engine.key_hash(values);
    match buckets {
        Buckets { first: 0, end } => format!("{hash} < {end}"),
        Buckets { first, end: BUCKETS } => format!("{hash} >= {first}"),
        Buckets { first, end } => format!("{hash} between {first} and {}", end - 1),
    }
}

/// The condition that a row of `table` has the `key` of a row of `others`. As in dbt, NULL matches nothing.
pub fn shares_key(dialect: &dyn Dialect, key: &[String], table: &str, others: &str) -> String {
    let same = |name: &String| format!("backstitch_other.{0} = {table}.{0}", dialect.quote(name));
    let same_key = key.iter().map(same).collect::<Vec<_>>().join(" and ");
    format!("exists (select 1 from {others} as backstitch_other where {same_key})")
}

pub fn names(dialect: &dyn Dialect, columns: &[Column]) -> String {
    columns.iter().map(|column| dialect.quote(&column.name)).collect::<Vec<_>>().join(", ")
}
