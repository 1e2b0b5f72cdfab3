//! What all renders of one project share. It owns its data, as minijinja's values must.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value as Json;

use super::adapter_kind::AdapterKind;
use super::macros::Macros;
use crate::log::Log;
use crate::project::{Env, Manifest, Node, Project, Target, Vars, Yaml};
use crate::render::Request;
use crate::render::jinja::Template;
use crate::render::python::{Res, Value, freeze, json, list, record};
use crate::window::Clock;

pub struct Setup {
    pub manifest: Arc<Manifest>,
    pub clock: Clock,
    pub invocation_id: String,
    /// The ids of the nodes that the command builds, if it has said.
    pub selection: OnceLock<Vec<String>>,
    pub(super) root: String,
    pub(super) target: Target,
    pub(super) adapter: AdapterKind,
    pub(super) env: Env,
    pub(super) log: Arc<dyn Log>,
    /// By package: the vars that its nodes see.
    pub(super) vars: HashMap<String, Vars>,
    /// Whether the database, the schema and the identifier are quoted.
    pub(super) quoting: [bool; 3],
    /// The `flags` of `dbt_project.yml`.
    pub(super) flags: Yaml,
    /// Whether the profile or `catalogs.yml` adds catalogs, whose tables may be Iceberg's.
    pub(super) has_other_catalogs: bool,
    pub(super) macros: Macros,
    models: Vec<OnceLock<Res<Arc<Template>>>>,
    graph: OnceLock<Value>,
    selection_list: OnceLock<Value>,
}

impl Setup {
    pub fn new(project: &Project, clock: Clock) -> Self {
        let files = || [&project.file].into_iter().chain(&project.packages);
        let vars_of = |package: &str| {
            let scopes = files()
                .flat_map(|file| [file.yaml.get("vars"), file.yaml.get("vars").get(package)]);
            let names =
                scopes.filter_map(Yaml::as_map).chain([&project.cli_vars]).flat_map(Vars::keys);
            names
                .filter_map(|name| Some((name.clone(), project.var(package, name)?.clone())))
                .collect()
        };
        let adapter = project.target.adapter.as_str();
        let id = crate::hash::of(format!("{} {}", clock.now(), project.file.name));
        Setup {
            manifest: project.manifest.clone(),
            clock,
            invocation_id: [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..32]].join("-"),
            selection: OnceLock::new(),
            root: project.file.name.clone(),
            target: project.target.clone(),
            has_other_catalogs: *project.target.config.get("attach") != Yaml::Null
                || project.file.root.join("catalogs.yml").is_file(),
            adapter: match adapter {
                "athena" => AdapterKind::Athena,
                "bigquery" => AdapterKind::BigQuery,
                "databricks" => AdapterKind::Databricks,
                "duckdb" => AdapterKind::DuckDb,
                "postgres" => AdapterKind::Postgres,
                "redshift" => AdapterKind::Redshift,
                "snowflake" => AdapterKind::Snowflake,
                "trino" => AdapterKind::Trino,
                _ => AdapterKind::Other,
            },
            env: project.env.clone(),
            log: project.log.clone(),
            vars: files().map(|file| (file.name.clone(), vars_of(&file.name))).collect(),
            quoting: super::relation::PARTS.map(|part| {
                match project.file.yaml.get("quoting").get(part) {
                    Yaml::Bool(is_quoted) => *is_quoted,
                    _ => adapter != "snowflake",
                }
            }),
            flags: project.file.yaml.get("flags").clone(),
            macros: Macros::of(project),
            models: project.manifest.nodes.iter().map(|_| OnceLock::new()).collect(),
            graph: OnceLock::new(),
            selection_list: OnceLock::new(),
        }
    }

    pub(super) fn model_template(&self, node: &Node) -> Res<Arc<Template>> {
        let slot =
            &self.models[self.manifest.nodes.get_index_of(&node.unique_id).unwrap_or_default()];
        slot.get_or_init(|| Template::model(&node.unique_id, &node.raw_code)).clone()
    }

    /// `selected_resources`, for a render of the node `id`.
    pub(super) fn selected_resources(&self, id: &str, request: &Request) -> Value {
        match self.selection.get() {
            Some(ids) => {
                let make = || freeze(list(ids.iter().map(String::as_str)));
                self.selection_list.get_or_init(make).clone()
            }
            None => list(request.implied_selection(id)),
        }
    }

    /// Made once and shared, so it cannot be changed.
    pub(super) fn graph(&self) -> Value {
        let make = || {
            let manifest = &self.manifest;
            let nodes = |nodes: &indexmap::IndexMap<String, Node>| {
                freeze(record(nodes.iter().map(|(id, node)| (id, json::frozen(&node.json())))))
            };
            let other = |raw: &Option<Box<serde_json::value::RawValue>>| {
                let parsed = raw.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok());
                json::frozen(&parsed.unwrap_or(Json::Object(Default::default())))
            };
            freeze(record([
                ("exposures", other(&manifest.exposures)),
                ("functions", other(&manifest.functions)),
                ("groups", other(&manifest.groups)),
                ("metrics", other(&manifest.metrics)),
                ("nodes", nodes(&manifest.nodes)),
                ("sources", nodes(&manifest.sources)),
                ("semantic_models", other(&manifest.semantic_models)),
                ("saved_queries", other(&manifest.saved_queries)),
            ]))
        };
        self.graph.get_or_init(make).clone()
    }
}
