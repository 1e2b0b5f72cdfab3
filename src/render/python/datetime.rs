//! `date`, `time` and `datetime`.

use std::cmp::Ordering;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};

use super::dict::Key;
use super::timedelta::{DAY, SECOND, Timedelta, timedelta};
use super::zone::{Zone, offset_text};
use super::{
    Args, Py, Res, Value, as_str, cast, given, int_or, invalid, is_listed, none, object, ops,
    strftime, unsupported,
};

pub const FIELDS: [&str; 8] =
    ["year", "month", "day", "hour", "minute", "second", "microsecond", "tzinfo"];

#[derive(Clone, Copy)]
pub struct Date(pub civil::Date);
#[derive(Clone, Copy)]
pub struct Time(pub civil::Time);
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

    fn plus(&self, microseconds: i128) -> Res<DateTime> {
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

impl Date {
    pub fn midnight(self) -> DateTime {
        DateTime { wall: self.0.into(), zone: None }
    }
}

impl Py for Date {
    fn kind(&self) -> &'static str {
        "date"
    }

    fn methods(&self) -> &'static str {
        "strftime isoformat replace weekday isoweekday isocalendar toordinal"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        match name {
            "isoformat" => args.give(self.0.to_string()),
            "replace" => {
                let [year, month, day] = args.optional(["year", "month", "day"])?;
                Ok(object(Date(
                    self.midnight()
                        .with([year, month, day, None, None, None, None, None])?
                        .wall
                        .date(),
                )))
            }
            _ => self.midnight().invoke(name, args),
        }
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        // Templates tell a date from a datetime by asking for one of these.
        if is_listed(
            "hour minute second microsecond tzinfo date time astimezone timestamp utcoffset",
            name,
        ) {
            return Ok(None);
        }
        self.midnight().attr(name)
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        Ok(self.compare(other)? == Some(Ordering::Equal))
    }

    fn compare(&self, other: &Value) -> Res<Option<Ordering>> {
        Ok(cast::<Date>(other).map(|other| self.0.cmp(&other.0)))
    }

    fn operate(&self, operator: &str, other: &Value) -> Res<Option<Value>> {
        let days_on = |days: i128| {
            self.midnight().plus(days * DAY).map(|moment| object(Date(moment.wall.date())))
        };
        Ok(Some(match (operator, cast::<Timedelta>(other), cast::<Date>(other)) {
            ("+", Some(delta), _) => days_on(delta.0.div_euclid(DAY))?,
            ("-", Some(delta), _) => days_on(-delta.0.div_euclid(DAY))?,
            ("-", _, Some(other)) => timedelta(self.0.duration_since(other.0).as_micros())?,
            _ => return Ok(None),
        }))
    }

    fn key(&self) -> Res<Key> {
        Ok(Key::Object("date", self.0.to_string()))
    }

    fn repr(&self) -> Res<String> {
        Ok(format!("datetime.date({}, {}, {})", self.0.year(), self.0.month(), self.0.day()))
    }

    fn str(&self) -> Res<String> {
        Ok(self.0.to_string())
    }
}

impl Time {
    fn on_first_day(self) -> DateTime {
        DateTime { wall: civil::date(1900, 1, 1).to_datetime(self.0), zone: None }
    }
}

impl Py for Time {
    fn kind(&self) -> &'static str {
        "time"
    }

    fn methods(&self) -> &'static str {
        "strftime isoformat"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        if name == "isoformat" {
            args.give(self.str()?)
        } else {
            self.on_first_day().invoke(name, args)
        }
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        if FIELDS[..3].contains(&name) { Ok(None) } else { self.on_first_day().attr(name) }
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        Ok(self.compare(other)? == Some(Ordering::Equal))
    }

    fn compare(&self, other: &Value) -> Res<Option<Ordering>> {
        Ok(cast::<Time>(other).map(|other| self.0.cmp(&other.0)))
    }

    fn str(&self) -> Res<String> {
        Ok(self.on_first_day().str()?.split_off("1900-01-01 ".len()))
    }
}

struct IsoCalendar([i16; 3]);

impl Py for IsoCalendar {
    fn kind(&self) -> &'static str {
        "IsoCalendarDate"
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        let at = ["year", "week", "weekday"].iter().position(|part| *part == name);
        Ok(Some(self.0[at.ok_or_else(|| self.lacks(name))?].into()))
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        Ok(super::sequence::position(key, 3).map(|at| self.0[at].into()))
    }

    fn iter(&self) -> Option<super::Iter> {
        super::sequence::each(self.0.map(Value::from).into())
    }

    fn size(&self) -> Option<usize> {
        Some(3)
    }
}
