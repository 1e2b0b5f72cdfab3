//! The vars that can carry a window to a model, and their values for one chunk.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::bounds::Bound;
use crate::project::Yaml;
use crate::sql::Relation;
use crate::window::{Window, Zone, add_days, days_between};

pub(super) const OURS: [&str; 2] = ["append_diff_from", "append_diff_until"];

pub(super) const RANGE: &str = "append_diff_range";

pub(super) const OFFSETS: [&str; 2] = ["append_diff_start", "append_diff_end"];

pub(super) const ONE_DAY: &str = "target_date";

/// One way of taking a window. A model may use several at once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    /// Two ISO dates, the second not included: our vars, or the user's own.
    Bounds {
        from: String,
        until: String,
    },
    /// The user's own vars, where they take other values than those two dates.
    Adjusted {
        from: String,
        until: String,
        bounds: [Bound; 2],
    },
    /// Treasure Data's `-10d/2024-06-11`.
    Range,
    /// Days from the engine's today, both included.
    Offsets,
    OneDay,
    /// dbt filters the inputs that have an `event_time`.
    Microbatch,
}

impl Channel {
    pub(super) fn bounds([from, until]: [&str; 2]) -> Self {
        Channel::Bounds { from: from.into(), until: until.into() }
    }

    pub(super) fn names(&self) -> Vec<&str> {
        match self {
            Channel::Bounds { from, until } | Channel::Adjusted { from, until, .. } => {
                vec![from, until]
            }
            Channel::Range => vec![RANGE],
            Channel::Offsets => OFFSETS.into(),
            Channel::OneDay => vec![ONE_DAY],
            Channel::Microbatch => vec![],
        }
    }

    pub(super) fn values(&self, Window { from, until }: Window, today: Date) -> Vec<Yaml> {
        let text = |date: Date| Yaml::Text(date.to_string());
        match self {
            Channel::Bounds { .. } => vec![text(from), text(until)],
            Channel::Adjusted { bounds: [start, end], .. } => {
                vec![Yaml::Text(start.text(from)), Yaml::Text(end.text(until))]
            }
            // Dated, so that midnight cannot move it.
            Channel::Range => vec![Yaml::Text(format!("-{}d/{until}", days_between(from, until)))],
            Channel::Offsets => vec![
                Yaml::Int(days_between(today, from)),
                Yaml::Int(days_between(today, until) - 1),
            ],
            Channel::OneDay => vec![text(from)],
            Channel::Microbatch => vec![],
        }
    }
}

/// One window of one model, and the table that it is rendered against.
#[derive(Debug, Clone)]
pub struct Chunk {
    pub window: Window,
    /// The day that offsets count from.
    pub today: Date,
    pub zone: Zone,
    /// The table that stands in for the live one. None renders as `dbt run --vars` would.
    pub shadow: Option<Relation>,
    /// No rows come before this chunk.
    pub is_first: bool,
    /// A microbatch's bounds, where they are not the window's midnights.
    pub batch: Option<(Timestamp, Timestamp)>,
}

impl Chunk {
    /// The ten days before `today`, for when any window will do.
    pub fn sample(today: Date, zone: Zone, shadow: Option<Relation>) -> Self {
        Chunk {
            window: Window { from: add_days(today, -10), until: today },
            today,
            zone,
            shadow,
            is_first: false,
            batch: None,
        }
    }
}
