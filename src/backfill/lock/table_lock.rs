//! Takes a run's tables, keeps them, and starts again from the ledger when a connection is lost.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use super::{held_by, lease};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{self, Event, Ledger, Phase, Run, Schemas, Table};
use crate::backfill::session::{Fence, LONGEST_RETRY_WAIT, Session};
use crate::error::{ErrorKind, Result};
use crate::sql::Relation;
use crate::warehouse::{Connection, Exclusion, Fault};

const RUNS_BETWEEN_COMPACTIONS: i64 = 5;

/// A table that this run alone may change.
pub struct TableLock {
    /// As it was at the last `refresh`.
    pub table: Table,
    pub ledger: Arc<Ledger>,
}

impl TableLock {
    pub fn live(&self) -> &Relation {
        &self.table.live
    }

    pub fn run(&self) -> RunResult<Run> {
        self.ledger.run()
    }

    pub fn unfinished(&self) -> Option<Run> {
        self.run().ok().filter(|run| !run.is_over())
    }

    /// Brings `table` up to date with what this run has done.
    pub fn refresh(&mut self, session: &mut Session) -> RunResult<()> {
        self.table.history = self.ledger.history();
        self.table.refresh(session)
    }

    /// As `refresh`, with one query for each schema.
    pub fn refresh_all(locks: &mut [TableLock], session: &mut Session) -> RunResult<()> {
        for at in 0..locks.len() {
            let (before, rest) = locks.split_at_mut(at);
            let lock = &mut rest[0];
            match before.iter().find(|other| other.live().sibling("") == lock.live().sibling("")) {
                Some(other) => {
                    lock.table.history = lock.ledger.history();
                    lock.table.refresh_from(&other.table);
                }
                None => lock.refresh(session)?,
            }
        }
        Ok(())
    }

    /// One more session that may write this table.
    pub fn fork<'a>(&self, session: &Session<'a>) -> RunResult<Session<'a>> {
        let mut session = session.another()?;
        self.admit(&mut session)?;
        Ok(session)
    }

    /// As many of `count` more sessions as the engine lets in.
    pub fn fork_up_to<'a>(
        &self,
        session: &Session<'a>,
        count: usize,
    ) -> RunResult<Vec<Session<'a>>> {
        let mut forks = Vec::new();
        for _ in 0..count {
            match self.fork(session) {
                Ok(fork) => forks.push(fork),
                Err(failure) if failure.is(Fault::Lost) && !failure.is_interruption() => {
                    session.env.warn(&format!("going on with fewer threads: {}", failure.error));
                    break;
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(forks)
    }

    /// Lets `session` write this table, and no other. The table stays locked for as long as it lasts.
    pub fn admit(&self, session: &mut Session) -> RunResult<()> {
        session.engine.share_lock(session, self.live())?;
        session.fences = vec![self.ledger.clone()];
        Ok(())
    }
}

/// Runs `work` with all of `tables` locked, in their order. After a lost connection, whose last statement
/// may or may not have committed, `work` starts again from what the ledger says, as it would after a crash.
pub fn with_locks<'a, T>(
    session: Session<'a>,
    tables: &[Relation],
    mut work: impl FnMut(&mut Session<'a>, &mut [TableLock]) -> RunResult<T>,
) -> Result<T> {
    let env = session.env;
    let mut session = Some(session);
    let mut own_holders = Vec::new();
    let (mut tries, mut chunks_done) = (0, 0);
    loop {
        let holder = crate::hash::of(format!("{} {}", env.who, jiff::Timestamp::now()));
        own_holders.push(holder[..16].to_owned());
        let opened = session.take().map_or_else(|| Session::open(env), Ok).map_err(|error| {
            let fault = (error.kind == ErrorKind::Failed).then_some(Fault::Lost);
            RunError::new(error, fault)
        });
        let result = opened.and_then(|mut session| {
            let mut locks = Vec::new();
            let result = take(&mut session, tables, &own_holders, &mut locks).and_then(|()| {
                keep_alive(&mut session, &mut locks, &mut work).map_err(|failure| {
                    let state = state_of_live(&locks, failure.is(Fault::Lost));
                    let mut error = failure.error.note(state);
                    if error.kind == ErrorKind::Interrupted && has_no_chunk_yet(&locks) {
                        error = error.hint(
                            "run the same command again; no chunk had ended, so it starts over. \
                             A shorter --period makes chunks that end sooner",
                        );
                    }
                    RunError { error, ..failure }
                })
            });
            let chunks = locks.iter().flat_map(TableLock::run).map(|run| run.shadow.chunks).sum();
            if std::mem::replace(&mut chunks_done, chunks) < chunks {
                tries = 0;
            }
            release(&mut session, &locks, result)
        });
        match result {
            Err(failure) if failure.is(Fault::Lost) && tries < env.pace.retries => {
                env.interrupt.check()?;
                env.warn(&format!("{}; starting again from the ledger", failure.error.message));
                env.back_off(tries, LONGEST_RETRY_WAIT)?;
                tries += 1;
            }
            Err(mut failure) if failure.error.hint.is_none() => {
                let first = if failure.is_interruption() { "" } else { "fix the cause, then " };
                let hint =
                    format!("{first}run the same command again; it resumes where this one stopped");
                failure.error = failure.error.hint(hint);
                return Err(failure.into());
            }
            result => return Ok(result?),
        }
    }
}

/// Whether a backfill has begun, and has nothing that another could go on from.
fn has_no_chunk_yet(locks: &[TableLock]) -> bool {
    let runs: Vec<Run> = locks.iter().filter_map(TableLock::unfinished).collect();
    !runs.is_empty() && runs.iter().all(|run| run.spec.job.is_some() && !run.has_work())
}

/// The last of `own_holders` is this attempt; the others are earlier attempts of this process.
fn take(
    session: &mut Session,
    tables: &[Relation],
    own_holders: &[String],
    locks: &mut Vec<TableLock>,
) -> RunResult<()> {
    let (env, engine) = (session.env, session.engine);
    let is_leased = engine.exclusion() == Exclusion::Lease;
    // A claim looks at its table again, so it can start from what the plan has seen.
    let planned = match tables {
        [only] if is_leased && session.answers.is_some() => Some(Table::look(session, only)?),
        _ => None,
    };
    let mut planned = planned.filter(|table| table.history.claims.is_empty());
    session.forget_answers();
    session.tag(own_holders.last().map_or("", String::as_str));
    // Every run takes tables in the same order and never waits long, so two runs cannot deadlock.
    let stored = |table: &Relation| table.sibling(engine.stored_name(&table.name));
    let sorted: BTreeSet<Relation> = tables.iter().map(stored).collect();
    for live in &sorted {
        let started = Instant::now();
        while let Some(who) = engine.try_lock(session, live, &env.who)? {
            if started.elapsed() > env.pace.lock_patience {
                // Our own lost sessions may take the server a while to notice.
                let fault = (own_holders.len() > 1).then_some(Fault::Lost);
                return Err(RunError::new(held_by(live, &who), fault));
            }
            env.interrupt.sleep(Duration::from_millis(100))?;
        }
    }
    let (mut schemas, mut with_ledger) = (Schemas::default(), BTreeSet::new());
    for live in &sorted {
        let is_old = planned.is_some();
        let mut table = match planned.take() {
            Some(table) => table,
            None if sorted.len() == 1 => Table::look(session, live)?,
            None => schemas.table(session, live)?,
        };
        if with_ledger.insert(live.sibling("")) {
            table.provide_ledger(session)?;
        }
        let claim = is_leased
            .then(|| lease::claim(session, (&mut table, is_old), own_holders))
            .transpose()?;
        let ledger = Arc::new(Ledger::new(engine, live, table.history.clone()));
        claim.inspect(|claim| ledger.hold_claim(*claim, env.pace.trust));
        let mut lock = TableLock { table, ledger };
        if ledger::migrate::finish_last_write(session, live, &lock.ledger)? {
            lock.refresh(session)?;
        }
        locks.push(lock);
    }
    locks.sort_by_cached_key(|lock| tables.iter().position(|table| stored(table) == *lock.live()));
    session.fences = locks.iter().map(|lock| lock.ledger.clone() as Arc<dyn Fence>).collect();
    Ok(())
}

/// Runs `work`, while a thread shows that the holder of a lease lives, and writes the waiting ledger rows.
fn keep_alive<'a, T>(
    session: &mut Session<'a>,
    locks: &mut [TableLock],
    work: impl FnOnce(&mut Session<'a>, &mut [TableLock]) -> RunResult<T>,
) -> RunResult<T> {
    let Some(first) = locks.first().filter(|_| session.engine.exclusion() == Exclusion::Lease)
    else {
        return work(session, locks);
    };
    let (mut heartbeat, pace) = (first.fork(session)?, session.env.pace);
    let ledgers: Vec<Arc<Ledger>> = locks.iter().map(|lock| lock.ledger.clone()).collect();
    let (working, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (mut written, mut wait) = (Instant::now(), pace.heartbeat);
            // A failed heartbeat is no reason to stop: each write makes sure of the lease for itself.
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let mut checkpoint = |ledger: &Arc<Ledger>| {
                    heartbeat.fences = vec![ledger.clone()];
                    ledger.record(&mut heartbeat, &[Event::Alive]).is_ok()
                };
                if written.elapsed() >= pace.checkpoint {
                    if ledgers.iter().all(&mut checkpoint) {
                        written = Instant::now();
                    }
                } else if heartbeat.engine.shows_activity()
                    && heartbeat.quiet_for() >= pace.heartbeat
                {
                    let _ = heartbeat.query("select 1");
                }
                wait = pace.heartbeat.checked_sub(heartbeat.quiet_for()).unwrap_or(pace.heartbeat);
            }
        });
        let result = work(session, locks);
        drop(working);
        result
    })
}

fn release<T>(session: &mut Session, locks: &[TableLock], result: RunResult<T>) -> RunResult<T> {
    let holder = session.holder.clone();
    // A statement that was lost or cancelled may still commit, so the next holder must wait for it.
    let may_be_running = match &result {
        Err(failure) if failure.is_interruption() => {
            session.uninterrupted(|session| lease::is_busy(session, &holder)).unwrap_or(true)
        }
        Err(failure) => failure.is(Fault::Lost),
        Ok(_) => false,
    };
    // The leader is first, and its run must be the last to end.
    let flushed = locks.iter().rev().try_for_each(|lock| {
        if session.engine.exclusion() == Exclusion::Lease && !may_be_running {
            lock.ledger.defer(&[Event::Released { holder: holder.clone() }]);
        }
        session.fences = vec![lock.ledger.clone()];
        session.uninterrupted(|session| lock.ledger.flush(session))
    });
    let value = result.and_then(|value| Ok(flushed.map(|()| value)?))?;
    compact_ledgers(session, locks);
    Ok(value)
}

fn compact_ledgers(session: &mut Session, locks: &[TableLock]) {
    let is_due =
        |lock: &&TableLock| lock.run().is_ok_and(|run| run.number % RUNS_BETWEEN_COMPACTIONS == 0);
    let schemas: BTreeSet<Relation> =
        locks.iter().filter(is_due).map(|lock| lock.live().sibling("")).collect();
    // The tables are let go, and this changes no row.
    session.fences.clear();
    schemas.iter().for_each(|schema| ledger::compact(session, schema));
}

/// What an error must say of the live tables.
fn state_of_live(locks: &[TableLock], was_lost: bool) -> String {
    let change = |lock: &TableLock| {
        let (live, run) = (lock.live(), lock.unfinished()?);
        Some(match (run.phase, &run.old) {
            (Phase::Swapping, Some(old)) => format!(
                "the swap is unfinished; rows that are missing from {live} are safe in {}",
                old.name
            ),
            (Phase::Swapping, None) => format!("the swap of {live} is unfinished"),
            (Phase::Swapped, _) => format!("{live} has been swapped"),
            _ if was_lost && run.left().is_empty() => {
                format!("{live} is whole, but may have been swapped")
            }
            _ => return None,
        })
    };
    match (locks.iter().filter_map(change).collect::<Vec<_>>(), locks) {
        (changes, _) if !changes.is_empty() => changes.join("\n"),
        (_, [only]) => format!("{} is unchanged", only.live()),
        _ => "the live tables are unchanged".into(),
    }
}
