//! What a change will do: the project against the stored state and the catalog.

mod assemble;
mod blame;
mod built;
mod catalog;
mod change;
mod compare;
mod draft;
mod follow;
mod history;
mod nodes;
mod reopen;
mod side;
mod sql_diff;
mod sql_text;
mod stale;
mod trace;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::assemble::{PlanOptions, make};
pub use self::change::{Action, ModelChange, Reason, Remembered, Status};
pub use self::history::{Build, Outstanding, Written};
pub use self::nodes::{
    code as own_code, contract_types, follows_its_parents, history_hook, is_sql_table,
    relation_key, relations_in_use, settings,
};
pub use self::stale::{UNKNOWN_START, command as backfill_command};
pub use self::trace::Builds;
use super::state::{State, parse_versioned};
use crate::error::{Error, Result};
use crate::project::{Project, read_text};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    version: u32,
    pub target: String,
    /// Relative to the project, if it lies inside it.
    pub state_dir: PathBuf,
    state_checksum: String,
    project_checksum: String,
    pub checked_catalog: bool,
    /// For `dbt build --select`. Empty when there is nothing to build.
    pub select: String,
    /// The one command that fixes every stale table, and all that the change reaches from there.
    #[serde(default)]
    pub backfill: Option<String>,
    /// Its words after `backstitch backfill`, unquoted.
    #[serde(default)]
    pub backfill_arguments: Vec<String>,
    /// The tables downstream that read nothing of what changes.
    #[serde(default)]
    pub spared: Vec<String>,
    pub changes: Vec<ModelChange>,
    #[serde(flatten)]
    pub remembered: Remembered,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path).map_err(|error| {
            error.hint("`backstitch plan --state DIR --out FILE` writes a plan")
        })?;
        parse_versioned(path, &text, VERSION, "a plan")
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// Refuses a plan that was made for other code or another target.
    pub fn check_project(&self, project: &Project) -> Result<()> {
        if self.target != project.target.name {
            let (planned, chosen) = (&self.target, &project.target.name);
            return Err(Error::refused(format!(
                "the plan is for the target {planned}, not {chosen}"
            ))
            .hint(format!("pass --target {planned}, or plan again")));
        }
        if self.project_checksum != nodes::checksum(project) {
            return Err(stale("the project or its vars have changed"));
        }
        Ok(())
    }

    /// An older plan does not say which relations hold history, but its state does.
    pub fn complete_from(&mut self, state: &State, project: &Project) -> Result<()> {
        if self.changes.iter().all(|change| change.holds_history.is_some()) {
            return Ok(());
        }
        let before = state.project(project)?;
        for change in &mut self.changes {
            change.holds_history = before.manifest.get(&change.id).map(nodes::holds_history);
        }
        Ok(())
    }

    pub fn state_path(&self, project: &Project) -> PathBuf {
        project.file.root.join(&self.state_dir)
    }

    /// The state, unless it has moved since the plan was made.
    pub fn current_state(&self, project: &Project) -> Result<State> {
        let path = self.state_path(project);
        let state = State::open(&path).map_err(|error| match path.is_dir() {
            true => error,
            false => error.hint("pass --state with this machine's copy of the state"),
        })?;
        if state.checksum != self.state_checksum {
            return Err(stale(&format!("the state in {} has moved", self.state_dir.display())));
        }
        Ok(state)
    }
}

fn stale(why: &str) -> Error {
    Error::refused(format!("the plan is stale: {why} since it was made"))
        .hint("run `backstitch plan` again")
}
