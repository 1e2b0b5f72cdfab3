//! Holding a table on an engine with no locks: a claim in the ledger, which lapses when its holder falls silent.

use std::time::Duration;

use super::held_by;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{self, Claim, Event, History, Ledger, Table};
use crate::backfill::session::{Asked, Session};
use crate::error::Error;
use crate::warehouse::{Activity, Fault, SqlResult};

/// Claims the table for the last of `own_holders`. Returns the claim's `seq`, and when it was seen to hold.
///
/// A look that `is_old` will do if it shows no claim: every writer begins with one, so the first that
/// came since has the same `seq` as ours, and neither ends the other.
pub(super) fn claim(
    session: &mut Session,
    (table, is_old): (&mut Table, bool),
    own_holders: &[String],
) -> RunResult<(i64, Asked)> {
    const TRIES: usize = 2;
    let env = session.env;
    let holder = own_holders.last().cloned().unwrap_or_default();
    for _ in 0..TRIES {
        let rivals = table.history.claims.clone();
        for rival in &rivals {
            outlive(session, table, rival, own_holders.contains(&rival.holder))?;
        }

        let ledger = Ledger::new(session.engine, &table.live, table.history.clone());
        let seq = table.history.last_seq + 1;
        let claimed = Event::Claimed { holder: holder.clone(), who: env.who.clone() };
        ledger
            .record(session, &[claimed])
            .map_err(|error| ledger::explain(session, &table.live, error))?;
        session.renew();
        for rival in &rivals {
            fence_off(session, rival, own_holders.contains(&rival.holder))?;
        }
        let asked = Asked::now();
        match is_old || !rivals.is_empty() {
            true => table.look_again(session)?,
            false => table.read_history(session)?,
        }
        let History { claims, last_seq, .. } = &table.history;
        // A rival that was only asleep may have written a little more. With none, a later row is a whole other run's.
        let is_latest = *last_seq == seq || !rivals.is_empty();
        if is_latest && claims.iter().map(|claim| &claim.holder).eq([&holder]) {
            return Ok((seq, asked));
        }
        ledger.record(session, &[Event::Released { holder: holder.clone() }])?;
        table.look_again(session)?;
    }
    let error = Error::refused(format!("another run claimed {} at the same moment", table.live));
    Err(RunError::new(error, Some(Fault::Lost)))
}

/// Returns once `rival` has been silent long enough to count as dead. Any sign of life is a refusal.
fn outlive(session: &mut Session, table: &mut Table, rival: &Claim, is_own: bool) -> RunResult<()> {
    let (env, pace) = (session.env, session.env.pace);
    let first_seen = activity_of(session, &rival.holder)?;
    let (last_seq, mut activity, mut has_told) =
        (table.history.last_seq, first_seen.clone(), false);
    loop {
        let (left, nap) = match &activity {
            Some(_) if is_own => return Ok(()),
            Some(now)
                if first_seen
                    .as_ref()
                    .is_none_or(|first| first.latest_query != now.latest_query) =>
            {
                break;
            }
            Some(now) => (pace.silence.saturating_sub(now.silent_for), pace.heartbeat / 3),
            // The engine does not show us its queries, or has forgotten them, so the ledger alone tells.
            None => (
                pace.lease.saturating_sub(Duration::from_secs(
                    table.history.silent_seconds.max(0) as u64
                )),
                pace.heartbeat,
            ),
        };
        if left.is_zero() {
            return Ok(());
        }
        if !std::mem::replace(&mut has_told, true) {
            let seconds = left.as_secs() + 1;
            env.info(&format!(
                "{} held {} last; waiting up to {seconds} s for a sign of life",
                rival.who, table.live
            ));
        }
        env.interrupt.sleep(nap.min(left))?;
        activity = activity_of(session, &rival.holder)?;
        if activity.is_none() {
            table.read_history(session)?;
            if table.history.last_seq != last_seq && !is_own {
                break;
            }
        }
    }
    Err(held_by(&table.live, &rival.who).into())
}

/// Once our claim is written: returns when `rival` can write no more.
fn fence_off(session: &mut Session, rival: &Claim, is_own: bool) -> RunResult<()> {
    let (trust, holder) = (session.env.pace.trust, &rival.holder);
    let pause = trust / 5;
    // A holder that was only asleep may start a write until its last look at the ledger is stale.
    // That look was one of its queries, so it is at least as old as its silence.
    let look_age = match is_own {
        true => trust,
        false => activity_of(session, holder)?.map_or(Duration::ZERO, |seen| seen.silent_for),
    };
    session.env.interrupt.sleep(trust.saturating_sub(look_age) + pause)?;
    // A query whose client has died may still commit, so its end is awaited.
    while let Some(activity) =
        activity_of(session, holder)?.filter(|activity| !activity.running.is_empty())
    {
        session.env.info(&format!(
            "Waiting for the last run's queries to end: {}",
            activity.running.join(", ")
        ));
        activity.running.iter().for_each(|id| session.engine.end_query(session, id));
        session.env.interrupt.sleep(pause)?;
    }
    Ok(())
}

/// Whether a query of `holder` is running, besides the one that asks.
pub(super) fn is_busy(session: &mut Session, holder: &str) -> SqlResult<bool> {
    Ok(activity_of(session, holder)?.is_some_and(|activity| activity.running.len() > 1))
}

/// None also if this role may not list queries, so that the ledger alone decides.
fn activity_of(session: &mut Session, holder: &str) -> SqlResult<Option<Activity>> {
    match session.engine.activity(session, holder) {
        Err(error) if error.is_denied() => Ok(None),
        outcome => outcome,
    }
}
