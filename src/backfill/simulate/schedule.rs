//! When the simulated runs take place. This is pure: days with rows in, trials out.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use jiff::civil::Date;
use serde::Serialize;

use crate::window::{Moment, Unit, add_days};

/// Up to this many rows, a build of all history costs next to nothing.
pub const FEW_ROWS: u64 = 200_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    FirstBuild,
    NewRows,
    AfterMissedRun,
    /// The run before it, once more.
    Repeat,
    NoNewRows,
}

/// One `dbt run`. Its moments are on the clocks of the model's zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct SimulatedRun {
    pub kind: RunKind,
    pub clock: Moment,
    pub arrived_before: Moment,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialKind {
    LastDays,
    /// As `LastDays`, for a model whose own rows end before those of its inputs.
    LastOwnRows,
    MonthEnd,
    /// Over the day on which the rows with the longest delay arrived.
    LateRows,
    /// From just before a row that an earlier one has passed or tied with.
    OutOfOrder,
    EmptyTable,
}

/// A first build, and the later runs that follow it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trial {
    pub kind: TrialKind,
    pub runs: Vec<SimulatedRun>,
}

/// What the trials are chosen from.
#[derive(Debug, Clone, Default)]
pub struct Calendar {
    /// How many rows arrived on each day.
    pub days: BTreeMap<Date, u64>,
    /// No table can be built before this day has ended.
    pub begin: Option<Date>,
    /// The model goes by the clock, so a day without rows needs its run too.
    pub needs_every_day: bool,
    /// The rows' arrival has no time of day.
    pub is_by_day: bool,
    /// For a model that is run each hour: when the last row arrived.
    pub last_hour: Option<Moment>,
    /// The model computes with months, weeks or years, which a year's end may upset.
    pub minds_years: bool,
    pub latest_rows: Option<Date>,
    pub out_of_order: Option<Moment>,
    pub starts_empty: bool,
}

impl Calendar {
    /// `count` runs of the first trial bring new rows. There is none if all rows arrived on one day.
    pub fn trials(&self, count: usize) -> Vec<Trial> {
        let length = if count == 1 { 1 } else { count + 1 };
        if let Some(last) = self.last_hour {
            return vec![self.last_hours(last, length)];
        }
        let last_days = self.last_days(length);
        if last_days.is_empty() {
            return Vec::new();
        }
        let is_new =
            |days: &Vec<Date>| days.last().is_some_and(|day| !last_days[1..].contains(day));
        let over =
            |kind, days: Option<Vec<Date>>| Some(self.over_days(kind, &days.filter(is_new)?));
        let others = [
            over(TrialKind::MonthEnd, self.month_end()),
            over(TrialKind::LateRows, self.latest_rows.map(|day| self.days_until(day, 2))),
            self.out_of_order.and_then(|arrival| self.just_before(arrival)),
            self.empty_start(),
        ];
        let first = self.over_days(TrialKind::LastDays, &last_days).with_mishaps();
        [first].into_iter().chain(others.into_iter().flatten()).collect()
    }

    pub fn trial_until(&self, last: Date, count: usize) -> Option<Trial> {
        let days = Some(self.days_until(last, count + 1)).filter(|days| !days.is_empty())?;
        Some(self.over_days(TrialKind::LastOwnRows, &days).with_mishaps())
    }

    /// Whether a table that is built on `day` has something to start from.
    fn can_build_on(&self, day: Date) -> bool {
        self.days.keys().next().is_some_and(|first| *first < day) && self.begin < Some(day)
    }

    /// At most `count` days of runs, of which `last` is the last.
    fn days_until(&self, last: Date, count: usize) -> Vec<Date> {
        let mut days: Vec<Date> = match self.needs_every_day {
            true => (0..count as i64).map(|back| add_days(last, -back)).collect(),
            false => self.days.range(..=last).rev().take(count).map(|(day, _)| *day).collect(),
        };
        days.retain(|day| self.can_build_on(*day));
        days.reverse();
        days
    }

    /// A few stray rows after the data's end would leave most runs with nothing to do.
    fn last_days(&self, count: usize) -> Vec<Date> {
        let with_rows = |last: &Date| {
            self.days_until(*last, count).iter().filter(|day| self.days.contains_key(day)).count()
        };
        let most = self.days.keys().map(with_rows).max().unwrap_or(0);
        let last = self.days.keys().rev().find(|last| 2 * with_rows(last) > most);
        last.map_or_else(Vec::new, |last| self.days_until(*last, count))
    }

    /// The latest one or, in a large table, the first, which has the least history to build.
    fn month_end(&self) -> Option<Vec<Date>> {
        let across = |unit: Unit| {
            let crosses = |days: &Vec<Date>| matches!(days[..], [.., before, last] if unit.floor(before) != unit.floor(last));
            let mut found = self.days.keys().map(|day| self.days_until(*day, 3)).filter(crosses);
            if self.days.values().sum::<u64>() <= FEW_ROWS {
                found.next_back()
            } else {
                found.next()
            }
        };
        self.minds_years.then(|| across(Unit::Year)).flatten().or_else(|| across(Unit::Month))
    }

    fn just_before(&self, arrival: Moment) -> Option<Trial> {
        let day = Some(arrival.date()).filter(|day| self.can_build_on(*day))?;
        let mut trial = self.over_days(TrialKind::OutOfOrder, &[day]);
        trial.runs[0] = SimulatedRun::under_way(RunKind::FirstBuild, arrival);
        Some(trial)
    }

    fn empty_start(&self) -> Option<Trial> {
        let first = *self.days.keys().next().filter(|_| self.starts_empty)?;
        let eve = Some(add_days(first, -1)).filter(|eve| self.begin < Some(*eve))?;
        // The model may leave out the first day's rows.
        let later = match self.needs_every_day {
            true => add_days(first, 1),
            false => *self.days.keys().take(7).next_back()?,
        };
        Some(self.over_days(TrialKind::EmptyTable, &[eve, first, later]))
    }

    fn over_days(&self, kind: TrialKind, days: &[Date]) -> Trial {
        let starts: Vec<Moment> = days.iter().copied().map(Moment::from).collect();
        let mut trial = Trial::over(kind, &starts, Unit::Day);
        for run in trial.runs.iter_mut().filter(|_| self.is_by_day) {
            run.arrived_before = Unit::Day.start_of(run.arrived_before);
        }
        trial
    }

    fn last_hours(&self, last: Moment, count: usize) -> Trial {
        let start =
            |back: i64| shifted(Unit::Hour.start_of(last), SignedDuration::from_hours(-back));
        let starts: Vec<Moment> = (0..count as i64).rev().map(start).collect();
        Trial::over(TrialKind::LastDays, &starts, Unit::Hour).with_mishaps()
    }
}

impl SimulatedRun {
    /// A run while rows keep arriving. Its clock is just short of the first row that it does not
    /// see, so that a mark on the time of the run passes none.
    fn under_way(kind: RunKind, arrived_before: Moment) -> Self {
        SimulatedRun {
            kind,
            clock: shifted(arrived_before, SignedDuration::from_millis(-1)),
            arrived_before,
        }
    }

    /// Whether more rows of its day are yet to come.
    pub fn is_under_way(&self) -> bool {
        self.clock < self.arrived_before
    }
}

impl Trial {
    /// A run in the middle of each unit, when only some of its rows have arrived. One at the end of
    /// the last unit and one with no new rows let a model catch up that waits for whole days.
    fn over(kind: TrialKind, starts: &[Moment], unit: Unit) -> Self {
        let half = SignedDuration::from_mins(30 * i64::from(unit.hours()));
        let in_the_middle =
            |start: &Moment| SimulatedRun::under_way(RunKind::NewRows, shifted(*start, half));
        let mut runs: Vec<SimulatedRun> = starts.iter().map(in_the_middle).collect();
        if let (Some(first), Some(last)) = (runs.first_mut(), starts.last()) {
            first.kind = RunKind::FirstBuild;
            let end = unit.times(1).end_after(*last);
            let after = |kind, start| SimulatedRun {
                kind,
                clock: shifted(start, SignedDuration::from_mins(1)),
                arrived_before: end,
            };
            runs.push(after(RunKind::NewRows, end));
            runs.push(after(RunKind::NoNewRows, unit.times(1).end_after(end)));
        }
        Trial { kind, runs }
    }

    /// The same, with one run left out and one sent twice.
    fn with_mishaps(mut self) -> Self {
        if let Some(missed) = self.runs.len().checked_sub(4).filter(|at| *at > 0) {
            self.runs.remove(missed);
            self.runs[missed].kind = RunKind::AfterMissedRun;
        }
        let repeated = (self.runs.len() - 2).min(2);
        self.runs
            .insert(repeated + 1, SimulatedRun { kind: RunKind::Repeat, ..self.runs[repeated] });
        self
    }

    /// The same, had the missed run taken place. None if none is missed.
    pub fn with_no_run_missed(&self) -> Option<Trial> {
        let at = self.runs.iter().position(|run| run.kind == RunKind::AfterMissedRun)?;
        let (before, after) = (self.runs[at - 1], self.runs[at]);
        let between =
            |from: Moment, until: Moment| shifted(from, from.0.duration_until(until.0) / 2);
        let missed = SimulatedRun {
            kind: RunKind::NewRows,
            clock: between(before.clock, after.clock),
            arrived_before: between(before.arrived_before, after.arrived_before),
        };
        let mut trial = self.clone();
        trial.runs[at].kind = RunKind::NewRows;
        trial.runs.insert(at, missed);
        Some(trial)
    }
}

fn shifted(moment: Moment, by: SignedDuration) -> Moment {
    Moment(moment.0.saturating_add(by))
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    fn calendar(offsets: impl IntoIterator<Item = i64>, needs_every_day: bool) -> Calendar {
        let days = offsets.into_iter().map(|at| (add_days(date(2024, 1, 1), at), 1)).collect();
        Calendar { days, needs_every_day, ..Calendar::default() }
    }

    fn cuts(trial: &Trial) -> Vec<String> {
        trial.runs.iter().map(|run| format!("{:?} {}", run.kind, run.arrived_before)).collect()
    }

    #[test]
    fn one_run_is_missed_one_repeated_and_one_idle() {
        let trials = calendar(0..40, true).trials(4);
        assert_eq!(
            cuts(&trials[0]),
            [
                "FirstBuild 2024-02-05T12:00",
                "NewRows 2024-02-06T12:00",
                "NewRows 2024-02-07T12:00",
                "Repeat 2024-02-07T12:00",
                "AfterMissedRun 2024-02-09T12:00",
                "NewRows 2024-02-10",
                "NoNewRows 2024-02-10",
            ]
        );
        let with_all_runs = trials[0].with_no_run_missed().map(|trial| cuts(&trial)[4].clone());
        assert_eq!(with_all_runs.as_deref(), Some("NewRows 2024-02-08T12:00"));
        assert_eq!(trials[1].kind, TrialKind::MonthEnd);
        assert_eq!(cuts(&trials[1])[2], "NewRows 2024-02-01T12:00");
    }

    #[test]
    fn runs_go_where_the_rows_are() {
        let first_cut = |calendar: Calendar| cuts(&calendar.trials(3)[0])[0].clone();
        assert_eq!(first_cut(calendar((0..20).chain([300]), true)), "FirstBuild 2024-01-17T12:00");
        assert_eq!(first_cut(calendar([0, 7, 14, 21, 28], false)), "FirstBuild 2024-01-08T12:00");
        assert!(calendar([5], true).trials(7).is_empty());
        for count in 1..5 {
            for days in 2..8 {
                let runs = &calendar(0..days, true).trials(count)[0].runs;
                assert!(runs.is_sorted_by_key(|run| run.clock), "{runs:?}");
                assert_eq!(runs.iter().filter(|run| run.kind == RunKind::Repeat).count(), 1);
            }
        }
    }
}
