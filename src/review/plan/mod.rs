//! What a change will do: the project against the stored state and the catalog.

mod assemble;
mod blame;
mod built;
mod catalog;
mod compare;
mod draft;
mod follow;
mod history;
mod nodes;
mod reopen;
mod side;
mod sql_text;
mod stale;
mod trace;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::assemble::{PlanOptions, ReadLedgers, make};
pub use self::history::{Build, Outstanding, Written};
pub use self::nodes::{
    RelationKey, code as own_code, contract_types, follows_its_parents, history_hook, is_builtin,
    is_sql_table, relation_key, relations_in_use, settings,
};
pub use self::stale::{UNKNOWN_START, command as backfill_command};
pub use self::trace::Builds;
use super::state::{State, parse_versioned};
use crate::error::{Error, Result};
use crate::project::{Project, read_text};
use crate::sql::Relation;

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

/// What the state keeps besides the pending changes. A plan hands it on to the next state.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    /// The plain tables that were left to the next `dbt run`, which may not have come yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outdated: Vec<ModelChange>,
    #[serde(skip_serializing_if = "reopen::Backfills::is_empty")]
    mended: reopen::Backfills,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ModelChange {
    pub id: String,
    pub name: String,
    pub materialized: String,
    pub status: Status,
    pub reasons: Vec<Reason>,
    pub action: Action,
    /// None for an ephemeral model.
    pub relation: Option<Relation>,
    /// Where the model was before its name or schema changed. Dropped once it has been built anew.
    pub former: Option<Relation>,
    /// The ids of its parents that are in the plan too.
    pub parents: Vec<String>,
    pub diff: Option<String>,
    /// The command that fixes its history, if that is now stale.
    pub backfill: Option<String>,
    /// How its relation still differs from a full refresh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outstanding: Option<Outstanding>,
    /// It needs no rebuild: no value changes, or it has been rebuilt already.
    #[serde(default)]
    pub up_to_date: bool,
    /// It is outstanding, and a table with stale history is built from it.
    #[serde(default)]
    pub feeds_stale_history: bool,
    /// No backfill can build it, or replace the view that has its name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_dbt: bool,
    /// It is built in windows, and has no `begin`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_a_start: bool,
    /// The columns that its SQL names, and that a parent no longer has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_columns: Vec<String>,
    /// Its SQL differs only once its table exists, which a build from nothing does not show.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_later_runs_differ: bool,
    /// Whether the relation that it gives up holds rows that one run would not bring back.
    #[serde(default)]
    holds_history: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Added,
    Changed,
    /// The same SQL, over a parent that is added or changed.
    Affected,
    /// An earlier change that `apply` saved but did not build.
    Pending,
    /// Unchanged, but not in the warehouse.
    Missing,
    Removed,
    /// A new name for the same SQL and relation.
    Renamed,
    /// The file changed, but the SQL differs in whitespace and comments at most.
    Cosmetic,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Replace,
    Drop,
    Nothing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "name")]
pub enum Reason {
    New,
    /// The model's own file.
    Code,
    Macro(String),
    Var(String),
    EnvVar(String),
    Config(String),
    /// A parent that it inlines or that has moved.
    Parent(String),
    /// What a changed `on-run-start` hook defines or writes, and the model names.
    ProjectHook(String),
    Moved,
    RenamedFrom(String),
    /// The SQL could not be rendered here, so the code was compared.
    NotRendered,
    /// Why a removed model's relation stays: this source or model has it now.
    KeptFor(String),
    /// Why a removed snapshot stays: it cannot be built again.
    KeptHistory,
}

impl ModelChange {
    pub fn builds(&self) -> bool {
        matches!(self.action, Action::Create | Action::Replace)
    }

    /// Whether the plan's backfill would read it as it was, unless dbt builds it first.
    pub fn comes_before_the_backfill(&self) -> bool {
        self.needs_dbt && (self.feeds_stale_history || self.backfill.is_some())
    }

    /// Whether it is a new model whose relation is not there.
    pub fn is_new(&self) -> bool {
        self.reasons.contains(&Reason::New) && self.action == Action::Create
    }

    /// Whether the relation that it gives up is set aside, and not dropped.
    pub fn sets_aside(&self) -> bool {
        self.holds_history.unwrap_or(!nodes::is_rebuilt_whole(&self.materialized))
    }
}

impl Reason {
    fn macro_name(&self) -> Option<&String> {
        match self {
            Reason::Macro(name) => Some(name),
            _ => None,
        }
    }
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
