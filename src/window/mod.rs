//! Days, half-open windows of days, and zones.

mod date;
mod moment;
mod period;
mod span;
mod zone;

use std::fmt;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::date::{add_days, days_between, parse_date};
pub use self::moment::Moment;
pub use self::period::{Period, Unit};
pub use self::span::Span;
pub use self::zone::{Clock, ZONE_ALIASES, Zone};
use crate::error::Result;

/// The days `from` up to, but not including, `until`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    pub from: Date,
    pub until: Date,
}

impl Window {
    pub fn new(from: Date, until: Date) -> Result<Self> {
        Span::new(from.into(), until.into()).map(Span::days)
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
        let others = others.into_iter().map(Span::from);
        Span::from(self).minus(others).into_iter().map(Span::days).collect()
    }

    /// Cuts this window into chunks, oldest first. The first and the last may be short.
    pub fn chunks(self, period: Period) -> impl Iterator<Item = Window> {
        Span::from(self).chunks(period).map(Span::days)
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.from, self.until)
    }
}

/// Joins windows that touch or overlap, oldest first.
pub fn join(windows: impl IntoIterator<Item = Window>) -> Vec<Window> {
    Span::join(windows.into_iter().map(Span::from)).into_iter().map(Span::days).collect()
}

/// Windows as the days that they hold, up to a few.
pub fn listed(windows: &[Window]) -> String {
    const SHOWN: usize = 8;
    let days = |window: &Window| match window.days() {
        _ if *window == Span::UNDATED.days() => Span::UNDATED.to_string(),
        1 => window.from.to_string(),
        _ => format!("{} to {}", window.from, add_days(window.until, -1)),
    };
    let more = (windows.len() > SHOWN).then(|| format!("and {} more", windows.len() - SHOWN));
    windows.iter().take(SHOWN).map(days).chain(more).collect::<Vec<_>>().join(", ")
}

impl Span {
    /// The days that it touches.
    pub fn days(self) -> Window {
        Window { from: self.from.date(), until: Unit::Day.ceil(self.until).date() }
    }
}

impl From<Window> for Span {
    fn from(Window { from, until }: Window) -> Self {
        Span { from: from.into(), until: until.into() }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn w8_dates_as_people_type_them() {
        for text in [
            "2024-06-01",
            "2024/06/01",
            "20240601",
            "2024-6-1",
            " 2024.6.1 ",
            "2024年6月1日",
            "２０２４／６／１",
        ] {
            assert_eq!(parse_date(text).unwrap(), date(2024, 6, 1), "{text}");
        }
        for (text, words) in [
            ("01/06/2024", "ambiguous"),
            ("24-6-1", "ambiguous"),
            ("2024-13-01", "calendar"),
            ("2024", "not a date"),
            ("", "not a date"),
        ] {
            assert!(parse_date(text).unwrap_err().message.contains(words), "{text}");
        }
    }

    #[test]
    fn w3_odd_midnights() {
        let midnight = |zone: &str, day| zone.parse::<Zone>().unwrap().midnight(day).to_string();
        assert_eq!(midnight("JST", date(2024, 6, 1)), "2024-05-31T15:00:00Z");
        assert_eq!(
            midnight("America/Havana", date(2023, 11, 5)),
            "2023-11-05T04:00:00Z",
            "the earlier of two"
        );
        assert_eq!(
            midnight("America/Sao_Paulo", date(2018, 11, 4)),
            "2018-11-04T03:00:00Z",
            "01:00, as 00:00 was skipped"
        );
    }

    fn zones() -> impl Strategy<Value = Zone> {
        let names: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        proptest::sample::select(names).prop_filter_map("not a zone", |name| name.parse().ok())
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn chunks_tile_any_range_in_any_zone(zone in zones(), start in 0..9000i64, length in 1..800i64, period in "[1-9][0-9]?[dwM]", share in 0.0..1.0f64) {
            let from = add_days(date(2012, 1, 1), start);
            let range = Window::new(from, add_days(from, length)).unwrap();
            let bounds: Vec<_> = range.chunks(period.parse().unwrap()).map(|chunk| (chunk, zone.midnight(chunk.from), zone.midnight(chunk.until))).collect();
            let (first, last) = (zone.midnight(range.from), zone.midnight(range.until));
            prop_assert_eq!((bounds[0].1, bounds[bounds.len() - 1].2), (first, last));
            prop_assert!(bounds.windows(2).all(|pair| pair[0].2 == pair[1].1));
            // Each bound, the second before it, and any other instant lie in the one chunk that has their local day.
            let second = jiff::SignedDuration::from_secs(1);
            let edges = bounds.iter().flat_map(|(_, from, until)| [*from, *until - second]);
            for instant in edges.chain([first + first.duration_until(last).mul_f64(share)]) {
                let holders: Vec<_> = bounds.iter().filter(|(_, from, until)| (*from..*until).contains(&instant)).collect();
                prop_assert!(holders.len() == 1 && holders[0].0.contains(zone.day_of(instant)), "{instant} in {}", zone.name());
            }
        }

        #[test]
        fn what_is_left_is_every_day_not_covered(others in proptest::collection::vec((-5..45i64, 1..9i64), 0..8)) {
            let day = |offset| add_days(date(2024, 1, 1), offset);
            let others: Vec<_> = others.iter().map(|(from, days)| Window { from: day(*from), until: day(from + days) }).collect();
            let left = Window { from: day(0), until: day(40) }.minus(others.clone());
            for offset in -5..55 {
                let expected = (0..40).contains(&offset) && !others.iter().any(|other| other.contains(day(offset)));
                prop_assert_eq!(left.iter().filter(|window| window.contains(day(offset))).count(), usize::from(expected));
            }
        }
    }
}
