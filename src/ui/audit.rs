//! An audit, for the terminal and for a pull request. Both show the same tables.

use super::diff::words::{Grid, Mark, before_and_after, plain, value};
use super::diff::{markdown_details, text_details};
use super::markdown::{self, code, fenced, folded, head};
use super::{BOLD, GREEN, RED, YELLOW, count, number};
use crate::backfill::simulate;
use crate::review::audit::{Audit, AuditFinding, AuditOutcome, LaterRuns, LeftOut, Profile, Stats};
use crate::window::{Window, add_days, join};

const MOST_WINDOWS_NAMED: usize = 2;

fn word(model: &AuditFinding) -> &'static str {
    match model.outcome {
        AuditOutcome::Same if model.is_partial() => "no difference in the days compared",
        AuditOutcome::Same => "same",
        AuditOutcome::Different => "different",
        AuditOutcome::New => "new",
        AuditOutcome::NotCompared => "not compared",
        AuditOutcome::NotBuilt => "not built",
    }
}

fn headline(audit: &Audit) -> String {
    use AuditOutcome::*;
    let mut counts = indexmap::IndexMap::<&str, u64>::new();
    for outcome in [Different, Same, New, NotCompared, NotBuilt] {
        for model in audit.models.iter().filter(|model| model.outcome == outcome) {
            *counts.entry(word(model)).or_default() += 1;
        }
    }
    let counts = counts.into_iter().map(|(word, models)| match word.starts_with("no ") {
        true => format!("{} with {word}", number(models)),
        false => format!("{} {word}", number(models)),
    });
    let failures =
        Some(audit.failures.len() as u64).filter(|n| *n > 0).map(|n| count(n, "failure"));
    let counts: Vec<_> = failures.into_iter().chain(counts).collect();
    match counts.is_empty() {
        true => "Nothing to build.".into(),
        false => format!("{}.{}", counts.join(", "), coverage(audit)),
    }
}

/// How much was compared of the tables that were compared by days.
fn coverage(audit: &Audit) -> String {
    let days = audit.models.iter().filter_map(|model| model.compared_days.zip(model.history_days));
    let (compared, all) = days.fold((0, 0), |sum, days| (sum.0 + days.0, sum.1 + days.1));
    let how = if audit.sampled { " `--fail-on-diff` compares all." } else { "" };
    match all {
        0 => String::new(),
        _ if compared == all => format!(" Compared all {} of history.", count(all, "day")),
        _ => {
            let (share, all) = (100 * compared / all, count(all, "day"));
            format!(" Compared {} of {all} of history ({share}%).{how}", number(compared))
        }
    }
}

fn row_counts(model: &AuditFinding) -> String {
    let live = model.row_diff().map(|diff| number(diff.old_rows));
    let new = model.new_rows.filter(|_| model.partial_parent.is_none());
    before_and_after(live, new.map(number))
}

fn days(window: Window) -> String {
    format!("{} to {}", window.from, add_days(window.until, -1))
}

/// What qualifies the comparison.
fn scope(model: &AuditFinding, mark: Mark) -> String {
    if let Some(parent) = &model.partial_parent {
        return format!("columns only: the sandbox has just a window of {}", mark(parent));
    }
    let windows = join(model.windows.clone());
    let windows = match windows.len() {
        ..=MOST_WINDOWS_NAMED => windows.into_iter().map(days).collect::<Vec<_>>().join(" and "),
        many => format!("{many} windows from {}", windows[0].from),
    };
    let share = model.compared_days.zip(model.history_days).filter(|(some, all)| some != all);
    let parts = [
        share.map(|(some, all)| format!("{} of {}", number(some), count(all, "day"))),
        Some(windows).filter(|windows| !windows.is_empty()),
        (model.outcome == AuditOutcome::NotCompared && model.new_rows == Some(0))
            .then(|| "neither side has rows".into()),
        (!model.not_run.is_empty())
            .then(|| format!("without {}", left_out(&model.not_run, 3, mark))),
        model.later_runs.and_then(|found| match found {
            LaterRuns::Different => Some("its later runs go wrong".into()),
            LaterRuns::Failed => Some("its later runs fail".into()),
            LaterRuns::Same | LaterRuns::NotSimulated => None,
        }),
        model.hides_history.then(|| "its older days cannot be built or listed".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn profile(model: &AuditFinding, moved: bool, mark: Mark) -> Grid {
    let figures = |stats: &Stats| {
        // Six digits are enough to read, and hide the noise of a float sum.
        let rounded = |mean: f64| format!("{mean:.5e}").parse().unwrap_or(mean).to_string();
        let mean = stats.mean.map(rounded).unwrap_or_default();
        let is_withheld = stats.min.is_none() && stats.distinct > 0;
        let [min, max] = [&stats.min, &stats.max]
            .map(|end| if is_withheld { String::new() } else { value(end, mark) });
        [number(stats.nulls), number(stats.distinct), min, max, mean]
    };
    let row = |column: &Profile| {
        let live = column.live.as_ref().filter(|_| moved).map(figures);
        let cells = figures(&column.new).into_iter().enumerate();
        let cells = cells
            .map(|(at, new)| before_and_after(live.as_ref().map(|l| l[at].clone()), Some(new)));
        [mark(&column.name)].into_iter().chain(cells).collect()
    };
    let title = match model.profile_window.filter(|_| model.windows.len() > 1) {
        Some(window) => format!("column, {}", days(window)),
        None => "column".into(),
    };
    Grid {
        head: head([&title, "nulls", "distinct", "min", "max", "mean"]).into(),
        rows: model.profile.iter().filter(|column| column.moved == moved).map(row).collect(),
    }
}

/// Names the first `most` items.
fn left_out(items: &[LeftOut], most: usize, mark: Mark) -> String {
    let named = items.iter().take(most).map(|item| match item {
        LeftOut::ProjectHooks => "on-run-start and on-run-end".into(),
        LeftOut::HooksOf(name) => format!("hooks of {}", mark(name)),
        LeftOut::Snapshot(name) => format!("the snapshot {}", mark(name)),
        LeftOut::LaterRunsOf(name) => format!("the later runs of {}", mark(name)),
        LeftOut::External(name) => format!("the external model {}", mark(name)),
    });
    let more = (items.len() > most).then(|| format!("{} more", items.len() - most));
    named.chain(more).collect::<Vec<_>>().join(", ")
}

/// The simulations of which there is more to say than the closing line does. None if there are none.
fn notable(
    simulations: &[simulate::SimulationFinding],
) -> Option<Vec<&simulate::SimulationFinding>> {
    let is_notable = |it: &&simulate::SimulationFinding| {
        it.result != simulate::SimulationVerdict::Same || !it.remarks.is_empty()
    };
    Some(simulations.iter().filter(is_notable).collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

fn closing(audit: &Audit, mark: Mark) -> Vec<String> {
    let left_out = left_out(&audit.left_out, 40, mark);
    let sound = audit.models.iter().filter(|model| model.later_runs == Some(LaterRuns::Same));
    let sound = sound.map(|model| mark(&model.name)).collect::<Vec<_>>().join(", ");
    let lines = [
        (!sound.is_empty())
            .then(|| format!("Simulated runs stay equal to a full refresh: {sound}.")),
        (!left_out.is_empty()).then(|| format!("Not run in the sandbox: {left_out}.")),
        audit.kept.then(|| format!("The sandbox {} is still there.", mark(&audit.sandbox))),
    ];
    lines.into_iter().flatten().collect()
}

pub fn text(audit: &Audit, simulations: &[simulate::SimulationFinding]) -> String {
    let mut text = format!("{BOLD}Audit{BOLD:#}: {}\n", headline(audit));
    for failure in &audit.failures {
        text += &format!("\n{RED}{BOLD}{} {} failed{BOLD:#}\n", failure.kind, failure.name);
        text.extend(failure.message.lines().map(|line| format!("  {line}\n")));
    }
    for model in &audit.models {
        let colour = match model.outcome {
            AuditOutcome::Same | AuditOutcome::New => GREEN,
            AuditOutcome::Different | AuditOutcome::NotCompared => YELLOW,
            AuditOutcome::NotBuilt => RED,
        };
        let rows = Some(row_counts(model)).filter(|n| !n.is_empty()).map(|n| format!("rows: {n}"));
        let facts = rows.into_iter().chain([scope(model, plain)]).filter(|fact| !fact.is_empty());
        text += &format!("\n{BOLD}{}{BOLD:#}: {colour}{}{colour:#}", model.name, word(model));
        text.extend(facts.map(|fact| format!("; {fact}")).chain(["\n".into()]));
        text.extend(model.diff.as_ref().map(text_details));
        let moved = profile(model, true, plain);
        text.extend((!moved.rows.is_empty()).then(|| format!("\n{}", moved.aligned())));
    }
    text.extend(notable(simulations).map(|all| {
        format!(
            "
{}",
            super::simulate::text(all)
        )
    }));
    closing(audit, plain).iter().fold(text, |text, line| format!("{text}\n{line}\n"))
}

pub fn markdown(audit: &Audit, simulations: &[simulate::SimulationFinding]) -> String {
    let mut models: Vec<_> = audit.models.iter().collect();
    models.sort_by_key(|model| {
        (model.outcome != AuditOutcome::Different, model.outcome == AuditOutcome::Same)
    });
    let row = |model: &&AuditFinding| {
        let counts = model.row_diff().map(|diff| diff.rows.counts);
        let diff = counts.map(|counts| [counts.added, counts.removed, counts.changed].map(number));
        let first = [code(&model.name), word(model).into(), row_counts(model)];
        first.into_iter().chain(diff.unwrap_or_default()).chain([scope(model, code)]).collect()
    };
    let rows: Vec<_> = models.iter().map(row).collect();
    let columns = head(["model", "result", "rows", "added", "removed", "changed", "compared over"]);

    let mut blocks = vec![format!("### Audit\n\n{}", headline(audit))];
    blocks.extend((!rows.is_empty()).then(|| markdown::table(&columns, &rows, 60)));
    blocks.extend(closing(audit, code));
    blocks.extend(audit.failures.iter().map(|failure| {
        let (kind, name) = (failure.kind.replace('_', " "), code(&failure.name));
        format!("**The {kind} {name} failed**\n\n{}", fenced("", &failure.message, 15))
    }));
    let simulated = notable(simulations).map(super::simulate::blocks);
    let worth_a_section = |model: &&&AuditFinding| {
        matches!(model.outcome, AuditOutcome::Different | AuditOutcome::New)
            || model.diff.as_ref().is_some_and(|diff| !diff.ignored_columns.is_empty())
    };
    for model in models.iter().filter(worth_a_section) {
        let title = format!("#### {}", code(&model.name));
        let moved = Some(profile(model, true, code)).filter(|grid| !grid.rows.is_empty());
        let moved = moved.map(|grid| markdown::table(&grid.head, &grid.rows, 30));
        let still = profile(model, false, code);
        let still = (!still.rows.is_empty()).then(|| {
            let summary = format!("{} that did not move", count(still.rows.len() as u64, "column"));
            folded(&summary, &markdown::table(&still.head, &still.rows, 20))
        });
        let parts = [Some(title), model.diff.as_ref().map(markdown_details), moved, still];
        blocks.push(parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"));
    }
    markdown::comment(blocks.into_iter().chain(simulated.into_iter().flatten()))
}
