//! Carrying out a rollback, with its tables locked. It is a publish whose shadows are the old tables.

use super::candidate::{kept_by, spec_of};
use super::risk;
use super::undone::{Undone, UndoneRun};
use crate::backfill::error::RunResult;
use crate::backfill::fill::shadow;
use crate::backfill::ledger::{Event, Group, Run, RunKind, Spec};
use crate::backfill::live::{DayCounts, DayScan, LiveTable};
use crate::backfill::lock::TableLock;
use crate::backfill::plan::{old_tables, require_swappable, require_visible};
use crate::backfill::publish::{self, PublishEntry, discard, seal};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::Relation;
use crate::warehouse::TableConfig;

/// The first of `locks` are those of `undone`.
pub fn roll_back<'a>(
    session: &mut Session<'a>,
    locks: &mut [TableLock],
    undone: &Undone,
) -> RunResult<()> {
    publish::finish_begun(session, locks)?;
    let mut members = Vec::new();
    for (lock, planned) in locks.iter_mut().zip(&undone.runs) {
        if let Some((run, spec)) = still_to_undo(session, lock, planned, undone)? {
            members.push(Member { lock, planned, run, spec });
        }
    }
    if members.is_empty() {
        return Ok(());
    }
    let group = Group::of(members.iter().map(|member| member.lock.live().clone()).collect());
    let mut backups = Vec::new();
    for (at, Member { lock, spec, .. }) in members.iter().enumerate() {
        let group = group.as_ref().map(|all| all.for_member(all.leader.clone(), at == 0));
        let spec = Spec { group, flags: undone.words.clone(), ..spec.clone() };
        let is_swap = spec.job.is_none();
        lock.ledger.record(session, &[Event::Started(Box::new(spec))])?;
        if is_swap {
            shadow::prepare(session, lock, &TableConfig::default())?;
        }
        backups.push(old_tables::backup_names(session, &lock.table, &lock.run()?)?);
    }
    let entries: Vec<PublishEntry> = members
        .iter()
        .zip(&backups)
        .map(|(member, backup)| PublishEntry {
            lock: member.lock,
            backup,
            hooks: &[],
            is_counted: false,
        })
        .collect();
    let mut was_refused = false;
    let result = publish::publish_after_a_look(session, &entries, &undone.views, |session, at| {
        let looked = members[at].last_look(session);
        was_refused = looked.as_ref().is_err_and(|failure| failure.fault.is_none());
        looked
    });
    if was_refused {
        // Nothing has changed, and an unfinished rollback would stand in the way of a backfill.
        for member in members.iter_mut().rev() {
            discard::unfinished_run(session, member.lock)?;
        }
        return result;
    }
    result?;
    publish::end(session, &entries.iter().map(|entry| entry.lock).collect::<Vec<_>>())
}

struct Member<'m> {
    lock: &'m mut TableLock,
    planned: &'m UndoneRun,
    /// The run that is taken back.
    run: Run,
    /// The one that does it.
    spec: Spec,
}

impl Member<'_> {
    /// The daily job may have come since the plan was shown.
    fn last_look(&self, session: &mut Session) -> RunResult<LiveTable> {
        let (live, run, must_be_unwritten) =
            (self.lock.live(), &self.run, self.planned.must_be_unwritten);
        if must_be_unwritten && let Some(refusal) = risk::of_writes(session, live, run)? {
            return Err(refusal.hint("run this again to see what can be done now").into());
        }
        let counts = match (run.replaces_rows(), must_be_unwritten) {
            (true, _) => DayCounts::default(),
            (false, true) => DayCounts { undated: seal::of(run).rows, ..DayCounts::default() },
            (false, false) => DayScan::count(session, &session.name(live), None)?,
        };
        Ok(LiveTable { counts, lacks_checksums: true, ..LiveTable::default() })
    }
}

/// The planned run and the spec of its rollback, unless it has been rolled back already.
fn still_to_undo(
    session: &mut Session,
    lock: &mut TableLock,
    UndoneRun { live, number, .. }: &UndoneRun,
    undone: &Undone,
) -> RunResult<Option<(Run, Spec)>> {
    if lock.unfinished().is_some_and(|run| run.spec.kind == RunKind::Rollback) {
        discard::unfinished_run(session, lock)?;
    }
    let (table, history) = (&lock.table, &lock.table.history);
    if history.runs.iter().any(|run| run.number == *number && run.was_rolled_back) {
        return Ok(None);
    }
    let run = history
        .standing()
        .next_back()
        .filter(|run| run.number == *number && history.unfinished().is_none());
    let Some((run, old)) = run.and_then(|run| Some((run, kept_by(table, run)?))) else {
        return Err(Error::refused(format!("another run has worked on {live} meanwhile"))
            .hint("run this again")
            .retryable()
            .into());
    };
    if run.replaces_rows() {
        require_visible(session, table)?;
    } else {
        let replaced: Vec<Relation> =
            undone.views.iter().map(|record| record.view.clone()).collect();
        let columns = session.columns(&live.sibling(&old.name))?;
        require_swappable(session, table, Some(&columns), &replaced)?;
    }
    Ok(Some((run.clone(), spec_of(session.env, run, &old))))
}
