//! Where the rows that a publish takes out will be kept, and which earlier old tables must make room.

use serde::Serialize;

use crate::backfill::error::RunResult;
use crate::backfill::ledger::{KeptTable, Run, RunKind, Table};
use crate::backfill::session::Session;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct BackupNames {
    /// The name that the old rows get. None if there is no live table.
    pub old: Option<String>,
    /// The new name of an earlier old table that has that name now.
    pub moves_to: Option<String>,
}

impl BackupNames {
    /// Whether the names that it needs are still as they were.
    pub(in crate::backfill) fn fits(&self, table: &Table) -> bool {
        match (&self.old, &self.moves_to) {
            (None, _) => !table.exists(),
            (Some(old), None) => table.exists() && !table.has(old),
            (Some(old), Some(aside)) => table.exists() && table.has(old) && !table.has(aside),
        }
    }
}

fn suffix(run: &Run) -> &'static str {
    match (run.spec.kind, run.replaces_rows()) {
        (RunKind::Rollback, _) => "_rolled_back",
        (RunKind::SetAside, _) => "_set_aside",
        (_, true) => "_replaced_rows",
        (_, false) => "_replaced",
    }
}

pub fn backup_names(session: &mut Session, table: &Table, run: &Run) -> RunResult<BackupNames> {
    if !table.exists() {
        return Ok(BackupNames::default());
    }
    let (project, suffix) = (session.env.project, suffix(run));
    let mut kept = table.kept_tables();
    kept.retain(|kept| kept.old.name != run.spec.shadow);
    let mut backup = BackupNames::default();
    for name in table.names(project, suffix) {
        let earlier = kept.iter_mut().find(|kept| kept.old.name == name);
        match earlier {
            _ if !table.has(&name) => {}
            Some(earlier) if is_still_ours(session, table, earlier)? => {
                let aside =
                    table.free_name(project, &format!("{suffix}_run{}", earlier.run.number));
                (earlier.old.name, backup.moves_to) = (aside.clone(), Some(aside));
            }
            _ => continue,
        }
        backup.old = Some(name);
        break;
    }
    Ok(backup)
}

/// One that someone has since changed, or built on, is no longer ours to move or drop.
pub fn is_still_ours(session: &mut Session, table: &Table, kept: &KeptTable) -> RunResult<bool> {
    let old = table.live.sibling(&kept.old.name);
    Ok(table.kind(&old.name) == Some(crate::warehouse::RelationKind::Table)
        && session.engine.hidden_rows(session, &old)?.is_none()
        && session.count(&old, "true")? == kept.old.rows
        && !session.engine.is_needed(session, &old)?)
}
