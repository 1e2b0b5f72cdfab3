//! Reading both sides at once or, if the engine finds that too big, some days at a time.

use jiff::civil::Date;

use super::error::CompareResult;
use super::sides::Sides;
use super::{CompareError, times};
use crate::sql::time::TimeRange;
use crate::warehouse::{Connection, Fault};

/// Calls `read` for chunks that hold each row of `times` once, and returns how many there were.
pub fn read(
    connection: &mut dyn Connection,
    sides: &Sides,
    times: &[TimeRange],
    mut read: impl FnMut(&mut dyn Connection, &[TimeRange]) -> CompareResult<()>,
) -> CompareResult<usize> {
    let may_split = sides.pair.may_split && sides.day_column().is_some();
    let refusal = match read(connection, times) {
        Err(failure) if is_too_big(&failure) && may_split => failure,
        whole => return whole.map(|()| 1).map_err(|failure| explained(sides, failure)),
    };
    let days = days(connection, sides, times).map_err(|failure| explained(sides, failure))?;
    if days.len() < 2 {
        return Err(explained(sides, refusal));
    }
    let (mut chunks, mut start, mut length) = (0, 0, days.len().div_ceil(2));
    while start < days.len() {
        // The first and last chunks are open-ended and the first takes NULL, so no row is missed.
        let (from, until) = (days.get(start).filter(|_| start > 0), days.get(start + length));
        let range = TimeRange::of_days(from.copied(), until.copied());
        match read(
            connection,
            &times::overlap(times, &[TimeRange { with_nulls: start == 0, ..range }]),
        ) {
            Ok(()) => (chunks, start) = (chunks + 1, start + length),
            Err(failure) if is_too_big(&failure) && length > 1 => length /= 2,
            Err(failure) => return Err(explained(sides, failure)),
        }
    }
    Ok(chunks)
}

fn is_too_big(failure: &CompareError) -> bool {
    failure.fault == Some(Fault::TooBig)
}

/// The days that have rows. A side that needs a cut is no cheaper to list than to compare.
fn days(
    connection: &mut dyn Connection,
    sides: &Sides,
    times: &[TimeRange],
) -> CompareResult<Vec<Date>> {
    let mut days = Vec::new();
    for (at, side) in [&sides.pair.old, &sides.pair.new].into_iter().enumerate() {
        if side.cut.is_none() || (at == 1 && days.is_empty()) {
            let (day, rows) = (sides.day_text(sides.day(at)), sides.rows(at, times)?);
            let found = connection.query(&format!("select distinct {day} from {rows}"))?;
            days.extend(found.texts().flatten().filter_map(|day| day.parse::<Date>().ok()));
        }
    }
    days.retain(|day| times::can_bound(*day));
    days.sort();
    days.dedup();
    Ok(days)
}

fn explained(sides: &Sides, CompareError { error, fault }: CompareError) -> CompareError {
    let error = error.during(format!("could not compare {}", sides.pair.model));
    let error = match (fault, sides.day_column()) {
        (Some(Fault::TooBig), Some(_)) => {
            error.hint("raise the engine's limit: one day is too much")
        }
        (Some(Fault::TooBig), None) => {
            error.hint("set the model's `event_time`, so that it is compared in chunks of days")
        }
        _ => error,
    };
    CompareError { error, fault }
}
