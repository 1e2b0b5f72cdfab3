//! Sits between Backstitch and the engine: lets events land, crashes, and gives the engine the world's clock.

use std::sync::{Arc, Mutex};

use backstitch::warehouse::{Fault, SqlError};
use jiff::civil::DateTime;

use super::spelling::at_time;
use super::steps::{At, Attempt, Event, Stop};
use super::world::World;
use crate::backfill::wire::Tap;
use crate::support::{Engine, announce};

/// A command that sends more would never end.
const MOST_STATEMENTS: usize = 4000;

/// How far an attempt has come, over all its sessions.
#[derive(Default)]
pub struct Progress {
    /// With the events that are still to come.
    attempt: Attempt,
    chunks: usize,
    since_chunk: usize,
    statements: usize,
    pub events: usize,
    pub has_crashed: bool,
}

enum Fate {
    Send,
    SendAndDie,
    Die,
}

impl Progress {
    pub fn of(attempt: &Attempt) -> Self {
        Progress { attempt: attempt.clone(), ..Progress::default() }
    }

    pub fn is_endless(&self) -> bool {
        self.statements > MOST_STATEMENTS
    }

    fn has_reached(&self, at: At, is_chunk: bool) -> bool {
        match at {
            At::EachChunk => is_chunk,
            At::After { chunks, statements } => {
                self.chunks == chunks && (is_chunk || self.since_chunk >= statements)
            }
        }
    }

    /// Lets the events land that are due before a statement, and says what becomes of it.
    fn advance(&mut self, world: &mut World, is_chunk: bool) -> Fate {
        if self.has_crashed || self.is_endless() {
            return Fate::Die;
        }
        // Trino cannot lock a table, so a write between the last look and the swap is beyond help.
        let may_be_too_late = world.database.engine == Engine::Trino && !is_chunk;
        for (at, event) in std::mem::take(&mut self.attempt.during) {
            let is_due =
                self.has_reached(at, is_chunk) && !(event == Event::DailyRun && may_be_too_late);
            if is_due {
                trace(|| format!("-- {event:?}"));
                world.happen_meanwhile(event);
                self.events += 1;
            }
            if !is_due || at == At::EachChunk {
                self.attempt.during.push((at, event));
            }
        }
        let fate = match self.attempt.stop {
            Stop::CrashBefore(at) if self.has_reached(at, is_chunk) => Fate::Die,
            Stop::CrashAfter(at) if self.has_reached(at, is_chunk) => Fate::SendAndDie,
            _ => Fate::Send,
        };
        self.has_crashed = !matches!(fate, Fate::Send);
        self.statements += 1;
        self.chunks += usize::from(is_chunk);
        self.since_chunk = if is_chunk { 0 } else { self.since_chunk + 1 };
        fate
    }
}

/// The tap of one session.
pub fn tap(world: Arc<Mutex<World>>, progress: Arc<Mutex<Progress>>) -> Tap {
    // Within a transaction, `now()` stays at its start.
    let began_at = Mutex::new(None::<DateTime>);
    Arc::new(move |sql, is_write, send| {
        let (fate, now) = {
            let mut world = world.lock().unwrap();
            let fate =
                progress.lock().unwrap().advance(&mut world, is_write && fills_a_shadow(sql));
            world.is_half_published |=
                world.database.engine == Engine::Trino && is_write && sql.contains("'swapping'");
            (fate, world.clock())
        };
        let mut began_at = began_at.lock().unwrap();
        let clock = began_at.unwrap_or(now);
        match sql.split([' ', ';']).next() {
            Some("begin") => *began_at = Some(now),
            Some("commit" | "rollback") if !sql.starts_with("rollback to") => *began_at = None,
            _ => {}
        }
        let sql = if needs_the_real_clock(sql) { sql.to_owned() } else { at_time(sql, clock) };
        let mut send = || {
            trace(|| format!("{sql};"));
            send(&sql)
        };
        let lost = Err(SqlError::new(Fault::Lost, "crashed"));
        match fate {
            Fate::Send => send(),
            Fate::SendAndDie => send().and(lost),
            Fate::Die => lost,
        }
    })
}

fn fills_a_shadow(sql: &str) -> bool {
    let mut targets =
        sql.split("insert into ").skip(1).filter_map(|rest| rest.split_whitespace().next());
    let makes_it =
        sql.starts_with("create table") && sql.contains("_refresh\"") && sql.ends_with("as chunk");
    makes_it || targets.any(|table| table.contains("_refresh"))
}

fn needs_the_real_clock(sql: &str) -> bool {
    let makes_a_view = sql.starts_with("create view") || sql.starts_with("create or replace view");
    makes_a_view || sql.contains("backstitch_ledger") || sql.contains("system.runtime")
}

pub fn trace(line: impl FnOnce() -> String) {
    if std::env::var_os("BACKSTITCH_TEST_TRACE").is_some() {
        announce(&line());
    }
}
