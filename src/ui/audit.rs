//! An audit, for the terminal and for a pull request. Both show the same tables.

use super::markdown::{self, code, fenced, folded, head};
use super::{BOLD, DIM, GREEN, RED, YELLOW, count, number};
use crate::review::audit::{Audit, Finding, LeftOut, Outcome, Profile, RowDiff, Stats};
use crate::window::add_days;

/// Sets off the user's own names and data.
type Mark = fn(&str) -> String;

const WIDEST_SAMPLE: usize = 8;
const LONGEST_CELL: usize = 60;

struct Grid {
    head: Vec<String>,
    rows: Vec<Vec<String>>,
}

fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { '�' } else { c }).collect()
}

fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Same => "same",
        Outcome::Different => "different",
        Outcome::New => "new",
        Outcome::NotCompared => "not compared",
        Outcome::NotBuilt => "not built",
    }
}

fn tally(audit: &Audit) -> String {
    use Outcome::*;
    let counts = [Different, Same, New, NotCompared, NotBuilt].into_iter().filter_map(|outcome| {
        let count = audit.models.iter().filter(|model| model.outcome == outcome).count();
        (count > 0).then(|| format!("{} {}", number(count as u64), word(outcome)))
    });
    let failures =
        Some(audit.failures.len() as u64).filter(|n| *n > 0).map(|n| count(n, "failure"));
    let counts: Vec<_> = failures.into_iter().chain(counts).collect();
    if counts.is_empty() { "Nothing to build.".into() } else { counts.join(", ") + "." }
}

fn row_counts(model: &Finding) -> String {
    match (model.live_rows, model.new_rows) {
        _ if model.partial_parent.is_some() => String::new(),
        (Some(live), Some(new)) if live != new => format!("{} → {}", number(live), number(new)),
        (_, new) => new.map(number).unwrap_or_default(),
    }
}

/// What qualifies the comparison.
fn scope(model: &Finding, mark: Mark) -> String {
    match (model.window, &model.partial_parent) {
        (_, Some(parent)) => {
            format!("columns only: the sandbox has just a window of {}", mark(parent))
        }
        (Some(window), _) => {
            let empty =
                if model.live_rows == Some(0) { ", where the live table has no rows" } else { "" };
            format!("{} to {}{empty}", window.from, add_days(window.until, -1))
        }
        _ => String::new(),
    }
}

fn remarks(model: &Finding, mark: Mark) -> Vec<String> {
    let mut lines = Vec::new();
    for (verb, columns) in [("added", &model.added_columns), ("removed", &model.removed_columns)] {
        lines.extend(
            columns
                .iter()
                .map(|c| format!("column {} {verb} ({})", mark(&c.name), mark(&c.data_type))),
        );
    }
    lines.extend(model.retyped_columns.iter().map(|column| {
        format!(
            "column {} was {}, is {}",
            mark(&column.name),
            mark(&column.live),
            mark(&column.new)
        )
    }));
    if let Some(rows) = model.rows.as_ref().filter(|rows| !rows.is_empty()) {
        let (added, removed) = (count(rows.added, "row"), number(rows.removed));
        lines.push(match &rows.key[..] {
            [] => format!(
                "{added} added, {removed} removed (no key, so a changed row is one of each)"
            ),
            key => {
                let (changed, key) = (number(rows.changed), mark(&key.join(", ")));
                format!("{added} added, {removed} removed, {changed} changed, by {key}")
            }
        });
        let columns = rows.changed_columns.iter();
        lines.extend(
            columns.map(|c| format!("{} differs in {}", mark(&c.name), count(c.rows, "row"))),
        );
    }
    lines
}

fn value(value: &Option<String>, mark: Mark) -> String {
    match value.as_deref() {
        None => "NULL".into(),
        Some("") => "(empty)".into(),
        Some(text) if text.chars().count() > LONGEST_CELL => {
            mark(&text.chars().take(LONGEST_CELL).chain(['…']).collect::<String>())
        }
        Some(text) => mark(text),
    }
}

fn before_and_after(live: Option<String>, new: Option<String>) -> String {
    match (live, new) {
        (Some(live), Some(new)) if live != new => format!("{live} → {new}"),
        (live, new) => new.or(live).unwrap_or_default(),
    }
}

fn samples(rows: &RowDiff, mark: Mark) -> Grid {
    let mut shown: Vec<usize> = (0..rows.columns.len()).collect();
    shown.sort_by_key(|at| {
        let name = &rows.columns[*at];
        (!rows.key.contains(name), !rows.changed_columns.iter().any(|column| column.name == *name))
    });
    shown.truncate(WIDEST_SAMPLE);
    shown.sort();
    let lines = rows.samples.iter().map(|sample| {
        let kind = match (&sample.live, &sample.new) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let cells = shown.iter().map(|at| {
            let cell = |side: &Option<Vec<_>>| Some(value(side.as_ref()?.get(*at)?, mark));
            before_and_after(cell(&sample.live), cell(&sample.new))
        });
        [kind.to_owned()].into_iter().chain(cells).collect()
    });
    let names = shown.iter().map(|at| mark(&rows.columns[*at]));
    Grid { head: ["sample".to_owned()].into_iter().chain(names).collect(), rows: lines.collect() }
}

fn profile(model: &Finding, moved: bool, mark: Mark) -> Grid {
    let figures = |stats: &Stats| {
        // Six digits are enough to read, and hide the noise of a float sum.
        let rounded = |mean: f64| format!("{mean:.5e}").parse().unwrap_or(mean).to_string();
        let mean = stats.mean.map(rounded).unwrap_or_default();
        [
            number(stats.nulls),
            number(stats.distinct),
            value(&stats.min, mark),
            value(&stats.max, mark),
            mean,
        ]
    };
    let row = |column: &Profile| {
        let live = column.live.as_ref().filter(|_| moved).map(figures);
        let cells = figures(&column.new).into_iter().enumerate();
        let cells = cells
            .map(|(at, new)| before_and_after(live.as_ref().map(|l| l[at].clone()), Some(new)));
        [mark(&column.name)].into_iter().chain(cells).collect()
    };
    Grid {
        head: head(["column", "nulls", "distinct", "min", "max", "mean"]).into(),
        rows: model.profile.iter().filter(|column| column.moved == moved).map(row).collect(),
    }
}

/// The tables that are shown unfolded.
fn grids(model: &Finding, mark: Mark) -> impl Iterator<Item = Grid> {
    let samples = model.rows.as_ref().map(|rows| samples(rows, mark));
    samples.into_iter().chain([profile(model, true, mark)]).filter(|grid| !grid.rows.is_empty())
}

fn closing(audit: &Audit, mark: Mark) -> Vec<String> {
    let left_out = audit.left_out.iter().take(40).map(|item| match item {
        LeftOut::ProjectHooks => "on-run-start and on-run-end".into(),
        LeftOut::HooksOf(name) => format!("hooks of {}", mark(name)),
        LeftOut::Snapshot(name) => format!("the snapshot {}", mark(name)),
        LeftOut::External(name) => format!("the external model {}", mark(name)),
    });
    let more = audit.left_out.len().checked_sub(41).map(|more| format!("{} more", more + 1));
    let left_out = left_out.chain(more).collect::<Vec<_>>().join(", ");
    let lines = [
        (!left_out.is_empty()).then(|| format!("Not run in the sandbox: {left_out}.")),
        audit.kept.then(|| format!("The sandbox {} is still there.", mark(&audit.sandbox))),
    ];
    lines.into_iter().flatten().collect()
}

fn aligned(grid: &Grid) -> String {
    let lines = || [&grid.head].into_iter().chain(&grid.rows);
    let width = |at: usize| lines().map(|line| line[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..grid.head.len()).map(width).collect();
    let line = |(at, cells): (usize, &Vec<String>)| {
        let cells = cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        let style = if at == 0 { DIM } else { Default::default() };
        format!("    {style}{}{style:#}\n", cells.collect::<String>().trim_end())
    };
    lines().enumerate().map(line).collect()
}

pub fn text(audit: &Audit) -> String {
    let mut text = format!("{BOLD}Audit{BOLD:#}: {}\n", tally(audit));
    for failure in &audit.failures {
        text += &format!("\n{RED}{BOLD}{} {} failed{BOLD:#}\n", failure.kind, failure.name);
        text.extend(failure.message.lines().map(|line| format!("  {line}\n")));
    }
    for model in &audit.models {
        let colour = match model.outcome {
            Outcome::Same | Outcome::New => GREEN,
            Outcome::Different | Outcome::NotCompared => YELLOW,
            Outcome::NotBuilt => RED,
        };
        let rows = Some(row_counts(model)).filter(|n| !n.is_empty()).map(|n| format!("rows: {n}"));
        let facts = rows.into_iter().chain([scope(model, plain)]).filter(|fact| !fact.is_empty());
        text +=
            &format!("\n{BOLD}{}{BOLD:#}: {colour}{}{colour:#}", model.name, word(model.outcome));
        text.extend(facts.map(|fact| format!("; {fact}")).chain(["\n".into()]));
        text.extend(remarks(model, plain).iter().map(|line| format!("  {line}\n")));
        text.extend(grids(model, plain).map(|grid| format!("\n{}", aligned(&grid))));
    }
    closing(audit, plain).iter().fold(text, |text, line| format!("{text}\n{line}\n"))
}

pub fn markdown(audit: &Audit) -> String {
    let mut models: Vec<_> = audit.models.iter().collect();
    models
        .sort_by_key(|model| (model.outcome != Outcome::Different, model.outcome == Outcome::Same));
    let row = |model: &&Finding| {
        let diff =
            model.rows.as_ref().map(|rows| [rows.added, rows.removed, rows.changed].map(number));
        let first = [code(&model.name), word(model.outcome).into(), row_counts(model)];
        first.into_iter().chain(diff.unwrap_or_default()).chain([scope(model, code)]).collect()
    };
    let rows: Vec<_> = models.iter().map(row).collect();
    let columns = head(["model", "result", "rows", "added", "removed", "changed", "compared over"]);

    let mut blocks = vec![format!("### Audit\n\n{}", tally(audit))];
    blocks.extend((!rows.is_empty()).then(|| markdown::table(&columns, &rows, 60)));
    blocks.extend(closing(audit, code));
    blocks.extend(audit.failures.iter().map(|failure| {
        let (kind, name) = (failure.kind.replace('_', " "), code(&failure.name));
        format!("**The {kind} {name} failed**\n\n{}", fenced("", &failure.message, 15))
    }));
    let worth_a_section =
        |model: &&&Finding| matches!(model.outcome, Outcome::Different | Outcome::New);
    for model in models.iter().filter(worth_a_section) {
        let remarks: String =
            remarks(model, code).iter().take(40).map(|line| format!("\n- {line}")).collect();
        let tables = grids(model, code).map(|grid| markdown::table(&grid.head, &grid.rows, 30));
        let title = format!("#### {}\n{remarks}", code(&model.name)).trim_end().to_owned();
        let still = profile(model, false, code);
        let still = (!still.rows.is_empty()).then(|| {
            let summary = format!("{} that did not move", count(still.rows.len() as u64, "column"));
            folded(&summary, &markdown::table(&still.head, &still.rows, 20))
        });
        blocks
            .push([title].into_iter().chain(tables).chain(still).collect::<Vec<_>>().join("\n\n"));
    }
    markdown::comment(blocks)
}
