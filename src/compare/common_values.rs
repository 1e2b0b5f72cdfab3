//! Where the differences lie: a value that all the added, removed or changed rows have.

use super::RowChange;
use super::error::CompareResult;
use super::result::{CommonValue, RowDiff};
use super::sides::Sides;
use crate::warehouse::{Connection, Fault};

/// Fewer rows than this have much in common by chance.
const FEWEST_ROWS: u64 = 3;
const MOST_OF_A_KIND: usize = 3;
/// Each costs a query, which ends at the first row that has another value.
const MOST_TRIED: usize = 12;

/// Leaves out the values that say nothing: those of few rows, and those that every row has.
pub fn keep_telling(
    connection: &mut dyn Connection,
    sides: &Sides,
    diff: &mut RowDiff,
) -> CompareResult<()> {
    let mut candidates = std::mem::take(&mut diff.common_values);
    candidates.retain(|common| {
        let has_changed = common.rows == RowChange::Changed
            && diff.changed_columns.iter().any(|column| column.name == common.column);
        diff.counts.of(common.rows) >= FEWEST_ROWS
            && !has_changed
            && sides.day_column().as_ref() != Some(&common.column)
    });
    candidates.sort_by_key(|common| common.rows);
    for common in candidates.into_iter().take(MOST_TRIED) {
        let kept = diff.common_values.iter().filter(|kept| kept.rows == common.rows).count();
        if kept < MOST_OF_A_KIND && has_other_values(connection, sides, &common)? {
            diff.common_values.push(common);
        }
    }
    Ok(())
}

fn has_other_values(
    connection: &mut dyn Connection,
    sides: &Sides,
    common: &CommonValue,
) -> CompareResult<bool> {
    let Some(shared) = sides.shared.iter().find(|shared| shared.column.name == common.column)
    else {
        return Ok(false);
    };
    let query = format!(
        "select 1 from (select {} as own_value from {}) as others \
         where own_value is null or own_value <> {} limit 1",
        sides.dialect.as_text(&shared.values[0], &shared.column.data_type),
        sides.rows(0, &sides.pair.times)?,
        sides.dialect.literal(&common.value),
    );
    match connection.query(&query) {
        Err(error) if error.fault == Fault::TooBig => Ok(false),
        reply => Ok(!reply?.rows.is_empty()),
    }
}
