//! Two versions of a table: for the terminal, for a comment, and as a page.

pub(super) mod html;
mod series;
mod sparklines;
mod svg;
pub(super) mod words;

pub use self::html::html;
use self::words::{Grid, headline, plain, remarks, row_counts, verdict};
use super::markdown::{self, code, fenced, folded, head};
use super::{BOLD, DIM, GREEN, YELLOW, count, number};
use crate::compare::TableDiff;

const DAYS_SHOWN: usize = 5;

pub fn text(diffs: &[TableDiff]) -> String {
    let mut text = format!("{BOLD}Diff{BOLD:#}: {}\n", headline(diffs));
    for diff in diffs {
        let colour = if diff.is_same() { GREEN } else { YELLOW };
        text += &format!(
            "\n{BOLD}{}{BOLD:#}: {colour}{}{colour:#}; rows: {} {DIM}({} → {}){DIM:#}\n",
            plain(&diff.model),
            verdict(diff),
            row_counts(diff),
            plain(&diff.old),
            plain(&diff.new),
        );
        text += &text_details(diff);
    }
    text
}

/// What follows a table's own line.
pub(super) fn text_details(diff: &TableDiff) -> String {
    let mut text: String = remarks(diff, plain).iter().map(|line| format!("  {line}\n")).collect();
    let chart = sparklines::chart(diff);
    if !chart.is_empty() {
        text += "\n";
        text.extend(chart.lines().map(|line| format!("    {line}\n")));
    }
    text + &text_tables(diff)
}

/// The days that differ most, and the samples.
pub(super) fn text_tables(diff: &TableDiff) -> String {
    let section = |grid: &Grid| match grid.rows.is_empty() {
        true => String::new(),
        false => format!("\n{}", grid.aligned()),
    };
    let days = words::days(diff, DAYS_SHOWN, plain);
    let rest = match diff.differing_days().len().saturating_sub(DAYS_SHOWN) {
        0 => String::new(),
        more => format!("    {DIM}and {}{DIM:#}\n", count(more as u64, "more day")),
    };
    section(&days) + &rest + &section(&words::samples(&diff.rows, plain))
}

pub fn markdown(diffs: &[TableDiff]) -> String {
    let mut diffs_first: Vec<_> = diffs.iter().collect();
    diffs_first.sort_by_key(|diff| diff.is_same());
    let row = |diff: &&TableDiff| {
        let counts = diff.rows.counts;
        let counts = [counts.added, counts.removed, counts.changed].map(number);
        let first = [code(&diff.model), verdict(diff).into(), row_counts(diff)];
        first.into_iter().chain(counts).chain([words::differing_days(diff)]).collect()
    };
    let rows: Vec<_> = diffs_first.iter().map(row).collect();
    let columns =
        head(["model", "result", "rows", "added", "removed", "changed", "days that differ"]);

    let has_remarks = |diff: &&&TableDiff| !diff.is_same() || !diff.ignored_columns.is_empty();
    let mut blocks = vec![format!("### Diff\n\n{}", headline(diffs))];
    blocks.extend((!rows.is_empty()).then(|| markdown::table(&columns, &rows, 60)));
    blocks.extend(diffs_first.iter().filter(has_remarks).map(|diff| {
        let (model, old, new) = (code(&diff.model), code(&diff.old), code(&diff.new));
        format!("#### {model}\n\n{old} → {new}\n\n{}", markdown_details(diff))
    }));
    markdown::comment(blocks)
}

pub(super) fn markdown_details(diff: &TableDiff) -> String {
    let remarks: Vec<_> = remarks(diff, code).iter().map(|line| format!("- {line}")).collect();
    let chart = Some(sparklines::chart(diff)).filter(|chart| !chart.is_empty());
    let parts = [Some(remarks.join("\n")), chart.map(|chart| fenced("text", &chart, 30))];
    parts.into_iter().flatten().chain(markdown_tables(diff)).collect::<Vec<_>>().join("\n\n")
}

/// The days that differ most, and the samples.
pub(super) fn markdown_tables(diff: &TableDiff) -> impl Iterator<Item = String> {
    let table = |grid: Grid| {
        (!grid.rows.is_empty()).then(|| markdown::table(&grid.head, &grid.rows, grid.rows.len()))
    };
    let days = table(words::days(diff, 10, code));
    let days = days.map(|days| folded("The days that differ most", &days));
    days.into_iter().chain(table(words::samples(&diff.rows, code)))
}
