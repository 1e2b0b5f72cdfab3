//! A plan, for the terminal and for a pull request.

use std::path::Path;

use anstyle::Style;

use super::markdown::{self, code, fenced, folded, head};
use super::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, count, number};
use crate::analysis::{Change as Impact, ColumnChange};
use crate::review::plan::{Action, ModelChange, Plan, Reason, Status};

const LARGEST_GRAPH: usize = 25;
const MOST_NAMES: usize = 30;
const WIDEST_COMMAND: usize = 100;

/// The word, mark and colour of each status.
fn look(status: Status) -> (&'static str, char, Style) {
    match status {
        Status::Added => ("added", '+', GREEN),
        Status::Changed => ("changed", '~', YELLOW),
        Status::Affected => ("affected", '>', CYAN),
        Status::Pending => ("pending", '!', YELLOW),
        Status::Missing => ("missing", '?', YELLOW),
        Status::Removed => ("removed", '-', RED),
        Status::Renamed => ("renamed", '=', DIM),
        Status::Cosmetic => ("cosmetic", '=', DIM),
    }
}

/// `name` sets off the user's own words.
fn why(change: &ModelChange, name: fn(&str) -> String) -> String {
    let reasons = change.reasons.iter().filter_map(|reason| {
        Some(match reason {
            Reason::New => return None,
            Reason::Code if change.status == Status::Cosmetic => return None,
            Reason::Code => "its code".into(),
            Reason::Macro(it) => format!("macro {}", name(it)),
            Reason::Var(it) => format!("var {}", name(it)),
            Reason::EnvVar(it) => format!("env_var {}", name(it)),
            Reason::Config(it) => format!("config {}", name(it)),
            Reason::Parent(it) => format!("parent {}", name(it)),
            Reason::ProjectHook(it) => format!("{} from on-run-start", name(it)),
            Reason::Moved => "a new relation".into(),
            Reason::RenamedFrom(it) => format!("was {}", name(it)),
            Reason::NotRendered => "compared without rendering".into(),
            Reason::KeptFor(it) => format!("now the source {}", name(it)),
            Reason::KeptHistory => "a snapshot cannot be rebuilt".into(),
        })
    });
    let lead = match change.status {
        Status::Cosmetic => Some("same SQL but for whitespace and comments"),
        Status::Affected => Some("downstream"),
        Status::Pending => Some("not built yet"),
        Status::Missing => Some("not in the warehouse"),
        _ => None,
    };
    lead.map(str::to_owned).into_iter().chain(reasons).collect::<Vec<_>>().join(", ")
}

fn listed<'n>(names: impl IntoIterator<Item = &'n String>, name: fn(&str) -> String) -> String {
    let mut names: Vec<String> = names.into_iter().map(|it| name(it)).collect();
    let more = names.split_off(names.len().min(MOST_NAMES)).len();
    names.extend((more > 0).then(|| format!("{} more", number(more as u64))));
    names.join(", ")
}

/// What differs between its relation and a full refresh. Empty for one that is not there.
fn what_changes(plan: &Plan, change: &ModelChange, name: fn(&str) -> String) -> String {
    let columns = match change.outstanding.as_ref().map(|it| &it.impact) {
        _ if plan.spared.contains(&change.name) => return "spared".into(),
        _ if change.action != Action::Replace || change.relation.is_none() => return String::new(),
        Some(Impact::Rows) => return "all rows".into(),
        Some(Impact::Columns(columns)) => columns,
        None if change.up_to_date => return "nothing".into(),
        None => return String::new(),
    };
    let kinds = [
        (ColumnChange::Added, "adds"),
        (ColumnChange::Redefined, "redefines"),
        (ColumnChange::Removed, "removes"),
    ];
    let parts = kinds.into_iter().filter_map(|(kind, verb)| {
        let names = columns.iter().filter(|(_, change)| **change == kind).map(|(name, _)| name);
        Some(listed(names, name)).filter(|it| !it.is_empty()).map(|it| format!("{verb} {it}"))
    });
    parts.collect::<Vec<_>>().join("; ")
}

fn warnings(plan: &Plan, name: fn(&str) -> String) -> Vec<String> {
    let broken = plan.changes.iter().filter(|change| !change.missing_columns.is_empty());
    let warning = |change: &ModelChange| {
        format!(
            "{} uses {}, which its parent no longer has.",
            name(&change.name),
            listed(&change.missing_columns, name)
        )
    };
    broken.map(warning).collect()
}

fn spared(plan: &Plan, name: fn(&str) -> String) -> Option<String> {
    let read = if plan.spared.len() == 1 { "reads" } else { "read" };
    (!plan.spared.is_empty())
        .then(|| format!("{} {read} none of the changed columns.", listed(&plan.spared, name)))
}

/// What the backfill would otherwise read as it was.
fn built_first(plan: &Plan, name: fn(&str) -> String) -> String {
    let first = plan.changes.iter().filter(|change| change.comes_before_the_backfill());
    match listed(first.map(|change| &change.name), name) {
        names if names.is_empty() => names,
        names => format!(", once dbt has built {names}"),
    }
}

fn effect(change: &ModelChange, name: fn(&str) -> String) -> String {
    let relation = change.relation.as_ref().map(|relation| name(&relation.to_string()));
    let give_up = if change.sets_aside() { "set aside" } else { "drop" };
    let verb = match change.action {
        Action::Create => "create",
        Action::Replace if change.up_to_date && !change.materialized.ends_with("view") => "keep",
        Action::Replace => "replace",
        Action::Drop => give_up,
        Action::Nothing => "",
    };
    let kind = match change.materialized.as_str() {
        "view" => "view",
        "materialized_view" => "materialized view",
        _ => "table",
    };
    let own = match relation.filter(|_| !verb.is_empty()) {
        None if change.materialized == "function" && change.builds() => format!("{verb} function"),
        Some(relation) => format!("{verb} {kind} {relation}"),
        None => "nothing".into(),
    };
    match &change.former {
        Some(former) if change.builds() => {
            format!("{own}, then {give_up} {}", name(&former.to_string()))
        }
        Some(former) => format!("{give_up} {}", name(&former.to_string())),
        None => own,
    }
}

fn tally(plan: &Plan) -> String {
    let groups = plan.changes.chunk_by(|a, b| a.status == b.status);
    let counts =
        groups.map(|group| format!("{} {}", number(group.len() as u64), look(group[0].status).0));
    let counts = counts.collect::<Vec<_>>().join(", ");
    let offline = if plan.checked_catalog { "" } else { " The warehouse was not looked at." };
    format!("{}.{offline}", if counts.is_empty() { "No changes" } else { &counts })
}

pub fn text(plan: &Plan, saved: Option<&Path>) -> String {
    let mut text = format!("{BOLD}Plan for {}{BOLD:#}: {}\n", plan.target, tally(plan));
    let width = plan.changes.iter().map(|change| change.name.chars().count()).max().unwrap_or(0);
    for group in plan.changes.chunk_by(|a, b| a.status == b.status) {
        let (word, mark, colour) = look(group[0].status);
        text += &format!("\n{BOLD}{word}{BOLD:#}\n");
        for change in group {
            let (name, effect) = (&change.name, effect(change, str::to_owned));
            text += &format!("  {colour}{mark} {name:width$}{colour:#}  {effect}");
            text += &match why(change, str::to_owned) {
                why if why.is_empty() => "\n".into(),
                why => format!("  {DIM}({why}){DIM:#}\n"),
            };
            for line in change.diff.iter().flat_map(|diff| diff.lines()) {
                let colour = match line.chars().next() {
                    Some('+') => GREEN,
                    Some('-') => RED,
                    _ => DIM,
                };
                text += &format!("      {colour}{line}{colour:#}\n");
            }
            let what = what_changes(plan, change, str::to_owned);
            if change.backfill.is_some() {
                let what = if what.is_empty() { what } else { format!(": {what}") };
                text += &format!("      {YELLOW}Its history is now stale{what}.{YELLOW:#}\n");
            } else if !change.up_to_date && !what.is_empty() {
                text += &format!("      Changes: {what}.\n");
            }
        }
    }
    for warning in warnings(plan, str::to_owned) {
        text += &format!("\n{RED}warning{RED:#}: {warning}\n");
    }
    text.extend(spared(plan, str::to_owned).map(|it| format!("\n{GREEN}Spared:{GREEN:#} {it}\n")));
    if let Some(command) = &plan.backfill {
        let first = built_first(plan, str::to_owned);
        text += &format!("\n{YELLOW}To rebuild the stale history{first}:{YELLOW:#} {command}\n");
    }
    if let Some(path) = saved.filter(|_| !plan.changes.is_empty()) {
        text += &format!("\n{CYAN}next{CYAN:#}: backstitch audit --plan {}\n", path.display());
    }
    text
}

pub fn markdown(plan: &Plan) -> String {
    let title = format!("### Plan for {}\n\n{}", code(&plan.target), tally(plan));
    // If the table is cut short, what would be lost must still show.
    let mut changes: Vec<_> = plan.changes.iter().collect();
    changes.sort_by_key(|change| change.action != Action::Drop && change.former.is_none());
    let row = |change: &&ModelChange| {
        vec![
            code(&change.name),
            look(change.status).0.into(),
            effect(change, code),
            what_changes(plan, change, code),
            why(change, code),
        ]
    };
    let rows: Vec<_> = changes.iter().map(row).collect();
    let table = markdown::table(
        &head(["model", "status", "in the warehouse", "what changes", "why"]),
        &rows,
        60,
    );
    let stale = plan.backfill.as_ref().map(|command| {
        let stale = plan.changes.iter().filter(|change| change.backfill.is_some());
        format!(
            "**History is now stale** in {}. After the merge{}, this fixes it and all that it reaches:\n\n{}",
            count(stale.count() as u64, "table"),
            built_first(plan, code),
            fenced("sh", &wrapped(command), 200)
        )
    });
    let diffs = plan.changes.iter().filter_map(|change| {
        Some(folded(
            &format!("Diff of {}", code(&change.name)),
            &fenced("diff", change.diff.as_ref()?, 120),
        ))
    });
    let warnings =
        warnings(plan, code).into_iter().take(MOST_NAMES).map(|it| format!("**Warning:** {it}"));
    let spared = spared(plan, code).map(|it| format!("**Spared:** {it}"));
    let blocks = [(!rows.is_empty()).then_some(table), stale, spared, graph(plan)];
    markdown::comment(
        [title].into_iter().chain(warnings).chain(blocks.into_iter().flatten()).chain(diffs),
    )
}

/// A long command over several lines, as a fenced block cuts a long line short.
fn wrapped(command: &str) -> String {
    let (mut text, mut width) = (String::new(), 0);
    for word in command.split_inclusive(' ') {
        if width > 0 && width + word.len() > WIDEST_COMMAND {
            text += "\\\n  ";
            width = 0;
        }
        text += word;
        width += word.len();
    }
    text
}

fn graph(plan: &Plan) -> Option<String> {
    let touched = plan.changes.iter().filter(|change| change.status <= Status::Removed);
    let (count, shown) = (touched.clone().count(), touched.take(LARGEST_GRAPH).collect::<Vec<_>>());
    let mut lines = vec!["graph LR".to_owned()];
    for (at, change) in shown.iter().enumerate() {
        let escape = |c: char| match c.is_alphanumeric() || "_.".contains(c) {
            true => c.to_string(),
            false => format!("#{};", c as u32),
        };
        let label: String = change.name.chars().take(60).map(escape).collect();
        lines.push(format!("  n{at}[\"{label}\"]:::{}", look(change.status).0));
        let parents =
            shown.iter().enumerate().filter(|(_, parent)| change.parents.contains(&parent.id));
        lines.extend(parents.map(|(parent, _)| format!("  n{parent} --> n{at}")));
    }
    if count > shown.len() {
        lines.push(format!("  more[\"and {} more\"]", number((count - shown.len()) as u64)));
    }
    for (classes, fill) in [
        ("added", "#c6efce"),
        ("changed,pending,missing", "#ffeb9c"),
        ("affected", "#e8e8e8"),
        ("removed", "#ffc7ce"),
    ] {
        lines.push(format!("  classDef {classes} fill:{fill},stroke:#888,color:#000"));
    }
    (count > 0).then(|| fenced("mermaid", &lines.join("\n"), usize::MAX))
}
