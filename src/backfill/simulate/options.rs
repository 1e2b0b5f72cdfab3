//! What `simulate` is asked to do.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::schedule::{SimulatedRun, TrialKind};
use crate::compare::CompareSettings;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::warehouse::Connection;

pub const DEFAULT_RUNS: u8 = 7;

/// Is given each run as it ends, with a connection and the name of the table.
pub type Watcher<'w> =
    &'w (dyn Fn(&Node, TrialKind, &SimulatedRun, &mut dyn Connection, &str) + Sync);

pub struct SimulateOptions<'o> {
    /// How many runs of the first trial bring new rows.
    pub runs: u8,
    pub arrivals: Vec<ArrivalFlag>,
    pub compare: CompareSettings,
    /// `--from-var` and `--until-var`.
    pub own_vars: Option<[String; 2]>,
    pub sandbox: Option<String>,
    pub skips_hooks: bool,
    /// Whether a flag that names nothing is an error.
    pub checks_names: bool,
    /// The ids of the nodes that the warehouse has only in an older version, or not at all.
    pub outdated: BTreeSet<String>,
    /// Only tests set this.
    pub after_each_run: Option<Watcher<'o>>,
}

impl Default for SimulateOptions<'_> {
    fn default() -> Self {
        SimulateOptions {
            runs: DEFAULT_RUNS,
            arrivals: Vec::new(),
            compare: CompareSettings::default(),
            own_vars: None,
            sandbox: None,
            skips_hooks: false,
            checks_names: true,
            outdated: BTreeSet::new(),
            after_each_run: None,
        }
    }
}

/// One `INPUT.COLUMN` of `--arrival`. The column `none` has the input there from the start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ArrivalFlag {
    pub(super) input: String,
    pub(super) column: String,
}

impl FromStr for ArrivalFlag {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().rsplit_once('.') {
            Some((input, column)) if !input.is_empty() && !column.is_empty() => {
                Ok(ArrivalFlag { input: input.into(), column: column.into() })
            }
            _ => Err(Error::failed("name an input and its column, as in orders.loaded_at")),
        }
    }
}
