//! `datetime.datetime`.

use std::cmp::Ordering;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};

use super::date::{Date, IsoCalendar, Time};
use super::timedelta::{SECOND, Timedelta, timedelta};
use super::zone::{Zone, offset_text};
use super::{
    Args, Py, Res, Value, as_str, cast, given, int_or, invalid, none, object, ops, strftime,
    unsupported,
};

pub const FIELDS: [&str; 8] =
    ["year", "month", "day", "hour", "minute", "second", "microsecond", "tzinfo"];

#[derive(Clone)]
pub struct DateTime {
    pub wall: civil::DateTime,
    pub zone: Option<Zone>,
}

pub fn wall_time(fields: [i64; 7]) -> Res<civil::DateTime> {
    let [year, month, day, hour, minute, second, microsecond] = fields;
    let small = |field: i64| i8::try_from(field).unwrap_or(-1);
    let year = i16::try_from(year)
        .ok()
        .filter(|year| *year >= 1)
        .ok_or_else(|| invalid("the year is out of range"))?;
    let nanosecond = i32::try_from(microsecond.saturating_mul(1000)).unwrap_or(-1);
    Ok(civil::DateTime::new(
        year,
        small(month),
        small(day),
        small(hour),
        small(minute),
        small(second),
        nanosecond,
    )?)
}

/// `2024-06-01`, with or without a time and an offset.
pub fn parse_iso(text: &str) -> Res<DateTime> {
    let shape: String = text.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let end = shape
        .get(10..)
        .and_then(|time| time.find(['+', '-', 'Z']))
        .map_or(text.len(), |at| at + 10);
    let pattern = match shape[..end].replace('T', " ").as_str() {
        "0000-00-00" if end == text.len() => "%Y-%m-%d",
        "0000-00-00 00:00" => "%Y-%m-%d %H:%M",
        "0000-00-00 00:00:00" => "%Y-%m-%d %H:%M:%S",
        shape if shape.starts_with("0000-00-00 00:00:00.") => "%Y-%m-%d %H:%M:%S.%f",
        _ => return Err(invalid(format!("`{text}` is not an ISO date"))),
    };
    let number = |at: usize| {
        text.get(end + at..end + at + 2).and_then(|digits| digits.parse::<i32>().ok()).unwrap_or(0)
    };
    let seconds = match &shape[end..] {
        "" => None,
        "Z" => Some(0),
        "+00:00" | "+00" => Some(number(1) * 3600 + number(4) * 60),
        "-00:00" | "-00" => Some(-number(1) * 3600 - number(4) * 60),
        _ => return Err(unsupported(format!("the offset of `{text}`"))),
    };
    let zone = seconds.map(Offset::from_seconds).transpose()?.map(Zone::at_offset);
    DateTime::new(strftime::parse(&text[..end].replace('T', " "), pattern)?, zone)
}

impl DateTime {
    pub fn new(wall: civil::DateTime, zone: Option<Zone>) -> Res<Self> {
        if zone.as_ref().is_some_and(|zone| zone.fixed.is_none()) {
            // pytz then uses the zone's local mean time of the 19th century.
            return Err(unsupported("a pytz zone as `tzinfo`, without `localize`,"));
        }
        let fields = DateTime { wall, zone: None }.fields();
        Ok(DateTime { wall: wall_time(fields)?, zone })
    }

    fn fields(&self) -> [i64; 7] {
        let wall = self.wall;
        let [month, day, hour, minute, second] =
            [wall.month(), wall.day(), wall.hour(), wall.minute(), wall.second()].map(i64::from);
        [
            wall.year().into(),
            month,
            day,
            hour,
            minute,
            second,
            (wall.subsec_nanosecond() / 1000).into(),
        ]
    }

    /// `datetime(…)` and `replace(…)`: this one, with the fields that are given.
    pub fn with(&self, values: [Option<Value>; 8]) -> Res<DateTime> {
        let [numbers @ .., zone] = values;
        let mut fields = self.fields();
        for (field, value) in fields.iter_mut().zip(numbers) {
            *field = int_or(value, *field)?;
        }
        let zone = match zone {
            None => self.zone.clone(),
            zone => given(zone).as_ref().map(Zone::of).transpose()?.cloned(),
        };
        DateTime::new(wall_time(fields)?, zone)
    }

    fn offset(&self) -> Option<Offset> {
        Some(self.zone.as_ref()?.fixed.as_ref()?.offset)
    }

    /// Without a zone it is the machine's local time.
    pub fn instant(&self) -> Res<Timestamp> {
        Ok(self.offset().map_or_else(TimeZone::system, TimeZone::fixed).to_timestamp(self.wall)?)
    }

    fn since(&self, other: &DateTime) -> Res<i128> {
        let shift = match (self.offset(), other.offset()) {
            (None, None) => 0,
            (Some(own), Some(theirs)) => own.seconds() - theirs.seconds(),
            _ => return Err(invalid("cannot mix datetimes with and without a zone")),
        };
        Ok(self.wall.duration_since(other.wall).as_micros() - i128::from(shift) * SECOND)
    }

    pub fn plus(&self, microseconds: i128) -> Res<DateTime> {
        let duration =
            SignedDuration::from_micros(microseconds.try_into().map_err(|_| ops::too_large())?);
        DateTime::new(self.wall.checked_add(duration)?, self.zone.clone())
    }

    fn iso(&self, separator: &str, precision: &str) -> Res<String> {
        let [.., hour, minute, second, microsecond] = self.fields();
        let time = format!("{hour:02}:{minute:02}:{second:02}.{microsecond:06}");
        let length = match precision {
            "hours" => 2,
            "minutes" => 5,
            "seconds" => 8,
            "auto" if microsecond == 0 => 8,
            "milliseconds" => 12,
            "auto" | "microseconds" => 15,
            _ => return Err(invalid("unknown timespec")),
        };
        let offset = self.offset().map(|offset| offset_text(offset, ":")).unwrap_or_default();
        Ok(format!("{}{separator}{}{offset}", self.wall.date(), &time[..length]))
    }
}

impl Py for DateTime {
    fn kind(&self) -> &'static str {
        "datetime"
    }

    fn methods(&self) -> &'static str {
        "strftime isoformat date time replace astimezone timestamp weekday isoweekday isocalendar toordinal utcoffset tzname"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        match name {
            "strftime" => {
                Ok(strftime::format(self, as_str(&args.exactly(["format"])?[0])?)?.into())
            }
            "isoformat" => {
                let [separator, precision] = args.optional(["sep", "timespec"])?;
                Ok(self
                    .iso(
                        separator.as_ref().map_or(Ok("T"), as_str)?,
                        precision.as_ref().map_or(Ok("auto"), as_str)?,
                    )?
                    .into())
            }
            "date" => args.give(object(Date(self.wall.date()))),
            "time" => args.give(object(Time(self.wall.time()))),
            "replace" => self.with(args.optional(FIELDS)?).map(object),
            "astimezone" => Zone::of(&args.exactly(["tz"])?[0])?.show(self.instant()?).map(object),
            "timestamp" => args.give(self.instant()?.as_microsecond() as f64 / 1e6),
            "weekday" => args.give(self.wall.weekday().to_monday_zero_offset()),
            "isoweekday" => args.give(self.wall.weekday().to_monday_one_offset()),
            "isocalendar" => {
                let week = self.wall.date().iso_week_date();
                args.give(object(IsoCalendar([
                    week.year(),
                    week.week().into(),
                    week.weekday().to_monday_one_offset().into(),
                ])))
            }
            "toordinal" => {
                args.give(self.wall.date().duration_since(civil::date(1, 1, 1)).as_hours() / 24 + 1)
            }
            "utcoffset" => args.give(
                self.offset()
                    .map(|offset| object(Timedelta(i128::from(offset.seconds()) * SECOND))),
            ),
            _ => args
                .give(self.zone.as_ref().and_then(|zone| Some(zone.fixed.clone()?.abbreviation))),
        }
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        let at = FIELDS.iter().position(|field| *field == name).ok_or_else(|| self.lacks(name))?;
        Ok(Some(
            self.fields().get(at).map_or_else(
                || self.zone.clone().map_or_else(none, object),
                |field| (*field).into(),
            ),
        ))
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        Ok(cast::<DateTime>(other).is_some_and(|other| self.since(other).is_ok_and(|gap| gap == 0)))
    }

    fn compare(&self, other: &Value) -> Res<Option<Ordering>> {
        cast::<DateTime>(other).map(|other| Ok(self.since(other)?.cmp(&0))).transpose()
    }

    fn operate(&self, operator: &str, other: &Value) -> Res<Option<Value>> {
        Ok(Some(match (operator, cast::<Timedelta>(other), cast::<DateTime>(other)) {
            ("+", Some(delta), _) => object(self.plus(delta.0)?),
            ("-", Some(delta), _) => object(self.plus(-delta.0)?),
            ("-", _, Some(other)) => timedelta(self.since(other)?)?,
            _ => return Ok(None),
        }))
    }

    fn repr(&self) -> Res<String> {
        if self.zone.is_some() {
            return Err(unsupported("the repr of a datetime with a zone"));
        }
        let fields = self.fields();
        let shown = 5 + fields[5..].iter().rposition(|field| *field != 0).map_or(0, |at| at + 1);
        Ok(format!(
            "datetime.datetime({})",
            fields.map(|field| field.to_string())[..shown].join(", ")
        ))
    }

    fn str(&self) -> Res<String> {
        self.iso(" ", "auto")
    }
}
