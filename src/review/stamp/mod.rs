//! A checksum of all the code that can change a model's rows.
//!
//! A backfill stores it in the ledger, and `plan` looks for it there. So it must be the same on
//! any machine and any day, and in later releases.

mod earlier;
mod settings;
mod template;
mod uses;

use std::collections::HashMap;

pub(super) use self::settings::shapes_rows;
use self::settings::{CHOOSES_DAYS, settings};
pub(super) use self::template::SplitTemplate;
pub(super) use self::uses::{Uses, env_names, is_builtin};
use super::plan::own_code;
use crate::hash::Hasher;
use crate::project::{Node, Project};
use crate::sync::lock;
use crate::warehouse::dialect;
use crate::words::is_listed;

/// Tells these stamps from those of earlier releases.
const PREFIX: &str = "2:";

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
