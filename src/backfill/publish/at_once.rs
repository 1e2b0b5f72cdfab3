//! A publish in one transaction. Writers wait for it, so a swap only renames, and a repair touches only its range.

use super::replace_rows::Replacement;
use super::{PublishEntry, attempt, exchange, hooks, seal, views};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Event, Journal, Run, Seal, ViewRecord};
use crate::backfill::session::Session;
use crate::warehouse::Publication;

pub(super) fn publish(
    session: &mut Session,
    journal: &mut Journal,
    entries: &[PublishEntry],
    mut runs: Vec<Run>,
    views: &[ViewRecord],
) -> RunResult<()> {
    attempt::make_room(session, journal, entries)?;
    let mut publication = Publication { exchanges: Vec::new(), views: views::changes(views) };
    let mut rows_published = Vec::new();
    for (entry, run) in entries.iter().zip(&mut runs) {
        let live = entry.lock.live();
        if run.replaces_rows() {
            let (replacement, backup) = Replacement::of_run(session, live, run)?;
            let counts = replacement.make_in_transaction(session, &backup)?;
            run.old.iter_mut().for_each(|old| old.rows = counts.replaced);
            rows_published.push(counts.inserted);
        } else {
            publication.exchanges.push(exchange::of(live, run));
            rows_published.push(run.shadow.rows);
        }
    }
    let swapped = vec![vec![Event::Swapped]; runs.len()];
    attempt::record_swapping(session, journal, (entries, &runs), views, swapped)?;
    views::drop_unwanted(session, views)?;
    if !publication.exchanges.is_empty() || !publication.views.is_empty() {
        session.engine.publish(session, &publication)?;
    }
    session.uninterrupted(|session| {
        hooks::run(session, entries)?;
        let mut seals = Vec::new();
        for ((entry, run), rows) in entries.iter().zip(&runs).zip(rows_published) {
            if seal::is_needed(run) {
                let sign = Some(seal::sign_in_transaction(session, entry.lock.live())?);
                let seal = Seal { rows, table_rows: None, sign };
                seals.push((&entry.lock.ledger, vec![Event::Sealed(seal)]));
            }
        }
        journal.write_all(session, seals)
    })
}
