//! Taking the last look before writers are held off, where the engine can show that it still holds after.

use super::{PublishEntry, publish};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::ViewRecord;
use crate::backfill::live::LiveTable;
use crate::backfill::session::Session;

/// As `publish`. `look` gets the index of an entry that has a live table. It runs with that table's
/// writers held off only if someone may have committed since it last ran.
pub fn publish_after_a_look<'a>(
    session: &mut Session<'a>,
    entries: &[PublishEntry],
    views: &[ViewRecord],
    mut look: impl FnMut(&mut Session<'a>, usize) -> RunResult<LiveTable>,
) -> RunResult<()> {
    let last_commit = session.engine.last_commit(session)?;
    let mut early = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        let is_worth_it = last_commit.is_some() && entry.backup.old.is_some();
        early.push(is_worth_it.then(|| look(session, at)).transpose()?);
    }
    let (first, mut is_quiet) = (early.iter().position(Option::is_some), false);
    publish(session, entries, views, &mut |session, _, at, _| {
        // Each try for the locks starts with the first table that is live.
        if Some(at) == first {
            is_quiet = session.engine.last_commit(session)? == last_commit;
        }
        early[at].clone().filter(|_| is_quiet).map_or_else(|| look(session, at), Ok)
    })
}
