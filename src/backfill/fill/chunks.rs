//! Writes the chunks that a shadow lacks, each reading its inputs at one moment.

use std::time::Instant;

use super::filler::Filler;
use super::workers::Fill;
use super::write_chunk::{Chunk, ChunkWriter};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{Part, Run};
use crate::backfill::model::{ChunkSql, expand_model};
use crate::backfill::moment::{Moments, PinnedMoment};
use crate::backfill::plan::{Chunking, Queue, Work};
use crate::backfill::session::Session;
use crate::error::ErrorKind;
use crate::warehouse::{Fault, Swap};

/// How the parts that are left are written.
#[derive(Clone, Copy)]
pub struct ChunkPlan {
    chunking: Chunking,
    threads: usize,
    attempt: Attempt,
    /// Without digests, a run that is stopped cannot keep its finished chunks.
    pub takes_digests: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    /// One query for each stretch, which is never halved.
    Whole,
    /// The same, with the days shared among the threads.
    Shared,
    Chunks,
    /// Chunks, after the whole was too big.
    Halves,
}

impl ChunkPlan {
    /// `compares` says that there are finished chunks, which only digests can keep.
    pub fn first(
        filler: &Filler,
        (chunking, threads): (Chunking, usize),
        compares: bool,
    ) -> RunResult<Self> {
        let (work, run) = (filler.work, filler.lock.run()?);
        let is_one_chunk = is_one_chunk(&run.left(), chunking);
        let attempt = match () {
            _ if !work.can_be_split() => Attempt::Whole,
            _ if !run.done().is_empty() || !(chunking.starts_whole() || is_one_chunk) => {
                Attempt::Chunks
            }
            _ if work.is_shared_by_threads => Attempt::Shared,
            _ => Attempt::Whole,
        };
        let needs_digests = work.moments == Moments::One || compares || run.done().is_empty();
        let takes_digests = attempt == Attempt::Chunks && needs_digests;
        Ok(ChunkPlan { chunking, threads, attempt, takes_digests })
    }

    /// Whether one statement gives all the rows of `run`.
    pub fn is_one_query(&self, run: &Run) -> bool {
        self.attempt == Attempt::Whole && run.left().len() == 1
    }

    /// The plan to go on with after `failure`, if smaller chunks may help.
    pub fn halved(self, filler: &Filler, failure: RunError) -> RunResult<Self> {
        let (left, is_whole) = (filler.lock.run()?.left(), self.attempt == Attempt::Whole);
        match left.first() {
            Some(part) if failure.is(Fault::TooBig) && is_whole && self.can_halve(*part) => {
                let cause = failure.error.notes.first().and_then(|cause| cause.lines().next());
                filler.session.env.info(&format!(
                    "{part} is too big, so it is halved: {}",
                    cause.unwrap_or_default()
                ));
                Ok(ChunkPlan { attempt: Attempt::Halves, takes_digests: true, ..self })
            }
            _ => Err(failure),
        }
    }

    fn can_halve(&self, part: Part) -> bool {
        Queue::new(&[], self.chunking).halve(part)
    }

    pub(super) fn queue(&self, work: &Work, left: &[Part]) -> Queue {
        match (self.attempt, left) {
            (_, [_, _, ..]) if !work.can_be_split() => Queue::new(&[Part::ALL], Chunking::Whole),
            (Attempt::Whole, _)
                if self.chunking.starts_whole() || is_one_chunk(left, self.chunking) =>
            {
                Queue::new(left, Chunking::Whole)
            }
            (Attempt::Shared, [part]) => self.chunking.shares_of(*part, self.threads),
            (Attempt::Halves, _) => {
                let mut queue = Queue::new(left, self.chunking);
                if let Some(part) = queue.take().filter(|part| !queue.halve(*part)) {
                    queue.put_back(&[part]);
                }
                queue
            }
            _ => Queue::new(left, self.chunking),
        }
    }
}

fn is_one_chunk(left: &[Part], chunking: Chunking) -> bool {
    Queue::new(left, chunking).forecast().nth(1).is_none()
}

impl<'a> Filler<'_, 'a> {
    /// Makes the shadow, if that was left to one query and `plan` has chunks.
    pub fn provide_shadow(&mut self, plan: &ChunkPlan) -> RunResult<()> {
        match self.lacks_shadow && !plan.is_one_query(&self.lock.run()?) {
            true => self.make_anew(),
            false => Ok(()),
        }
    }

    pub fn write_chunks(&mut self, moment: &PinnedMoment, plan: &ChunkPlan) -> RunResult<()> {
        let Filler { session, lock, work, shape, .. } = self;
        let (run, started, env) = (lock.run()?, Instant::now(), session.env);
        let (left, is_atomic) = (run.left(), session.commits_with_ledger());
        let queue = plan.queue(work, &left);
        // Only a transaction is sure to leave nothing of a query that is cancelled.
        let has_time_limit = plan.chunking.starts_whole()
            && is_atomic
            && plan.is_one_query(&run)
            && plan.can_halve(left[0]);
        let at_once = queue.clone().forecast().take(plan.threads).count();
        if at_once == 0 {
            return Ok(());
        }
        let pin = &moment.pin;
        let chunks = ChunkSql {
            expands_views: pin.changes_sql()
                || moment.clock.apply(&work.query.sql) != work.query.sql,
            ..work.chunk_sql(session.engine, &run, &moment.clock)
        };
        // A hook may have altered the shadow, and that of a repair has the live table's types.
        let fills_it_whole = plan.is_one_query(&run)
            && run.shadow.rows == 0
            && !run.replaces_rows()
            && !run.shadow.hooks_began;
        let whole = fills_it_whole.then(|| work.table_config());
        let lacks_shadow = self.lacks_shadow;
        let writer = ChunkWriter {
            pin: Some(pin),
            whole,
            lacks_shadow,
            ..Filler::writer(lock, work, shape, &run)
        };
        let chunk_of = |session: &mut Session, part: Part| {
            let mut select = chunks.select(part, work.query.today)?;
            session.use_header(select.header.as_deref())?;
            if work.choice.by_own_window() && pin.changes_sql() {
                select.sql = expand_model(session, &work.model, &select.sql)?.sql;
            }
            let (rows, given) =
                (pin.apply(session.engine, &select.sql), shape.given(select.is_first_run));
            let checked = shape.columns.checked(session.engine, &rows, given, select.must_lie_in);
            Ok(Chunk {
                part,
                select: session.engine.in_stored_order(checked, work.model.node),
                rows_of: chunks.rows_of(part, shape.columns.time.as_ref()),
            })
        };
        let write = |session: &mut Session, part: Part| {
            let (chunk, same_day) =
                (chunk_of(session, part)?, |session: &mut Session| same_day(session, work));
            match writer.write(
                session,
                &chunk,
                work.model.counts_days_from_today().then_some(&same_day),
            ) {
                // Midnight passed while it ran, so its day offsets may have meant other days.
                Err(failure) if failure.error.kind == ErrorKind::Refused => {
                    same_day(session).and(Err(failure))
                }
                written => written.map(Some),
            }
        };
        let one = |session: &mut &mut Session<'a>, part: Part| match has_time_limit {
            true => session.within(env.pace.longest_query, |session| write(session, part)),
            false => write(session, part),
        };
        let several = |session: &mut &mut Session<'a>, parts: &[Part]| {
            writer.append_several(session, parts, &chunk_of)
        };
        let may_share = matches!(plan.chunking, Chunking::Every { .. })
            && session.engine.swap() == Swap::Transaction
            && work.chunks_may_share_a_commit();
        let fill = Fill {
            env,
            model: work.model.node.label(),
            is_in_group: run.spec.group.is_some(),
            done: &run.done(),
            left: &left,
            is_unbounded: run.is_unbounded(),
            chunking: plan.chunking,
            in_order: work.is_in_order(),
        };
        let mut more = lock.fork_up_to(session, at_once - 1)?;
        let workers = [&mut **session].into_iter().chain(&mut more).collect();
        fill.run_queue(queue, workers, one, may_share.then_some(&several))?;
        self.lacks_shadow = false;
        // A session that wrote alone keeps what its hooks have set.
        if !more.is_empty() || !session.has_run_hooks {
            session.renew();
        }
        let (seconds, rows) = self.speed.unwrap_or_default();
        let written = self.lock.ledger.rows().saturating_sub(run.shadow.rows);
        self.speed = Some((seconds + started.elapsed().as_secs_f64(), rows + written));
        Ok(())
    }
}

fn same_day(session: &mut Session, work: &Work) -> RunResult<()> {
    match work.model.today(session)? == work.query.today {
        true => Ok(()),
        false => Err(RunError::replan(
            "the engine's day has ended, and the model counts its days from it",
        )),
    }
}
