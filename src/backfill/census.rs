//! How many rows a table has on each day.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::session::Session;
use super::site::Outcome;
use crate::error::{Error, Result, nearest};
use crate::project::Node;
use crate::sql::Relation;
use crate::sql::time::{TimeColumn, TimeType};
use crate::warehouse::{Column, Connection};
use crate::window::{Window, Zone, join};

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

/// Which column holds a model's time, before any table says what type it has.
#[derive(Debug, Clone)]
pub(super) struct TimeChoice {
    pub name: String,
    pub zone: Zone,
    pub declared: Option<TimeType>,
}

impl TimeChoice {
    pub fn of(model: &Node, asked: Option<&str>, zone: Zone) -> Result<Self> {
        let name = model
            .setting("event_time")
            .as_str()
            .or(asked)
            .unwrap_or("time")
            .trim_matches('"')
            .to_owned();
        let declared = model.setting("meta")["append_diff"]["time_type"]
            .as_str()
            .map(TimeType::named)
            .transpose()?;
        Ok(TimeChoice { name, zone, declared })
    }

    /// The time column of the table or query, called `owner` in errors, that has `columns`.
    pub fn among(&self, columns: &[Column], owner: &str) -> Result<TimeColumn> {
        let column = find(columns, &self.name).ok_or_else(|| {
            let hint = "set `event_time` in the model's config, or pass --time-column";
            Error::failed(format!("{owner} has no time column `{}`", self.name)).hint(
                match nearest(&self.name, columns.iter().map(|column| column.name.as_str())) {
                    Some(near) => format!("did you mean `{near}`? If so, {hint}"),
                    None => hint.into(),
                },
            )
        })?;
        let kind = self.declared.or(TimeType::of(&column.data_type)).ok_or_else(|| {
            Error::failed(format!(
                "the time column `{}` of {owner} is a {}",
                column.name, column.data_type
            ))
            .hint("make it a date, a timestamp or epoch seconds")
        })?;
        Ok(TimeColumn { name: column.name.clone(), kind, zone: self.zone.clone() })
    }
}

/// The column called `name`, in its own letter case if there is one, else in any.
pub(super) fn find<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    let exact = columns.iter().find(|column| column.name == name);
    exact.or_else(|| columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
}
