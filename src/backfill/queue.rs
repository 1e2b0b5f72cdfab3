//! Which window comes next: the period that was asked for, or one learned from the chunks so far.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::window::{Period, Unit, Window, join};

pub const MOST_CHUNKS: usize = 100_000;
/// `auto` aims for chunks that take this long: little is lost in a crash, and little spent between them.
const GOOD_TIME: Duration = Duration::from_secs(30);
const FASTEST_GROWTH: f64 = 8.0;
const LONGEST_AUTO_CHUNK: u32 = 366;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sizing {
    Fixed(Period),
    Auto(Unit),
}

impl Sizing {
    pub fn unit(self) -> Unit {
        match self {
            Sizing::Fixed(period) => period.unit,
            Sizing::Auto(unit) => unit,
        }
    }

    /// Refuses a range that would take more than `MOST_CHUNKS`.
    pub fn check(self, range: Window) -> Result<()> {
        let period = match self {
            Sizing::Fixed(period) => period,
            Sizing::Auto(unit) => unit.times(1),
        };
        match range.chunks(period).nth(MOST_CHUNKS) {
            Some(_) => Err(Error::failed(format!(
                "{range} in periods of {period} is more than 100,000 chunks"
            ))
            .hint("check the years, or give a longer --period")),
            None => Ok(()),
        }
    }
}

impl FromStr for Sizing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "auto" { Ok(Sizing::Auto(Unit::Day)) } else { text.parse().map(Sizing::Fixed) }
    }
}

impl fmt::Display for Sizing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Sizing::Fixed(period) => period.fmt(f),
            Sizing::Auto(_) => f.write_str("auto"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Queue {
    left: BTreeSet<Window>,
    sizing: Sizing,
    /// In units.
    size: u32,
    /// After a chunk was too big: how many must pass before a larger one is risked.
    caution: u32,
    passed: u32,
    quickest: Duration,
}

impl Queue {
    pub fn new(left: &[Window], sizing: Sizing) -> Self {
        let size = match sizing {
            Sizing::Fixed(period) => period.count,
            Sizing::Auto(_) => 1,
        };
        Queue {
            left: left.iter().copied().collect(),
            sizing,
            size,
            caution: 0,
            passed: 0,
            quickest: Duration::MAX,
        }
    }

    /// The windows as they will be if every chunk is quick and none is too big.
    pub fn forecast(mut self) -> impl Iterator<Item = Window> {
        std::iter::from_fn(move || {
            self.take().inspect(|window| self.passed(*window, Duration::ZERO))
        })
    }

    pub fn take(&mut self) -> Option<Window> {
        let stretch = self.left.pop_first()?;
        let window = stretch.chunks(self.sizing.unit().times(self.size)).next()?;
        self.left.extend(stretch.minus([window]));
        Some(window)
    }

    fn units(&self, window: Window) -> u32 {
        window.chunks(self.sizing.unit().times(1)).count() as u32
    }

    pub fn passed(&mut self, window: Window, took: Duration) {
        self.quickest = self.quickest.min(took);
        self.passed += 1;
        let growth = match self.caution {
            0 => FASTEST_GROWTH,
            caution if self.passed >= caution => 2.0,
            _ => 1.0,
        };
        let wanted = match self.sizing {
            Sizing::Fixed(period) => f64::from(period.count),
            Sizing::Auto(_) => {
                // A model that scans all of its input takes as long for a day as for a month.
                let good_time = GOOD_TIME.max(self.quickest.saturating_mul(4));
                let fitting = f64::from(self.units(window)) * good_time.as_secs_f64()
                    / took.as_secs_f64().max(0.001);
                fitting.clamp(1.0, LONGEST_AUTO_CHUNK.into())
            }
        };
        let size = wanted.min(f64::from(self.size) * growth) as u32;
        if size > self.size {
            self.passed = 0;
        }
        self.size = size;
    }

    /// Puts back a window that passed one of the engine's limits. False if it cannot be cut finer.
    pub fn halve(&mut self, window: Window) -> bool {
        let units = self.units(window);
        if units < 2 {
            return false;
        }
        self.size = self.size.min(units.div_ceil(2));
        // Each failed try costs up to the whole limit, so they get rarer.
        (self.caution, self.passed) = ((self.caution + 1).clamp(3, 16), 0);
        self.left = join(self.left.iter().copied().chain([window])).into_iter().collect();
        true
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;
    use proptest::prelude::*;

    use super::*;
    use crate::window::add_days;

    fn year() -> Window {
        Window { from: date(2023, 1, 1), until: date(2024, 1, 1) }
    }

    /// The lengths of the chunks that pass, when `time` says how long each takes or that it is too big.
    fn drain(mut queue: Queue, time: impl Fn(Window) -> Option<u64>) -> Vec<Window> {
        let mut done = Vec::new();
        while let Some(window) = queue.take() {
            match time(window) {
                Some(seconds) => {
                    queue.passed(window, Duration::from_secs(seconds));
                    done.push(window);
                }
                None => assert!(queue.halve(window), "{window}"),
            }
        }
        done
    }

    fn days(windows: &[Window]) -> Vec<i64> {
        windows.iter().map(|window| window.days()).collect()
    }

    #[test]
    fn auto_grows_until_chunks_take_half_a_minute() {
        let auto = || Queue::new(&[year()], Sizing::Auto(Unit::Day));
        assert_eq!(days(&drain(auto(), |_| Some(0))), [1, 8, 64, 292]);
        assert_eq!(
            days(&drain(auto(), |window| Some(window.days() as u64)))[..5],
            [1, 8, 30, 30, 30]
        );
        assert!(
            drain(auto(), |_| Some(600)).len() <= 6,
            "a slow full scan must not stay at one day"
        );
    }

    #[test]
    fn b4_neighbours_start_smaller_and_then_recover() {
        let heavy = Window { from: date(2023, 3, 1), until: date(2023, 4, 1) };
        let heavy_days = |window: Window| {
            window.days() - window.minus([heavy]).iter().map(|w| w.days()).sum::<i64>()
        };
        let done = drain(Queue::new(&[year()], "30d".parse().unwrap()), |window| {
            (heavy_days(window) <= 4).then_some(1)
        });
        assert!(done.iter().filter(|window| heavy.contains(window.from)).count() >= 7);
        assert_eq!(done[done.len() - 2].days(), 30);
    }

    #[test]
    fn b4_a_month_is_never_cut() {
        let mut queue = Queue::new(&[year()], "2M".parse().unwrap());
        let two = queue.take().unwrap();
        assert!(queue.halve(two));
        let one = queue.take().unwrap();
        assert_eq!((one.days(), queue.halve(one)), (31, false));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn w1_every_day_is_taken_once_in_order(length in 1..900i64, sizing in "auto|[1-9][0-9]?[dwM]", limit in 31..200i64) {
            let range = Window { from: date(2020, 2, 27), until: add_days(date(2020, 2, 27), length) };
            let done = drain(Queue::new(&[range], sizing.parse().unwrap()), |window| (window.days() <= limit).then_some(1));
            prop_assert_eq!((done[0].from, done[done.len() - 1].until), (range.from, range.until));
            prop_assert!(done.windows(2).all(|pair| pair[0].until == pair[1].from && pair[0].days() > 0));
        }
    }
}
