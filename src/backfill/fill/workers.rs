//! Works through a queue of parts on one or more threads.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::backfill::env::{Env, FillProgress, FillStart};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::Part;
use crate::backfill::plan::{Chunking, Queue};
use crate::error::{Error, ErrorKind};
use crate::sync::lock;
use crate::warehouse::Fault;

/// Chunks that do not depend on each other go on past a failure, until this many have failed.
const MOST_FAILURES: usize = 3;

/// The most chunks that share a transaction.
const MOST_AT_ONCE: usize = 64;

/// Writes the first of some parts in one transaction, and gives the rows and the time of each.
pub type WriteSeveral<'w, W> =
    &'w (dyn Fn(&mut W, &[Part]) -> RunResult<Vec<(u64, Duration)>> + Sync);

pub struct Fill<'f> {
    pub env: &'f Env<'f>,
    pub model: String,
    pub is_in_group: bool,
    pub done: &'f [Part],
    pub left: &'f [Part],
    pub is_unbounded: bool,
    pub chunking: Chunking,
    /// Each chunk builds on those before it.
    pub in_order: bool,
}

struct PoolState {
    queue: Queue,
    failures: Vec<(Part, RunError)>,
    /// Threads that may yet put a part back.
    busy: usize,
}

/// In days, or in buckets.
fn size(part: Part) -> f64 {
    match part {
        Part::Time(span) => span.hours() as f64 / 24.0,
        Part::Key { buckets } => (buckets.end - buckets.first).into(),
    }
}

impl Fill<'_> {
    /// Runs one thread for each of `workers`. `write` returns the chunk's rows, if it knows them.
    pub fn run<W: Send>(
        &self,
        workers: Vec<W>,
        write: impl Fn(&mut W, Part) -> RunResult<Option<u64>> + Sync,
    ) -> RunResult<()> {
        self.run_queue(Queue::new(self.left, self.chunking), workers, write, None)
    }

    /// As `run`, with the chunks of `queue`. While chunks take about as long as their commits, `several` writes them.
    pub fn run_queue<W: Send>(
        &self,
        queue: Queue,
        workers: Vec<W>,
        write: impl Fn(&mut W, Part) -> RunResult<Option<u64>> + Sync,
        several: Option<WriteSeveral<W>>,
    ) -> RunResult<()> {
        let [done, left] =
            [self.done, self.left].map(|parts| parts.iter().copied().map(size).sum::<f64>());
        let progress = self.env.progress.start(FillStart {
            model: self.model.clone(),
            is_in_group: self.is_in_group,
            noun: if self.left.iter().all(|part| part.span().is_some()) {
                "days"
            } else {
                "buckets"
            },
            total: done + left,
            done,
            is_unbounded: self.is_unbounded,
        });
        let state = Mutex::new(PoolState { queue, failures: Vec::new(), busy: 0 });
        let settled = std::sync::Condvar::new();
        std::thread::scope(|scope| {
            for mut worker in workers {
                let (state, settled, write, progress) =
                    (&state, &settled, &write, progress.as_ref());
                scope.spawn(move || {
                    let (mut several, mut last) = (several, Duration::MAX);
                    while let Some(part) = self.next(lock(state), settled) {
                        let started = Instant::now();
                        if let Some(write) =
                            several.filter(|_| last < self.env.pace.shared_commit / 4)
                        {
                            let parts = lock(state).queue.with_next(part, MOST_AT_ONCE);
                            let result = write(&mut worker, &parts);
                            // One at a time from here on, so that a failure is put down to its own chunk.
                            several = several.filter(|_| result.is_ok());
                            last = self.settle_several(lock(state), progress, &parts, result);
                        } else {
                            let result = self.env.interrupt.check().map_err(RunError::from);
                            let result = result.and_then(|()| write(&mut worker, part));
                            last = started.elapsed();
                            self.settle(lock(state), progress, (part, started), result);
                        }
                        settled.notify_all();
                    }
                });
            }
        });
        self.report(std::mem::take(&mut lock(&state).failures))
    }

    fn next(&self, mut state: MutexGuard<PoolState>, settled: &std::sync::Condvar) -> Option<Part> {
        let is_local =
            |failure: &RunError| failure.error.kind == ErrorKind::Failed && failure.is(Fault::User);
        loop {
            let goes_on =
                state.failures.iter().all(|(_, failure)| !self.in_order && is_local(failure));
            if !goes_on || state.failures.len() >= MOST_FAILURES {
                return None;
            }
            match state.queue.take() {
                Some(part) => {
                    state.busy += 1;
                    return Some(part);
                }
                None if state.busy == 0 => return None,
                None => state = settled.wait(state).ok()?,
            }
        }
    }

    fn settle(
        &self,
        mut state: MutexGuard<PoolState>,
        progress: &dyn FillProgress,
        (part, started): (Part, Instant),
        result: RunResult<Option<u64>>,
    ) {
        state.busy -= 1;
        match result {
            Ok(rows) => {
                state.queue.passed(part, started.elapsed());
                progress.chunk(&part.to_string(), size(part), rows, started.elapsed());
            }
            Err(failure) if failure.is(Fault::TooBig) && state.queue.halve(part) => {
                let cause = failure.error.message.lines().next().unwrap_or_default();
                self.env.info(&format!("{part} is too big, so it is halved: {cause}"));
            }
            Err(failure) => state.failures.push((part, failure)),
        }
    }

    /// Puts back the parts that were not written. Returns how long the last one that was took.
    fn settle_several(
        &self,
        mut state: MutexGuard<PoolState>,
        progress: &dyn FillProgress,
        parts: &[Part],
        result: RunResult<Vec<(u64, Duration)>>,
    ) -> Duration {
        state.busy -= 1;
        let written = match result {
            Ok(written) => written,
            Err(failure) if failure.is_interruption() || failure.is(Fault::Lost) => {
                state.failures.push((parts[0], failure));
                Vec::new()
            }
            Err(_) => Vec::new(),
        };
        for (part, (rows, took)) in parts.iter().zip(&written) {
            state.queue.passed(*part, *took);
            progress.chunk(&part.to_string(), size(*part), Some(*rows), *took);
        }
        state.queue.put_back(&parts[written.len()..]);
        written.last().map_or(Duration::MAX, |(_, took)| *took)
    }

    /// The failure that matters most: Ctrl-C, then a lost connection, then the oldest.
    fn report(&self, mut failures: Vec<(Part, RunError)>) -> RunResult<()> {
        failures.sort_by_key(|(part, failure)| {
            (!failure.is_interruption(), !failure.is(Fault::Lost), *part)
        });
        let mut failures = failures.into_iter();
        let Some((part, failure)) = failures.next() else { return Ok(()) };
        let others: Vec<String> = failures.map(|(part, _)| part.to_string()).collect();
        let is_too_big = failure.is(Fault::TooBig);
        Err(failure.map(|error| {
            let error = match error.kind {
                _ if is_too_big => self.cannot_be_cut_finer(part, error),
                ErrorKind::Failed => error.during(format!("the chunk {part} failed")),
                _ => error,
            };
            if others.is_empty() {
                error
            } else {
                error.note(format!("also failed: {}", others.join(", ")))
            }
        }))
    }

    fn cannot_be_cut_finer(&self, part: Part, error: Error) -> Error {
        let explain = self.env.command(["explain", &self.model]);
        let other_way = match self.chunking {
            Chunking::Whole => format!(
                "change what keeps it to one query; the plan and `{explain}` say what that is"
            ),
            Chunking::Fewest { .. } => {
                format!("change what keeps its inputs from being cut; `{explain}` quotes it")
            }
            Chunking::Shares(_) => {
                "cut it by a key with more values, with --key and --restart".into()
            }
            _ => "try --method key with --restart".into(),
        };
        error
            .during(format!("the chunk {part} passes a limit of the engine, and cannot be cut finer"))
            .hint(format!("raise the limit, or use fewer --threads, and run the same command again; or {other_way}"))
    }
}
