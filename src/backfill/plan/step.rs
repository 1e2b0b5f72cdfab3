//! One thing that a run does. The same list is printed, given as JSON, and carried out.

use serde::Serialize;

use super::chunking::Chunking;
use super::old_tables::BackupNames;
use crate::backfill::ledger::{Buckets, Event, OutsideRows, Spec};
use crate::window::{Moment, Span};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    /// Gives up the unfinished run, and drops the tables that it made.
    Discard {
        run: i64,
    },
    /// Records the run, and makes its empty shadow.
    Start {
        shadow: String,
        #[serde(skip)]
        spec: Box<Spec>,
    },
    /// Gives up every chunk, and makes the shadow anew.
    Empty,
    /// Brings the shadow in line with the ledger, and counts its rows.
    Recover,
    /// Notes the state of the live table and of the parents' shadows, before any input is read.
    Watch {
        #[serde(skip)]
        events: Vec<Event>,
    },
    /// Empties stretches of a shadow whose windows each have their own moment, and lengthens the range to `until`.
    Redo {
        windows: Vec<Span>,
        until: Option<Moment>,
    },
    /// Brings the shadow's copy of the live rows on one side up to date.
    Keep {
        side: OutsideRows,
        rows: u64,
    },
    /// Runs the hooks that dbt runs before the model.
    PreHooks {
        statements: Vec<String>,
    },
    /// Takes a moment, empties the finished chunks that do not hold at it, and fills all that is then left.
    Fill {
        windows: Vec<Span>,
        buckets: Vec<Buckets>,
        #[serde(skip)]
        chunking: Chunking,
        threads: usize,
        /// Whether there are finished chunks to compare with the inputs.
        compares: bool,
    },
    /// Compares the chunks with one query.
    Probe,
    Hooks {
        statements: Vec<String>,
    },
    Check {
        max_shrink: Option<u8>,
    },
    Test {
        tests: usize,
        #[serde(skip)]
        ids: Vec<String>,
    },
    /// Stops, with the shadow ready for `swap`.
    Wait,
    Swap {
        #[serde(flatten)]
        backup: BackupNames,
    },
    /// Replaces the range's rows in the live table, and keeps the old ones.
    ReplaceRows {
        #[serde(flatten)]
        backup: BackupNames,
    },
    FinishSwap,
}

impl Step {
    /// For the step that publishes.
    pub(in crate::backfill) fn backup(&self) -> Option<&BackupNames> {
        match self {
            Step::Swap { backup } | Step::ReplaceRows { backup } => Some(backup),
            _ => None,
        }
    }

    /// Whether it is only bookkeeping, which a plan does not list.
    pub fn is_silent(&self) -> bool {
        matches!(self, Step::Watch { .. })
    }
}
