//! Ending a publish, also one that a crash has cut short.

use super::replace_rows::{ReplaceFrom, Replacement};
use super::{exchange, hooks, seal, views};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Event, Journal, Phase, Run, RunKind};
use crate::backfill::lock::TableLock;
use crate::backfill::plan::resume;
use crate::backfill::session::Session;
use crate::error::Error;

/// Finishes and ends each publish that has begun among `locks`. Returns whether there was one.
pub fn finish_begun(session: &mut Session, locks: &mut [TableLock]) -> RunResult<bool> {
    let mut found = false;
    for at in 0..locks.len() {
        let Some(tables) = resume::unfinished_publish(session, &locks[at].table)? else { continue };
        let own = tables
            .iter()
            .map(|table| locks.iter().find(|lock| *lock.live() == table.live).ok_or(&table.live));
        let mut own: Vec<&TableLock> = own.collect::<Result<_, _>>().map_err(|other| {
            Error::refused(format!("{} is in the middle of a swap with {other}", locks[at].live()))
                .hint("run this again")
                .retryable()
        })?;
        own.sort_by_key(|lock| {
            !lock
                .run()
                .is_ok_and(|run| run.spec.group.is_some_and(|group| !group.members.is_empty()))
        });
        session.uninterrupted(|session| finish(session, &own))?;
        hooks::run_owed(session, &own)?;
        for lock in own.iter().filter(|lock| lock.run().is_ok_and(|run| !seal::is_signed(&run))) {
            session.uninterrupted(|session| seal::sign_now(session, lock))?;
        }
        end(session, &own)?;
        TableLock::refresh_all(locks, session)?;
        found = true;
    }
    Ok(found)
}

/// `locks` are the tables of one publish that have not finished, leader first.
fn finish(session: &mut Session, locks: &[&TableLock]) -> RunResult<()> {
    let is_done = locks.iter().flat_map(|lock| lock.run()).all(|run| run.phase == Phase::Swapped);
    for lock in locks {
        let run = lock.run()?;
        if run.phase != Phase::Swapped {
            finish_one(session, lock, &run)?;
        }
    }
    if let Some(leader) = locks.first().filter(|_| !is_done) {
        views::publish_each(session, &leader.run()?.views)?;
    }
    for lock in locks.iter().filter(|lock| lock.run().is_ok_and(|run| run.phase != Phase::Swapped))
    {
        lock.ledger.defer(&[Event::Swapped]);
    }
    Ok(())
}

fn finish_one(session: &mut Session, lock: &TableLock, run: &Run) -> RunResult<()> {
    let (table, live, exchange) = (&lock.table, lock.live(), exchange::of(lock.live(), run));
    let has_old = exchange.old.as_ref().is_some_and(|old| table.has(&old.name));
    if run.spec.kind == RunKind::SetAside {
        return exchange
            .old
            .filter(|_| !has_old && table.exists())
            .map_or(Ok(()), |old| Ok(session.rename(live, &old)?));
    }
    if !table.has(&run.spec.shadow) {
        let gone = Error::failed(format!("{live} and {} are both gone", run.spec.shadow));
        let abort = session.env.command(["abort", &session.env.label_of(live)]);
        let hint = format!("`{abort}` puts the old table back");
        return if table.exists() { Ok(()) } else { Err(gone.hint(hint).into()) };
    }
    if run.replaces_rows() {
        let (replacement, backup) = Replacement::of_run(session, live, run)?;
        let start = if has_old { ReplaceFrom::BackedUp } else { ReplaceFrom::Revocable };
        return replacement.make_stepwise(session, &backup, start);
    }
    if exchange.old.is_some() && !has_old && table.exists() {
        return exchange::swap(session, exchange);
    }
    if table.exists() {
        let aside = live.sibling(table.free_name(session.env.project, "_displaced"));
        let is_new = session.engine.swap_leaves_a_gap() || exchange.old.is_none();
        if is_new {
            session.env.warn(&format!(
                "{live} was made anew while the swap was unfinished; that table is kept as {aside}"
            ));
            session.rename(live, &aside)?;
        } else if session.engine.keep_late_writes(session, &exchange, &aside)? {
            session.env.warn(&format!(
                "{live} was written to while the swap was unfinished; a copy is kept as {aside}"
            ));
        }
    }
    session.engine.finish_exchange(session, &exchange)?;
    // With no gap, the old table stayed live for as long as the swap was unfinished.
    if let Some(old) = run.old.as_ref().filter(|_| !session.engine.swap_leaves_a_gap())
        && session.count(&live.sibling(&old.name), "true")? != old.rows
    {
        session.env.warn(&format!(
            "{live} was written to while the swap was unfinished; those rows are only in {}",
            old.name
        ));
    }
    Ok(())
}

/// Ends the runs of a publish. The leader's is last, since a resume finds the group through it.
pub fn end(session: &mut Session, locks: &[&TableLock]) -> RunResult<()> {
    session.uninterrupted(|session| {
        // It may go with the release of its claim. If both are lost, the next run ends it.
        if let [only] = locks {
            return Ok(only.ledger.note(session, &[Event::Finished])?);
        }
        if !session.commits_with_ledger() {
            let end = |lock: &&TableLock| lock.ledger.record(session, &[Event::Finished]);
            return Ok(locks.iter().rev().try_for_each(end)?);
        }
        locks.iter().try_for_each(|lock| lock.ledger.flush(session))?;
        Journal::around(session, true, |session, journal| {
            let ends = locks.iter().map(|lock| (&lock.ledger, vec![Event::Finished]));
            journal.write_all(session, ends.collect())
        })
    })
}
