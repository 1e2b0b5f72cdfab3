//! How many rows a table has on each day.

use std::collections::BTreeMap;

use jiff::civil::Date;

use crate::backfill::ledger::Run;
use crate::sql::time::TimeRange;
use crate::window::{Span, Unit, Window, join};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DayCounts {
    pub days: BTreeMap<Date, u64>,
    /// Rows whose time is NULL or no day at all, and every row of a table with no time column.
    pub undated: u64,
}

impl DayCounts {
    pub(super) fn add(&mut self, day: Option<Date>, rows: u64) {
        *day.map_or(&mut self.undated, |day| self.days.entry(day).or_default()) += rows;
    }

    pub fn plus(mut self, other: &DayCounts) -> DayCounts {
        other.days.iter().for_each(|(day, rows)| self.add(Some(*day), *rows));
        self.add(None, other.undated);
        self
    }

    pub fn rows(&self) -> u64 {
        self.undated + self.days.values().sum::<u64>()
    }

    /// The days that any of `times` touches.
    pub fn within(&self, times: &[TimeRange]) -> DayCounts {
        let is_touched =
            |day: &Date| times.iter().any(|times| times.touches(Window::day(*day).into()));
        DayCounts {
            days: self
                .days
                .iter()
                .filter(|(day, _)| is_touched(day))
                .map(|(day, rows)| (*day, *rows))
                .collect(),
            undated: if times.iter().any(|times| times.with_nulls) { self.undated } else { 0 },
        }
    }

    /// The days of `side` that have not joined `run`.
    pub fn beside(&self, run: &Run, side: TimeRange) -> DayCounts {
        let joined: Vec<_> =
            run.extent().joined.into_iter().map(|span| run.times_of(span)).collect();
        self.within(&[side]).replaced(&joined, &DayCounts::default())
    }

    /// As it will be once the rows of `times` are replaced by `new`.
    pub fn replaced(&self, times: &[TimeRange], new: &DayCounts) -> DayCounts {
        let gone = self.within(times);
        let mut days = self.days.clone();
        days.retain(|day, _| !gone.days.contains_key(day));
        days.extend(&new.days);
        DayCounts { days, undated: self.undated - gone.undated + new.undated }
    }

    /// From the first day that has rows through the last.
    pub fn span(&self) -> Option<Window> {
        Some(Window {
            from: *self.days.keys().next()?,
            until: Window::day(*self.days.keys().next_back()?).until,
        })
    }

    /// The stretches of `range` that have no rows, in whole units of `grain`.
    pub fn holes(&self, range: Window, grain: Unit) -> Vec<Window> {
        let unit = |day: &Date| Span::from(Window::day(*day)).widened_to(grain).days();
        range.minus(self.days.keys().map(unit))
    }

    /// The days that have rows here and none in `newer`.
    pub fn emptied_in(&self, newer: &DayCounts) -> Vec<Window> {
        join(self.days.keys().filter(|day| !newer.days.contains_key(day)).copied().map(Window::day))
    }
}
