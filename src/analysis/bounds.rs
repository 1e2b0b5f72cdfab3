//! How a range of times changes on its way from a query's output to an input.

use jiff::civil::DateTime;
use jiff::{SignedDuration, ToSpan};

use crate::window::{Moment, Unit};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

/// `from <= time < until`. A missing end is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub from: Option<DateTime>,
    pub until: Option<DateTime>,
}

/// Lengths are in seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TimeStep {
    /// To the values that truncate into the range.
    Untruncate(Calendar),
    /// Outwards, to whole units.
    Round(Calendar),
    Shift(i64),
    Widen {
        before: i64,
        after: i64,
    },
    /// Times outside [`USUAL_YEARS`] may give any result, as `'infinity'` gives NULL as text.
    Edges,
}

/// In these years, and a century around them, a time's text and number sort as it does.
pub const USUAL_YEARS: std::ops::Range<i16> = 1200..9000;

/// A [`Unit`] that can be hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Calendar(pub Unit);

impl std::hash::Hash for Calendar {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hours().hash(state);
    }
}

impl TimeStep {
    pub fn slack(seconds: i64) -> TimeStep {
        TimeStep::Widen { before: seconds, after: seconds }
    }

    /// Whether the new range holds no more than it must.
    pub fn is_exact(self) -> bool {
        matches!(self, TimeStep::Untruncate(_) | TimeStep::Shift(_))
    }

    /// The most by which two times with the same result can differ.
    pub fn blur(self) -> i64 {
        match self {
            TimeStep::Untruncate(Calendar(unit)) | TimeStep::Round(Calendar(unit)) => longest(unit),
            TimeStep::Shift(_) | TimeStep::Edges => 0,
            TimeStep::Widen { before, after } => before + after,
        }
    }
}

/// The least and the most seconds by which a result of these steps can be later than its input.
pub fn offsets(steps: &[TimeStep]) -> (i64, i64) {
    steps.iter().fold((0, 0), |(least, most), step| match *step {
        TimeStep::Untruncate(Calendar(unit)) => (least - longest(unit), most),
        TimeStep::Round(Calendar(unit)) => (least - longest(unit), most + longest(unit)),
        TimeStep::Shift(seconds) => (least - seconds, most - seconds),
        TimeStep::Widen { before, after } => (least - after, most + before),
        TimeStep::Edges => (least, most),
    })
}

/// The most seconds that a unit can last.
pub fn longest(unit: Unit) -> i64 {
    match unit {
        Unit::Month => 31 * DAY,
        Unit::Quarter => 92 * DAY,
        Unit::Year => 366 * DAY,
        _ => i64::from(unit.hours()) * HOUR,
    }
}

impl Bounds {
    /// The input times that can matter to these output times.
    pub fn down(self, steps: &[TimeStep]) -> Bounds {
        steps.iter().fold(self, |bounds, step| match *step {
            TimeStep::Untruncate(Calendar(unit)) => {
                bounds.map(|at| ceil(unit, at), |at| ceil(unit, at))
            }
            TimeStep::Round(Calendar(unit)) => bounds.rounded(unit),
            TimeStep::Shift(seconds) => bounds.moved(seconds, seconds),
            TimeStep::Widen { before, after } => bounds.moved(-before, after),
            TimeStep::Edges => bounds,
        })
    }

    /// The output times to which these input times can matter.
    pub fn up(self, steps: &[TimeStep]) -> Bounds {
        steps.iter().rev().fold(self, |bounds, step| match *step {
            TimeStep::Untruncate(Calendar(unit)) | TimeStep::Round(Calendar(unit)) => {
                bounds.rounded(unit)
            }
            TimeStep::Shift(seconds) => bounds.moved(-seconds, -seconds),
            TimeStep::Widen { before, after } => bounds.moved(-after, before),
            TimeStep::Edges => bounds,
        })
    }

    fn rounded(self, unit: Unit) -> Bounds {
        self.map(|at| Some(unit.start_of(Moment(at)).0), |at| ceil(unit, at))
    }

    fn moved(self, from: i64, until: i64) -> Bounds {
        let by =
            |seconds| move |at: DateTime| at.checked_add(SignedDuration::from_secs(seconds)).ok();
        self.map(by(from), by(until))
    }

    /// An end that leaves the years that every engine can spell becomes open.
    fn map(
        self,
        from: impl Fn(DateTime) -> Option<DateTime>,
        until: impl Fn(DateTime) -> Option<DateTime>,
    ) -> Bounds {
        let is_usual = |at: &DateTime| (100..9990).contains(&at.year());
        Bounds {
            from: self.from.filter(is_usual).and_then(from).filter(is_usual),
            until: self.until.filter(is_usual).and_then(until).filter(is_usual),
        }
    }
}

fn ceil(unit: Unit, at: DateTime) -> Option<DateTime> {
    at.checked_add(2.years()).ok().map(|_| unit.ceil(Moment(at)).0)
}
