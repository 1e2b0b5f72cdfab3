//! Comparing two versions of a table inside the warehouse, with statements that only read.
//!
//! One statement takes a digest of each day of both sides. Rows are matched, by a second, only on
//! the days whose digests differ.

mod chunks;
mod columns;
mod common_values;
mod digests;
mod floats;
mod result;
mod rows;
mod rules;
mod sides;
pub mod times;
mod tracer;
mod unmatched;

pub use self::columns::{compare as compare_columns, find, is_number};
use self::digests::Digests;
pub use self::floats::{TOLERANCE, is_float};
pub use self::result::*;
use self::rows::Matcher;
pub use self::rows::shortened;
pub use self::rules::{CompareSettings, Ignored, Rules, input_name};
use self::sides::Sides;
pub use self::tracer::{EARLIER, Tracer};
pub use self::unmatched::{comparable, unmatched_rows};
use crate::error::{Error, Result};
use crate::sql::time::{TimeColumn, TimeRange};
use crate::warehouse::{Connection, Fault, SqlError, Warehouse};

pub struct Pair<'a> {
    pub model: String,
    pub old: Side<'a>,
    pub new: Side<'a>,
    /// Either side may hold it in another type.
    pub time: Option<TimeColumn>,
    /// The rows to compare.
    pub times: Vec<TimeRange>,
    pub rules: &'a Rules,
    /// Whether to read some days at a time if the engine finds all of them too much.
    pub may_split: bool,
}

pub struct Side<'a> {
    /// For people.
    pub label: String,
    /// A table's name, or a subquery in parentheses.
    pub sql: String,
    /// A cheaper subquery that has all the rows of some times, and perhaps others.
    pub cut: Option<&'a dyn Fn(TimeRange) -> Result<String>>,
}

impl Side<'_> {
    pub fn new(label: impl Into<String>, sql: impl Into<String>) -> Self {
        Side { label: label.into(), sql: sql.into(), cut: None }
    }
}

impl<'a> Pair<'a> {
    /// All rows of both sides.
    pub fn new(
        model: String,
        [old, new]: [Side<'a>; 2],
        time: Option<TimeColumn>,
        rules: &'a Rules,
    ) -> Self {
        Pair { model, old, new, time, times: vec![TimeRange::ALL], rules, may_split: true }
    }
}

#[derive(Debug)]
pub struct CompareError {
    pub error: Error,
    /// Set if the engine raised it.
    pub fault: Option<Fault>,
}

type CompareResult<T> = Result<T, CompareError>;

impl From<Error> for CompareError {
    fn from(error: Error) -> Self {
        CompareError { error, fault: None }
    }
}

impl From<SqlError> for CompareError {
    fn from(error: SqlError) -> Self {
        CompareError { fault: Some(error.fault), error: error.into() }
    }
}

impl From<CompareError> for Error {
    fn from(failure: CompareError) -> Self {
        failure.error
    }
}

pub fn compare(
    connection: &mut dyn Connection,
    warehouse: &Warehouse,
    pair: &Pair,
) -> CompareResult<TableDiff> {
    let sides = Sides::describe(connection, warehouse, pair)?;
    let (mut digests, matcher) = (Digests::new(&sides), Matcher::new(&sides));
    let mut diff = TableDiff {
        model: pair.model.clone(),
        old: pair.old.label.clone(),
        new: pair.new.label.clone(),
        ignored_columns: sides.ignored.clone(),
        day_column: sides.day_column(),
        summed_columns: digests.summed_columns(),
        rows: matcher.nothing_found(),
        ..columns::compare(sides.dialect, &sides.columns[0], &sides.columns[1])
    };

    diff.chunks = chunks::read(connection, &sides, &pair.times, |connection, times| {
        let reply = connection.query(&digests.sql(times)?)?;
        Ok(digests.add(&reply, &mut diff)?)
    })?;
    diff.old_rows = diff.days.iter().map(|day| day.old.rows).sum();
    diff.new_rows = diff.days.iter().map(|day| day.new.rows).sum();

    if sides.shared.is_empty() {
        count_without_columns(&mut diff, sides.shares_an_ignored_column);
        return Ok(diff);
    }
    let suspect = times::overlap(&diff.times_of(&digests.suspect_days()), &pair.times);
    if !suspect.is_empty() {
        let chunks = chunks::read(connection, &sides, &suspect, |connection, times| {
            let reply = connection.query(&matcher.sql(times)?)?;
            Ok(matcher.add(&reply, &mut diff)?)
        })?;
        diff.chunks = diff.chunks.max(chunks);
        diff.rows.changed_columns.retain(|column| column.rows > 0);
        common_values::keep_telling(connection, &sides, &mut diff.rows)?;
    }
    Ok(diff)
}

/// The one statement that `compare` sends if nothing differs.
pub fn digest_statement(
    connection: &mut dyn Connection,
    warehouse: &Warehouse,
    pair: &Pair,
) -> CompareResult<String> {
    Ok(Digests::new(&Sides::describe(connection, warehouse, pair)?).sql(&pair.times)?)
}

/// With no column to match them by, rows are either all alike or all different.
fn count_without_columns(diff: &mut TableDiff, are_alike: bool) {
    for day in &mut diff.days {
        let matched = if are_alike { day.old.rows.min(day.new.rows) } else { 0 };
        let (added, removed) = (day.new.rows - matched, day.old.rows - matched);
        day.counts = Counts { added, removed, changed: 0 };
        diff.rows.counts += day.counts;
    }
}

/// A count from the warehouse. One that cannot be read must not pass for "no difference".
fn count_at(row: &[Option<String>], at: usize) -> Result<u64> {
    let text = row.get(at).and_then(Option::as_deref).unwrap_or("NULL");
    text.parse().map_err(|_| Error::failed(format!("the warehouse gave `{text}` for a count")))
}
