//! Makes shadows live, all together, and keeps what they replace; or finishes doing so after a crash.

mod at_once;
mod attempt;
pub(super) mod discard;
mod early_look;
mod entry;
mod exchange;
mod finish;
mod hooks;
pub(super) mod replace_rows;
pub(super) mod seal;
mod stepwise;
mod views;

use std::time::{Duration, Instant};

pub(super) use self::early_look::publish_after_a_look;
pub use self::entry::{LastLook, PublishEntry};
pub(super) use self::exchange::put_back;
pub(super) use self::finish::{end, finish_begun};
use crate::backfill::checks::completeness::require_count;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{Journal, RunKind, ViewRecord};
use crate::backfill::lock::TableLock;
use crate::backfill::session::Session;
use crate::warehouse::{Fault, Swap};

/// The first entry is the leader. Each table must have been refreshed just before.
pub fn publish<'a>(
    session: &mut Session<'a>,
    entries: &[PublishEntry],
    views: &[ViewRecord],
    last_look: LastLook<'_, 'a>,
) -> RunResult<()> {
    let (env, started) = (session.env, Instant::now());
    if let Some(PublishEntry { lock, .. }) =
        entries.iter().find(|entry| !entry.backup.fits(&entry.lock.table))
    {
        return Err(RunError::replan(format!(
            "{} or a table beside it was made or dropped during the run",
            lock.live()
        )));
    }
    let is_atomic = session.engine.swap() == Swap::Transaction;
    let mut tries = 0;
    loop {
        for entry in entries.iter().filter(|entry| !entry.is_counted || tries > 0) {
            require_whole_shadow(session, entry.lock)?;
        }
        match Journal::around(session, is_atomic, |session, journal| {
            let runs = attempt::begin(session, journal, entries, last_look)?;
            match is_atomic {
                true => at_once::publish(session, journal, entries, runs, views),
                false => stepwise::publish(session, journal, entries, runs, views),
            }
        }) {
            Err(failure)
                if failure.is(Fault::Locked)
                    && is_atomic
                    && started.elapsed() < env.pace.swap_patience =>
            {
                if tries == 0 {
                    env.info(&format!(
                        "Waiting for other sessions to let go of {}",
                        entries[0].lock.live()
                    ));
                }
                env.back_off(tries, Duration::from_secs(3))?;
                tries += 1;
            }
            result => {
                return result.map_err(|failure| explained(failure, entries));
            }
        }
    }
}

fn explained(failure: RunError, entries: &[PublishEntry]) -> RunError {
    let mut runs = entries.iter().flat_map(|entry| entry.lock.run());
    let may_be_the_rows =
        failure.is(Fault::User) && runs.any(|run| run.spec.kind != RunKind::Rollback);
    failure.map(|error| match (error.hint.is_some(), may_be_the_rows) {
        (true, _) => error,
        (false, false) => error.during("the swap failed"),
        (false, true) => error
            .during("the swap failed")
            .note("the shadow keeps its rows, so add --restart after a fix to the model's input"),
    })
}

/// It scans the shadow, so it runs before any writer is blocked.
fn require_whole_shadow(session: &mut Session, lock: &TableLock) -> RunResult<()> {
    let run = lock.run()?;
    if run.spec.kind == RunKind::Rollback {
        return Ok(());
    }
    let shadow = lock.live().sibling(&run.spec.shadow);
    Ok(require_count(&shadow, run.shadow.rows, session.count(&shadow, "true")?)?)
}
