//! Comparing two versions of a table inside the warehouse, with statements that only read.
//!
//! One statement takes a digest of each day of both sides. Rows are matched, by a second, only on
//! the days whose digests differ.

mod chunks;
mod columns;
mod common_values;
mod digests;
mod error;
mod floats;
mod pair;
mod result;
mod rows;
mod rules;
mod sides;
pub mod times;
mod tracer;
mod unmatched;

pub use self::columns::{compare as compare_columns, find, is_number};
use self::digests::Digests;
pub use self::error::CompareError;
use self::error::CompareResult;
pub use self::floats::{TOLERANCE, is_float};
pub use self::pair::{Pair, Side};
pub use self::result::*;
use self::rows::Matcher;
pub use self::rows::shortened;
pub use self::rules::{CompareSettings, Ignored, Rules, input_name};
use self::sides::Sides;
pub use self::tracer::{EARLIER, Tracer};
pub use self::unmatched::{comparable, unmatched_rows};
use crate::warehouse::{Connection, Warehouse};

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
