//! What `check` found: for the terminal, for a comment, and as a page.

mod calendar;
mod html;
mod words;

pub use self::html::html;
use self::words::{headline, result, row_counts};
use super::diff::words::plain;
use super::diff::{markdown_tables, text_tables};
use super::markdown::{self, code, fenced, head};
use super::{BOLD, DIM, GREEN, RED, YELLOW, number, size};
use crate::backfill::check::{CheckFinding, CheckVerdict};

/// How many runs of days the terminal and a comment name.
const MOST_STRETCHES: usize = 12;

pub fn text(findings: &[CheckFinding]) -> String {
    let mut text = format!("{BOLD}Check{BOLD:#}: {}\n", headline(findings));
    for finding in findings {
        let colour = match finding.result {
            CheckVerdict::Different if !finding.is_repaired => RED,
            CheckVerdict::NotCompared => YELLOW,
            _ => GREEN,
        };
        let (model, result) = (plain(&finding.model), result(finding));
        text += &format!("\n{BOLD}{model}{BOLD:#}: {colour}{result}{colour:#}");
        text.extend(words::scope(finding).map(|scope| format!(" {DIM}({scope}){DIM:#}")));
        text += "\n";
        let remarks = words::remarks(finding, MOST_STRETCHES, plain);
        text.extend(remarks.iter().map(|line| format!("  {line}\n")));
        text.extend(finding.diff.as_ref().map(text_tables));
        text.extend(finding.bytes_read.map(|bytes| format!("  it would read {}\n", size(bytes))));
        text.extend(finding.statements.iter().map(|sql| format!("\n{sql};\n")));
    }
    text
}

/// One line for each table that a repair is about to fix.
pub fn drifted_days(findings: &[CheckFinding]) -> String {
    let drifted = findings.iter().filter(|it| it.needs_repair() && it.unrepairable.is_none());
    let line = |finding: &CheckFinding| {
        let days = words::drift(finding, MOST_STRETCHES).unwrap_or("rows have drifted".into());
        format!("{BOLD}{}{BOLD:#}: {days}\n", plain(&finding.model))
    };
    drifted.map(line).collect()
}

pub fn markdown(findings: &[CheckFinding]) -> String {
    let findings_in_order = words::worst_first(findings);
    let row = |finding: &&CheckFinding| {
        let counts = finding.diff.as_ref().map(|diff| diff.rows.counts);
        let counts = counts.map(|it| [it.added, it.removed, it.changed].map(number));
        let days = [finding.days().len(), finding.pending_days.len()].map(|n| number(n as u64));
        let first = [code(&finding.model), result(finding).into(), row_counts(finding)];
        first.into_iter().chain(days).chain(counts.unwrap_or_default()).collect()
    };
    let rows: Vec<_> = findings_in_order.iter().map(row).collect();
    let columns = head(words::OVERVIEW);

    let mut blocks = vec![format!("### Check\n\n{}", headline(findings))];
    blocks.extend((!rows.is_empty()).then(|| markdown::table(&columns, &rows, 60)));
    for finding in findings_in_order {
        let remarks = words::remarks(finding, MOST_STRETCHES, code);
        if remarks.is_empty() {
            continue;
        }
        let scope = words::scope(finding).map(|scope| format!(" ({scope})")).unwrap_or_default();
        let mut parts = vec![format!("#### {}{scope}", code(&finding.model))];
        parts.push(remarks.iter().map(|line| format!("- {line}")).collect::<Vec<_>>().join("\n"));
        parts.extend(finding.diff.iter().flat_map(markdown_tables));
        parts.extend(finding.statements.first().map(|sql| fenced("sql", sql, 60)));
        blocks.push(parts.join("\n\n"));
    }
    markdown::comment(blocks)
}
