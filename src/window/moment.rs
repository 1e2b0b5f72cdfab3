//! A moment on a zone's clock.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use serde::{Deserialize, Serialize};

use super::parse_date;
use crate::error::{Error, Result};

/// A time on the clocks of a run's zone; `Zone::instant` says when that is. A midnight is written as a date.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "DateTime")]
pub struct Moment(pub DateTime);

impl Moment {
    pub fn date(self) -> Date {
        self.0.date()
    }

    pub fn is_midnight(self) -> bool {
        self.0.time() == Time::midnight()
    }
}

impl From<Date> for Moment {
    fn from(day: Date) -> Self {
        Moment(day.into())
    }
}

impl From<DateTime> for Moment {
    fn from(time: DateTime) -> Self {
        Moment(time)
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        moment.to_string()
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.second() {
            _ if self.is_midnight() => self.date().fmt(f),
            0 => self.0.strftime("%Y-%m-%dT%H:%M").fmt(f),
            _ => self.0.fmt(f),
        }
    }
}

/// Reads a date as `parse_date` does, with or without a time: `2024-06-01 06:00`, `2024/6/1T6:00:30`.
impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((day, time)) = text.trim().split_once(['T', ' ']) else {
            return parse_date(text).map(Moment::from);
        };
        let day = parse_date(day)?;
        let parts: Option<Vec<i8>> = time.trim().split(':').map(|part| part.parse().ok()).collect();
        let time = match parts.as_deref() {
            Some(&[hour]) => Time::new(hour, 0, 0, 0).ok(),
            Some(&[hour, minute]) => Time::new(hour, minute, 0, 0).ok(),
            Some(&[hour, minute, second]) => Time::new(hour, minute, second, 0).ok(),
            _ => None,
        };
        time.map(|time| Moment(day.to_datetime(time))).ok_or_else(|| {
            Error::failed(format!("`{text}` does not end in a time of day"))
                .hint("write it as 2024-06-01T06:00, with no offset; --timezone gives the zone")
        })
    }
}
