//! A backfill, from its first statement to its publish.
//!
//! Each try takes a moment, fills the chunks that do not hold at it, and checks and tests the shadow.
//! If the pin has lapsed, or the live table has been written since, the next try takes a new moment.
//! A first run, a resume and a late `swap` are all this loop.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::checks::rewritten_rows::{self, Verdict};
use super::checks::shadow::Check;
use super::checks::unproved_cut::Comparison;
use super::env::Safeguard;
use super::error::{RunError, RunResult};
use super::fill::{ChunkPlan, Filler, scratch_views, shadow};
use super::group::{BackfillRequest, Failure, Prepared, Tries, Waves};
use super::ledger::{Event, Phase, Size};
use super::live::DayCounts;
use super::lock::{TableLock, with_locks};
use super::model::PinnedClock;
use super::moment::{Digester, MomentContext, Moments, PinnedMoment, Readers, stale};
use super::plan::{Chunking, Remarks, Step, TablePlan, redo_events};
use super::publish::{self, discard};
use super::report::{Summary, TableChange};
use super::session::Session;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::warehouse::{Fault, TableConfig};

/// The state of one command's run. It is kept when the connection is lost and opened again.
pub struct Running<'r, 'a> {
    pub request: &'r BackfillRequest<'a>,
    /// The index in the graph of the table whose ledger commits the others.
    pub leader: usize,
    /// The plans that the user was shown, by index in the graph.
    pub shown: BTreeMap<usize, TablePlan<'a>>,
    /// The remarks that were printed already, so that a later plan prints only new ones.
    pub told: Mutex<BTreeMap<usize, Remarks>>,
    pub tries: Tries,
    /// Asks whether shadows that have changed since the user looked at them may go live.
    pub confirm: &'r dyn Fn(&[String]) -> Result<()>,
    /// In the order of the locks.
    pub summaries: Vec<Summary>,
    /// The numbers of the runs that are about to end or wait, by their indexes among the locks.
    pub ending: BTreeMap<usize, i64>,
}

impl<'a> Running<'_, 'a> {
    pub fn until_published(mut self, session: Session<'a>) -> Result<Vec<Summary>> {
        let live_tables: Vec<_> = self.request.nodes().map(Node::relation).collect();
        with_locks(session, &live_tables, |session, locks| {
            publish::finish_begun(session, locks)?;
            while !self.has_finished(locks) {
                let Err((at, failure)) = self.try_once(session, locks) else { break };
                if !failure.is(Fault::Lost) {
                    // The error that matters is the first one, and the next run drops what is left.
                    let _ =
                        session.uninterrupted(|session| scratch_views::drop_all(session, locks));
                }
                self.tries.begin_another();
                self.tries.learn(self.request, locks, (at, failure))?;
                TableLock::refresh_all(locks, session)?;
            }
            for (summary, at) in self.summaries.iter_mut().zip(&self.request.tables) {
                summary.change = TableChange::of(&self.request.treatment(*at));
            }
            for nth in self.ending.keys().copied() {
                self.summaries[nth] =
                    self.summaries[nth].clone().of_run(&locks[nth].table, &locks[nth].run()?);
            }
            Ok(())
        })?;
        Ok(self.summaries)
    }

    /// Whether the last try ended all its runs, and only the reply to its last statement was lost.
    fn has_finished(&self, locks: &[TableLock]) -> bool {
        let is_finished = |(nth, number): (&usize, &i64)| {
            locks[*nth].run().is_ok_and(|run| run.number == *number && run.phase == Phase::Finished)
        };
        !self.ending.is_empty() && self.ending.iter().all(is_finished)
    }

    fn try_once(
        &mut self,
        session: &mut Session<'a>,
        locks: &mut [TableLock],
    ) -> Result<(), Failure> {
        let (request, for_no_one_table) = (self.request, |failure: RunError| (None, failure));
        if scratch_views::drop_all(session, locks).map_err(for_no_one_table)? {
            TableLock::refresh_all(locks, session).map_err(for_no_one_table)?;
        }
        if self.shown.is_empty() || !request.graph.is_one_table() {
            request.renderers.forget();
        }
        let shown = (std::mem::take(&mut self.shown), &self.told);
        let mut shadows =
            Waves::new((request, self.leader), &self.tries, shown, prepare).run(session, locks)?;
        let mut finish = || {
            shadows.test(session, locks)?;
            shadows.count(locks, &mut self.summaries)?;
            let runs = shadows
                .indexes()
                .map(|nth| Ok((nth, locks[nth].run()?)))
                .collect::<RunResult<Vec<_>>>()?;
            self.ending = runs.iter().map(|(nth, run)| (*nth, run.number)).collect();
            let changed = shadows.with_new_chunks();
            let must_ask_again = !changed.is_empty() && runs.iter().any(|(_, run)| run.has_waited);
            if request.options.no_swap || must_ask_again {
                shadows.wait(session, locks)?;
            }
            if request.options.no_swap || runs.is_empty() {
                return Ok(());
            }
            if must_ask_again {
                (self.confirm)(&changed)?;
            }
            shadows.publish(session, locks, self.tries.are_spent(), &mut self.summaries)
        };
        finish().map_err(for_no_one_table)
    }
}

/// Carries out the plan of one table up to its tests, which wait for the other tables of the run.
fn prepare<'a>(
    session: &mut Session<'a>,
    lock: &mut TableLock,
    plan: &TablePlan<'a>,
    moment_context: MomentContext<'_, 'a>,
) -> RunResult<Prepared> {
    let work = &plan.work;
    session.use_header(work.query.header.as_deref())?;
    let lacks_shadow = shadow::is_made_by_its_query(session, lock, plan);
    for step in &plan.steps {
        match step {
            Step::Discard { .. } => drop(discard::unfinished_run(session, lock)?),
            Step::Start { spec, .. } => Filler::start(session, lock, work, spec, lacks_shadow)?,
            Step::Empty => Filler::start_again(session, lock, work)?,
            _ => break,
        }
    }
    let mut filler = Filler::new(session, lock, work, lacks_shadow)?;
    let (mut clock, mut after) = (PinnedClock::default(), DayCounts::default());
    for step in &plan.steps {
        filler.session.env.interrupt.check()?;
        match step {
            Step::Discard { .. } | Step::Start { .. } | Step::Empty => {}
            Step::Recover => filler.recover()?,
            Step::Redo { windows, until } => filler.delete_after(&redo_events(windows, *until))?,
            Step::Watch { events } => filler.watch(events)?,
            Step::Keep { side, .. } => filler.keep(*side)?,
            Step::PreHooks { statements } => filler.run_hooks_before(statements)?,
            Step::Fill { chunking, threads, compares, .. } => {
                clock = fill(&mut filler, moment_context, (*chunking, *threads), *compares)?;
            }
            Step::Probe => probe(&mut filler, &clock)?,
            Step::Hooks { statements } => filler.run_hooks_on_shadow(statements)?,
            Step::Check { max_shrink } => {
                let (run, live) = (filler.lock.run()?, &filler.live);
                match rewritten_rows::check(filler.session, work, &run, live)? {
                    Verdict::Passed(unmatched) => {
                        after = check(&mut filler, *max_shrink, unmatched)?
                    }
                    Verdict::Refused(refusal) => return Err(give_up(session, lock, refusal)?),
                }
            }
            Step::Test { .. }
            | Step::Wait
            | Step::Swap { .. }
            | Step::ReplaceRows { .. }
            | Step::FinishSwap => break,
        }
    }
    Ok(Prepared { has_new_chunks: filler.speed.is_some(), live: filler.live, after })
}

/// Drops a shadow that failed its check. A group's shadows are kept until `--restart` or `abort`.
fn give_up(session: &mut Session, lock: &mut TableLock, refusal: Error) -> RunResult<RunError> {
    if lock.run()?.spec.group.is_some() {
        return Ok(refusal.note("the shadows are kept; --restart or `abort` gives them up").into());
    }
    lock.refresh(session)?;
    discard::unfinished_run(session, lock)?;
    Ok(refusal.into())
}

/// Fills the shadow at a new moment. If one query proves too big, it starts again in chunks.
/// Returns the moment's clock.
fn fill(
    filler: &mut Filler,
    moment_context: MomentContext,
    (chunking, threads): (Chunking, usize),
    compares: bool,
) -> RunResult<PinnedClock> {
    let mut plan = ChunkPlan::first(filler, (chunking, threads), compares)?;
    loop {
        filler.provide_shadow(&plan)?;
        let moment = take_moment(filler, moment_context, &plan)?;
        let filled = fill_at(filler, &moment, &plan);
        let released = moment.release(filler.session);
        match filled.map_err(|failure| plan.halved(filler, failure)) {
            Ok(()) => {
                let clock = released?;
                filler.lock.ledger.note(filler.session, &[Event::Filled])?;
                return Ok(clock);
            }
            Err(halved) => plan = halved.map_err(|failure| filler.blame_the_cut(&plan, failure))?,
        }
    }
}

fn take_moment(
    filler: &mut Filler,
    moment_context: MomentContext,
    plan: &ChunkPlan,
) -> RunResult<PinnedMoment> {
    let (work, run) = (filler.work, filler.lock.run()?);
    let readers = match (work.can_be_split(), &work.joining) {
        (true, Some(_)) => Readers::ChunksAndQuestions,
        (true, None) if !plan.is_one_query(&run) => Readers::Chunks,
        _ => Readers::One,
    };
    match work.moments {
        Moments::One => {
            PinnedMoment::take(filler.session, moment_context, (work.cut(), &run), readers)
        }
        Moments::EachWindow => {
            PinnedMoment::of_each_window(filler.session, moment_context, (work.cut(), &run))
        }
    }
}

/// Leaves the shadow with the model's rows at `moment`.
fn fill_at(filler: &mut Filler, moment: &PinnedMoment, plan: &ChunkPlan) -> RunResult<()> {
    let (work, lock) = (filler.work, filler.lock);
    filler.join_waiting_rows(moment)?;

    let run = lock.run()?;
    let digester = Digester::new(work.cut(), work.moments, &run);
    let before = run.shadow.digests.as_ref();
    let digests = match plan.takes_digests {
        true => digester.take(filler.session, moment, before)?,
        false => before.filter(|_| work.moments == Moments::EachWindow).cloned(),
    };
    if filler.session.env.applies(Safeguard::Digests) {
        let order = (work.moments, work.is_in_order());
        filler.reopen(stale(&run, order, digests.as_ref(), |name| digester.reach(name)))?;
    }
    if work.moments == Moments::One {
        filler.restamp(&moment.clock)?;
    }
    filler.record_moment(moment, digests)?;

    filler.write_chunks(moment, plan)?;
    while filler.join_moved_rows(moment)? {
        filler.write_chunks(moment, plan)?;
    }
    Ok(())
}

fn probe(filler: &mut Filler, clock: &PinnedClock) -> RunResult<()> {
    let Filler { session, lock, work, shape, .. } = filler;
    let (run, columns) = (lock.run()?, &shape.columns);
    Comparison { chunks: &work.chunk_sql(session.engine, &run, clock), columns }.run(session)
}

/// Checks the shadow. Returns how many rows each day of the live table will have.
fn check(
    filler: &mut Filler,
    max_shrink: Option<u8>,
    unmatched: Option<u64>,
) -> RunResult<DayCounts> {
    let Filler { session, lock, work, shape, live, speed, .. } = filler;
    work.require_same_day(session.env)?;
    let run = lock.run()?;
    let check = Check { work, run: &run, live, columns: &shape.columns };
    // The config may name columns that an edit takes away.
    let config = if work.is_edit() { TableConfig::default() } else { work.table_config() };
    let measure =
        |session: &mut Session| match session.engine.table_bytes(session, &work.model.shadow) {
            Err(error) if error.fault == Fault::User => Ok(None),
            bytes => bytes,
        };
    let prepare = |session: &mut Session| match run.replaces_rows() {
        true => Ok(()),
        false => shadow::prepare(session, lock, &config),
    };
    let questions =
        |session: &mut Session| drop((check.rehearse(session), measure(session), prepare(session)));
    session.batched(questions, |session| {
        let (after, (seconds, rows)) = (check.run(session, max_shrink)?, speed.unwrap_or_default());
        let size = Some(Size { rows: run.shadow.rows, bytes: measure(session)? });
        let empty = check.empty_days(&after);
        lock.ledger.note(session, &[Event::Checked { seconds, rows, empty, size, unmatched }])?;
        prepare(session).map(|()| after)
    })
}
