//! What `simulate` found: for the terminal, and for a comment.

use jiff::{RoundMode, Unit};

use super::diff::words::{Grid, Mark, column_remarks, plain, samples};
use super::markdown::{self, code, head};
use super::{BOLD, DIM, GREEN, RED, YELLOW, count, number};
use crate::backfill::simulate::{
    ArrivalReason, InputReport, RunKind, SimulationFinding, SimulationVerdict, TrialKind,
    TrialReport, WrongRun,
};
use crate::compare::TableDiff;
use crate::window::Moment;

pub fn text<'f>(findings: impl IntoIterator<Item = &'f SimulationFinding> + Clone) -> String {
    let mut text = format!("{BOLD}Simulate{BOLD:#}: {}\n", headline(findings.clone()));
    for finding in findings {
        let colour = match finding.result {
            SimulationVerdict::Same => GREEN,
            SimulationVerdict::NotSimulated => YELLOW,
            SimulationVerdict::Different | SimulationVerdict::Failed => RED,
        };
        let (model, result) = (plain(&finding.model), result(finding.result));
        text += &format!("\n{BOLD}{model}{BOLD:#}: {colour}{result}{colour:#}\n");
        text.extend(outcome(finding, plain).iter().map(|line| format!("  {line}\n")));
        text.extend(sample_rows(finding, plain).map(|grid| format!("\n{}\n", grid.aligned())));
        text.extend(method(finding, plain).iter().map(|line| format!("  {DIM}{line}{DIM:#}\n")));
    }
    text
}

pub fn markdown(findings: &[SimulationFinding]) -> String {
    markdown::comment(blocks(findings))
}

pub(super) fn blocks<'f>(findings: impl IntoIterator<Item = &'f SimulationFinding>) -> Vec<String> {
    let findings = worst_first(findings);
    let row = |finding: &&SimulationFinding| {
        let run = finding.first_wrong_run.as_ref().map(wrong_run);
        vec![code(&finding.model), result(finding.result).into(), run.unwrap_or_default()]
    };
    let rows: Vec<_> = findings.iter().map(row).collect();
    let mut blocks = vec![format!("### Simulate\n\n{}", headline(findings.iter().copied()))];
    blocks.extend(
        (!rows.is_empty())
            .then(|| markdown::table(&head(["model", "result", "first wrong run"]), &rows, 60)),
    );
    for finding in findings {
        let list = |lines: Vec<String>| {
            lines.iter().map(|line| format!("- {line}")).collect::<Vec<_>>().join("\n")
        };
        let mut parts =
            vec![format!("#### {}", code(&finding.model)), list(outcome(finding, sentence))];
        parts.extend(
            sample_rows(finding, code)
                .map(|grid| markdown::table(&grid.head, &grid.rows, grid.rows.len())),
        );
        parts.push(list(method(finding, sentence)));
        parts.retain(|part| !part.is_empty());
        blocks.push(parts.join("\n\n"));
    }
    blocks
}

/// A sentence may hold the user's names anywhere, so all of it is set off.
fn sentence(text: &str) -> String {
    code(&text.replace('`', ""))
}

fn result(verdict: SimulationVerdict) -> &'static str {
    match verdict {
        SimulationVerdict::Same => "same",
        SimulationVerdict::Different => "different",
        SimulationVerdict::Failed => "failed",
        SimulationVerdict::NotSimulated => "not simulated",
    }
}

fn worst_first<'f>(
    findings: impl IntoIterator<Item = &'f SimulationFinding>,
) -> Vec<&'f SimulationFinding> {
    let order = [
        SimulationVerdict::Failed,
        SimulationVerdict::Different,
        SimulationVerdict::NotSimulated,
        SimulationVerdict::Same,
    ];
    let mut sorted: Vec<_> = findings.into_iter().collect();
    sorted.sort_by_key(|finding| order.iter().position(|verdict| *verdict == finding.result));
    sorted
}

fn headline<'f>(findings: impl IntoIterator<Item = &'f SimulationFinding>) -> String {
    let sorted = worst_first(findings);
    let alike = sorted.chunk_by(|a, b| a.result == b.result);
    let counts: Vec<_> = alike
        .map(|all| format!("{} {}", number(all.len() as u64), result(all[0].result)))
        .collect();
    match counts.is_empty() {
        true => "No selected model keeps history.".into(),
        false => format!("{}.", counts.join(", ")),
    }
}

/// What went wrong, or why nothing was found.
fn outcome(finding: &SimulationFinding, mark: Mark) -> Vec<String> {
    let mut lines = Vec::from_iter(
        finding.first_wrong_run.iter().map(|run| format!("first wrong: {}", wrong_run(run))),
    );
    lines.extend(finding.reason.iter().flat_map(|reason| reason.lines().take(6)).map(mark));
    if let Some(diff) = &finding.diff {
        lines.extend(differences(diff, mark));
        lines.extend(column_remarks(
            &TableDiff { ignored_columns: Vec::new(), ..diff.clone() },
            mark,
        ));
    }
    lines.extend(finding.cause.iter().map(|cause| format!("likely cause: {}", mark(cause))));
    lines.extend(finding.remarks.iter().map(|remark| format!("note: {}", mark(remark))));
    lines.extend(finding.hint.iter().map(|hint| format!("hint: {}", mark(hint))));
    lines
}

fn wrong_run(WrongRun { trial, step }: &WrongRun) -> String {
    let (at, on) = (step.number, clock(step.run.clock));
    let run = match step.run.kind {
        RunKind::FirstBuild => format!("the first build, at {on}"),
        RunKind::NewRows => format!("run {at}, at {on}"),
        RunKind::AfterMissedRun => format!("run {at}, at {on}, which follows a missed run"),
        RunKind::Repeat => format!("run {at}, which repeats the one at {on}"),
        RunKind::NoNewRows => format!("run {at}, at {on}, which has no new rows"),
    };
    match trial {
        TrialKind::LastDays => run,
        other => format!("{run} ({})", trial_name(*other)),
    }
}

/// To the minute.
fn clock(moment: Moment) -> String {
    let to_the_minute =
        jiff::civil::DateTimeRound::new().smallest(Unit::Minute).mode(RoundMode::HalfExpand);
    moment.0.round(to_the_minute).unwrap_or(moment.0).strftime("%Y-%m-%d %H:%M").to_string()
}

fn trial_name(trial: TrialKind) -> &'static str {
    match trial {
        TrialKind::LastDays => "over the last days",
        TrialKind::LastOwnRows => "over the last days with rows of its own",
        TrialKind::MonthEnd => "over a month's end",
        TrialKind::LateRows => "as the latest rows arrive",
        TrialKind::OutOfOrder => "as a row arrives out of order",
        TrialKind::EmptyTable => "from an empty table",
    }
}

fn differences(diff: &TableDiff, mark: Mark) -> Option<String> {
    let counts = diff.rows.counts;
    let columns: Vec<_> =
        diff.rows.changed_columns.iter().take(8).map(|it| mark(&it.name)).collect();
    let parts = [
        (counts.added, "missing".to_owned()),
        (counts.removed, "extra".to_owned()),
        (counts.changed, format!("wrong in {}", columns.join(", "))),
    ];
    let parts = parts.iter().filter(|(rows, _)| *rows > 0);
    let parts: Vec<_> =
        parts.map(|(rows, what)| format!("{} {what}", count(*rows, "row"))).collect();
    (!parts.is_empty()).then(|| format!("against {}: {}", diff.new, parts.join("; ")))
}

/// A wrong value is shown with the right one after it.
fn sample_rows(finding: &SimulationFinding, mark: Mark) -> Option<Grid> {
    let mut grid = samples(&finding.diff.as_ref()?.rows, mark);
    for kind in grid.rows.iter_mut().filter_map(|row| row.first_mut()) {
        *kind = match kind.as_str() {
            "added" => "missing",
            "removed" => "extra",
            _ => "wrong → right",
        }
        .into();
    }
    Some(grid).filter(|grid| !grid.rows.is_empty())
}

/// What was played, and what that cannot show.
fn method(finding: &SimulationFinding, mark: Mark) -> Vec<String> {
    let mut lines = Vec::new();
    let trials: Vec<_> = finding.trials.iter().filter_map(trial).collect();
    lines.extend((!trials.is_empty()).then(|| format!("played: {}", trials.join("; "))));
    lines.extend(finding.inputs.iter().map(|input| arrival(input, mark)));
    let ignored = finding.ignored_columns.iter();
    lines.extend(ignored.map(|it| format!("column {} is left out: {}", mark(&it.name), it.reason)));
    lines.extend(finding.skipped_hooks.iter().map(|hook| format!("hook not run: {}", mark(hook))));
    if finding.result == SimulationVerdict::Same {
        let limits: Vec<_> = finding.limits.iter().map(|limit| mark(limit)).collect();
        lines.push(format!("this cannot show: {}", limits.join("; ")));
    }
    lines
}

fn trial(report: &TrialReport) -> Option<String> {
    let [first, .., last] = &report.runs[..] else { return None };
    let (runs, name) = (count(last.number as u64, "run"), trial_name(report.trial));
    let idle =
        if report.result == SimulationVerdict::NotSimulated { ", with nothing to do" } else { "" };
    Some(format!("{runs} {name} ({} to {}{idle})", first.run.clock.date(), last.run.clock.date()))
}

fn arrival(InputReport { input, arrival, basis }: &InputReport, mark: Mark) -> String {
    let Some((column, basis)) = arrival.as_ref().zip(*basis) else {
        return format!("{} is there whole from the start", mark(input));
    };
    let basis = match basis {
        ArrivalReason::Flag => "--arrival",
        ArrivalReason::LoadedAtField => "its loaded_at_field",
        ArrivalReason::Filter => "what later runs filter on",
        ArrivalReason::EventTime => "its event time",
    };
    format!("{} arrives by {} ({basis})", mark(input), mark(column))
}
