//! Follows a time expression inwards, to turn a range of its values into a range of a column's.

use super::Rule;
use super::adapter::Adapter;
use super::bounds::{Calendar, DAY, TimeStep, longest, offsets};
use super::class::Class;
use super::plan::QueryPlan;
use super::term::Term;
use super::time_functions::{Length, Operation, operation, takes_epoch};
use crate::sql::time::TimeType;
use crate::window::Unit;

/// A term as a function of `root` that keeps times in order, and nulls null.
pub struct Chain {
    pub root: Term,
    pub root_kind: TimeType,
    pub kind: TimeType,
    /// From a range of the term to a range that holds every such value of `root`.
    pub steps: Vec<TimeStep>,
}

/// `None` if the term is not known to hold a time.
pub fn chain(term: &Term, plan: &QueryPlan) -> Option<Chain> {
    let mut chain = follow(term, None, plan)?;
    let has_edges = chain.steps.contains(&TimeStep::Edges);
    let (least, most) = offsets(&chain.steps);
    let is_far = least.abs().max(most.abs()) > 100 * longest(Unit::Year);
    if has_edges && (is_far || plan.has_nanoseconds) {
        return None;
    }
    if plan.has_nanoseconds && chain.root != *term && chain.root_kind == TimeType::Timestamp {
        chain.steps.push(TimeStep::slack(1));
    }
    Some(chain)
}

/// `expected` is what the function around the term takes it for.
fn follow(term: &Term, expected: Option<TimeType>, plan: &QueryPlan) -> Option<Chain> {
    if let Some(chain) = truncated_date(term, plan) {
        return Some(chain);
    }
    let linked = operation(term, plan.adapter).and_then(|(operation, inner)| {
        let expected = match operation {
            Operation::FromEpoch(kind) => Some(kind),
            Operation::Over1000 if expected == Some(TimeType::Epoch) => Some(TimeType::EpochMillis),
            Operation::ToInteger => expected,
            _ if takes_epoch(term) => Some(TimeType::Epoch),
            _ => None,
        };
        let mut chain = follow(inner, expected, plan)?;
        let (kind, mut steps) = link(operation, chain.kind, term.class())?;
        let has_infinity =
            matches!(plan.adapter, Adapter::Postgres | Adapter::DuckDb | Adapter::Redshift);
        let has_edges = match operation {
            Operation::Format { .. } => true,
            Operation::ToEpoch(_) => has_infinity,
            _ => false,
        };
        steps.extend((has_edges && plan.loosened != Some(Rule::Edges)).then_some(TimeStep::Edges));
        let is_as_expected = expected.is_none_or(|expected| expected == chain.kind);
        chain.kind = kind;
        chain.steps.splice(0..0, steps);
        is_as_expected.then_some(chain)
    });
    linked.or_else(|| {
        let kind = match (term.class(), expected) {
            (Class::Integer | Class::Inexact | Class::Decimal(_), _) => expected?,
            (Class::Unknown, _) if plan.is_forecast => expected.unwrap_or(TimeType::Timestamp),
            (class, _) => class.time_type()?,
        };
        Some(Chain { root: term.clone(), root_kind: kind, kind, steps: Vec::new() })
    })
}

/// Postgres truncates a date as an instant in the session's zone, which a cast back to a date undoes.
fn truncated_date(term: &Term, plan: &QueryPlan) -> Option<Chain> {
    let (Operation::ToDate, instant) = operation(term, plan.adapter)? else { return None };
    let (Operation::Truncate(unit), date) = operation(instant, plan.adapter)? else { return None };
    if date.class().time_type() != Some(TimeType::Date) || unit.hours() <= Unit::Day.hours() {
        return None;
    }
    let mut chain = follow(date, None, plan).filter(|chain| chain.kind == TimeType::Date)?;
    chain.steps.insert(0, TimeStep::Untruncate(Calendar(unit)));
    Some(chain)
}

/// What an operation makes of a `from`, and the steps back from its result to its argument.
fn link(operation: Operation, from: TimeType, result: Class) -> Option<(TimeType, Vec<TimeStep>)> {
    use Operation::*;
    use TimeType::{Date, DayNumber, DayText, Epoch, EpochMillis, Timestamp, Timestamptz};
    // The session's zone is not known, and no zone is a day from UTC.
    let zone = TimeStep::slack(DAY);
    // A cast to fewer digits rounds.
    let rounding = TimeStep::slack(1);
    let untruncate = |unit| TimeStep::Untruncate(Calendar(unit));
    let is_time = matches!(from, Date | Timestamp | Timestamptz);
    let kind = result.time_type().unwrap_or(from);
    let is_zoned = from == Timestamptz || kind == Timestamptz;
    Some(match (operation, from) {
        (ToDate, Date) | (ToTimestamp, Date) => (kind, vec![]),
        (ToDate, Timestamp) => (Date, vec![untruncate(Unit::Day)]),
        (ToDate | ZonedDate, Timestamptz) | (ZonedDate, Timestamp) => {
            (Date, vec![untruncate(Unit::Day), zone])
        }
        (ToTimestamp, Timestamp) | (ToInstant, Timestamptz) => (kind, vec![rounding]),
        (ToTimestamp | ToInstant, _) if is_time => (kind, vec![zone]),
        (Truncate(unit), _) if is_time && is_zoned => (kind, vec![zone, untruncate(unit), zone]),
        (Truncate(unit), _) if is_time => (kind, vec![untruncate(unit)]),
        (Blur(unit), _) if is_time || from == Epoch => {
            (kind, vec![TimeStep::Widen { before: DAY, after: longest(unit) + DAY }])
        }
        (AddDays(days), Date) => (Date, vec![TimeStep::Shift(-days * DAY)]),
        (Shift(Length { least, most }), _) if is_time => {
            // Hours added to a date give a date on some engines, and days in a zone vary in length.
            let is_uneven = is_zoned || (from == Date && least % DAY != 0);
            let mut steps = vec![TimeStep::Shift(-least)];
            if least != most {
                // The 31st of one month moves to the 28th of another.
                steps.push(TimeStep::Widen { before: most - least + 3 * DAY, after: 3 * DAY });
            }
            steps.extend(is_uneven.then_some(zone));
            (if kind == Date && is_uneven { Timestamp } else { kind }, steps)
        }
        (Rezone, _) if is_time => {
            (result.time_type().unwrap_or(Timestamptz), vec![TimeStep::slack(2 * DAY)])
        }
        (FromEpoch(_), Epoch | EpochMillis) => (result.time_type()?, vec![rounding]),
        (ToEpoch(kind), _) if is_time => (kind, vec![zone]),
        (Format { kind, unit, zoned }, _) if is_time || (zoned && from == Epoch) => {
            let steps = [untruncate(unit)].into_iter().chain((zoned || is_zoned).then_some(zone));
            (kind, steps.collect())
        }
        (ToInteger, DayText | DayNumber) => (DayNumber, vec![]),
        (ToInteger, Epoch | EpochMillis) => (from, vec![rounding]),
        (Times1000, Epoch) => (EpochMillis, vec![]),
        (Over1000, EpochMillis) => (Epoch, vec![rounding]),
        _ => return None,
    })
}

/// The steps that make a range of one kind safe to take as another, if there are any.
pub fn conversion(from: TimeType, to: TimeType) -> Option<Vec<TimeStep>> {
    use TimeType::{Date, LocalTimestamp, Timestamp, Timestamptz};
    match (from, to) {
        _ if from == to => Some(Vec::new()),
        (Date | Timestamp | LocalTimestamp, Date | Timestamp | LocalTimestamp) => Some(Vec::new()),
        (Date | Timestamp | LocalTimestamp, Timestamptz)
        | (Timestamptz, Date | Timestamp | LocalTimestamp) => Some(vec![TimeStep::slack(DAY)]),
        _ => None,
    }
}
