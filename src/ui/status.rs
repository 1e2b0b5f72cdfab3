//! The wording of `status`, and its calendar.

use jiff::civil::Date;

use super::{BOLD, DIM, GREEN, RED, YELLOW, count, length_of_time, size};
use crate::backfill::{Coverage, Phase, RunFigures, RunStatus, TableStatus};
use crate::window::{Unit, Window, add_days, listed};

const RUNS_SHOWN: usize = 5;
const MONTHS_SHOWN: usize = 18;

pub fn text(tables: &[TableStatus]) -> String {
    match tables {
        [] => "No run is recorded in this project's schemas.".into(),
        _ => tables.iter().map(table).collect::<Vec<_>>().join("\n"),
    }
}

fn table(status: &TableStatus) -> String {
    let sized =
        |bytes: Option<&u64>| bytes.map(|bytes| format!(" ({})", size(*bytes))).unwrap_or_default();
    let absent =
        if status.exists { sized(status.bytes.as_ref()) } else { " (no such table now)".into() };
    let mut text = format!("{BOLD}{}{BOLD:#}{absent}\n", status.table);
    text.extend(status.runs[status.runs.len().saturating_sub(RUNS_SHOWN)..].iter().map(run));
    if status.runs.is_empty() {
        text += "  No run is recorded.\n";
    }
    if !status.leftovers.is_empty() {
        let each = status
            .leftovers
            .iter()
            .map(|name| format!("{name}{}", sized(status.leftover_bytes.get(name))));
        text += &format!("  Tables left by runs: {}\n", each.collect::<Vec<_>>().join(", "));
    }
    text.extend(status.days.iter().map(coverage));
    text
}

fn run(run: &RunStatus) -> String {
    let state = match run.state {
        Phase::Finished if run.rolled_back => "rolled back".into(),
        Phase::Waiting => format!("{YELLOW}waiting for its swap{YELLOW:#}"),
        Phase::Finished => format!("{GREEN}finished{GREEN:#}"),
        Phase::Aborted => "given up".into(),
        Phase::Filling => format!("{YELLOW}unfinished{YELLOW:#}"),
        Phase::Swapping | Phase::Swapped => format!("{RED}unfinished, in its swap{RED:#}"),
    };
    let range = match run.range {
        _ if run.columns.as_ref().is_some_and(|columns| !columns.is_empty()) => {
            format!(" of {}", run.columns.clone().unwrap_or_default().join(", "))
        }
        Some(_) if run.all_rows => " of all rows".into(),
        Some(_) if run.spans.len() > 1 => {
            let built: Vec<Window> = run.spans.iter().map(|span| span.days()).collect();
            format!(" of {} ({})", days(&built), listed(&built))
        }
        Some(range) => format!(" of {range}"),
        None => String::new(),
    };
    let started = run.figures.started.map(minute).unwrap_or_default();
    let mut text = format!(
        "  Run {}: {}{range}, {state} {DIM}(started {started} by {}){DIM:#}\n",
        run.run,
        run.kind.label(),
        run.by
    );
    text += &figures(&run.figures);
    let left: Vec<Window> = run.left.iter().filter_map(|part| Some(part.span()?.days())).collect();
    if !left.is_empty() {
        text += &format!("    {} left: {}\n", days(&left), listed(&left));
    } else if !run.left.is_empty() {
        text += &format!(
            "    Left: {}\n",
            run.left.iter().take(8).map(ToString::to_string).collect::<Vec<_>>().join(", ")
        );
    }
    let next = if run.state == Phase::Waiting {
        "To publish it"
    } else {
        "If it is not running now, resume it"
    };
    text.extend(run.resume.iter().map(|command| format!("    {next}: {command}\n")));
    text
}

fn minute(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// One line with those that are known, if any is.
fn figures(RunFigures { ended, duration_seconds, rows, bytes, commit, .. }: &RunFigures) -> String {
    let parts = [
        ended.map(|ended| format!("ended {}", minute(ended))),
        duration_seconds.map(|seconds| format!("took {}", length_of_time(seconds))),
        rows.map(|rows| count(rows, "row")),
        bytes.map(size),
        commit.as_ref().map(|id| format!("commit {}", id.get(..10).unwrap_or(id))),
    ];
    let known: Vec<String> = parts.into_iter().flatten().collect();
    if known.is_empty() { String::new() } else { format!("    {DIM}{}{DIM:#}\n", known.join(", ")) }
}

fn days(windows: &[Window]) -> String {
    count(windows.iter().map(|window| window.days() as u64).sum(), "day")
}

fn coverage(coverage: &Coverage) -> String {
    let (rows, missing) = (count(coverage.rows, "row"), &coverage.missing);
    if coverage.rows == 0 && coverage.expected.is_none() {
        return format!("  {rows}; no `begin` or input says from which day it should have some.\n");
    }
    let Some(expected) = coverage.expected.filter(|_| !missing.is_empty()) else {
        return format!("  {rows}; no {} is missing.\n", coverage.grain);
    };
    let mut text = format!(
        "  {rows}; {} with no rows ({}): {}\n\n",
        days(missing),
        coverage.timezone,
        listed(missing)
    );
    text += &calendar(expected, missing);
    let next = match coverage.fill.is_empty() {
        true => "The model gave no rows for them when it was last run.",
        false => "To fill them:",
    };
    text += &format!("  {DIM}# has rows, . has none. {next}{DIM:#}\n");
    text.extend(coverage.fill.iter().map(|command| format!("  {command}\n")));
    text
}

/// A line for each month in which a stretch of missing days starts or ends.
fn calendar(expected: Window, missing: &[Window]) -> String {
    let mut months: Vec<Date> = missing
        .iter()
        .flat_map(|hole| [hole.from, add_days(hole.until, -1)])
        .map(|day| Unit::Month.floor(day))
        .collect();
    months.dedup();
    let mut text = format!("  {DIM}         1        10        20        30{DIM:#}\n");
    let months = &months[months.len().saturating_sub(MONTHS_SHOWN)..];
    for (at, month) in months.iter().enumerate() {
        if at > 0 && add_days(months[at - 1].last_of_month(), 1) != *month {
            text += &format!("  {DIM}   :{DIM:#}\n");
        }
        let mark = |day: Date| match missing.iter().any(|hole| hole.contains(day)) {
            true => format!("{RED}.{RED:#}"),
            false if expected.contains(day) => format!("{GREEN}#{GREEN:#}"),
            false => " ".into(),
        };
        let marks: String = (0..month.days_in_month())
            .map(|offset| mark(add_days(*month, offset.into())))
            .collect();
        text += &format!("  {}  {}\n", month.strftime("%Y-%m"), marks.trim_end());
    }
    text
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn the_calendar_marks_the_months_that_it_leaves_out() {
        let window = |from, until| Window { from, until };
        let expected = window(date(2024, 1, 29), date(2024, 5, 3));
        let missing =
            [window(date(2024, 1, 31), date(2024, 2, 2)), window(date(2024, 5, 1), expected.until)];
        let text = anstream::adapter::strip_str(&calendar(expected, &missing)).to_string();
        let months: Vec<&str> = text.lines().skip(1).take(4).collect();
        let january = format!("  2024-01  {}##.", " ".repeat(28));
        let february = format!("  2024-02  .{}", "#".repeat(28));
        assert_eq!(months, [&january, &february, "     :", "  2024-05  .."]);
    }
}
