//! What a plan says of one model, and what it hands on to the next state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::history::Outstanding;
use super::nodes;
use crate::sql::Relation;

/// What the state keeps besides the pending changes. A plan hands it on to the next state.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    /// The plain tables that were left to the next `dbt run`, which may not have come yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outdated: Vec<ModelChange>,
    #[serde(rename = "mended", skip_serializing_if = "Backfills::is_empty")]
    pub(super) backfilled: Backfills,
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
    pub(super) holds_history: Option<bool>,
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
    pub(super) fn macro_name(&self) -> Option<&String> {
        match self {
            Reason::Macro(name) => Some(name),
            _ => None,
        }
    }
}

/// By unique id: what each backfill or edit made up for, with the time that it went live as its `since`.
pub type Backfills = BTreeMap<String, Vec<Outstanding>>;
