//! The stamp that earlier releases stored, by which their backfills are still known. This must never change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::SplitTemplate;
use super::settings::CHOOSES_DAYS;
use super::uses::{builds_a_var_name, is_builtin, quoted_names, vars};
use crate::graph::reachable;
use crate::hash::Hasher;
use crate::project::{Node, Project};
use crate::words::is_listed;

const SETTINGS: &str = "materialized incremental_strategy incremental_predicates unique_key \
    merge_update_columns merge_exclude_columns batch_size event_time sql_header";

/// Of `model`, and of the views and ephemeral models that it reads through.
pub fn code_stamp(project: &Project, model: &Node) -> String {
    let manifest = &project.manifest;
    let dialect = crate::warehouse::dialect::of_adapter(&project.target.adapter);
    let nodes = with_unstored_parents(project, model);
    let code = nodes.iter().map(|node| &*node.raw_code).chain(model.hooks().map(|(_, sql)| sql));
    let mut templates: Vec<_> = code.map(|code| SplitTemplate::new(dialect, code)).collect();

    let named_in = |code: &str| -> Vec<usize> {
        let words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.flat_map(|word| manifest.macros_called(word)).copied().collect()
    };
    let first = named_in(&jinja_of(&templates));
    let mut indexes = reachable(first.clone(), |at| named_in(&manifest.macros[at].macro_sql));
    indexes.extend(first);
    let mut macros: Vec<_> = indexes.into_iter().map(|at| &manifest.macros[at]).collect();
    macros.retain(|found| !is_builtin(project, &found.package_name));
    macros.sort_by_key(|found| &found.unique_id);
    templates.extend(macros.iter().map(|found| SplitTemplate::new(dialect, &found.macro_sql)));

    let mut hasher = Hasher::default();
    for template in &templates {
        hasher.add(&template.sql).add(&template.jinja);
    }
    let jinja = jinja_of(&templates);
    let mut quoted = quoted_names(&jinja);
    quoted.retain(|name| !is_listed(CHOOSES_DAYS, name));
    for node in nodes {
        hasher.add(config(node, &quoted).to_string());
        let vars = vars(project, node, &quoted, builds_a_var_name(&jinja));
        for (name, value) in vars.iter().filter(|(name, _)| !is_listed(CHOOSES_DAYS, name)) {
            hasher.add(name).add(value);
        }
        let parents = node.depends_on.nodes.iter().filter_map(|id| manifest.get(id));
        for parent in parents.map(|parent| parent.relation().to_string()).collect::<BTreeSet<_>>() {
            hasher.add(parent);
        }
    }
    hasher.finish()
}

/// The model, then the ancestors whose SQL runs whenever it is built.
fn with_unstored_parents<'p>(project: &'p Project, model: &'p Node) -> Vec<&'p Node> {
    let (mut found, mut waiting) = (BTreeMap::new(), vec![model]);
    while let Some(node) = waiting.pop() {
        let parents = node.depends_on.nodes.iter().filter_map(|id| project.manifest.nodes.get(id));
        let unstored = parents.filter(|node| matches!(node.materialized(), "view" | "ephemeral"));
        waiting.extend(unstored.filter(|node| found.insert(&node.unique_id, *node).is_none()));
    }
    [model].into_iter().chain(found.into_values()).collect()
}

fn jinja_of(templates: &[SplitTemplate]) -> String {
    templates.iter().map(|template| template.jinja.as_str()).collect()
}

fn config(node: &Node, quoted: &BTreeSet<&str>) -> Json {
    let is_read = |key: &str| quoted.contains(key) && key != "meta";
    let own = node.config.iter().filter(|(key, _)| is_listed(SETTINGS, key) || is_read(key));
    let meta = node.setting("meta").as_object().into_iter().flatten();
    let meta = meta.filter(|(key, _)| *key == "append_diff" || is_read(key));
    let own = own.map(|(key, value)| (key.clone(), value));
    let all = own.chain(meta.map(|(key, value)| (format!("meta.{key}"), value)));
    let set = all.filter(|(_, value)| !value.is_null());
    let mut config: Json = set.map(|(key, value)| (key, value.clone())).collect();
    config.sort_all_objects();
    config
}
