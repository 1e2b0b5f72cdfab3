//! `modules.datetime`: the classes, and the clock that they read.

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::date::{Date, Time};
use super::datetime::{DateTime, FIELDS, parse_iso};
use super::zone::Zone;
use super::{
    Args, Module, Res, Value, as_int, as_str, cast, expected, function, given, invalid, module,
    object, strftime, timedelta,
};
use crate::window::Clock;
use crate::words::is_listed;

pub fn datetime_module(clock: Clock) -> Value {
    let class = move |name, methods, construct: fn(Args) -> Res| {
        let member = move |method: &str| {
            let qualified = format!("{name}.{method}");
            match qualified.as_str() {
                "datetime.min" => Some(object(Date(civil::date(1, 1, 1)).midnight())),
                "time.min" => Some(object(Time(civil::Time::midnight()))),
                _ => is_listed(methods, method)
                    .then(|| function(move |args| class_method(&qualified, args, clock))),
            }
        };
        Some(object(Module { name, member, construct: Some(function(construct)) }))
    };
    module("modules.datetime", move |name| match name {
        "date" => class("date", "today fromisoformat fromordinal strftime", date),
        "datetime" => class(
            "datetime",
            "now utcnow today strptime strftime fromisoformat combine fromtimestamp utcfromtimestamp",
            datetime,
        ),
        "time" => class("time", "", time),
        "timedelta" => class("timedelta", "", timedelta::construct),
        // dbt leaves it out, and templates test for it.
        "timezone" => Some(Value::UNDEFINED),
        _ => None,
    })
}

fn first_day() -> DateTime {
    Date(civil::date(1, 1, 1)).midnight()
}

fn date(args: Args) -> Res {
    let [year, month, day] = args.exactly(["year", "month", "day"])?.map(Some);
    Ok(object(Date(
        first_day().with([year, month, day, None, None, None, None, None])?.wall.date(),
    )))
}

fn datetime(args: Args) -> Res {
    let fields = args.optional(FIELDS)?;
    if fields[..3].iter().any(Option::is_none) {
        return Err(invalid("a datetime needs a year, a month and a day"));
    }
    first_day().with(fields).map(object)
}

fn time(args: Args) -> Res {
    let [hour, minute, second, microsecond] =
        args.optional(["hour", "minute", "second", "microsecond"])?;
    Ok(object(Time(
        first_day().with([None, None, None, hour, minute, second, microsecond, None])?.wall.time(),
    )))
}

fn in_zone(instant: Timestamp, zone: Option<Value>) -> Res<DateTime> {
    match given(zone) {
        Some(zone) => Zone::of(&zone)?.show(instant),
        None => DateTime::new(TimeZone::system().to_datetime(instant), None),
    }
}

/// A pinned day has just begun, in whichever zone is asked about.
fn now(clock: Clock, zone: Option<Value>) -> Res<DateTime> {
    match (clock.pinned, given(zone)) {
        (Some(day), Some(zone)) => Zone::of(&zone)?.localize(day.into(), Some(false)),
        (Some(day), None) => Ok(Date(day).midnight()),
        (None, zone) => in_zone(clock.started, zone),
    }
}

fn class_method(name: &str, args: Args, clock: Clock) -> Res {
    let naive = |instant| DateTime::new(TimeZone::UTC.to_datetime(instant), None);
    let moment = match name {
        "datetime.now" => now(clock, args.optional(["tz"])?[0].take())?,
        "datetime.today" | "date.today" => args.exactly([]).and_then(|[]| now(clock, None))?,
        "datetime.utcnow" => args.exactly([]).and_then(|[]| naive(clock.now()))?,
        "datetime.strptime" => {
            let [text, pattern] = args.exactly(["", ""])?;
            DateTime::new(strftime::parse(as_str(&text)?, as_str(&pattern)?)?, None)?
        }
        "datetime.fromisoformat" | "date.fromisoformat" => {
            let [text] = args.exactly([""])?;
            let text = as_str(&text)?;
            if name.starts_with("date.") && text.len() != 10 {
                return Err(invalid(format!("`{text}` is not an ISO date")));
            }
            parse_iso(text)?
        }
        "date.fromordinal" => {
            let days =
                jiff::Span::new().try_days(as_int(&args.exactly([""])?[0])?.saturating_sub(1))?;
            DateTime::new(first_day().wall.checked_add(days)?, None)?
        }
        "datetime.combine" => {
            let ([day, time], [zone]) = args.bind(["date", "time"], ["tzinfo"])?;
            let date = cast::<Date>(&day)
                .map(|day| day.0)
                .or(cast::<DateTime>(&day).map(|moment| moment.wall.date()));
            let date = date.ok_or_else(|| expected("a date", &day))?;
            let time = cast::<Time>(&time).ok_or_else(|| expected("a time", &time))?;
            DateTime::new(
                date.to_datetime(time.0),
                given(zone).as_ref().map(Zone::of).transpose()?.cloned(),
            )?
        }
        "datetime.fromtimestamp" => {
            let ([seconds], [zone]) = args.bind(["timestamp"], ["tz"])?;
            in_zone(Timestamp::from_second(as_int(&seconds)?)?, zone)?
        }
        "datetime.utcfromtimestamp" => {
            naive(Timestamp::from_second(as_int(&args.exactly([""])?[0])?)?)?
        }
        _ => {
            let [moment, pattern] = args.exactly(["", "format"])?;
            return super::ops::call_method(&moment, "strftime", Args::of([pattern]));
        }
    };
    Ok(if name.starts_with("date.") { object(Date(moment.wall.date())) } else { object(moment) })
}
