//! Time zones, and the clock that says which day it is in one.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::moment::Moment;
use crate::error::{Error, Result};

/// Short zone names, for the binary and the generated macros alike.
pub const ZONE_ALIASES: &[(&str, &str)] = &[
    ("JST", "Asia/Tokyo"),
    ("KST", "Asia/Seoul"),
    ("HKT", "Asia/Hong_Kong"),
    ("SGT", "Asia/Singapore"),
];

/// The zone whose midnights cut the days.
#[derive(Debug, Clone, PartialEq)]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

impl Zone {
    pub fn utc() -> Self {
        Zone { name: "UTC".into(), rules: TimeZone::UTC }
    }

    /// The IANA name, with any alias resolved.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first instant of `day`: the earlier of two midnights, or the end of a gap that skips it.
    pub fn midnight(&self, day: Date) -> Timestamp {
        self.instant(day.into())
    }

    /// The first instant at which the zone's clocks show `time` or later.
    pub fn instant(&self, time: DateTime) -> Timestamp {
        let beyond = if time.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
        let candidates = self.rules.to_ambiguous_timestamp(time);
        let earlier = candidates.earlier().unwrap_or(beyond);
        match candidates.offset() {
            AmbiguousOffset::Gap { .. } => {
                self.rules.following(earlier).next().map_or(beyond, |change| change.timestamp())
            }
            _ => earlier,
        }
    }

    pub fn day_of(&self, instant: Timestamp) -> Date {
        self.moment_of(instant).date()
    }

    pub fn moment_of(&self, instant: Timestamp) -> Moment {
        Moment(self.rules.to_datetime(instant))
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let alias = ZONE_ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(text));
        let name = alias.map_or(text, |(_, name)| name);
        let rules =
            TimeZone::get(name).ok().filter(|rules| !rules.is_unknown()).ok_or_else(|| {
                Error::failed(format!("unknown time zone `{text}`"))
                    .hint("use an IANA name, such as Asia/Tokyo or America/New_York")
            })?;
        Ok(Zone { name: rules.iana_name().unwrap_or(name).to_owned(), rules })
    }
}

/// The moment at which a command started, or the day that `--today` pins it to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Clock {
    pub started: Timestamp,
    pub pinned: Option<Date>,
}

impl Clock {
    pub fn today(self, zone: &Zone) -> Date {
        self.pinned.unwrap_or_else(|| zone.day_of(self.started))
    }

    /// What `run_started_at` is. A pinned day starts at its midnight in UTC.
    pub fn now(self) -> Timestamp {
        self.pinned.map_or(self.started, |day| Zone::utc().midnight(day))
    }
}
