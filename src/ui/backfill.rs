//! The wording of `backfill` and `swap`.

use std::time::Duration;

use super::{BOLD, DIM, GREEN, YELLOW, count, length_of_time, number, size};
use crate::backfill::{
    Cut, Env, Estimate, Outcome, Outline, OutsideRows, Preview, Report, RunKind, Step, Summary,
    Totals, reason_to_leave,
};
use crate::window::{Span, Window, listed};

pub fn plan(report: &Report<Outline>) -> String {
    let mut text: String = report.models.iter().map(table_plan).collect();
    let steps = || report.models.iter().flat_map(|outline| &outline.steps);
    if report.models.len() + report.views.len() > 1
        && steps().any(|step| matches!(step, Step::Swap { .. } | Step::ReplaceRows { .. }))
    {
        text += "The tests run on all the new rows together, and the tables go live together.\n";
    }
    if !report.views.is_empty() {
        text += &format!(
            "These views get their present SQL with the swap: {}\n",
            report.views.join(", ")
        );
    }
    text.extend(
        report
            .left_alone
            .iter()
            .map(|left| format!("{DIM}{} is left alone: {}.{DIM:#}\n", left.model, left.reason)),
    );
    text
}

/// For shadows that waited for their swap, and then had chunks filled again.
pub fn changed_since(env: &Env, models: &[String]) -> String {
    let diff = env.command(["diff"].into_iter().chain(models.iter().map(String::as_str)));
    format!(
        "The new rows of {} have changed since they waited, and have passed their checks again. `{diff}` shows them.\n",
        models.join(", ")
    )
}

fn table_plan(outline: &Outline) -> String {
    let Outline { table, engine, timezone, .. } = outline;
    if let Some(reason) = &outline.change.spared {
        return format!("{BOLD}Spare {table}{BOLD:#}: {reason}\n");
    }
    let verb = match (outline.resumed, outline.kind) {
        (true, _) => "Resume",
        _ if outline.change.columns.is_some() => "Change columns of",
        (false, RunKind::InPlace) => "Repair",
        (false, _) => "Rebuild",
    };
    let range = match outline.range {
        _ if outline.all_rows => ": all rows".into(),
        Some(range) if !outline.skips.is_empty() => {
            let some = length(&range.minus(outline.skips.iter().copied()));
            format!(": {some} from {} until {} ({timezone})", range.from, range.until)
        }
        Some(range) => {
            format!(": {} until {} ({}, {timezone})", range.from, range.until, length(&[range]))
        }
        None => String::new(),
    };
    let joined = match &joined_spans(outline)[..] {
        [] => String::new(),
        spans => format!(", and {} more", length(spans)),
    };
    let mut text = format!("{BOLD}{verb} {table}{BOLD:#} on {engine}{range}{joined}\n");
    text += &super::columns::lines(&outline.change);
    text.extend(outline.cut.iter().map(|cut| format!("  {}\n", method(cut))));
    for (at, each) in outline.steps.iter().enumerate() {
        text += &format!("  {}. {}\n", at + 1, step(each, outline));
    }
    text.extend(outline.remarks.iter().map(|remark| format!("  {DIM}{remark}.{DIM:#}\n")));
    text.extend(outline.estimate.iter().map(estimate));
    let bytes_read = outline.estimate.and_then(|estimate| estimate.bytes_read);
    text.extend(bytes_read.map(|bytes| {
        format!("  The chunks read up to {}, by the engine's own estimate.\n", size(bytes))
    }));
    text
}

/// What the plan fills beside the days that were asked for.
fn joined_spans(outline: &Outline) -> Vec<Span> {
    let Some(range) = outline.range.filter(|_| !outline.all_rows) else { return Vec::new() };
    let asked = range.minus(outline.skips.iter().copied());
    let filled = outline.steps.iter().flat_map(|step| match step {
        Step::Fill { windows, .. } => &windows[..],
        _ => &[],
    });
    filled.flat_map(|span| span.minus(asked.iter().copied())).collect()
}

fn method(Cut { method, proof, reason, cost, .. }: &Cut) -> String {
    format!("Method: {BOLD}{method}{BOLD:#}, {proof}: {reason}.\n  {DIM}Cost: {cost}.{DIM:#}")
}

fn length(spans: &[Span]) -> String {
    match spans.iter().map(|span| span.hours()).sum::<u64>() {
        hours if hours % 24 == 0 => count(hours / 24, "day"),
        hours => count(hours, "hour"),
    }
}

fn days_of(spans: &[Span]) -> String {
    listed(&spans.iter().map(|span| span.days()).collect::<Vec<Window>>())
}

fn step(step: &Step, outline: &Outline) -> String {
    match step {
        Step::Discard { run } => {
            format!("Give up the unfinished run {run}, and drop the tables that it made")
        }
        Step::Start { shadow, .. } => format!("Create the shadow table {shadow}"),
        Step::Empty => "Create the shadow table again".into(),
        Step::PreHooks { statements } => format!(
            "Run {} of the hooks that come before the model",
            count(statements.len() as u64, "statement")
        ),
        Step::Recover => "Check the shadow against the ledger".into(),
        Step::Watch { .. } => "Note the state of the live table".into(),
        Step::Redo { windows, until } => {
            let again =
                (!windows.is_empty()).then(|| format!("empty {} to fill again", days_of(windows)));
            let longer = until.map(|until| format!("lengthen the range to {until}"));
            format!(
                "Catch up: {}",
                again.into_iter().chain(longer).collect::<Vec<_>>().join(", and ")
            )
        }
        Step::Keep { side: OutsideRows::Earlier, rows } => {
            format!("Carry over {} from before the range", count(*rows, "row"))
        }
        Step::Keep { side: OutsideRows::Later, rows } => {
            format!("Carry over {} from after the range", count(*rows, "row"))
        }
        Step::Fill { windows, buckets, chunking, threads, compares } => {
            let is_partial = outline.resumed || windows.len() > 1;
            let what = match &windows[..] {
                [] if buckets.is_empty() && *compares => {
                    return "Fill again the chunks whose inputs have changed, if any".into();
                }
                [] if buckets.is_empty() => {
                    return "Look at the inputs again; no chunk is left to fill".into();
                }
                [] if outline.resumed => "the rest".into(),
                [_, ..] if is_partial => format!("{} ({})", length(windows), days_of(windows)),
                [_] if !outline.all_rows => length(windows),
                _ => "it".into(),
            };
            let stale =
                if *compares { ", and again any chunk whose inputs have changed" } else { "" };
            let pace = match chunking.starts_whole() {
                true if windows.len() > 1 => ", for each stretch of days".into(),
                true => String::new(),
                false => format!(", {threads} at a time"),
            };
            format!(
                "{} {what} {chunking}{pace}{stale}",
                if outline.engine == "dbt" { "Run" } else { "Fill" }
            )
        }
        Step::Probe => "Compare the chunks with one query over all history".into(),
        Step::Hooks { statements } => format!(
            "Run {} of its post-hooks on the shadow",
            count(statements.len() as u64, "statement")
        ),
        Step::Check { .. } => "Count the rows of each day".into(),
        Step::Test { tests, .. } => {
            format!("Run {} on the shadow", count(*tests as u64, "dbt test"))
        }
        Step::Wait => "Stop, with the shadow ready for `backstitch swap`".into(),
        Step::Swap { backup } | Step::ReplaceRows { backup } => {
            let mut text = match (&backup.old, step) {
                (None, _) => "Give the shadow the table's name".into(),
                (Some(old), Step::Swap { .. }) => {
                    format!("Swap it in, and keep the old table as {old}")
                }
                (Some(old), _) => format!(
                    "Put its rows in the live table, and keep those that they replace in {old}"
                ),
            };
            text.extend(
                backup.moves_to.iter().map(|aside| format!("; the earlier one becomes {aside}")),
            );
            text
        }
        Step::FinishSwap => "Finish the swap".into(),
    }
}

fn estimate(Estimate { rows, bytes, seconds, .. }: &Estimate) -> String {
    let Some(rows) = rows else {
        return "  No estimate: the live table has no rows in that range.\n".into();
    };
    let disk = bytes.map_or("disk unknown".into(), |bytes| format!("{} of disk", size(bytes)));
    let time = seconds.map_or("time unknown until a first run".into(), length_of_time);
    format!("  Estimate, from the live table: {}, {disk}, {time}.\n", count(*rows, "row"))
}

pub fn preview(model: Option<&str>, preview: &Preview) -> String {
    let model = model.map(|model| format!("{} ", model.escape_debug())).unwrap_or_default();
    format!("-- {model}{} {}\n{}\n\n", preview.part, preview.vars, preview.sql.trim())
}

/// `selectors` are the words that selected the models.
pub fn summary(
    env: &Env,
    selectors: &[String],
    report: &Report<Summary>,
    took: Duration,
) -> String {
    let command =
        |name: &str| env.command([name].into_iter().chain(selectors.iter().map(String::as_str)));
    // Vars may hold secrets, so no command repeats them.
    let vars = if env.project.cli_vars.is_empty() { "" } else { " (add the same --vars)" };
    let seconds = format!("{:.1} s", took.as_secs_f64());
    let mut text: String = match &report.models[..] {
        [only] => table_summary(only, &format!(", {seconds}")),
        several => several
            .iter()
            .map(|summary| table_summary(summary, ""))
            .chain([format!("Done in {seconds}, after planning.\n")])
            .collect(),
    };
    let any = |outcome: Outcome| report.models.iter().any(|summary| summary.outcome == outcome);
    if any(Outcome::Waiting) {
        return text
            + &format!(
                "Nothing is live yet. Look with `{}`, and publish with `{}`{vars}.\n",
                command("diff"),
                command("swap")
            );
    }
    if !report.views.is_empty() {
        text += &format!("Published the views {}.\n", report.views.join(", "));
    }
    let replaced = report.models.iter().filter(|summary| summary.old_table.is_some());
    let replaced: Vec<&str> = replaced.map(|summary| summary.model.as_str()).collect();
    if !replaced.is_empty() {
        // The selector would also take back an earlier run of a table that this one has left alone.
        let rollback = match any(Outcome::Unchanged) {
            true => env.command(["rollback"].into_iter().chain(replaced)),
            false => command("rollback"),
        };
        text += &format!("`{rollback}` puts the old rows back.\n");
    }
    if any(Outcome::Published) && !report.stale.is_empty() {
        let stale = report.stale.join(", ");
        text += &format!("{YELLOW}These tables downstream are now stale:{YELLOW:#} {stale}.");
        // Naming a model would override its `full_refresh: false`.
        let is_rebuilt = |name: &&str| {
            env.project
                .manifest
                .model(name)
                .is_ok_and(|model| reason_to_leave(model, false).is_none())
        };
        let names: Vec<&str> = report.stale.iter().map(String::as_str).filter(is_rebuilt).collect();
        if !names.is_empty() {
            let command = env.command([&["backfill"], &names[..]].concat());
            let which =
                if names.len() == report.stale.len() { "them".into() } else { names.join(", ") };
            text += &format!(" `{command}`{vars} rebuilds {which}.");
        }
        text += "\n";
    }
    text
}

fn table_summary(summary: &Summary, took: &str) -> String {
    if let Some(reason) = &summary.change.spared {
        return format!("Spared {}: {reason}\n", summary.table);
    }
    let verb = match (summary.outcome, summary.kind) {
        (Outcome::Unchanged, _) => return format!("Nothing to do for {}\n", summary.table),
        (Outcome::Waiting, _) => "Prepared",
        _ if summary.change.columns.is_some() => "Changed columns of",
        (Outcome::Published, RunKind::InPlace) => "Repaired",
        (Outcome::Published, _) => "Rebuilt",
    };
    let mut text = format!(
        "{GREEN}{verb}{GREEN:#} {} in {}{took}\n",
        summary.table,
        count(summary.chunks as u64, "chunk")
    );
    let line = |label: &str, part: fn(Totals) -> u64| {
        let before = summary.before.map(|before| format!("{} -> ", number(part(before))));
        summary.after.map(|after| {
            let of = if summary.kind == RunKind::InPlace { " in the repaired days" } else { "" };
            let of = if label == "rows" { of } else { "" };
            format!("  {label}  {}{}{of}\n", before.unwrap_or_default(), number(part(after)))
        })
    };
    text += &super::columns::lines(&summary.change);
    text.extend(line("rows", |totals| totals.rows));
    text.extend(line("days", |totals| totals.days).filter(|_| summary.range.is_some()));
    if !summary.emptied.is_empty() {
        let now = if summary.outcome == Outcome::Waiting {
            "Have rows and will"
        } else {
            "Had rows and now"
        };
        text += &format!("  {YELLOW}{now} have none:{YELLOW:#} {}\n", listed(&summary.emptied));
    }
    let old = if summary.kind == RunKind::InPlace {
        "The rows that it replaced are in"
    } else {
        "The old table is"
    };
    text.extend(summary.old_table.iter().map(|table| format!("  {old} {table}\n")));
    text.extend(summary.shadow.iter().map(|shadow| format!("  The new rows are in {shadow}\n")));
    text
}
