//! Recognises the expressions that keep times in order: casts, truncations, shifts and formats.

use jiff::civil::Weekday;

use super::adapter::Adapter;
use super::bounds::{DAY, HOUR};
use super::class::Class;
use super::term::{Call, Form, Term};
use crate::sql::time::{TimeType, interval};
use crate::window::Unit;

/// Intervals longer than this many seconds are slips.
const LONGEST: i64 = 1000 * 366 * DAY;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    ToDate,
    ToTimestamp,
    ToInstant,
    Truncate(Unit),
    /// A truncation in a named zone, or to less than an hour.
    Blur(Unit),
    Shift(Length),
    /// `date + 1`.
    AddDays(i64),
    Rezone,
    /// The date of an instant in a named zone.
    ZonedDate,
    FromEpoch(TimeType),
    ToEpoch(TimeType),
    /// To text that sorts as time does.
    Format {
        kind: TimeType,
        unit: Unit,
        zoned: bool,
    },
    ToInteger,
    Times1000,
    Over1000,
}

/// In seconds. Months have no one length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Length {
    pub least: i64,
    pub most: i64,
}

impl Length {
    /// Only of one unit, as engines differ on how far a sign reaches in `-1 day 2 hours`.
    fn of_interval(text: &str) -> Option<Length> {
        let span = interval(text)?;
        let units = [
            (span.get_years().into(), 365 * DAY, 366 * DAY),
            (span.get_months().into(), 28 * DAY, 31 * DAY),
            (span.get_weeks().into(), 7 * DAY, 7 * DAY),
            (span.get_days().into(), DAY, DAY),
            (span.get_hours().into(), HOUR, HOUR),
            (span.get_minutes(), 60, 60),
            (span.get_seconds(), 1, 1),
        ];
        let mut used = units.into_iter().filter(|(count, ..)| *count != 0);
        let (count, least, most) = used.next().unwrap_or_default();
        let fractions = [span.get_milliseconds(), span.get_microseconds(), span.get_nanoseconds()];
        (used.next().is_none() && fractions == [0; 3])
            .then(|| Length { least, most }.times(count))?
    }

    /// A unit of one letter means a minute here and a month there.
    fn of(count: i64, unit: &str) -> Option<Length> {
        (unit.len() > 2).then(|| Length::of_interval(&format!("{count} {unit}")))?
    }

    fn times(self, count: i64) -> Option<Length> {
        let (one, other) = (count.checked_mul(self.least)?, count.checked_mul(self.most)?);
        (one.unsigned_abs().max(other.unsigned_abs()) < LONGEST.unsigned_abs())
            .then_some(Length { least: one.min(other), most: one.max(other) })
    }

    fn negated(self) -> Length {
        Length { least: -self.most, most: -self.least }
    }
}

/// The length of `interval '3 days'`, `interval '3' day` or `interval 3 day`.
pub fn interval_length(term: &Term) -> Option<Length> {
    let text = match term {
        Term::Constant(constant) if constant.class == Class::Text => constant.sql.as_str(),
        Term::Constant(constant) => constant.sql.strip_prefix("interval ")?,
        Term::Call(call) if matches!(&call.form, Form::Cast { data_type, .. } if data_type == "interval") =>
        {
            return interval_length(&call.args[0]);
        }
        // dbt's `dateadd` on Postgres and DuckDB.
        Term::Call(call) if call.form == Form::Operator("*") => {
            let times = |length: &Term, count| {
                interval_length(length)
                    .filter(|_| length.class() == Class::Other)?
                    .times(whole_number(count)?)
            };
            let [left, right] = &call.args[..] else { return None };
            return times(left, right).or_else(|| times(right, left));
        }
        // DuckDB writes `interval 3 day` in a view as `to_days(cast(trunc(cast(3 as double)) as integer))`.
        Term::Call(call) => {
            let Form::Function(name) = &call.form else { return None };
            return Length::of(whole_number(call.args.first()?)?, name.strip_prefix("to_")?);
        }
        _ => return None,
    };
    Length::of_interval(text)
}

/// A whole number, under any casts that keep it.
fn whole_number(term: &Term) -> Option<i64> {
    match term {
        Term::Call(call) if term.class().is_number() => match &call.form {
            Form::Cast { .. } => whole_number(&call.args[0]),
            Form::Function(name) if name == "trunc" && call.args.len() == 1 => {
                whole_number(&call.args[0])
            }
            _ => None,
        },
        _ => text(term)?.trim_matches(['(', ')']).parse().ok(),
    }
}

/// A constant without its quotes, in lower case.
fn word(term: &Term) -> Option<String> {
    Some(text(term)?.to_lowercase())
}

pub fn text(term: &Term) -> Option<&str> {
    match term {
        Term::Constant(constant) => Some(constant.sql.trim_matches(['\'', '"'])),
        // A view's definition has `'day'::text`.
        Term::Call(call) if matches!(&call.form, Form::Cast { data_type, .. } if data_type == "text" || data_type == "varchar") => {
            text(call.args.first().filter(|arg| arg.class() == Class::Text)?)
        }
        _ => None,
    }
}

fn integer(term: &Term) -> Option<i64> {
    text(term).filter(|_| term.class() == Class::Integer)?.trim_matches(['(', ')']).parse().ok()
}

fn truncation(unit: &Term, adapter: Adapter) -> Option<Operation> {
    Some(match word(unit)?.as_str() {
        "second" | "minute" => Operation::Blur(Unit::Hour),
        // A parameter sets the first day of Snowflake's week.
        "week" if adapter == Adapter::Snowflake => Operation::Blur(Unit::WEEK),
        "week" if adapter == Adapter::BigQuery => Operation::Truncate(Unit::Week(Weekday::Sunday)),
        "isoweek" => Operation::Truncate(Unit::WEEK),
        name => Operation::Truncate(name.parse().ok()?),
    })
}

/// The languages of format patterns. One's month is another's minute.
#[derive(Clone, Copy)]
enum Patterns {
    Oracle,
    Strftime,
    Java,
    TreasureData,
}

fn format(pattern: &Term, language: Patterns) -> Option<Operation> {
    use Patterns::*;
    let pattern = match language {
        Oracle => word(pattern)?,
        _ => text(pattern)?.to_owned(),
    };
    let (kind, unit) = match (language, pattern.as_str()) {
        (Oracle, "yyyymmdd") | (Strftime, "%Y%m%d") | (Java | TreasureData, "yyyyMMdd") => {
            (TimeType::DayText, Unit::Day)
        }
        (Oracle, "yyyy-mm-dd")
        | (Strftime, "%Y-%m-%d" | "%F")
        | (Java | TreasureData, "yyyy-MM-dd")
        | (TreasureData, "d!") => (TimeType::Text, Unit::Day),
        (Oracle, "yyyy-mm-01") | (Strftime, "%Y-%m-01") | (Java | TreasureData, "yyyy-MM-01") => {
            (TimeType::Text, Unit::Month)
        }
        (Oracle, "yyyy-mm") | (Strftime, "%Y-%m") | (Java | TreasureData, "yyyy-MM") => {
            (TimeType::MonthText, Unit::Month)
        }
        _ => return None,
    };
    Some(Operation::Format { kind, unit, zoned: matches!(language, TreasureData) })
}

/// What a term does, and to which of its arguments.
pub fn operation(term: &Term, adapter: Adapter) -> Option<(Operation, &Term)> {
    let Term::Call(call) = term else { return None };
    let first = call.args.first()?;
    let operation = match (&call.form, call.args.get(1)) {
        (Form::Function(name), _) => return function(name, call, adapter),
        (Form::Cast { keyword: "cast", .. }, _) => match term.class() {
            Class::Date => Operation::ToDate,
            Class::Timestamp => Operation::ToTimestamp,
            Class::Instant => Operation::ToInstant,
            Class::Integer => Operation::ToInteger,
            _ => return None,
        },
        (Form::AtTimeZone, _) => Operation::Rezone,
        (Form::Extract(field), _) if field == "epoch" => Operation::ToEpoch(TimeType::Epoch),
        (Form::Extract(field), _) if field == "date" => Operation::ToDate,
        (Form::Operator("*"), Some(factor)) if integer(factor) == Some(1000) => {
            Operation::Times1000
        }
        (Form::Operator("/"), Some(by)) if matches!(text(by), Some("1000" | "1000.0")) => {
            Operation::Over1000
        }
        (Form::Operator(sign @ ("+" | "-")), Some(by)) => match (integer(by), *sign) {
            (Some(days), _) if days.unsigned_abs() > 100_000 => return None,
            (Some(days), "+") => Operation::AddDays(days),
            (Some(days), _) => Operation::AddDays(-days),
            (None, "+") => Operation::Shift(interval_length(by)?),
            (None, _) => Operation::Shift(interval_length(by)?.negated()),
        },
        _ => return None,
    };
    Some((operation, first))
}

fn function<'t>(name: &str, call: &'t Call, adapter: Adapter) -> Option<(Operation, &'t Term)> {
    use Operation::*;
    use TimeType::{Epoch, EpochMillis};
    let is_bigquery = adapter == Adapter::BigQuery;
    let in_zone = |operation| match operation {
        Truncate(unit) => Blur(unit),
        other => other,
    };
    let (operation, time) = match (name, &call.args[..]) {
        // These give text, take Java's patterns or start from the session's zone.
        ("from_unixtime" | "to_char" | "to_varchar" | "date_format" | "convert_timezone", _)
            if adapter == Adapter::Databricks =>
        {
            return None;
        }
        ("date" | "to_date", [time]) => (ToDate, time),
        ("trunc", [time]) if adapter == Adapter::Redshift && time.class() == Class::Timestamp => {
            (ToDate, time)
        }
        ("date", [time, zone]) if is_bigquery && text(zone).is_some() => (ZonedDate, time),
        ("datetime", [time]) => (ToTimestamp, time),
        ("timestamp", [time]) => (ToInstant, time),
        ("date_trunc" | "timestamp_trunc" | "datetime_trunc", [time, unit]) if is_bigquery => {
            (truncation(unit, adapter)?, time)
        }
        ("timestamp_trunc", [time, unit, zone]) if text(zone).is_some() => {
            (in_zone(truncation(unit, adapter)?), time)
        }
        ("date_trunc", [unit, time]) => (truncation(unit, adapter)?, time),
        ("td_date_trunc", [unit, time, ..]) => (in_zone(truncation(unit, adapter)?), time),
        ("dateadd" | "date_add" | "timestampadd", [unit, count, time]) => {
            (Shift(Length::of(integer(count)?, &word(unit)?)?), time)
        }
        ("date_add" | "timestamp_add" | "datetime_add", [time, by]) => {
            (Shift(interval_length(by)?), time)
        }
        ("date_sub" | "timestamp_sub" | "datetime_sub", [time, by]) => {
            (Shift(interval_length(by)?.negated()), time)
        }
        ("datetime" | "timestamp" | "with_timezone" | "at_timezone", [time, zone])
        | ("timezone" | "convert_timezone", [zone, time])
        | ("convert_timezone", [_, zone, time]) => text(zone).map(|_| (Rezone, time))?,
        ("to_timestamp", [time]) if matches!(adapter, Adapter::Postgres | Adapter::DuckDb) => {
            (FromEpoch(Epoch), time)
        }
        ("from_unixtime", [time] | [time, _]) | ("timestamp_seconds", [time]) => {
            (FromEpoch(Epoch), time)
        }
        ("timestamp_millis", [time]) => (FromEpoch(EpochMillis), time),
        ("epoch_ms", [time]) if time.class() == Class::Integer => (FromEpoch(EpochMillis), time),
        ("epoch_ms" | "unix_millis", [time]) => (ToEpoch(EpochMillis), time),
        ("date_part", [part, time]) if word(part)? == "epoch" => (ToEpoch(Epoch), time),
        ("epoch" | "to_unixtime" | "unix_seconds", [time]) => (ToEpoch(Epoch), time),
        ("to_char" | "to_varchar", [time, pattern]) => (format(pattern, Patterns::Oracle)?, time),
        ("format_datetime", [time, pattern]) if !is_bigquery => {
            (format(pattern, Patterns::Java)?, time)
        }
        ("strftime" | "date_format", [time, pattern])
        | ("format_date" | "format_timestamp" | "format_datetime", [pattern, time]) => {
            (format(pattern, Patterns::Strftime)?, time)
        }
        ("td_time_format" | "td_time_string", [time, pattern, ..]) => {
            (format(pattern, Patterns::TreasureData)?, time)
        }
        _ => return None,
    };
    Some((operation, time))
}

/// Treasure Data's functions take epoch seconds.
pub fn takes_epoch(term: &Term) -> bool {
    matches!(term, Term::Call(call) if matches!(&call.form, Form::Function(name) if name.starts_with("td_")))
}

/// The step between a term's values, if the term shows it.
pub fn grain(term: &Term, adapter: Adapter) -> Option<Unit> {
    let own = (term.class() == Class::Date).then_some(Unit::Day);
    let Some((operation, inner)) = operation(term, adapter) else { return own };
    let inner = grain(inner, adapter);
    let at_least = |unit: Unit| Some(inner.filter(|inner| inner.is_made_of(unit)).unwrap_or(unit));
    let shifted = |seconds: i64| match inner? {
        _ if seconds % DAY != 0 => Some(Unit::Hour),
        Unit::Week(first) => Some(Unit::Week(first.wrapping_add(seconds / DAY))),
        Unit::Hour => Some(Unit::Hour),
        _ => Some(Unit::Day),
    };
    match operation {
        Operation::ToDate | Operation::ZonedDate => at_least(Unit::Day),
        Operation::Truncate(unit) | Operation::Blur(unit) | Operation::Format { unit, .. } => {
            at_least(unit)
        }
        Operation::AddDays(days) => shifted(days * DAY),
        Operation::Shift(Length { least, most }) if least == most => shifted(least),
        Operation::Shift(_) => inner.map(|inner| match inner {
            Unit::Hour | Unit::Month => inner,
            Unit::Quarter | Unit::Year => Unit::Month,
            Unit::Day | Unit::Week(_) => Unit::Day,
        }),
        _ => inner.or(own),
    }
}
