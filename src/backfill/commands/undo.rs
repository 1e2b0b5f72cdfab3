//! What `rollback` and `abort` share: a plan for each table, which is shown and then carried out.

use serde::Serialize;

use crate::backfill::error::RunResult;
use crate::backfill::ledger::{RunKind, Table};
use crate::backfill::lock::{TableLock, with_locks};
use crate::backfill::session::Session;
use crate::error::Result;
use crate::sql::Relation;

/// What will be done to one table, or was.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Undo {
    Nothing {
        reason: String,
    },
    Rollback {
        restores: String,
        keeps_as: String,
        /// It takes back a repair, so the table stays and only those rows change.
        rows_only: bool,
    },
    Abort {
        run: i64,
        kind: RunKind,
        drops: Vec<String>,
    },
    /// The swap has begun, so the only way to a whole table is to finish it.
    FinishSwap {
        run: i64,
        kind: RunKind,
    },
}

#[derive(Debug, Clone, Serialize)]
pub struct TableUndo {
    #[serde(flatten)]
    pub undo: Undo,
    pub model: String,
    pub table: String,
    /// The backfill that fixes what a forced rollback leaves wrong.
    #[serde(rename = "mend", skip_serializing_if = "Option::is_none")]
    pub fix_command: Option<String>,
    #[serde(skip)]
    pub(super) live: Relation,
}

impl TableUndo {
    pub(super) fn new(model: String, table: &Table, undo: Undo) -> Self {
        TableUndo {
            undo,
            model,
            table: table.label.clone(),
            fix_command: None,
            live: table.live.clone(),
        }
    }
}

type Action<'a> = Box<dyn Fn(&mut Session<'a>, &mut [TableLock]) -> RunResult<()> + 'a>;

pub struct Undoing<'a> {
    pub plan: Vec<TableUndo>,
    pub warnings: Vec<String>,
    pub(super) session: Session<'a>,
    /// The tables that `action` needs locked.
    pub(super) locked: Vec<Relation>,
    pub(super) action: Action<'a>,
}

impl Undoing<'_> {
    pub fn is_idle(&self) -> bool {
        self.plan.iter().all(|table| matches!(table.undo, Undo::Nothing { .. }))
    }

    pub fn run(self) -> Result<Vec<TableUndo>> {
        if !self.is_idle() {
            with_locks(self.session, &self.locked, self.action)?;
        }
        Ok(self.plan)
    }
}
