//! One selected table: which run of it would be taken back, and whether its old rows are still there.

use crate::backfill::commands::undo::Undo;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{OldTable, Run, RunKind, Spec, Table};
use crate::backfill::live::LiveTable;
use crate::backfill::plan::{old_tables, resume};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::project::Node;
use crate::warehouse::RelationKind;

pub struct RollbackCandidate<'a> {
    pub model: String,
    pub node: &'a Node,
    pub table: Table,
    pub is_named: bool,
    /// Its unfinished run is part of a publish that has begun.
    pub is_swapping: bool,
}

impl RollbackCandidate<'_> {
    /// The last run, other than a rollback, that went live or is about to.
    pub fn last_published(&self) -> Option<&Run> {
        let is_live = |run: &&Run| run.is_published() || (self.is_swapping && !run.is_over());
        self.table
            .history
            .runs
            .iter()
            .filter(is_live)
            .rfind(|run| run.spec.kind != RunKind::Rollback)
    }

    pub fn nothing_to_undo(&self, env: &Env) -> Error {
        match self.table.history.unfinished() {
            Some(run) => resume::in_the_way(env, &self.model, &self.table.live, run),
            None => self.refusal(
                env,
                format!("no run has replaced {} or any of its rows", self.table.live),
            ),
        }
    }

    fn refusal(&self, env: &Env, message: String) -> Error {
        Error::refused(message)
            .hint(format!("`{}` shows what the ledger knows", env.command(["status", &self.model])))
    }

    pub fn undo(&self, session: &mut Session, run: &Run, is_alone: bool) -> RunResult<Undo> {
        let (table, live, env) = (&self.table, &self.table.live, session.env);
        let rows_only = run.replaces_rows();
        match table.history.unfinished() {
            Some(own) if own.spec.kind == RunKind::Rollback && self.is_swapping => {
                let keeps_as = own.old.as_ref().map(|old| old.name.clone()).unwrap_or_default();
                return Ok(Undo::Rollback {
                    restores: own.spec.shadow.clone(),
                    keeps_as,
                    rows_only,
                });
            }
            Some(own) if own.spec.kind != RunKind::Rollback && !self.is_swapping => {
                return Err(resume::in_the_way(env, &self.model, live, own).into());
            }
            _ if run.was_rolled_back => {
                return Ok(Undo::Nothing { reason: format!("{live} is already rolled back") });
            }
            _ => {}
        }
        let old = match (kept_by(table, run), &run.old) {
            (_, Some(old)) if self.is_swapping => old.clone(),
            (Some(old), _) => {
                require_as_kept(session, table, run, &old)?;
                old
            }
            (None, None) if !run.was_old_dropped => {
                let reason = format!("{live} had no earlier table to go back to");
                return if is_alone {
                    Err(self.refusal(env, reason).into())
                } else {
                    Ok(Undo::Nothing { reason })
                };
            }
            (None, _) => {
                return Err(self
                    .refusal(env, format!("the old table of {live} has been dropped"))
                    .into());
            }
        };
        let rollback = Run::new(0, spec_of(env, run, &old));
        let keeps_as = old_tables::backup_names(session, table, &rollback)?
            .old
            .unwrap_or_else(|| table.free_name(env.project, "_rolled_back"));
        Ok(Undo::Rollback { restores: old.name, keeps_as, rows_only })
    }
}

pub fn kept_by(table: &Table, run: &Run) -> Option<OldTable> {
    table.kept_tables().into_iter().find(|kept| kept.run.number == run.number).map(|kept| kept.old)
}

/// Any table may have taken the old one's name.
fn require_as_kept(
    session: &mut Session,
    table: &Table,
    run: &Run,
    old: &OldTable,
) -> RunResult<()> {
    let relation = table.live.sibling(&old.name);
    let is_the_same = table.kind(&old.name) == Some(RelationKind::Table)
        && match &old.checksum {
            Some(identity) => {
                LiveTable::is_still(session, &relation, run.time_column().as_ref(), identity)?
            }
            None => session.count(&relation, "true")? == old.rows,
        };
    if is_the_same {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{relation} is no longer the table that run {} put aside",
        run.number
    ))
    .note(format!(
        "that one had {} rows; it has since been written to, or another has taken its name",
        old.rows
    ))
    .hint(format!(
        "if it is the table that you want, give it the name {} yourself",
        table.live.name
    ))
    .into())
}

/// The run that takes `run` back. A repair's old rows go back into the same range.
pub fn spec_of(env: &Env, run: &Run, old: &OldTable) -> Spec {
    let spec = Spec { shadow: old.name.clone(), ..Spec::new(env, RunKind::Rollback) };
    if run.replaces_rows() {
        Spec { days: run.spec.days.clone(), job: run.spec.job.clone(), ..spec }
    } else {
        spec
    }
}
