//! Checks for what the analysis cannot settle: rows that cutting or keeping may have doubled or lost.

use crate::backfill::conditions::shares_key;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::subquery;
use crate::warehouse::Fault;

/// How many values of `key` the rows after `from` have more than once. NULL is no value.
pub fn repeated(session: &mut Session, from: &str, key: &[String]) -> RunResult<u64> {
    let names: Vec<String> = key.iter().map(|name| session.engine.quote(name)).collect();
    let are_set: Vec<String> = names.iter().map(|name| format!("{name} is not null")).collect();
    let (names, are_set) = (names.join(", "), are_set.join(" and "));
    session.count_from(&format!(
        "(select 1 as one from {from} where {are_set} group by {names} having count(*) > 1) as repeated"
    ))
}

/// A query that can give other rows each time may repeat or miss one across its slices.
pub fn require_slices_to_fit(
    session: &mut Session,
    (shadow, rows): (&str, u64),
    one_shot: &str,
    key: Option<&[String]>,
) -> RunResult<()> {
    let one_shot = format!("{} as one_shot", subquery(one_shot));
    let expected = match session.count_from(&one_shot) {
        Err(failure) if failure.is(Fault::TooBig) => None,
        count => Some(count?),
    };
    let doubled = key.map(|key| repeated(session, shadow, key)).transpose()?;
    let problem = match (expected, doubled) {
        (Some(expected), _) if expected != rows => {
            format!("its slices have {rows} rows, and one query has {expected}")
        }
        (_, Some(doubled @ 1..)) => {
            format!("{doubled} values of its unique_key are in several slices")
        }
        (None, None) => "one query is too big to count, and it has no unique_key to check".into(),
        _ => return Ok(()),
    };
    Err(Error::refused(format!("the model can give other rows each time, and {problem}"))
        .hint("break the ties in its order by, and run this again with --restart")
        .into())
}

/// The shadow may repeat only as many keys as one query does.
pub fn require_no_doubled_keys(
    session: &mut Session,
    shadow: &str,
    one_shot: &str,
    key: &[String],
) -> RunResult<()> {
    let mut count = |from: &str| match repeated(session, from, key) {
        Err(failure) if failure.is(Fault::TooBig) => Ok(None),
        count => count.map(Some),
    };
    let Some(doubled @ 1..) = count(shadow)? else { return Ok(()) };
    match count(&format!("{} as one_shot", subquery(one_shot)))? {
        Some(right) if right < doubled => Err(RunError::start_over(format!(
            "{doubled} values of the unique_key are in the shadow twice, as the input has changed between chunks"
        ))),
        _ => Ok(()),
    }
}

/// A row whose time has moved out of the range is in neither the new rows nor those that stay.
/// `lost` are the live rows of that kind, and `elsewhere` the model's rows outside the range.
pub fn require_no_lost_rows(
    session: &mut Session,
    lost: &str,
    elsewhere: &str,
    key: &[String],
) -> RunResult<()> {
    if session.count_from(&format!("{lost} as lost"))? == 0 {
        return Ok(());
    }
    let is_lost = shares_key(session.engine, key, "model", lost);
    let rows = match session.count_from(&format!("{elsewhere} as model where {is_lost}")) {
        Ok(0) => return Ok(()),
        Ok(rows) => format!("{rows} rows have"),
        Err(failure) if failure.is(Fault::TooBig) => "some rows may have".into(),
        Err(failure) => return Err(failure),
    };
    Err(Error::refused(format!("{rows} moved out of the range, so the table would lose them"))
        .note("their time has changed since the table was built")
        .hint(MOVED_HINT)
        .into())
}

const MOVED_HINT: &str =
    "run the model with dbt first, widen the range, or rebuild it whole; then add --restart";

/// A row whose time has moved into the range is still there, in its old place, among the rows that stay.
pub fn require_no_moved_rows(
    session: &mut Session,
    new: &str,
    staying: &str,
    live: &str,
    key: &[String],
) -> RunResult<()> {
    let is_doubled = shares_key(session.engine, key, "fresh", staying);
    let doubled = session.count_from(&format!("{new} as fresh where {is_doubled}"))?;
    if doubled == 0 || repeated(session, live, key)? > 0 {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{doubled} rows of the range have the unique_key of rows outside it, so the table would have them twice"
    ))
    .note("their time has changed since the table was built")
    .hint(MOVED_HINT)
    .into())
}
