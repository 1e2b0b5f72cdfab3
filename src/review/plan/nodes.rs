//! Questions about a manifest's nodes that need no rendering.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value as Json;

use crate::hash::Hasher;
use crate::project::{Manifest, Node, Project};
use crate::review::inputs::RenderInputs;
use crate::review::stamp::is_builtin;
use crate::sql::Relation;
use crate::warehouse::Dialect;
use crate::words::is_listed;

/// Config that changes nothing in the warehouse. Of `meta`, only our own key does.
const DESCRIPTIVE: [&str; 7] =
    ["tags", "docs", "meta", "group", "access", "description", "enabled"];

pub fn buildable(manifest: &Manifest) -> impl Iterator<Item = &Node> {
    let kinds = ["model", "seed", "snapshot"];
    let nodes = manifest.nodes.values().filter(move |node| kinds.contains(&&*node.resource_type));
    nodes.chain(manifest.function_nodes().values())
}

pub fn relation(node: &Node) -> Option<Relation> {
    (!matches!(node.materialized(), "ephemeral" | "function")).then(|| node.relation())
}

/// Whether each run makes such a relation from nothing.
pub fn is_rebuilt_whole(materialized: &str) -> bool {
    is_listed("table view materialized_view seed ephemeral external function", materialized)
}

/// Whether `backfill` can build it.
pub fn is_sql_table(node: &Node) -> bool {
    let others = "view ephemeral materialized_view dynamic_table external";
    node.resource_type == "model" && !node.is_python() && !is_listed(others, node.materialized())
}

/// Whether it needs no rebuild to show what its parents hold. A snapshot cannot have one.
pub fn follows_its_parents(materialized: &str) -> bool {
    is_listed("view materialized_view dynamic_table function snapshot", materialized)
}

/// `ids` and all that descends from them, parents first.
pub fn with_descendants<'m, 'i>(
    manifest: &'m Manifest,
    ids: impl Iterator<Item = &'i String>,
) -> Vec<&'m Node> {
    let wanted = manifest.with_descendants(ids.map(|id| &**id));
    let mut left: BTreeMap<&str, &Node> = buildable(manifest)
        .map(|it| (&*it.unique_id, it))
        .filter(|(id, _)| wanted.contains(id))
        .collect();
    let mut ordered = Vec::new();
    while !left.is_empty() {
        let is_ready =
            |node: &&Node| node.depends_on.nodes.iter().all(|id| !left.contains_key(&**id));
        let mut ready: Vec<&Node> = left.values().copied().filter(is_ready).collect();
        // `dbt parse` lets a cycle through.
        if ready.is_empty() {
            ready.extend(left.values());
        }
        for node in &ready {
            left.remove(&*node.unique_id);
        }
        ordered.extend(ready);
    }
    ordered
}

/// The pre-hook with which a `table` model keeps its history.
pub fn history_hook(node: &Node) -> Option<&str> {
    node.hooks().map(|(_, sql)| sql).find(|sql| sql.contains("pre_hook_append_diff_in_sql"))
}

/// Whether its table holds rows from earlier runs.
pub fn holds_history(node: &Node) -> bool {
    !is_rebuilt_whole(node.materialized()) || history_hook(node).is_some()
}

/// Equal for two relations that the engine takes for the same.
pub type RelationKey = Vec<String>;

pub fn relation_key(dialect: &dyn Dialect, relation: &Relation) -> RelationKey {
    relation.parts().map(|part| dialect.name_key(part)).collect()
}

/// Each relation that the project builds or reads as a source, and who has it.
pub fn relations_in_use<'m>(
    dialect: &dyn Dialect,
    manifest: &'m Manifest,
) -> HashMap<RelationKey, &'m Node> {
    let nodes = manifest.sources.values().chain(buildable(manifest));
    nodes.filter_map(|node| Some((relation_key(dialect, &relation(node)?), node))).collect()
}

/// The settings that shape a node's relation, leaving out those that are empty.
pub fn settings(manifest: &Manifest, node: &Node) -> BTreeMap<String, Json> {
    let own = node.config.iter().filter(|(key, _)| !DESCRIPTIVE.contains(&key.as_str()));
    let mut settings: BTreeMap<_, _> = own.map(|(k, value)| (k.clone(), value.clone())).collect();
    settings.insert("meta.append_diff".into(), node.setting("meta")["append_diff"].clone());
    if node.setting("contract")["enforced"] == true {
        let mut json = node.json();
        name_foreign_tables(manifest, node, &mut json);
        let columns = json["columns"].as_object().into_iter().flatten();
        let columns =
            columns.map(|(name, c)| serde_json::json!([name, c["data_type"], c["constraints"]]));
        let contract = columns.chain([json["constraints"].clone()]).collect();
        settings.insert("contract".into(), contract);
    }
    if node.resource_type == "function" {
        let json = node.json();
        let arguments = json["arguments"].as_array().into_iter().flatten();
        let arguments = arguments
            .map(|it| serde_json::json!([it["name"], it["data_type"], it["default_value"]]));
        let signature = arguments.chain([json["returns"]["data_type"].clone()]).collect();
        settings.insert("signature".into(), signature);
    }
    settings.retain(|_, value| match value {
        Json::Array(items) => !items.is_empty(),
        Json::Object(keys) => !keys.is_empty(),
        other => !other.is_null(),
    });
    settings.values_mut().for_each(Json::sort_all_objects);
    settings
}

/// A foreign key's `to` is a call of `ref` or `source` after a parse, and a table's name after a run.
fn name_foreign_tables(manifest: &Manifest, node: &Node, json: &mut Json) {
    let table_of = |call: &str| {
        let words: Vec<&str> = call.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_named = |other: &&Node| {
            let version = other.version.to_string();
            let has_version = !words.iter().any(|word| ["v", "version"].contains(word))
                || words.contains(&version.trim_matches('"'));
            [Some(&other.name), other.source_name.as_ref()].into_iter().flatten().all(|name| {
                call.contains(&format!("'{name}'")) || call.contains(&format!("\"{name}\""))
            }) && has_version
        };
        let parents = node.depends_on.nodes.iter().filter_map(|id| manifest.get(id));
        let mut all = parents.chain(buildable(manifest)).chain(manifest.sources.values());
        all.find(is_named)?.relation_name.clone()
    };
    let name_in = |owner: &mut Json| {
        let constraints = owner.get_mut("constraints").and_then(Json::as_array_mut);
        for to in constraints.into_iter().flatten().filter_map(|one| one.get_mut("to")) {
            if let Some(table) = to.as_str().filter(|to| to.ends_with(')')).and_then(table_of) {
                *to = table.into();
            }
        }
    };
    name_in(json);
    let columns = json.get_mut("columns").and_then(Json::as_object_mut);
    columns.into_iter().flat_map(|columns| columns.values_mut()).for_each(name_in);
}

/// The types to which an enforced contract casts the model's columns, by their names in lower case.
pub fn contract_types(node: &Node) -> BTreeMap<String, String> {
    let json = if node.setting("contract")["enforced"] == true { node.json() } else { Json::Null };
    let columns = json["columns"].as_object().into_iter().flatten();
    let type_of = |column: &Json| column["data_type"].to_string().to_lowercase();
    columns.map(|(name, column)| (name.to_lowercase(), type_of(column))).collect()
}

/// The keys whose values differ. A default that only one release of dbt writes is no difference.
pub fn changed_settings(
    (before, old): (&Manifest, &Node),
    (now, new): (&Manifest, &Node),
) -> Vec<(String, Json, Json)> {
    let has_more = new.setting("contract")["enforced"] == true || new.resource_type == "function";
    if old.config == new.config && !has_more {
        return Vec::new();
    }
    let (was, is) = (settings(before, old), settings(now, new));
    let is_a_default =
        |key: &str| match (old.config.contains_key(key), new.config.contains_key(key)) {
            (true, false) => old.json()["unrendered_config"].get(key).is_none(),
            (false, true) => new.json()["unrendered_config"].get(key).is_none(),
            _ => false,
        };
    let keys = was.keys().chain(is.keys().filter(|key| !was.contains_key(*key)));
    let value = |settings: &BTreeMap<_, Json>, key| settings.get(key).cloned().unwrap_or_default();
    keys.filter(|key| was.get(*key) != is.get(*key) && !is_a_default(key))
        .map(|key| (key.clone(), value(&was, key), value(&is, key)))
        .collect()
}

/// A node's own code. A seed's rows are known by their checksum.
pub fn code(node: &Node) -> String {
    match node.resource_type.as_str() {
        "seed" => node.json()["checksum"]["checksum"].to_string(),
        _ => node.raw_code.replace("\r\n", "\n"),
    }
}

/// Of all that a plan depends on, and the same on any machine.
pub fn checksum(project: &Project) -> String {
    let manifest = &project.manifest;
    let nodes = buildable(manifest).chain(manifest.sources.values()).map(|node| {
        let settings = serde_json::to_string(&settings(manifest, node)).unwrap_or_default();
        (&node.unique_id, format!("{:?} {settings} {}", node.relation_name, code(node)))
    });
    let macros = manifest.macros.iter().filter(|(_, m)| !is_builtin(project, &m.package_name));
    let macros = macros.map(|(id, found)| (id, found.macro_sql.replace("\r\n", "\n")));
    let mut hasher = Hasher::default();
    for (id, text) in nodes.chain(macros).collect::<BTreeMap<_, _>>() {
        hasher.add(id).add(text);
    }
    let RenderInputs { project_vars, cli_vars, .. } = RenderInputs::of(project);
    project_vars.values().fold(hasher.add(cli_vars), |hasher, vars| hasher.add(vars)).finish()
}

/// Names each node for `dbt --select`: by its bare name, unless that would pick something else too.
pub fn select<'m>(manifest: &Manifest, nodes: impl Iterator<Item = &'m Node>) -> String {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    let all = manifest.nodes.values().chain(manifest.function_nodes().values());
    for part in all.flat_map(|node| &node.fqn) {
        part.split('.').for_each(|word| *uses.entry(word).or_default() += 1);
    }
    let name = |node: &Node| {
        let is_plain = node.name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_alone = node.version.is_null() && uses.get(node.name.as_str()) == Some(&1);
        if is_plain && is_alone { node.name.clone() } else { node.selector() }
    };
    nodes.map(name).collect::<Vec<_>>().join(" ")
}
