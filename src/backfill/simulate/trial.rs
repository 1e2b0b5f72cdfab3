//! Plays the runs of one trial, and finds the first after which the table is wrong.
//!
//! The runs read the live inputs, and only their end is compared. If that differs, they are played
//! again on copies of the inputs, which no one else writes to, and each is compared.

use jiff::civil::Date;

use super::arrival::Arrived;
use super::finding::{FirstWrongRun, RunRecord};
use super::job::DailyJob;
use super::schedule::{FEW_ROWS, RunKind, SimulatedRun, Trial, TrialKind};
use crate::backfill::error::{RunError, RunResult};
use crate::compare::{self, Pair, Side, TableDiff};
use crate::sql::time::TimeRange;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrialMode {
    Quick,
    /// On copies, with a comparison after each run.
    Careful,
    /// As `Quick`, with each row arriving at the time of its event.
    WithoutDelay,
}

/// What the runs of a trial gave, as far as they got.
#[derive(Default)]
pub struct TrialResult {
    pub steps: Vec<RunRecord>,
    pub wrong: Option<FirstWrongRun>,
    /// The comparison after the last run.
    pub last: Option<TableDiff>,
}

impl TrialResult {
    /// Whether the trial starts from an empty table, which a first build of these days would not leave.
    pub fn is_hypothetical(&self, trial: &Trial) -> bool {
        let starts_empty = self.steps.first().is_some_and(|first| first.rows_written == Some(0));
        trial.kind == TrialKind::EmptyTable || (starts_empty && trial.kind != TrialKind::LastDays)
    }

    /// The last day on which the full refresh has rows.
    pub fn last_day_with_rows(&self) -> Option<Date> {
        self.last.as_ref()?.dated().iter().rfind(|day| day.new.rows > 0)?.day
    }
}

impl DailyJob<'_, '_, '_> {
    /// Plays `trial` into `played`, which keeps the runs before an error.
    pub fn try_out(&mut self, trial: &Trial, played: &mut TrialResult) -> RunResult<()> {
        self.past.inputs.all.iter_mut().for_each(|input| input.copy = None);
        self.play(trial, TrialMode::Quick, played)?;
        if played.wrong.is_none() || played.is_hypothetical(trial) {
            return Ok(());
        }
        self.copy_inputs(trial)?;
        self.play(trial, TrialMode::Careful, played)
    }

    pub fn play(
        &mut self,
        trial: &Trial,
        way: TrialMode,
        played: &mut TrialResult,
    ) -> RunResult<()> {
        *played = TrialResult::default();
        let mut changed_by_repeat = None;
        for (number, run) in trial.runs.iter().enumerate() {
            self.move_to(run, arrived(trial, way));
            let is_small =
                played.steps.first().is_some_and(|first| first.rows_written <= Some(FEW_ROWS));
            let before =
                match run.kind == RunKind::Repeat && (is_small || way == TrialMode::Careful) {
                    true => Some(self.copy_of_the_table()?),
                    false => None,
                };
            played.steps.push(RunRecord {
                number,
                run: *run,
                rows_written: None,
                table_rows: None,
            });
            let written = match number.checked_sub(1) {
                Some(previous) => self.later_run(trial.runs[previous].clock.date())?,
                None => self.first_build(trial)?,
            };
            played.steps[number].rows_written = Some(written);
            if let Some(watch) =
                self.past.options.after_each_run.filter(|_| way == TrialMode::Quick)
            {
                let table = self.past.session.name(&self.past.table);
                watch(self.past.node, trial.kind, run, self.past.session, &table);
            }

            if let Some(before) = before {
                let diff = self.compare_with(Side::new("the table before that run", before))?;
                changed_by_repeat =
                    (!diff.is_same()).then_some(FirstWrongRun { number, diff, is_by_repeat: true });
            }
            let is_last = number + 1 == trial.runs.len();
            if is_last || (way == TrialMode::Careful && number > 0) {
                let expected = self.full_refresh(trial, way != TrialMode::Careful)?;
                let diff = self.compare_with(Side::new("a full refresh", expected))?;
                played.steps[number].table_rows = Some(diff.old_rows);
                played.last = Some(diff.clone());
                if diff.is_same() || (!is_last && only_waits(run, &diff)) {
                    played.wrong = None;
                } else {
                    played.wrong.get_or_insert(FirstWrongRun { number, diff, is_by_repeat: false });
                }
            }
        }
        let both = played.wrong.take().into_iter().chain(changed_by_repeat);
        played.wrong = both.min_by_key(|wrong| wrong.number);
        Ok(())
    }

    /// Whether the later runs of a trial that ended well had anything to do.
    pub fn had_work(&mut self, trial: &Trial, played: &TrialResult) -> RunResult<bool> {
        let (Some(first), Some(last)) = (played.steps.first(), &played.last) else {
            return Ok(false);
        };
        let is_count_exact =
            !self.past.node.is_microbatch() && self.past.node.hooks().next().is_none();
        if last.new_rows == 0 || (is_count_exact && first.rows_written != Some(last.new_rows)) {
            return Ok(last.new_rows > 0);
        }
        self.move_to(&trial.runs[0], arrived(trial, TrialMode::Quick));
        let at_the_start = self.full_refresh(trial, true)?;
        Ok(!self.compare_with(Side::new("the first build", at_the_start))?.is_same())
    }

    fn copy_inputs(&mut self, trial: &Trial) -> RunResult<()> {
        trial
            .runs
            .last()
            .into_iter()
            .for_each(|last| self.move_to(last, arrived(trial, TrialMode::Careful)));
        for at in 0..self.past.inputs.all.len() {
            if self.past.inputs.all[at].is_stored() {
                let (copy, rows) =
                    (self.past.work_table(&format!("input_{at}")), self.past.arrived_rows(at)?);
                self.past.create(&copy, &format!("select * from {rows} as input"))?;
                self.past.inputs.all[at].copy = Some(copy);
            }
        }
        Ok(())
    }

    fn copy_of_the_table(&mut self) -> RunResult<String> {
        let (copy, table) =
            (self.past.work_table("before"), self.past.session.name(&self.past.table));
        self.past.create(&copy, &format!("select * from {table}"))?;
        Ok(self.past.session.name(&copy))
    }

    /// The table is the old side, so the rows that it lacks count as added.
    fn compare_with(&mut self, right: Side) -> RunResult<TableDiff> {
        let (subject, table) = (self.subject, self.past.table.clone());
        let time = match subject.time_in(self.past, &table) {
            Err(failure) if failure.fault.is_none() => None,
            time => Some(time?).filter(|time| !subject.rules.ignores(&time.name)),
        };
        // A lookback may reach past `begin`, where a full refresh does not go.
        let from = subject.begin.filter(|_| time.is_some());
        let sides = [Side::new("the table", self.past.session.name(&table)), right];
        let pair = Pair {
            times: vec![TimeRange { from, ..TimeRange::ALL }],
            ..Pair::new(self.past.node.label(), sides, time, &subject.rules)
        };
        let warehouse = self.past.env().warehouse;
        compare::compare(self.past.session, warehouse, &pair)
            .map_err(|it| RunError::new(it.error, it.fault))
    }
}

fn arrived(trial: &Trial, way: TrialMode) -> Arrived {
    Arrived {
        before: trial.runs[0].arrived_before,
        with_undated: trial.kind != TrialKind::EmptyTable,
        without_delay: way == TrialMode::WithoutDelay,
    }
}

/// Whether the table lags only on the day that is under way, which a model may leave to its next run.
fn only_waits(run: &SimulatedRun, diff: &TableDiff) -> bool {
    let mut differing = diff.days.iter().filter(|day| day.counts.total() > 0);
    run.is_under_way()
        && diff.has_same_columns()
        && differing.all(|day| day.day >= Some(run.clock.date()) && day.old.rows <= day.new.rows)
}
