//! How many rows a table has on each day.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::session::Session;
use super::site::Outcome;
use crate::sql::Relation;
use crate::sql::time::TimeColumn;
use crate::warehouse::Connection;
use crate::window::{Window, join};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Census {
    pub days: BTreeMap<Date, u64>,
    /// Rows whose time is NULL, or no day at all.
    pub undated: u64,
}

impl Census {
    pub(super) fn take(
        session: &mut Session,
        table: &Relation,
        time: &TimeColumn,
    ) -> Outcome<Self> {
        let day = session.engine.day(time);
        let mut census = Census::default();
        for row in session
            .query(&format!("select {day}, count(*) from {} group by 1", table.sql()))?
            .texts()
        {
            let rows: u64 = row[1].parse().unwrap_or(0);
            *row[0]
                .parse()
                .map_or(&mut census.undated, |day| census.days.entry(day).or_default()) += rows;
        }
        Ok(census)
    }

    pub fn rows(&self) -> u64 {
        self.undated + self.days.values().sum::<u64>()
    }

    pub fn rows_in(&self, days: impl std::ops::RangeBounds<Date>) -> u64 {
        self.days.range(days).map(|(_, rows)| rows).sum()
    }

    /// From the first day that has rows through the last.
    pub fn span(&self) -> Option<Window> {
        Some(Window {
            from: *self.days.keys().next()?,
            until: Window::day(*self.days.keys().next_back()?).until,
        })
    }

    /// The stretches of `range` that have no rows.
    pub fn holes(&self, range: Window) -> Vec<Window> {
        range.minus(self.days.keys().copied().map(Window::day))
    }

    /// The days that have rows here and none in `newer`.
    pub fn emptied_in(&self, newer: &Census) -> Vec<Window> {
        join(self.days.keys().filter(|day| !newer.days.contains_key(day)).copied().map(Window::day))
    }
}
