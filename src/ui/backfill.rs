//! The wording of `backfill`, `rollback`, `abort` and `edit`.

use super::{BOLD, DIM, GREEN, YELLOW, count, number};
use crate::backfill::{EditOutline, Kind, Outline, Preview, Side, Step, Summary, Totals, Undo};
use crate::window::Window;

pub fn plan(outline: &Outline) -> String {
    let Outline { table, engine, range, timezone, .. } = outline;
    let verb = match (outline.resumed, outline.kind) {
        (true, _) => "Resume",
        (false, Kind::InPlace) => "Repair",
        (false, _) => "Rebuild",
    };
    let days = count(range.days() as u64, "day");
    let mut text = format!(
        "{BOLD}{verb} {table}{BOLD:#} on {engine}: {} until {} ({days}, {timezone})\n",
        range.from, range.until
    );
    for (at, each) in outline.steps.iter().enumerate() {
        text += &format!("  {}. {}\n", at + 1, step(each, outline));
    }
    outline.remarks.iter().for_each(|remark| text += &format!("  {DIM}{remark}.{DIM:#}\n"));
    text
}

fn step(step: &Step, outline: &Outline) -> String {
    match step {
        Step::Discard { run } => {
            format!("Give up the unfinished run {run}, and drop the tables that it made")
        }
        Step::Start { shadow: Some(shadow) } => format!("Create the shadow table {shadow}"),
        Step::Start { shadow: None } => {
            "Record the run; it keeps no old table to roll back to".into()
        }
        Step::Probe => "Probe that the model can be cut into chunks".into(),
        Step::Keep { side: Side::Earlier, rows } => {
            format!("Carry over {} from before the range", count(*rows, "row"))
        }
        Step::Keep { side: Side::Later, rows } => {
            format!("Carry over {} from after the range", count(*rows, "row"))
        }
        Step::Fill { windows } => {
            let days = count(windows.iter().map(|window| window.days() as u64).sum(), "day");
            let verb = if outline.kind == Kind::InPlace { "Replace" } else { "Fill" };
            let left =
                if outline.resumed { format!(" ({})", stretches(windows)) } else { String::new() };
            let size = match outline.period.as_str() {
                "auto" => "sized by their speed".into(),
                period => format!("of {period}"),
            };
            format!("{verb} {days}{left} in chunks {size}, {} at a time", outline.threads)
        }
        Step::Check => "Count the rows of each day".into(),
        Step::Test { tests } => format!("Run {} on the shadow", count(*tests as u64, "dbt test")),
        Step::Swap { old: None, .. } => "Give the shadow the table's name".into(),
        Step::Swap { old: Some(old), drops: false } => {
            format!("Swap it in, and keep the old table as {old}")
        }
        Step::Swap { old: Some(old), drops: true } => format!(
            "Swap it in, and keep the old table as {old}, dropping the one from the last swap"
        ),
        Step::FinishSwap => "Finish the swap".into(),
    }
}

pub fn preview(preview: &Preview) -> String {
    format!("-- {} {}\n{}\n\n", preview.window, preview.vars, preview.sql.trim())
}

/// Windows as the days that they hold, up to a few.
pub fn stretches(windows: &[Window]) -> String {
    const SHOWN: usize = 8;
    let days = |window: &Window| match window.days() {
        1 => window.from.to_string(),
        _ => format!("{} to {}", window.from, crate::window::add_days(window.until, -1)),
    };
    let more = (windows.len() > SHOWN).then(|| format!("and {} more", windows.len() - SHOWN));
    windows.iter().take(SHOWN).map(days).chain(more).collect::<Vec<_>>().join(", ")
}

pub fn summary(summary: &Summary, seconds: f64) -> String {
    let verb = if summary.kind == Kind::InPlace { "Repaired" } else { "Rebuilt" };
    let mut text = format!(
        "{GREEN}{verb}{GREEN:#} {} in {}, {seconds:.1} s\n",
        summary.table,
        count(summary.chunks as u64, "chunk")
    );
    let line = |label: &str, part: fn(Totals) -> u64| {
        let before = summary.before.map(|before| format!("{} -> ", number(part(before))));
        summary.after.map(|after| {
            format!("  {label}  {}{}\n", before.unwrap_or_default(), number(part(after)))
        })
    };
    text.extend(
        [line("rows", |totals| totals.rows), line("days", |totals| totals.days)]
            .into_iter()
            .flatten(),
    );
    if !summary.emptied.is_empty() {
        text += &format!(
            "  {YELLOW}Had rows and now have none:{YELLOW:#} {}\n",
            stretches(&summary.emptied)
        );
    }
    if let Some(old) = &summary.old_table {
        text += &format!(
            "  The old table is {old}; `backstitch rollback {}` puts it back.\n",
            crate::sql::shell_word(&summary.model)
        );
    }
    text
}

pub fn undo(undo: &Undo, table: &str, is_done: bool) -> String {
    match (undo, is_done) {
        (Undo::Nothing { reason }, _) => format!("Nothing to do: {reason}."),
        (Undo::Rollback { restores, keeps_as }, false) => format!(
            "{BOLD}Roll back {table}{BOLD:#}: {restores} takes its name, and the present table is kept as {keeps_as}.\n  \
             {DIM}Rows written since the swap stay with the present table.{DIM:#}"
        ),
        (Undo::Rollback { keeps_as, .. }, true) => format!(
            "{GREEN}Rolled back{GREEN:#} {table}; the table that it replaced is {keeps_as}."
        ),
        (Undo::Abort { run, kind, drops }, _) => {
            let (give_up, drop) =
                if is_done { ("Gave up", "dropped") } else { ("Give up", "drop") };
            let drops = if drops.is_empty() {
                String::new()
            } else {
                format!(", and {drop} {}", drops.join(" and "))
            };
            format!("{give_up} the unfinished {} of {table} (run {run}){drops}.", kind.label())
        }
    }
}

pub fn edit_plan(edit: &EditOutline) -> String {
    if edit.already_applied {
        return format!("{} is already applied to {}\n", edit.file, edit.table);
    }
    let list = |verb: &str, columns: &[String]| {
        (!columns.is_empty()).then(|| format!("  {verb} {}\n", columns.join(", ")))
    };
    let changes: String =
        [list("adds", &edit.added), list("drops", &edit.dropped)].into_iter().flatten().collect();
    format!("{BOLD}Edit {}{BOLD:#} by {}, and keep the old table\n{changes}", edit.table, edit.file)
}

pub fn edit_result(edit: &EditOutline) -> String {
    let mut text = match &edit.old_table {
        Some(old) if !edit.already_applied => {
            format!("{GREEN}Edited{GREEN:#} {}; the old table is {old}\n", edit.table)
        }
        _ => format!("{} was already edited\n", edit.table),
    };
    text.extend(edit.moved_to.iter().map(|moved| format!("  Moved {} to {moved}\n", edit.file)));
    text
}
