//! Days, half-open windows of days, periods and zones.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Short zone names, for the binary and the generated macros alike.
pub const ZONE_ALIASES: &[(&str, &str)] = &[
    ("JST", "Asia/Tokyo"),
    ("KST", "Asia/Seoul"),
    ("HKT", "Asia/Hong_Kong"),
    ("SGT", "Asia/Singapore"),
];

/// Years outside this range are slips, and would overflow some engines.
const YEARS: std::ops::RangeInclusive<i16> = 1000..=9000;

/// Reads a date typed year first: `2024-06-01`, `2024/6/1`, `20240601`, `2024年6月1日`.
pub fn parse_date(text: &str) -> Result<Date> {
    // A Japanese keyboard types digits and separators full-width.
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        _ => c,
    };
    let typed: String = text.trim().chars().map(narrow).collect();
    let mut parts: Vec<&str> =
        typed.trim_end_matches('日').split(['-', '/', '.', '年', '月']).collect();
    let digits =
        parts.iter().all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()));
    if digits && parts.len() == 1 && typed.len() == 8 {
        parts = vec![&typed[..4], &typed[4..6], &typed[6..]];
    }
    let hint = "write the year first, as in 2024-06-01";
    match parts[..] {
        [year, month, day] if digits && year.len() == 4 => {
            let date =
                || Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok();
            date().filter(|date| YEARS.contains(&date.year())).ok_or_else(|| {
                Error::failed(format!("`{text}` is not a day in the calendar")).hint(hint)
            })
        }
        [_, _, _] if digits => Err(Error::failed(format!(
            "`{text}` is ambiguous: which is the day, and which the month?"
        ))
        .hint(hint)),
        _ => Err(Error::failed(format!("`{text}` is not a date")).hint(hint)),
    }
}

pub fn add_days(date: Date, days: i64) -> Date {
    date.saturating_add(days.clamp(-7_000_000, 7_000_000).days())
}

pub fn days_between(from: Date, until: Date) -> i64 {
    from.duration_until(until).as_hours() / 24
}

/// The days `from` up to, but not including, `until`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    pub from: Date,
    pub until: Date,
}

impl Window {
    pub fn new(from: Date, until: Date) -> Result<Self> {
        if from >= until {
            return Err(Error::failed(format!("the range is empty: {from} is not before {until}"))
                .hint("--until is not included, so give the day after the last one you want"));
        }
        Ok(Window { from, until })
    }

    pub fn day(day: Date) -> Self {
        Window { from: day, until: add_days(day, 1) }
    }

    pub fn days(self) -> i64 {
        days_between(self.from, self.until)
    }

    pub fn contains(self, day: Date) -> bool {
        self.from <= day && day < self.until
    }

    /// The stretches of this window that none of `others` covers, oldest first.
    pub fn minus(self, others: impl IntoIterator<Item = Window>) -> Vec<Window> {
        let mut left = Vec::new();
        let mut from = self.from;
        for other in join(others) {
            let until = other.from.min(self.until);
            if from < until {
                left.push(Window { from, until });
            }
            from = from.max(other.until);
        }
        if from < self.until {
            left.push(Window { from, until: self.until });
        }
        left
    }

    /// Cuts this window into chunks, oldest first. The first and the last may be short.
    pub fn chunks(self, period: Period) -> impl Iterator<Item = Window> {
        let next = move |from: Date| {
            (from < self.until)
                .then(|| Window { from, until: period.end_after(from).min(self.until) })
        };
        std::iter::successors(next(self.from), move |chunk| next(chunk.until))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.from, self.until)
    }
}

/// Joins windows that touch or overlap, oldest first.
pub fn join(windows: impl IntoIterator<Item = Window>) -> Vec<Window> {
    let mut windows: Vec<Window> = windows.into_iter().collect();
    windows.sort_unstable();
    windows.dedup_by(|later, earlier| {
        let touches = later.from <= earlier.until;
        if touches {
            earlier.until = earlier.until.max(later.until);
        }
        touches
    });
    windows
}

/// The finest stretch that a run may cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Day,
    /// Monday to Sunday, as `date_trunc` has it.
    Week,
    Month,
}

impl Unit {
    /// The first day of the unit that holds `day`.
    pub fn floor(self, day: Date) -> Date {
        match self {
            Unit::Day => day,
            Unit::Week => add_days(day, -i64::from(day.weekday().to_monday_zero_offset())),
            Unit::Month => day.first_of_month(),
        }
    }

    pub fn times(self, count: u32) -> Period {
        Period { count, unit: self }
    }
}

/// The length of a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period {
    pub count: u32,
    pub unit: Unit,
}

impl Period {
    /// The end of a chunk that starts on `from`. Weeks and months end where the calendar's do.
    pub fn end_after(self, from: Date) -> Date {
        let (start, count) = (self.unit.floor(from), i64::from(self.count));
        match self.unit {
            Unit::Day => add_days(start, count),
            Unit::Week => add_days(start, 7 * count),
            Unit::Month => start.saturating_add(count.min(200_000).months()),
        }
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (count, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = match unit {
            "" | "d" | "D" => Some(Unit::Day),
            "w" | "W" => Some(Unit::Week),
            "M" => Some(Unit::Month),
            _ => None,
        };
        match (count.parse(), unit) {
            (Ok(count @ 1..), Some(unit)) => Ok(Period { count, unit }),
            _ => Err(Error::failed(format!("`{text}` is not a period"))
                .hint("give one or more days, weeks or months: 10, 10d, 1w or 1M")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.unit {
            Unit::Day => "d",
            Unit::Week => "w",
            Unit::Month => "M",
        };
        write!(f, "{}{unit}", self.count)
    }
}

/// The zone whose midnights cut the days.
#[derive(Debug, Clone)]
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
        let beyond = if day.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
        self.rules.to_ambiguous_timestamp(day.at(0, 0, 0, 0)).compatible().unwrap_or(beyond)
    }

    pub fn day_of(&self, instant: Timestamp) -> Date {
        self.rules.to_datetime(instant).date()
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
#[derive(Debug, Clone, Copy)]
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
