//! Half-open ranges of moments.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::moment::Moment;
use super::{Period, Unit};
use crate::error::{Error, Result};

/// From one moment up to, but not including, another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    pub from: Moment,
    pub until: Moment,
}

impl Span {
    /// Stands for the rows that have no time, in a list of stretches. It lies before any day that can be asked for.
    pub const UNDATED: Span = Span {
        from: Moment(jiff::civil::datetime(999, 1, 1, 0, 0, 0, 0)),
        until: Moment(jiff::civil::datetime(999, 1, 2, 0, 0, 0, 0)),
    };

    pub fn new(from: Moment, until: Moment) -> Result<Self> {
        if from >= until {
            return Err(Error::failed(format!("the range is empty: {from} is not before {until}"))
                .hint("--until is not included, so give the day after the last one you want"));
        }
        Ok(Span { from, until })
    }

    /// Its length on the clock, with a part of an hour counted as one.
    pub fn hours(self) -> u64 {
        (self.from.0.duration_until(self.until.0).as_secs().max(0) as u64).div_ceil(3600)
    }

    pub fn is_whole_days(self) -> bool {
        self.from.is_midnight() && self.until.is_midnight()
    }

    /// The whole units that it touches.
    pub fn widened_to(self, unit: Unit) -> Span {
        Span { from: unit.start_of(self.from), until: unit.ceil(self.until) }
    }

    /// The shortest span that holds both.
    pub fn hull(self, other: Span) -> Span {
        Span { from: self.from.min(other.from), until: self.until.max(other.until) }
    }

    pub fn overlap(self, other: Span) -> Option<Span> {
        Span::new(self.from.max(other.from), self.until.min(other.until)).ok()
    }

    /// The stretches of this span that none of `others` covers, oldest first.
    pub fn minus(self, others: impl IntoIterator<Item = Span>) -> Vec<Span> {
        let mut left = Vec::new();
        let mut from = self.from;
        for other in Span::join(others) {
            let until = other.from.min(self.until);
            if from < until {
                left.push(Span { from, until });
            }
            from = from.max(other.until);
        }
        if from < self.until {
            left.push(Span { from, until: self.until });
        }
        left
    }

    /// Cuts this span into chunks, oldest first. The first and the last may be short.
    pub fn chunks(self, period: Period) -> impl Iterator<Item = Span> {
        let next = move |from: Moment| {
            (from < self.until)
                .then(|| Span { from, until: period.end_after(from).min(self.until) })
        };
        std::iter::successors(next(self.from), move |chunk| next(chunk.until))
    }

    /// Joins spans that touch or overlap, oldest first.
    pub fn join(spans: impl IntoIterator<Item = Span>) -> Vec<Span> {
        let mut spans: Vec<Span> = spans.into_iter().collect();
        spans.sort_unstable();
        spans.dedup_by(|later, earlier| {
            let touches = later.from <= earlier.until;
            if touches {
                earlier.until = earlier.until.max(later.until);
            }
            touches
        });
        spans
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Span::UNDATED => f.write_str("the rows with no time"),
            Span { from, until } => write!(f, "{from}..{until}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_may_carry_a_time() {
        for (typed, shown) in [
            ("2024/6/1", "2024-06-01"),
            ("2024-06-01 00:00:00", "2024-06-01"),
            ("2024-06-01T06", "2024-06-01T06:00"),
            ("20240601 6:30", "2024-06-01T06:30"),
            ("2024-06-01T06:30:15", "2024-06-01T06:30:15"),
        ] {
            let moment: Moment = typed.parse().unwrap();
            assert_eq!(moment.to_string(), shown);
            assert_eq!(serde_json::from_value::<Moment>(shown.into()).unwrap(), moment);
        }
        for typed in ["2024-06-01 25:00", "2024-06-01T06:00Z", "2024-06-01T06:00+09:00"] {
            assert!(typed.parse::<Moment>().is_err(), "{typed}");
        }
    }
}
