//! A publish in which each statement commits by itself. The ledger says first what is to be done.

use super::replace_rows::{ReplaceFrom, Replacement};
use super::{PublishEntry, attempt, exchange, hooks, seal, views};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Event, Journal, Run, Seal, ViewRecord};
use crate::backfill::session::Session;
use crate::sql::Relation;
use crate::warehouse::Fault;

pub(super) fn publish(
    session: &mut Session,
    journal: &mut Journal,
    entries: &[PublishEntry],
    mut runs: Vec<Run>,
    views: &[ViewRecord],
) -> RunResult<()> {
    let mut seals = Vec::new();
    for (entry, run) in entries.iter().zip(&mut runs) {
        let seal = count_ahead(session, entry.lock.live(), run)?;
        seals.push(seal.map(Event::Sealed).into_iter().collect());
    }
    attempt::make_room(session, journal, entries)?;
    attempt::record_swapping(session, journal, (entries, &runs), views, seals)?;
    session.uninterrupted(|session| {
        let is_alone = !attempt::is_group(entries, views);
        for (PublishEntry { lock, .. }, run) in entries.iter().zip(&runs) {
            if let Err(failure) = publish_one(session, lock.live(), run) {
                // Readers should not be left with no table because the second rename was refused.
                if !failure.is(Fault::Lost)
                    && exchange::put_back(session, lock.live(), run).unwrap_or(false)
                    && is_alone
                {
                    lock.ledger.defer(&[Event::Unswapped]);
                }
                return Err(failure);
            }
        }
        views::publish_each(session, views)?;
        entries.iter().for_each(|entry| entry.lock.ledger.defer(&[Event::Swapped]));
        hooks::run(session, entries)?;
        // A sign that was taken ahead holds, unless a hook has written the table since.
        let has_hooks = entries.iter().any(|entry| !entry.hooks.is_empty());
        for PublishEntry { lock, .. } in entries {
            if has_hooks || !seal::is_signed(&lock.run()?) {
                seal::sign_now(session, lock)?;
            }
        }
        Ok(())
    })
}

/// Counts the rows that a repair replaces. Returns what can be known now of the table as it will be,
/// which is all that a rollback has to go by if the publish is cut short.
fn count_ahead(session: &mut Session, live: &Relation, run: &mut Run) -> RunResult<Option<Seal>> {
    let shadow = live.sibling(&run.spec.shadow);
    if !run.replaces_rows() {
        if !seal::is_needed(run) {
            return Ok(None);
        }
        let sign = seal::sign_ahead(session, &shadow)?;
        return Ok(Some(Seal { rows: run.shadow.rows, table_rows: None, sign }));
    }
    let replacement = Replacement::of(session, live, &shadow, run)?;
    let replaced = session.count(live, &replacement.replaced)?;
    run.old.iter_mut().for_each(|old| old.rows = replaced);
    if !seal::is_needed(run) {
        return Ok(None);
    }
    let rows = replacement.count_incoming(session)?;
    let table_rows = session.count(live, "true")?.saturating_sub(replaced) + rows;
    Ok(Some(Seal { rows, table_rows: Some(table_rows), sign: None }))
}

fn publish_one(session: &mut Session, live: &Relation, run: &Run) -> RunResult<()> {
    if !run.replaces_rows() {
        return exchange::swap(session, exchange::of(live, run));
    }
    let (replacement, backup) = Replacement::of_run(session, live, run)?;
    replacement.make_stepwise(session, &backup, ReplaceFrom::Revocable)
}
