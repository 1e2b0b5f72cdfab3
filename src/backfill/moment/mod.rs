//! A published table is its query's result over its inputs as they stood at one moment.
//!
//! A [`Pin`] lets many statements read that moment. [`digest`]s of the inputs tell, at a later
//! moment, which finished chunks are [`stale`]. What cannot be pinned is read from a [`copy`].

mod copy;
mod cut_query;
mod digest;
mod joining;
mod pin;
mod pinned;
mod stale;

use std::sync::Mutex;

pub use self::cut_query::{CutQuery, Moments};
pub(super) use self::digest::Digester;
pub(super) use self::joining::Joining;
pub(super) use self::pin::{Pin, obstacle_to_chunks};
pub use self::pinned::PinnedMoment;
pub(super) use self::stale::{Stale, finished_among, stale};
use crate::backfill::env::Safeguard;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{ClockReading, Run};
use crate::backfill::model::{PinnedClock, Renderers, read_clock};
use crate::backfill::session::Session;
use crate::sync::lock;
use crate::warehouse::Fault;

/// The engine's clock, which is read once for all the tables that go live together.
#[derive(Default)]
pub struct SharedClock(Mutex<Option<ClockReading>>);

impl SharedClock {
    pub fn read(&self, session: &mut Session) -> RunResult<ClockReading> {
        let mut reading = lock(&self.0);
        let known = reading.take().map_or_else(|| read_clock(session), Ok)?;
        Ok(reading.insert(known).clone())
    }
}

/// What taking a table's moment needs from the rest of the run.
#[derive(Clone, Copy)]
pub struct MomentContext<'t, 'a> {
    pub renderers: &'t Renderers<'a>,
    pub clock: &'t SharedClock,
    /// Other tables or hooks need the clock, even if this query does not.
    pub shares_the_clock: bool,
    /// Pins have lapsed, so the chunks read a copy of all the inputs.
    pub copies: bool,
}

/// How many statements are to read a moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// One statement reads one moment by itself, and needs no pin.
    One,
    /// Chunks, which read only the rows of the run's range.
    Chunks,
    /// Chunks, and the queries that find which other days must be rebuilt with them.
    ChunksAndQuestions,
}

impl PinnedMoment {
    /// The clock is read before the inputs are pinned. If a `loaded_at` were later than the pin, the
    /// next incremental run would skip the rows that arrived between the two.
    pub fn take(
        session: &mut Session,
        context: MomentContext,
        (cut, run): (CutQuery, &Run),
        readers: Readers,
    ) -> RunResult<Self> {
        let usage = match readers {
            Readers::One => cut.query.clock_use(cut.model),
            _ => cut.query.clock_use_with_jinja(session, context.renderers, cut.model)?,
        };
        let mut moment = PinnedMoment::default();
        if context.shares_the_clock || !usage.is_empty() {
            let reading = context.clock.read(session)?;
            // Day offsets count from the engine's own day, which must stay real.
            if !cut.model.counts_days_from_today() {
                moment.clock = PinnedClock::at(session, &reading, &usage, &cut.query.sql)?;
            }
            moment.reading = Some(reading);
        }
        if readers != Readers::One && !moment.clock.is_complete() {
            return Err(RunError::needs_one_query("the clock cannot be held still in its SQL"));
        }
        if readers != Readers::One && session.env.applies(Safeguard::Pin) {
            moment.hold_inputs(session, context.copies, (cut, run), readers)?;
            moment.require_readable(session, cut)?;
        }
        Ok(moment)
    }

    /// For windows that each have their own moment. Only the clock is held, and it stays that of the first.
    pub fn of_each_window(
        session: &mut Session,
        context: MomentContext,
        (cut, run): (CutQuery, &Run),
    ) -> RunResult<Self> {
        let (usage, sql) = (cut.query.clock_use(cut.model), &cut.query.sql);
        let mut moment = PinnedMoment { reading: run.shadow.clock.clone(), ..Self::default() };
        if moment.reading.is_none() && (context.shares_the_clock || !usage.is_empty()) {
            moment.reading = Some(context.clock.read(session)?);
        }
        moment.clock = match &moment.reading {
            _ if cut.model.counts_days_from_today() => PinnedClock::default(),
            _ if !run.clock.is_empty() => PinnedClock::stored(session, &run.clock, sql)?,
            Some(reading) => PinnedClock::at(session, reading, &usage, sql)?,
            None => PinnedClock::default(),
        };
        Ok(moment)
    }

    fn hold_inputs(
        &mut self,
        session: &mut Session,
        copies: bool,
        (cut, run): (CutQuery, &Run),
        readers: Readers,
    ) -> RunResult<()> {
        let (inputs, own) = (&cut.query.reads, cut.own_tables());
        self.pin = match copies || cut.cannot_use_a_pin(session) {
            true => Pin::of_nothing(inputs, &own),
            false => Pin::take(session, inputs, &own)?,
        };
        if self.pin.is_complete() || !session.env.applies(Safeguard::Copy) {
            return Ok(());
        }
        let table = cut.model.shadow.sibling(&run.spec.stage);
        let times = (readers == Readers::Chunks).then(|| run.times());
        self.copy = Some(table.clone());
        copy::fill(session, &mut self.pin, &table, cut, times.as_deref())
    }

    /// A version or a copy of a table lacks its hidden columns, such as `"$path"` or `_PARTITIONTIME`.
    fn require_readable(&self, session: &mut Session, cut: CutQuery) -> RunResult<()> {
        if !self.pin.changes_sql() {
            return Ok(());
        }
        match session.describe(&self.pin.apply(session.engine, &cut.query.sql)) {
            Err(error) if error.fault == Fault::User && !error.is_lapsed_pin() => {
                self.copy.iter().try_for_each(|copy| session.drop_table(copy))?;
                let cause = error.message.lines().next().unwrap_or_default();
                Err(RunError::needs_one_query(format!(
                    "it does not run on its pinned inputs: {cause}"
                )))
            }
            described => Ok(described.map(drop)?),
        }
    }
}
