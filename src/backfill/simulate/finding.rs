//! What the simulation of one model found.

use serde::Serialize;

use super::arrival::ArrivalReason;
use super::schedule::{SimulatedRun, TrialKind};
use crate::backfill::error::RunError;
use crate::compare::{Ignored, TableDiff};
use crate::error::{Error, ErrorKind};
use crate::project::Node;
use crate::warehouse::Fault;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SimulationVerdict {
    Same,
    Different,
    /// One of its runs would end in an error.
    Failed,
    #[default]
    NotSimulated,
}

#[derive(Debug, Default, Serialize)]
pub struct SimulationFinding {
    #[serde(skip)]
    pub id: String,
    pub model: String,
    pub result: SimulationVerdict,
    /// The error of a run that failed, or why the model was not simulated.
    pub reason: Option<String>,
    pub hint: Option<String>,
    pub first_wrong_run: Option<WrongRun>,
    pub cause: Option<String>,
    /// The table after that run is its old side.
    pub diff: Option<TableDiff>,
    /// What would go wrong with other data than there is. It does not decide the result.
    pub remarks: Vec<String>,
    pub inputs: Vec<InputReport>,
    pub ignored_columns: Vec<Ignored>,
    pub trials: Vec<TrialReport>,
    /// What this simulation cannot show.
    pub limits: Vec<String>,
    pub skipped_hooks: Vec<String>,
    /// What stopped the simulation, if neither the model nor a rule of ours did.
    #[serde(skip)]
    pub error: Option<Error>,
}

#[derive(Debug, Serialize)]
pub struct InputReport {
    pub input: String,
    /// None for an input that is there whole from the start.
    pub arrival: Option<String>,
    pub basis: Option<ArrivalReason>,
}

#[derive(Debug, Serialize)]
pub struct TrialReport {
    pub trial: TrialKind,
    /// `not_simulated` if its runs had nothing to do.
    pub result: SimulationVerdict,
    pub runs: Vec<RunRecord>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RunRecord {
    /// The first build is 0.
    pub number: usize,
    #[serde(flatten)]
    pub run: SimulatedRun,
    /// How many rows its query gave. None if it failed.
    pub rows_written: Option<u64>,
    #[serde(skip)]
    pub table_rows: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct WrongRun {
    pub trial: TrialKind,
    #[serde(flatten)]
    pub step: RunRecord,
}

/// The run from which on a table is wrong.
pub struct FirstWrongRun {
    pub number: usize,
    pub diff: TableDiff,
    /// `diff` is against the table before a repeated run, and not against a full refresh.
    pub is_by_repeat: bool,
}

impl SimulationVerdict {
    /// A run fails if its SQL or its Jinja does, and not if we refuse it or the warehouse is lost.
    pub(super) fn after(failure: &RunError) -> Self {
        match (failure.error.kind, failure.fault) {
            (ErrorKind::Failed, None | Some(Fault::User)) => SimulationVerdict::Failed,
            _ => SimulationVerdict::NotSimulated,
        }
    }
}

impl SimulationFinding {
    pub fn new(node: &Node) -> Self {
        SimulationFinding {
            id: node.unique_id.clone(),
            model: node.label(),
            ..SimulationFinding::default()
        }
    }

    pub(super) fn stop(&mut self, failure: RunError) {
        self.result = SimulationVerdict::after(&failure);
        let is_the_warehouses = failure.fault.is_some_and(|fault| fault != Fault::User);
        let error = Error::from(failure);
        (self.reason, self.hint) = (Some(error.to_string()), error.hint.clone());
        self.error = Some(error).filter(|_| is_the_warehouses);
    }
}
