//! Works through a queue of windows on one or more threads.

use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use super::queue::{Queue, Sizing};
use super::site::{Halt, Outcome, Site};
use crate::error::Kind;
use crate::sync::lock;
use crate::warehouse::Fault;
use crate::window::Window;

/// Chunks that do not depend on each other go on past a failure, until this many have failed.
const MOST_FAILURES: usize = 3;

pub(super) struct Fill<'a> {
    pub site: &'a Site<'a>,
    pub range: Window,
    pub left: &'a [Window],
    pub sizing: Sizing,
    /// Each chunk builds on those before it.
    pub in_order: bool,
}

struct State {
    queue: Queue,
    failures: Vec<(Window, Halt)>,
}

impl Fill<'_> {
    /// Runs one thread for each of `workers`. `write` returns the chunk's rows, if it knows them.
    pub fn run<W: Send>(
        &self,
        workers: Vec<W>,
        write: impl Fn(&mut W, Window) -> Outcome<Option<u64>> + Sync,
    ) -> Outcome<()> {
        let days_left: i64 = self.left.iter().map(|window| window.days()).sum();
        self.site.progress.start(self.range.days() as u64, (self.range.days() - days_left) as u64);
        let state =
            Mutex::new(State { queue: Queue::new(self.left, self.sizing), failures: Vec::new() });
        let locked = || lock(&state);
        std::thread::scope(|scope| {
            for mut worker in workers {
                let (locked, write) = (&locked, &write);
                scope.spawn(move || {
                    while let Some(window) = self.next(locked()) {
                        let started = Instant::now();
                        let result = self
                            .site
                            .interrupt
                            .check()
                            .map_err(Halt::from)
                            .and_then(|()| write(&mut worker, window));
                        self.settle(locked(), window, started, result);
                    }
                });
            }
        });
        self.site.progress.end();
        report(std::mem::take(&mut locked().failures))
    }

    fn next(&self, mut state: MutexGuard<State>) -> Option<Window> {
        let is_local = |halt: &Halt| {
            halt.error.kind == Kind::Failed
                && matches!(halt.fault, Some(Fault::User | Fault::TooBig))
        };
        let goes_on = state.failures.iter().all(|(_, halt)| !self.in_order && is_local(halt));
        if goes_on && state.failures.len() < MOST_FAILURES { state.queue.take() } else { None }
    }

    fn settle(
        &self,
        mut state: MutexGuard<State>,
        window: Window,
        started: Instant,
        result: Outcome<Option<u64>>,
    ) {
        match result {
            Ok(rows) => {
                state.queue.passed(window, started.elapsed());
                self.site.progress.chunk(window, rows, started.elapsed());
            }
            Err(halt) if halt.fault == Some(Fault::TooBig) && state.queue.halve(window) => {
                let cause = halt.error.message.lines().next().unwrap_or_default();
                self.site
                    .project
                    .log
                    .info(&format!("{window} is too big, so it is halved: {cause}"));
            }
            Err(halt) => state.failures.push((window, halt)),
        }
    }
}

/// The failure that matters most: Ctrl-C, then a lost connection, then the oldest.
fn report(mut failures: Vec<(Window, Halt)>) -> Outcome<()> {
    failures.sort_by_key(|(window, halt)| {
        (halt.error.kind != Kind::Interrupted, halt.fault != Some(Fault::Lost), *window)
    });
    let mut failures = failures.into_iter();
    let Some((window, halt)) = failures.next() else { return Ok(()) };
    let others: Vec<String> = failures.map(|(window, _)| window.to_string()).collect();
    let fault = halt.fault;
    Err(halt.map(|mut error| {
        error = match fault {
            Some(Fault::TooBig) => error
                .during(format!(
                    "the chunk {window} passes a limit of the engine, and cannot be cut finer"
                ))
                .hint("raise the limit, or use fewer --threads, and run the same command again"),
            _ if error.kind == Kind::Failed => error.during(format!("the chunk {window} failed")),
            _ => error,
        };
        if others.is_empty() {
            error
        } else {
            error.note(format!("also failed: {}", others.join(", ")))
        }
    }))
}
