//! What a command has learnt from the tries that did not end in a publish.

use std::collections::BTreeMap;

use super::prepared::Failure;
use super::request::BackfillRequest;
use crate::backfill::error::{Remedy, RunResult};
use crate::backfill::lock::TableLock;
use crate::backfill::plan::Retry;
use crate::window::Clock;

/// How often one table, or the publish, is tried again by itself.
const MOST_REMEDIES: usize = 3;
/// After its moment has moved this often, a run copies its inputs or publishes as it is, so that it ends.
const MOST_MOVES_OF_THE_MOMENT: usize = 2;

pub struct Tries {
    /// What `run_started_at` is in the current try.
    pub clock: Clock,
    /// By the tables' indexes in the graph.
    retries: BTreeMap<usize, Retry>,
    /// An unfinished run up to this number is given up.
    gives_up: BTreeMap<usize, i64>,
    lapsed_pins: BTreeMap<usize, usize>,
    /// None stands for the publish.
    remedies: BTreeMap<Option<usize>, usize>,
    needs_a_new_moment: bool,
}

impl Tries {
    /// `gives_up` has the last run of each table that starts over.
    pub fn new(clock: Clock, gives_up: BTreeMap<usize, i64>) -> Self {
        let (retries, lapsed_pins, remedies) = Default::default();
        Tries { clock, retries, gives_up, lapsed_pins, remedies, needs_a_new_moment: false }
    }

    /// For the table at `at`. `new_moment` says that another table of the run takes one.
    pub fn of(&self, at: usize, lock: &TableLock, new_moment: bool) -> Retry {
        let last = lock.unfinished().zip(self.gives_up.get(&at));
        Retry {
            restart: last.is_some_and(|(run, last)| run.number <= *last),
            new_moment: new_moment || self.needs_a_new_moment,
            ..self.retries.get(&at).cloned().unwrap_or_default()
        }
    }

    /// Whether the table at `at` must read a copy of its inputs, as they are rebuilt too often to be pinned.
    pub fn copies(&self, at: usize) -> bool {
        self.lapsed_pins.get(&at).is_some_and(|count| *count >= MOST_MOVES_OF_THE_MOMENT)
    }

    /// Whether the live tables are written so often that waiting for a quiet moment is no use.
    pub fn are_spent(&self) -> bool {
        self.remedies.get(&None).is_some_and(|count| *count >= MOST_MOVES_OF_THE_MOMENT)
    }

    /// The next try has a clock of its own, as it has a moment of its own.
    pub fn begin_another(&mut self) {
        self.clock.started = self.clock.started.max(jiff::Timestamp::now());
    }

    /// Notes what the next try must do differently. Returns the failure if there is nothing more to try.
    pub fn learn(
        &mut self,
        request: &BackfillRequest,
        locks: &[TableLock],
        (at, failure): Failure,
    ) -> RunResult<()> {
        let count = self.remedies.entry(at).or_default();
        *count += 1;
        let Some(remedy) = failure.remedy.filter(|_| *count <= MOST_REMEDIES) else {
            let model = at
                .filter(|_| !request.graph.is_one_table())
                .map(|at| request.member(at).node.label());
            let notes = model.into_iter().map(|model| format!("in the model {model}"));
            return Err(failure.map(|error| notes.fold(error, |error, note| error.note(note))));
        };
        let (env, cause) = (request.env, &failure.error.message);
        self.needs_a_new_moment = remedy == Remedy::NewMoment;
        let indexes =
            request.tables.iter().zip(locks).filter(|(index, _)| at.is_none_or(|at| at == **index));
        for (&index, lock) in indexes {
            let retries = self.retries.entry(index).or_default();
            match remedy {
                Remedy::Replan | Remedy::NewMoment => continue,
                Remedy::PinAgain => {
                    *self.lapsed_pins.entry(index).or_default() += 1;
                    continue;
                }
                Remedy::OneQuery => {
                    retries.one_query = Some(cause.clone());
                    continue;
                }
                Remedy::StartOver => {}
                Remedy::OtherCut => retries.own_window_failed = true,
                Remedy::NextMethod(method) => retries.failed_methods.push(method),
            }
            self.gives_up.insert(index, lock.ledger.history().next_number() - 1);
        }
        match remedy {
            Remedy::Replan | Remedy::NewMoment | Remedy::PinAgain => {
                env.info(&format!("Catching up: {cause}"))
            }
            Remedy::OneQuery => {}
            Remedy::StartOver => env.warn(&format!("{cause}; starting over with a new shadow")),
            Remedy::NextMethod(method) => {
                let cause = cause.lines().next().unwrap_or_default();
                env.warn(&format!(
                    "{cause}; the model's own SQL runs, so `{method}` gives way to the next method"
                ));
            }
            Remedy::OtherCut => {
                env.warn(&format!("{cause}; starting over with a method that is safe"));
            }
        }
        Ok(())
    }
}
