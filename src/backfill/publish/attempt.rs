//! How each try at a publish begins, with or without a transaction.

use super::{LastLook, PublishEntry};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Event, Journal, OldTable, Run, ViewRecord};
use crate::backfill::live::LiveTable;
use crate::backfill::session::Session;
use crate::sql::Relation;
use crate::warehouse::Connection;

/// Blocks writers, and takes the last look. Returns each entry's
/// run with its old table, whose rows a repair has yet to count.
pub(super) fn begin<'a>(
    session: &mut Session<'a>,
    journal: &mut Journal,
    entries: &[PublishEntry],
    last_look: LastLook<'_, 'a>,
) -> RunResult<Vec<Run>> {
    hold_off_writers(session, entries)?;
    let mut runs = Vec::new();
    for (at, PublishEntry { lock, backup, .. }) in entries.iter().enumerate() {
        let mut run = lock.run()?;
        run.old = None;
        if let Some(name) = backup.old.clone() {
            let live = last_look(session, journal, at, &mut run)?;
            run.old = Some(old_table(session, &run, name, &live));
        }
        runs.push(run);
    }
    Ok(runs)
}

fn hold_off_writers(session: &mut Session, entries: &[PublishEntry]) -> RunResult<()> {
    let standing: Vec<Relation> = entries
        .iter()
        .filter(|entry| entry.backup.old.is_some())
        .map(|entry| entry.lock.live().clone())
        .collect();
    let mut own = Vec::new();
    for PublishEntry { lock, backup, .. } in entries {
        let moved = backup.moves_to.as_ref().and(backup.old.clone());
        own.extend(
            moved
                .into_iter()
                .chain([lock.run()?.spec.shadow])
                .map(|name| lock.live().sibling(name)),
        );
    }
    if let Some(statement) = session.engine.hold_off_writers(&standing, &own) {
        session.execute(&statement)?;
    }
    Ok(())
}

fn old_table(session: &Session, run: &Run, name: String, live: &LiveTable) -> OldTable {
    if run.replaces_rows() {
        return OldTable { name, rows: 0, checksum: None };
    }
    // A rollback must be able to look at the table in the same way.
    let is_repeatable = live.time.is_some() == run.time_column().is_some();
    let checksum = live.identity(session.engine).filter(|_| is_repeatable);
    OldTable { name, rows: live.counts.rows(), checksum }
}

/// Moves earlier old tables aside.
pub(super) fn make_room(
    session: &mut Session,
    journal: &mut Journal,
    entries: &[PublishEntry],
) -> RunResult<()> {
    let moves = || {
        let move_of =
            |entry: &PublishEntry| entry.backup.old.clone().zip(entry.backup.moves_to.clone());
        entries.iter().filter_map(move |entry| Some((entry.lock, move_of(entry)?)))
    };
    let moved = moves().map(|(lock, (from, to))| (&lock.ledger, vec![Event::Moved { from, to }]));
    journal.write_all(session, moved.collect())?;
    for (lock, (from, to)) in moves() {
        session.rename(&lock.live().sibling(from), &lock.live().sibling(to))?;
    }
    Ok(())
}

pub(super) fn is_group(entries: &[PublishEntry], views: &[ViewRecord]) -> bool {
    entries.len() > 1 || !views.is_empty()
}

/// Records that the publish has begun. Each run's `more` events are written with that.
pub(super) fn record_swapping(
    session: &mut Session,
    journal: &mut Journal,
    (entries, runs): (&[PublishEntry], &[Run]),
    views: &[ViewRecord],
    more: Vec<Vec<Event>>,
) -> RunResult<()> {
    let (is_group, now) = (is_group(entries, views), Some(jiff::Timestamp::now()));
    let mut writes = Vec::new();
    for (at, ((entry, run), more)) in entries.iter().zip(runs).zip(more).enumerate() {
        let views = if at == 0 { views.to_vec() } else { Vec::new() };
        let mut events = vec![Event::Swapping { old: run.old.clone(), views, at: now }];
        events.extend(more);
        events.extend((at == 0 && is_group).then_some(Event::Committed));
        writes.push((&entry.lock.ledger, events));
    }
    // The leader's row commits the group, so it comes last.
    writes.reverse();
    journal.write_all(session, writes)
}
