//! A check as one page, which runs no script and loads nothing.

use super::calendar::{KEYS, calendar};
use super::words::{self, OVERVIEW, headline, result, row_counts};
use crate::backfill::check::{CheckFinding, CheckVerdict};
use crate::ui::diff::html::{code, escaped, figure_with_keys, page, row_tables, table};
use crate::ui::diff::words::Grid;
use crate::ui::number;

const MOST_STRETCHES: usize = 100;

pub fn html(findings: &[CheckFinding]) -> String {
    let in_order = words::worst_first(findings);
    let mut body = if findings.len() > 1 { overview(&in_order) } else { String::new() };
    body.extend(in_order.iter().enumerate().map(|(at, finding)| section(at, finding)));
    page("check", &headline(findings), &body)
}

fn badge(finding: &CheckFinding) -> String {
    let is_right = finding.result == CheckVerdict::Same || finding.is_repaired;
    let class = if is_right { "same" } else { "different" };
    format!(r#"<span class="badge {class}">{}</span>"#, result(finding))
}

fn overview(findings: &[&CheckFinding]) -> String {
    let row = |(at, finding): (usize, &&CheckFinding)| {
        let link = format!(r##"<a href="#table-{at}">{}</a>"##, escaped(&finding.model));
        let counts = finding.diff.as_ref().map(|diff| diff.rows.counts);
        let counts = counts.map(|it| [it.added, it.removed, it.changed].map(number));
        let days = [finding.days().len(), finding.pending_days.len()].map(|n| number(n as u64));
        let first = [link, badge(finding), row_counts(finding)].into_iter();
        first.chain(days).chain(counts.unwrap_or_default()).collect()
    };
    let rows = findings.iter().enumerate().map(row).collect();
    let grid = Grid { head: OVERVIEW.map(str::to_owned).into(), rows };
    format!("<section>{}</section>\n", table("overview", &grid))
}

fn section(at: usize, finding: &CheckFinding) -> String {
    let remarks = words::remarks(finding, MOST_STRETCHES, code);
    let mut html = format!(
        "<section id=\"table-{at}\">\n<h2>{} {}</h2>\n<p class=\"sides\">{} &nbsp; {}</p>\n<ul class=\"remarks\">\n{}</ul>\n",
        escaped(&finding.model),
        badge(finding),
        code(&finding.table),
        words::scope(finding).unwrap_or_default(),
        remarks.iter().map(|line| format!("<li>{line}</li>\n")).collect::<String>(),
    );
    let calendar = calendar(finding);
    if !calendar.is_empty() {
        html += &figure_with_keys("days", &KEYS, &calendar);
    }
    html.extend(finding.diff.as_ref().map(row_tables));
    html + "</section>\n"
}
