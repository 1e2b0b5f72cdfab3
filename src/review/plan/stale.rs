//! The commands that rebuild history that a change has made stale.

use std::collections::{BTreeSet, HashMap};

use super::follow::{ChangedInputs, Follower};
use super::history::only;
use super::side::ProjectVersion;
use super::trace::Traces;
use super::{Action, ModelChange, nodes};
use crate::analysis::Change as Impact;
use crate::project::Node;
use crate::render::channel::Chunk;
use crate::render::style::Style;
use crate::sql::shell_word;

/// Stands where the user must give the first day.
pub const UNKNOWN_START: [&str; 2] = ["--from", "DATE"];

const NAMES_IN_A_FLAG: usize = 3;

/// How a model's table keeps rows from earlier runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeptRows {
    None,
    Rebuildable,
    /// It is built in windows, and nothing says when the first begins.
    FromUnknownStart,
}

pub fn kept_rows(now: &ProjectVersion, node: &Node) -> KeptRows {
    if !nodes::is_sql_table(node) {
        return KeptRows::None;
    }
    let reads_a_window = || {
        let zone = now.project.zone(node).ok()?;
        let sample = Chunk::sample(now.renderer.clock.today(&zone), zone, Some(node.relation()));
        Style::detect(now.renderer, node, &sample, None).ok()?
    };
    let is_windowed = node.materialized() == "append_diff"
        || node.is_microbatch()
        || (now.may_read_vars(node) && reads_a_window().is_some());
    match is_windowed {
        true if node.setting("begin").is_null() => KeptRows::FromUnknownStart,
        false if node.materialized() != "incremental" => KeptRows::None,
        _ => KeptRows::Rebuildable,
    }
}

/// The words after `backstitch backfill`, as a command for a shell.
pub fn command(words: &[String]) -> String {
    let words: Vec<String> = words.iter().map(|word| shell_word(word)).collect();
    format!("backstitch backfill {}", words.join(" "))
}

/// What `--columns` must name for one model.
fn column_names(node: &Node, impact: &Impact) -> Vec<String> {
    let is_one_word = |name: &String| !name.contains([',', '.', '*']);
    match impact {
        Impact::Columns(columns) if columns.keys().all(is_one_word) => {
            columns.keys().map(|name| format!("{}.{name}", node.label())).collect()
        }
        _ => vec![format!("{}.*", node.label())],
    }
}

/// A long list takes several flags, so that the command can be wrapped.
fn columns_flags(names: &[String]) -> Vec<String> {
    names.chunks(NAMES_IN_A_FLAG).flat_map(|names| ["--columns".into(), names.join(",")]).collect()
}

/// The backfill of one table alone.
pub fn own_words(node: &Node, impact: &Impact, kept: KeptRows) -> Vec<String> {
    let more = match (impact, kept) {
        (Impact::Columns(_), _) => columns_flags(&column_names(node, impact)),
        (Impact::Rows, KeptRows::FromUnknownStart) => UNKNOWN_START.map(String::from).into(),
        (Impact::Rows, _) => Vec::new(),
    };
    [vec![node.label()], more].concat()
}

/// One backfill of all the stale tables. It starts at the first changed models that they are built from,
/// so that no table between is left with old rows. `nodes` come parents first.
pub fn all_words<'a>(
    follower: &Follower<'a>,
    nodes: &[&'a Node],
    traces: &Traces,
    changes: &[ModelChange],
) -> Vec<String> {
    let manifest = &follower.now.project.manifest;
    let built = changes.iter().filter(|change| change.builds());
    let changes: HashMap<&str, &ModelChange> = built.map(|change| (&*change.id, change)).collect();
    let impact = |node: &Node| match changes.get(&*node.unique_id) {
        Some(change) if change.action == Action::Create => Impact::Rows,
        _ => traces.get(&*node.unique_id).map_or(Impact::NOTHING, |traced| traced.impact()),
    };
    let can_be_selected = |node: &&Node| nodes::is_sql_table(node) || node.materialized() == "view";
    let is_needed = |node: &&Node| {
        let change = changes.get(&*node.unique_id);
        change.is_some_and(|change| change.backfill.is_some() || change.feeds_stale_history)
            && can_be_selected(node)
            && !impact(node).is_nothing()
    };
    let needed: Vec<&Node> = nodes.iter().copied().filter(is_needed).collect();
    let later = manifest.descendants(needed.iter().map(|node| &*node.unique_id));
    // A `+` passes over a table with `full_refresh: false`.
    let is_named =
        |node: &&Node| !later.contains(&*node.unique_id) || node.setting("full_refresh") == false;
    let named: Vec<&Node> = needed.iter().copied().filter(is_named).collect();
    let mut words: Vec<String> = named.iter().map(|node| format!("{}+", node.label())).collect();
    words.sort();

    let ids: BTreeSet<&str> =
        later.iter().copied().chain(named.iter().map(|it| &*it.unique_id)).collect();
    let selected = nodes.iter().copied().filter(|node| ids.contains(&*node.unique_id));
    let (mut passed, mut names) = (HashMap::<&str, Impact>::new(), Vec::new());
    for node in selected.filter(can_be_selected) {
        let changed = |input: &'a Node| Some((input, passed.get(&*input.unique_id)?.clone()));
        let mut inputs: ChangedInputs =
            follower.inputs(node).into_iter().filter_map(changed).collect();
        inputs.retain(|(_, impact)| !impact.is_nothing());
        let followed = follower.by_its_query(node, &inputs);
        if let Impact::Columns(known) = &followed {
            names.extend(column_names(
                node,
                &only(&impact(node), |name, _| !known.contains_key(name)),
            ));
        }
        passed.insert(&node.unique_id, followed.and(impact(node)));
    }
    if passed.values().any(|impact| *impact != Impact::Rows) {
        words.extend(columns_flags(&names));
    }
    let needs_a_start = |node: &&Node| {
        impact(node) == Impact::Rows && kept_rows(follower.now, node) == KeptRows::FromUnknownStart
    };
    if named.iter().any(needs_a_start) {
        words.extend(UNKNOWN_START.map(String::from));
    }
    words
}
