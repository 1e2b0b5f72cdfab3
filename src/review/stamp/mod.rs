//! A checksum of all the code that can change a model's rows.
//!
//! A backfill stores it in the ledger, and `plan` looks for it there. So it must be the same on
//! any machine and any day, and in later releases.

mod earlier;
mod template;
mod uses;

use std::collections::{BTreeMap, HashMap};

use serde_json::Value as Json;

pub(super) use self::template::SplitTemplate;
pub(super) use self::uses::{Uses, env_names};
use super::plan::own_code;
use crate::hash::Hasher;
use crate::project::{Node, Project};
use crate::sync::lock;
use crate::warehouse::dialect;
use crate::words::is_listed;

/// Tells these stamps from those of earlier releases.
const PREFIX: &str = "2:";

/// The config of models, seeds, snapshots and functions that decides which rows a table holds.
const SHAPES_ROWS: &str = "materialized incremental_strategy incremental_predicates predicates unique_key \
    merge_update_columns merge_exclude_columns batch_size begin event_time sql_header meta.append_diff \
    column_types delimiter quote_columns \
    strategy updated_at check_cols hard_deletes invalidate_hard_deletes dbt_valid_to_current snapshot_meta_column_names \
    signature entry_point runtime_version packages";

/// Config and vars that choose the days of one run, and often come from the clock.
const CHOOSES_DAYS: &str = "begin lookback append_diff_from append_diff_until append_diff_today \
    append_diff_first_run_flag target_date";

pub(super) fn shapes_rows(setting: &str) -> bool {
    is_listed(SHAPES_ROWS, setting)
}

/// Changes with the SQL, hooks, macros, vars, environment variables and row-shaping config of `node`,
/// and with the stamp of each model, seed, snapshot and function that it reads.
pub fn code_stamp(project: &Project, node: &Node) -> String {
    let manifest = &project.manifest;
    let mut stamps = lock(&manifest.stamps);
    // Each node comes up twice: first to list its parents, and then to be stamped.
    let mut waiting = vec![(node, false)];
    while let Some((next, is_ready)) = waiting.pop() {
        if is_ready {
            let stamp = stamp_over_parents(project, next, &stamps);
            stamps.insert(next.unique_id.clone(), stamp);
        } else if !stamps.contains_key(&next.unique_id) {
            // `dbt parse` lets a cycle through.
            stamps.insert(next.unique_id.clone(), String::new());
            let parents = parent_ids(project, next).filter_map(|id| manifest.node_or_function(id));
            waiting.extend([(next, true)].into_iter().chain(parents.map(|parent| (parent, false))));
        }
    }
    stamps.get(&node.unique_id).cloned().unwrap_or_default()
}

/// Whether a stamp from the ledger, of this release or an earlier one, is that of today's code.
pub fn is_stamp_of(project: &Project, node: &Node, stored: &str) -> bool {
    match stored.starts_with(PREFIX) {
        true => stored == code_stamp(project, node),
        false => stored == earlier::code_stamp(project, node),
    }
}

/// The stamps that this release and earlier ones give this code.
pub(super) fn all_stamps(project: &Project, node: &Node) -> [String; 2] {
    [code_stamp(project, node), earlier::code_stamp(project, node)]
}

/// An `on-run-start` hook that defines what the node uses counts as a parent, so all of them do.
fn parent_ids<'p>(project: &'p Project, node: &'p Node) -> impl Iterator<Item = &'p String> {
    let is_first = node.resource_type != "operation"
        && !node.depends_on.nodes.iter().any(|id| project.manifest.nodes.contains_key(id));
    let hooks = is_first.then(|| super::hooks::on_run_start(project)).into_iter().flatten();
    node.depends_on.nodes.iter().chain(hooks.map(|hook| &hook.unique_id))
}

fn stamp_over_parents(project: &Project, node: &Node, stamps: &HashMap<String, String>) -> String {
    let (manifest, dialect) = (&project.manifest, dialect::of_adapter(&project.target.adapter));
    let own = own_code(node);
    let code: Vec<&str> =
        [own.as_str()].into_iter().chain(node.hooks().map(|(_, sql)| sql)).collect();
    let uses = Uses::of(project, node, &code.join("\n"));

    let mut hasher = Hasher::default();
    for text in code.into_iter().chain(uses.macros.iter().map(|found| found.macro_sql.as_str())) {
        // To Python, layout is meaning.
        if node.is_python() {
            hasher.add(text.replace("\r\n", "\n"));
        } else {
            let template = SplitTemplate::new(dialect, text);
            hasher.add(template.sql).add(template.jinja);
        }
    }
    hasher.add(settings(project, node, &uses).to_string());
    for (name, value) in uses.vars.iter().filter(|(name, _)| !is_listed(CHOOSES_DAYS, name)) {
        hasher.add(name).add(value);
    }
    for name in &uses.env {
        hasher.add(name).add(project.env.get(name).map_or("", String::as_str));
    }
    let parents = parent_ids(project, node).map(|id| {
        let relation = manifest.get(id).map(|parent| parent.relation().to_string());
        (relation, stamps.get(id))
    });
    for (relation, stamp) in parents.collect::<std::collections::BTreeSet<_>>() {
        hasher.add(relation.unwrap_or_default()).add(stamp.map_or("", String::as_str));
    }
    format!("{PREFIX}{}", hasher.finish())
}

/// The settings that shape its rows, and those that its Jinja may read.
fn settings(project: &Project, node: &Node, uses: &Uses) -> Json {
    let bodies = crate::render::reach::split_config(&uses.text).0;
    let quoted = uses::quoted_names(&bodies);
    let mut settings = super::plan::settings(&project.manifest, node);
    settings.retain(|key, _| shapes_rows(key) || quoted.contains(key.as_str()));
    let meta = node.setting("meta").as_object().into_iter().flatten();
    let meta = meta.filter(|(key, _)| quoted.contains(key.as_str()));
    settings.extend(meta.map(|(key, value)| (format!("meta.{key}"), value.clone())));
    settings.retain(|key, _| !is_listed(CHOOSES_DAYS, key));
    let types: BTreeMap<_, _> = super::plan::contract_types(node);
    let mut all = serde_json::json!([settings, types]);
    all.sort_all_objects();
    all
}
