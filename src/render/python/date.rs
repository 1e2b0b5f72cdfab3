//! `date` and `time`, which borrow most of their behaviour from `datetime`.

use super::datetime::{DateTime, FIELDS};
use super::dict::Key;
use super::timedelta::{DAY, Timedelta, timedelta};
use super::{Args, Py, Res, Value, cast, object};
use crate::words::is_listed;
use jiff::civil;
use std::cmp::Ordering;

#[derive(Clone, Copy)]
pub struct Date(pub civil::Date);
#[derive(Clone, Copy)]
pub struct Time(pub civil::Time);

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

pub struct IsoCalendar(pub [i16; 3]);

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
