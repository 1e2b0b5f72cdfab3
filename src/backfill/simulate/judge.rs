//! One model from top to bottom: its arrivals, its trials, and the result.

use std::collections::VecDeque;

use jiff::civil::Date;

use super::arrival::{Arrival, ArrivalReason};
use super::cause::NULL_MARK;
use super::finding::{InputReport, SimulationFinding, SimulationVerdict, TrialReport, WrongRun};
use super::inputs::from_nothing;
use super::job::DailyJob;
use super::past::Past;
use super::schedule::{Trial, TrialKind};
use super::subject::SimulatedModel;
use super::trial::TrialResult;
use super::{choose, hooks};
use crate::backfill::error::RunResult;
use crate::compare::Ignored;
use crate::error::Error;
use crate::render::Request;
use crate::warehouse::find;
use crate::window::add_days;

/// A model with no `begin` is built from this many days before its first row, which no lookback should pass.
const DAYS_BEFORE_THE_FIRST_ROW: i64 = 35;

pub fn finding<'a>(
    past: &mut Past<'_, 'a>,
    subject: RunResult<SimulatedModel<'a>>,
) -> SimulationFinding {
    let mut finding = SimulationFinding::new(past.node);
    if let Err(failure) = subject.and_then(|subject| try_all(past, &subject, &mut finding)) {
        finding.stop(failure);
    }
    if finding.result == SimulationVerdict::Failed
        && let Some(excuse) = excuse(past, finding.reason.as_deref().unwrap_or_default())
    {
        (finding.first_wrong_run, finding.cause) = (None, None);
        finding.stop(excuse.into());
    }
    finding
}

/// Why a run that failed with `error` need not fail under the daily job.
fn excuse(past: &mut Past, error: &str) -> Option<Error> {
    let (node, manifest) = (past.node, &past.env().project.manifest);
    let stored =
        past.inputs.all.iter().filter(|input| input.is_stored()).filter_map(|input| input.node);
    let functions = manifest.ancestors([node.unique_id.as_str()]).into_iter();
    let functions = functions
        .filter_map(|id| manifest.node_or_function(id))
        .filter(|it| it.resource_type == "function");
    if let Some(old) =
        stored.chain(functions).find(|it| past.options.outdated.contains(&it.unique_id))
    {
        return Some(
            Error::refused(format!(
                "it fails with the live version of {}, which has changed",
                old.label()
            ))
            .note(error),
        );
    }
    let later =
        Request { this: Some(past.table.clone()), table_exists: Some(true), ..Request::default() };
    let mut unset = [from_nothing(), later]
        .into_iter()
        .filter_map(|it| past.with_renderer(|renderer| renderer.unset_var(node, &it)));
    let unset = unset.find(|words| error.contains(words))?;
    Some(
        Error::refused(unset).hint(
            "set it with --vars, or name the vars of its window with --from-var and --until-var",
        ),
    )
}

/// Plays each trial until one goes wrong.
fn try_all<'a>(
    past: &mut Past<'_, 'a>,
    subject: &SimulatedModel<'a>,
    finding: &mut SimulationFinding,
) -> RunResult<()> {
    hooks::require_no_state(past)?;
    let (calendar, count) = (choose::arrivals(past, subject)?, past.options.runs.into());
    let mut trials = VecDeque::from(calendar.trials(count));
    describe(past, subject, finding);
    let first_day = first_day(past, subject).filter(|_| !trials.is_empty()).ok_or_else(|| {
        let reason = match past.inputs.all.iter().any(|input| input.arrival.is_some()) {
            true => "its inputs have no rows that arrived after its `begin`",
            false => "no column of its inputs shows rows arriving on two days or more",
        };
        Error::refused(reason).hint("name a time or an id with --arrival INPUT.COLUMN")
    })?;

    let mut job = DailyJob { past, subject, first_day, skipped_hooks: Vec::new() };
    while let Some(trial) = &trials.pop_front() {
        let mut played = TrialResult::default();
        let result = try_one(&mut job, trial, &mut played, finding);
        if (trial.kind, result) == (TrialKind::LastDays, SimulationVerdict::NotSimulated) {
            trials.extend(
                played.last_day_with_rows().and_then(|day| calendar.trial_until(day, count)),
            );
        }
        finding.skipped_hooks.clone_from(&job.skipped_hooks);
        finding.trials.push(TrialReport { trial: trial.kind, result, runs: played.steps });
        if finding.reason.is_some() || finding.result == SimulationVerdict::Different {
            return Ok(());
        }
    }
    let shows_it = |it: &TrialReport| {
        it.result == SimulationVerdict::Same && it.trial != TrialKind::EmptyTable
    };
    if !finding.trials.iter().any(shows_it) {
        return Err(Error::refused(
            "the rows that arrived changed nothing in it, so its runs show nothing",
        )
        .hint("go further back with --runs, or name another column with --arrival")
        .into());
    }
    finding.result = SimulationVerdict::Same;
    Ok(())
}

/// Returns the trial's own result. What ends the simulation is put in `finding`.
fn try_one(
    job: &mut DailyJob,
    trial: &Trial,
    played: &mut TrialResult,
    finding: &mut SimulationFinding,
) -> SimulationVerdict {
    let had_work = job
        .try_out(trial, played)
        .and_then(|()| Ok(played.wrong.is_some() || job.had_work(trial, played)?));
    let wrong_step = match (had_work, &played.wrong) {
        (Ok(true), None) => return SimulationVerdict::Same,
        (Ok(false), _) => return SimulationVerdict::NotSimulated,
        (Ok(true), Some(_)) if played.is_hypothetical(trial) => {
            let stays_empty = played.last.as_ref().is_some_and(|last| last.old_rows == 0);
            let outcome = if stays_empty {
                format!("no row comes in: {NULL_MARK}")
            } else {
                "its runs go wrong".into()
            };
            finding.remarks = vec![format!("if its table is ever empty, {outcome}")];
            return SimulationVerdict::Different;
        }
        (Ok(true), Some(wrong)) => {
            finding.cause = job.cause(trial, played, wrong).unwrap_or_default();
            (finding.result, finding.diff) =
                (SimulationVerdict::Different, Some(wrong.diff.clone()));
            played.steps.get(wrong.number)
        }
        (Err(failure), _) => {
            let is_the_models = SimulationVerdict::after(&failure) == SimulationVerdict::Failed;
            // A model need not be able to start from the inputs of long ago.
            if is_the_models && played.steps.len() == 1 && trial.kind != TrialKind::LastDays {
                return SimulationVerdict::NotSimulated;
            }
            if is_the_models && played.is_hypothetical(trial) {
                let error = failure.error.to_string();
                let error = error.lines().next().unwrap_or_default();
                finding.remarks =
                    vec![format!("if its table is ever empty, its next run fails: {error}")];
                return SimulationVerdict::Failed;
            }
            finding.stop(failure);
            played.steps.last().filter(|_| is_the_models)
        }
    };
    finding.first_wrong_run =
        wrong_step.map(|step| WrongRun { trial: trial.kind, step: step.clone() });
    finding.result
}

fn first_day(past: &Past, subject: &SimulatedModel) -> Option<Date> {
    let arrivals = past.inputs.all.iter().filter_map(|input| input.arrival.as_ref());
    let first_row =
        arrivals.filter_map(|it| it.first_event.or(it.days.keys().next().copied())).min()?;
    Some(
        subject.begin.map_or(add_days(first_row, -DAYS_BEFORE_THE_FIRST_ROW), |begin| begin.date()),
    )
}

/// Says what the simulation goes by, and what that cannot show.
fn describe(past: &Past, subject: &SimulatedModel, finding: &mut SimulationFinding) {
    for (at, input) in past.inputs.all.iter().enumerate() {
        let label = input.label();
        let limit = match &input.arrival {
            Some(Arrival { basis: ArrivalReason::Flag | ArrivalReason::LoadedAtField, .. }) => None,
            Some(Arrival { value, .. }) => Some(format!(
                "rows of {label} that arrive late, or after others with the same or a later `{}`",
                value.name
            )),
            None if input.is_at_the_bottom() && !past.inputs.is_timed_above(at) => {
                Some(format!("new rows of {label}"))
            }
            None => continue,
        };
        let advice =
            choose::better_arrival(input).map(|name| format!(" (try --arrival {label}.{name})"));
        finding.limits.extend(limit.map(|limit| limit + &advice.unwrap_or_default()));
        let (basis, arrival) =
            input.arrival.as_ref().map(|it| (it.basis, it.value.name.clone())).unzip();
        finding.inputs.push(InputReport { input: label, arrival, basis });
    }
    if subject.goes_by_the_clock && !subject.needs_vars {
        finding.limits.push("two or more missed runs in a row".into());
    }
    finding.limits.push("rows that are updated or deleted in an input".into());
    finding.limits.extend(
        past.inputs
            .gaps
            .iter()
            .map(|gap| format!("changes in what lies beyond an input, as {gap}")),
    );
    let is_its_own = |ignored: &&Ignored| find(&subject.columns, &ignored.name).is_some();
    finding.ignored_columns = subject.rules.ignored.iter().filter(is_its_own).cloned().collect();
}
