//! The ways to cut a model into chunks, and how far each is shown to be right.

use serde::Serialize;

use crate::analysis::{KeyCut, TimeCut};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// By the analysis, or by construction.
    Proved,
    /// The shadow is compared with the one-shot query before the swap.
    Checked,
    /// The user said `--no-probe`.
    Unchecked,
}

/// How the SQL of one chunk is made.
#[derive(Clone)]
pub enum Cutter {
    /// The whole query, with its inputs and its output limited to a time range.
    Time(TimeCut),
    /// The same, by the input columns that the time column comes from, with no proof.
    TimeUnproved,
    /// The whole query, with its inputs limited to some hash buckets.
    Key(KeyCut),
    /// The whole query, with only its output limited.
    Slice,
    /// The model's own SQL for the chunk's window.
    OwnWindow,
}

impl std::fmt::Display for Proof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
