//! The sentences of a check, which every format shares.

use jiff::civil::Date;

use crate::backfill::check::{CheckFinding, CheckVerdict};
use crate::ui::diff::words::{Mark, before_and_after, column_remarks, row_remarks};
use crate::ui::{count, number};
use crate::window::{Window, add_days, join};

pub const OVERVIEW: [&str; 8] =
    ["model", "result", "rows", "drifted days", "pending days", "added", "removed", "changed"];

pub fn result(finding: &CheckFinding) -> &'static str {
    match (finding.result, &finding.diff) {
        (CheckVerdict::Different, _) if finding.is_repaired => "repaired",
        (CheckVerdict::Different, _) => "different",
        (CheckVerdict::Same, _) => "same",
        (CheckVerdict::NotCompared, Some(_)) => "not compared in full",
        (CheckVerdict::NotCompared, None) => "not compared",
    }
}

pub fn worst_first(findings: &[CheckFinding]) -> Vec<&CheckFinding> {
    let mut sorted: Vec<_> = findings.iter().collect();
    sorted.sort_by_key(|it| (!it.needs_repair(), !it.is_repaired, it.result == CheckVerdict::Same));
    sorted
}

pub fn headline(findings: &[CheckFinding]) -> String {
    if findings.is_empty() {
        return "No model keeps history. Name a table to check it.".into();
    }
    let mut counts = indexmap::IndexMap::<&str, u64>::new();
    for finding in worst_first(findings) {
        *counts.entry(result(finding)).or_default() += 1;
    }
    let counts: Vec<_> = counts.iter().map(|(word, n)| format!("{} {word}", number(*n))).collect();
    format!("{}.", counts.join(", "))
}

pub fn row_counts(finding: &CheckFinding) -> String {
    let diff = finding.diff.as_ref();
    before_and_after(diff.map(|it| number(it.old_rows)), diff.map(|it| number(it.new_rows)))
}

/// How much was compared.
pub fn scope(finding: &CheckFinding) -> Option<String> {
    let diff = finding.diff.as_ref()?;
    let rows = count(diff.old_rows, "row");
    if diff.day_column.is_none() {
        return Some(format!("{rows}, compared whole"));
    }
    let days = diff.dated().iter().filter(|entry| entry.old.rows > 0).count();
    let mut scope = format!("{rows} on {}", count(days as u64, "day"));
    scope.extend(finding.times.from.map(|from| format!(" from {}", from.date())));
    scope.extend(finding.times.until.map(|until| format!(" before {}", until.date())));
    Some(scope)
}

/// `2024-03-10, 2024-04-01 to 2024-04-03`, with at most `most` such stretches.
fn listed(days: &[Date], most: usize) -> String {
    let stretches = join(days.iter().copied().map(Window::day));
    let named = |stretch: &Window| match stretch.days() {
        ..=1 => stretch.from.to_string(),
        _ => format!("{} to {}", stretch.from, add_days(stretch.until, -1)),
    };
    let mut text = stretches.iter().take(most).map(named).collect::<Vec<_>>().join(", ");
    let more: i64 = stretches.iter().skip(most).map(|stretch| stretch.days()).sum();
    if more > 0 {
        text += &format!(" and {} more", number(more.unsigned_abs()));
    }
    text
}

pub fn drift(finding: &CheckFinding, most: usize) -> Option<String> {
    let days = finding.days();
    let how_many = count(days.len() as u64, "day");
    (!days.is_empty()).then(|| format!("drift on {how_many}: {}", listed(&days, most)))
}

pub fn remarks(finding: &CheckFinding, most: usize, mark: Mark) -> Vec<String> {
    let mut lines = Vec::from_iter(drift(finding, most));
    if let Some(diff) = &finding.diff {
        let column = diff.day_column.as_deref().filter(|_| finding.has_undated_drift());
        lines.extend(column.map(|column| format!("drift in the rows with no {}", mark(column))));
        lines.extend(row_remarks(diff, mark));
        lines.extend(column_remarks(diff, mark));
    }
    if finding.pending_rows > 0 || !finding.pending_days.is_empty() {
        let mut line =
            format!("pending until the next dbt run: {}", count(finding.pending_rows, "row"));
        if !finding.pending_days.is_empty() {
            line += &format!(" on {}", listed(&finding.pending_days, most));
        }
        lines.push(line);
    }
    if !finding.uncompared_days.is_empty() {
        lines.push(format!("not compared: {}", listed(&finding.uncompared_days, most)));
    }
    // These quote the user's SQL and the engine.
    lines.extend(finding.reason.iter().chain(&finding.remarks).map(|text| mark(text)));
    lines.extend(finding.unrepairable.iter().map(|why| format!("a repair cannot fix it: {why}")));
    lines
}
