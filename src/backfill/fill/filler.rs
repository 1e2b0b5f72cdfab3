//! One table's shadow, and each change to it that is no chunk.

use super::carry_over::CarryOver;
use super::write_chunk::ChunkWriter;
use super::{recover, shadow};
use crate::backfill::conditions::{names, within_any};
use crate::backfill::env::Safeguard;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{
    Checksums, Event, OutsideRows, Run, RunKind, Spec, changes, in_batches,
};
use crate::backfill::live::LiveTable;
use crate::backfill::lock::TableLock;
use crate::backfill::model::{PinnedClock, Shape};
use crate::backfill::moment::{PinnedMoment, Stale};
use crate::backfill::plan::Work;
use crate::backfill::session::Session;
use crate::sql::time::TimeRange;
use crate::warehouse::{Connection, Fault, Swap, TableConfig, find};
use crate::window::{Span, Window, listed};

pub struct Filler<'f, 'a> {
    pub session: &'f mut Session<'a>,
    pub lock: &'f TableLock,
    pub work: &'f Work<'a>,
    pub shape: Shape,
    /// The shadow is not there yet, as its one query is to make it.
    pub(super) lacks_shadow: bool,
    /// The live table before any input was read.
    pub live: LiveTable,
    /// How long this command has spent on chunks, and how many rows they had. None if it has written none.
    pub speed: Option<(f64, u64)>,
    /// How often days have joined the range.
    pub(super) joins: usize,
}

impl<'f, 'a> Filler<'f, 'a> {
    /// Records a new run, and makes its shadow unless that is left to the fill.
    pub fn start(
        session: &mut Session,
        lock: &TableLock,
        work: &Work,
        spec: &Spec,
        lacks_shadow: bool,
    ) -> RunResult<()> {
        lock.ledger.record(session, &[Event::Started(Box::new(spec.clone()))])?;
        if !lacks_shadow {
            let (query, config) = columns_of(session, lock, work, spec);
            shadow::create(session, lock, (work, spec), &query, &config)?;
        }
        let (fingerprint, clock) = (work.fingerprint.clone(), Default::default());
        let rendered = work.rewrite.as_ref().map(|rewrite| rewrite.checksum.clone());
        // The step `Watch` follows each start, and writes this with its own rows.
        lock.ledger.defer(&[Event::Ready { fingerprint, source: None, rendered, clock }]);
        Ok(())
    }

    /// As `start`, for a run that is recorded already.
    pub fn start_again(session: &mut Session, lock: &TableLock, work: &Work) -> RunResult<()> {
        let stage = lock.run()?.spec.stage;
        Filler::empty(session, lock, work)?;
        Ok(session.drop_table(&lock.live().sibling(stage))?)
    }

    /// Gives up all the chunks. A new table needs no `delete`, and takes the types that the inputs have now.
    fn empty(session: &mut Session, lock: &TableLock, work: &Work) -> RunResult<()> {
        let spec = lock.run()?.spec;
        let (query, config) = columns_of(session, lock, work, &spec);
        lock.ledger.record(session, &[Event::Emptied])?;
        session.transaction_if(session.engine.swap() == Swap::Transaction, "begin", |session| {
            session.drop_table(&work.model.shadow)?;
            Ok(session.engine.create_empty(session, &work.model.shadow, &query, &config)?)
        })?;
        Ok(lock.ledger.record(session, &[Event::Recounted { rows: 0 }])?)
    }

    pub fn new(
        session: &'f mut Session<'a>,
        lock: &'f TableLock,
        work: &'f Work<'a>,
        lacks_shadow: bool,
    ) -> RunResult<Self> {
        let shape = match lacks_shadow {
            true => Shape::given_by(&work.query, work.time.as_ref()),
            false => shape_of(session, lock, work)?,
        };
        Ok(Filler {
            session,
            lock,
            work,
            shape,
            lacks_shadow,
            live: work.live.clone(),
            speed: None,
            joins: 0,
        })
    }

    pub(super) fn writer<'w>(
        lock: &'w TableLock,
        work: &'w Work,
        shape: &'w Shape,
        run: &Run,
    ) -> ChunkWriter<'w> {
        ChunkWriter {
            ledger: &lock.ledger,
            shadow: work.model.shadow.clone(),
            stage: lock.live().sibling(&run.spec.stage),
            columns: &shape.columns,
            strategy: &work.strategy,
            pin: None,
            whole: None,
            lacks_shadow: false,
            was_slow: work.reads_much_for_few_rows().into(),
        }
    }

    /// Brings the shadow in line with the ledger.
    pub fn recover(&mut self) -> RunResult<()> {
        let writer = Filler::writer(self.lock, self.work, &self.shape, &self.lock.run()?);
        match recover::after_a_crash(self.session, self.lock, self.work, &writer)? {
            true => Ok(()),
            false => self.start_over(
                "it has rows that the ledger lacks, and its catalog cannot delete them",
            ),
        }
    }

    /// Records the state of the live table, which the plan may only have counted.
    pub fn watch(&mut self, events: &[Event]) -> RunResult<()> {
        self.lock.ledger.defer(events);
        if self.live.lacks_checksums {
            let counted = self.live.counts.clone();
            self.look_at_live(self.live.only.clone(), None)?;
            if self.live.counts != counted {
                return Err(RunError::replan(format!(
                    "{} has been written to since the plan",
                    self.lock.live()
                )));
            }
        }
        Ok(self.lock.ledger.note(self.session, &[])?)
    }

    pub(super) fn look_at_live(
        &mut self,
        only: Option<Vec<TimeRange>>,
        moment: Option<&PinnedMoment>,
    ) -> RunResult<()> {
        let (table, work) = (self.lock.live(), self.work);
        let mut look = |session: &mut Session| {
            LiveTable::watch(session, table, work.time.as_ref(), work.look(only.clone()))
        };
        let now = match moment {
            Some(moment) => moment.pin.read(self.session, &mut look)?,
            None => look(self.session)?,
        };
        if self.live.version.is_some() && now.version != self.live.version {
            return Err(RunError::replan(format!("{table} has been written to during the run")));
        }
        let written = in_batches(now.written_since(&self.live.watched));
        self.lock.ledger.defer(&written.map(|days| Event::Watched { days }).collect::<Vec<_>>());
        self.live = now;
        Ok(())
    }

    /// Takes out the chunks that do not hold at a new moment.
    pub fn reopen(&mut self, stale: Stale) -> RunResult<()> {
        let (run, name) = (self.lock.run()?, &self.work.model.node.name);
        let parts = match stale {
            Stale::Parts(parts) if parts.is_empty() => return Ok(()),
            Stale::Parts(parts) if !self.work.redoes_all_chunks() => parts,
            _ => {
                return self.start_over("its inputs or the clock may have changed for all of them");
            }
        };
        let clock = PinnedClock::default();
        let chunks = self.work.chunk_sql(self.session.engine, &run, &clock);
        if parts
            .iter()
            .any(|part| chunks.rows_of(*part, self.shape.columns.time.as_ref()).is_none())
        {
            return self.start_over("its inputs have changed");
        }
        let spans: Vec<Span> = parts.iter().filter_map(|part| part.span()).collect();
        let buckets: Vec<_> = parts.iter().filter_map(|part| part.buckets()).collect();
        let which = match spans.is_empty() {
            true => format!(
                "{} of its buckets are built again",
                buckets.iter().map(|it| it.end - it.first).sum::<u32>()
            ),
            false => format!("these days are built again: {}", days_of(&spans)),
        };
        self.session.env.info(&format!("The inputs of {name} have changed, so {which}"));
        self.delete_after(&[Event::Reopened { spans, buckets }])
    }

    /// Records `events`, and deletes the rows of the parts that are then left to fill.
    pub fn delete_after(&mut self, events: &[Event]) -> RunResult<()> {
        let mut run = self.lock.run()?;
        events.iter().for_each(|event| run.apply(event));
        if !run.shadow.is_miscounted {
            return Ok(self.lock.ledger.note(self.session, events)?);
        }
        let (clock, time) = (PinnedClock::default(), self.shape.columns.time.as_ref());
        let chunks = self.work.chunk_sql(self.session.engine, &run, &clock);
        let rows: Vec<String> =
            run.left().into_iter().filter_map(|part| chunks.rows_of(part, time)).collect();
        let mut can_delete = true;
        let deleted = shadow::amend(self.session, self.lock, events, |session| {
            can_delete = recover::sweep(session, &self.work.model.shadow, rows.clone())?;
            if can_delete {
                Ok(Vec::new())
            } else {
                Err(recover::cannot_delete(&self.work.model.shadow))
            }
        });
        if can_delete { deleted } else { self.start_over("its catalog cannot delete rows") }
    }

    /// Gives the rows that stay from an earlier moment the stamps of this one.
    pub fn restamp(&mut self, clock: &PinnedClock) -> RunResult<()> {
        let (run, engine) = (self.lock.run()?, self.session.engine);
        let set = |(name, value): &(String, String)| {
            let column = engine.quote(&find(&self.shape.columns.stored, name)?.name);
            Some(format!("{column} = case when {column} is not null then {value} end"))
        };
        let stamps: Vec<String> = clock.stamps().iter().filter_map(set).collect();
        if stamps.is_empty()
            || run.done().is_empty()
            || !self.session.env.applies(Safeguard::Stamps)
        {
            return Ok(());
        }
        let own = within_any(engine, self.shape.columns.time.as_ref(), &run.times());
        let shadow = self.session.name(&self.work.model.shadow);
        match self
            .session
            .execute(&format!("update {shadow} set {} where {own}", stamps.join(", ")))
        {
            Err(error) if matches!(error.fault, Fault::User | Fault::TooBig) => {
                self.start_over("their load times cannot be updated")
            }
            updated => Ok(updated.map(drop)?),
        }
    }

    /// Records a new moment, at which every chunk that is done now holds.
    pub fn record_moment(
        &mut self,
        moment: &PinnedMoment,
        digests: Option<Checksums>,
    ) -> RunResult<()> {
        let pinned = Event::Pinned {
            clock: moment.reading.clone(),
            has_digests: digests.is_some(),
            started: Some(self.work.model.renderer.clock.started),
        };
        self.lock.ledger.defer(&[pinned]);
        match digests {
            Some(digests) => self.record_digests(&digests),
            None => Ok(self.lock.ledger.note(self.session, &[])?),
        }
    }

    /// They are written at once, as a resume may take over chunks that had not reached the ledger.
    pub fn record_digests(&mut self, digests: &Checksums) -> RunResult<()> {
        let before = self.lock.run()?.shadow.digests.unwrap_or_default();
        let events =
            in_batches(changes(&before, digests)).map(|digests| Event::Digested { digests });
        Ok(self.lock.ledger.record(self.session, &events.collect::<Vec<_>>())?)
    }

    fn start_over(&mut self, reason: &str) -> RunResult<()> {
        let name = &self.work.model.node.name;
        self.session.env.info(&format!("All chunks of {name} are built again, as {reason}"));
        self.make_anew()
    }

    pub(super) fn make_anew(&mut self) -> RunResult<()> {
        let run = self.lock.run()?;
        // The plan must carry its past over again before any chunk.
        let replan = (self.work.is_in_order() && run.kept(OutsideRows::Earlier).is_some())
            .then(|| RunError::replan("the shadow has been emptied"));
        Filler::empty(self.session, self.lock, self.work)?;
        (self.shape, self.lacks_shadow) = (shape_of(self.session, self.lock, self.work)?, false);
        replan.map_or(Ok(()), Err)
    }

    /// Makes the shadow's copy of the live rows on one side of the range what the user has asked for.
    pub fn keep(&mut self, side: OutsideRows) -> RunResult<()> {
        let Filler { session, lock, work, shape, live, .. } = self;
        CarryOver { lock, work, live, columns: &shape.columns }.sync(session, side)
    }

    /// Runs the hooks that prepare the model's inputs.
    pub fn run_hooks_before(&mut self, statements: &[String]) -> RunResult<()> {
        run_hooks(self.session, statements, "a hook failed before the inputs were read")
    }

    /// Runs the post-hooks that change the table's own rows.
    pub fn run_hooks_on_shadow(&mut self, statements: &[String]) -> RunResult<()> {
        let run = self.lock.run()?;
        if run.shadow.hooks_ran {
            return Ok(());
        }
        let statements = self.work.on_the_clock(self.session, &run, statements)?;
        shadow::amend(self.session, self.lock, &[Event::RunningHooks], |session| {
            run_hooks(session, &statements, "a post-hook failed on the shadow")?;
            Ok(vec![Event::RanHooks])
        })
    }
}

fn run_hooks(session: &mut Session, statements: &[String], failure: &str) -> RunResult<()> {
    session.has_run_hooks = true;
    statements.iter().try_for_each(|statement| match session.execute(statement) {
        Ok(_) => Ok(()),
        Err(error) => Err(RunError::from(error).map(|error| error.during(failure))),
    })
}

fn shape_of(session: &mut Session, lock: &TableLock, work: &Work) -> RunResult<Shape> {
    Shape::of(session, (&work.model, &work.query), &work.choice, work.time.as_ref(), &lock.run()?)
}

/// A query with the shadow's columns, and its config. A repair's rows are to go into the live table, so they take its types.
fn columns_of(
    session: &Session,
    lock: &TableLock,
    work: &Work,
    spec: &Spec,
) -> (String, TableConfig) {
    let live = session.name(lock.live());
    if spec.kind != RunKind::InPlace {
        return (work.model.with_own_table(&work.query.written, &live), work.table_config());
    }
    let mut given = work.live.columns.clone();
    given.retain(|column| find(&work.query.columns, &column.name).is_some());
    (format!("select {} from {live}", names(session.engine, &given)), TableConfig::default())
}

pub(super) fn days_of(spans: &[Span]) -> String {
    listed(&spans.iter().map(|span| span.days()).collect::<Vec<Window>>())
}
