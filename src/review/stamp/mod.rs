//! A checksum of the code that decides a model's rows.
//!
//! A backfill stores it in the ledger, and `plan` looks for it there. So it must be the same on
//! any machine and any day, and in later releases.

mod template;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

pub(super) use self::template::Template;
use super::plan::is_builtin;
use super::reach::Reach;
use crate::hash::Hasher;
use crate::project::{Node, Project};

const SHAPES_ROWS: [&str; 9] = [
    "materialized",
    "incremental_strategy",
    "incremental_predicates",
    "unique_key",
    "merge_update_columns",
    "merge_exclude_columns",
    "batch_size",
    "event_time",
    "sql_header",
];

/// Config and vars that choose the days of one run, and often come from the clock.
const CHOOSES_DAYS: [&str; 7] = [
    "begin",
    "lookback",
    "append_diff_from",
    "append_diff_until",
    "append_diff_today",
    "append_diff_first_run_flag",
    "target_date",
];

/// Changes with the code, macros, vars and row-shaping config of `model`, and of the views and
/// ephemeral models that it reads through.
pub fn code_stamp(project: &Project, model: &Node) -> String {
    let dialect = crate::warehouse::dialect::of_adapter(&project.target.adapter);
    let nodes = with_unstored_parents(project, model);
    let mut templates: Vec<_> =
        nodes.iter().map(|node| Template::new(dialect, &node.raw_code)).collect();
    templates.extend(model.hooks().map(|(_, sql)| Template::new(dialect, sql)));

    let mut macros = Reach::new(&project.manifest).macros_of(&jinja_of(&templates));
    macros.retain(|found| !is_builtin(project, &found.package_name));
    macros.sort_by_key(|found| &found.unique_id);
    templates.extend(macros.iter().map(|found| Template::new(dialect, &found.macro_sql)));

    let mut hasher = Hasher::default();
    for template in &templates {
        hasher.add(&template.sql).add(&template.jinja);
    }
    let jinja = jinja_of(&templates);
    let quoted = quoted_names(&jinja);
    for node in nodes {
        hasher.add(config(node, &quoted).to_string());
        for (name, value) in vars(project, node, &quoted, builds_a_var_name(&jinja)) {
            hasher.add(name).add(value);
        }
        let parents = node.depends_on.nodes.iter().filter_map(|id| project.manifest.get(id));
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

fn jinja_of(templates: &[Template]) -> String {
    templates.iter().map(|template| template.jinja.as_str()).collect()
}

/// Whatever stands between two quotes, as the name of a var or a config key does.
fn quoted_names(jinja: &str) -> BTreeSet<&str> {
    jinja.split(['\'', '"']).filter(|name| !CHOOSES_DAYS.contains(name)).collect()
}

/// Whether some call is like `var('rate_' ~ country)`, and so may read any var.
fn builds_a_var_name(jinja: &str) -> bool {
    let calls = jinja.match_indices("var(").filter(|(at, _)| !jinja[..*at].ends_with('_'));
    let mut names =
        calls.filter_map(|(at, call)| jinja[at + call.len()..].split([',', ')']).next());
    names.any(|name| name.contains(['~', '+', '%', '(']))
}

fn config(node: &Node, quoted: &BTreeSet<&str>) -> Json {
    let is_read = |key: &str| quoted.contains(key) && key != "meta";
    let own = node.config.iter().filter(|(key, _)| SHAPES_ROWS.contains(&&***key) || is_read(key));
    let meta = node.setting("meta").as_object().into_iter().flatten();
    let meta = meta.filter(|(key, _)| *key == "append_diff" || is_read(key));
    let own = own.map(|(key, value)| (key.clone(), value));
    let all = own.chain(meta.map(|(key, value)| (format!("meta.{key}"), value)));
    let set = all.filter(|(_, value)| !value.is_null());
    let mut config: Json = set.map(|(key, value)| (key, value.clone())).collect();
    config.sort_all_objects();
    config
}

/// The vars that the node may read, as they are written.
fn vars<'p>(
    project: &'p Project,
    node: &Node,
    quoted: &BTreeSet<&str>,
    may_read_any: bool,
) -> BTreeMap<&'p str, String> {
    let files = [&project.file].into_iter().chain(&project.packages);
    let scopes = files.map(|file| file.yaml.get("vars"));
    let scopes = scopes.flat_map(|vars| [vars, vars.get(&node.package_name)]);
    let scopes = scopes.filter_map(|vars| vars.as_map()).chain([&project.cli_vars]);
    let names = scopes.flat_map(|vars| vars.keys()).map(String::as_str);
    let mut unread: BTreeSet<_> = names.filter(|name| !CHOOSES_DAYS.contains(name)).collect();

    // One var's value may name another.
    let mut read = BTreeMap::<&str, String>::new();
    while let Some(name) = unread.iter().copied().find(|name| {
        may_read_any
            || *name == "append_diff_timezone"
            || quoted.contains(name)
            || read.values().any(|value| value.contains(name))
    }) {
        unread.remove(name);
        let value = project.var(&node.package_name, name).map(|value| value.to_json().to_string());
        read.insert(name, value.unwrap_or_default());
    }
    read
}
