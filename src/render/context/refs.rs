//! `ref`, `source` and `this`.

use std::sync::Arc;

use serde_json::Value as Json;

use super::NodeScope;
use super::adapter_kind::AdapterKind;
use super::relation::{PARTS, Relation};
use crate::project::Node;
use crate::render::ephemeral::cte_name;
use crate::render::python::zone::Zone;
use crate::render::python::{
    Args, Module, Py, Res, Value, as_str, invalid, json, module, object, to_str, unsupported,
};
use crate::sync::lock;
use crate::words::is_listed;

impl NodeScope {
    /// `ref` or `source`. In dbt each is an object, through which packages reach its settings.
    pub(super) fn resolver(
        self: &Arc<Self>,
        name: &'static str,
        resolve: fn(&Arc<NodeScope>, Args) -> Res,
    ) -> Value {
        let scope = self.clone();
        let member = move |name: &str| match name {
            "current_project" => Some(scope.setup().root.as_str().into()),
            "Relation" => Some(super::relation::class(&scope.run.setup)),
            "config" => Some(scope.runtime_config()),
            "model" => Some(scope.node_object()),
            _ => None,
        };
        object(Module { name, member, construct: Some(self.function(resolve)) })
    }

    fn runtime_config(self: &Arc<Self>) -> Value {
        let run = self.run.clone();
        module("ref.config", move |name| match name {
            "project_name" => Some(run.setup.root.as_str().into()),
            "profile_name" => Some(run.setup.target.profile.as_str().into()),
            "target_name" => Some(run.setup.target.name.as_str().into()),
            _ => None,
        })
    }

    fn node_object(self: &Arc<Self>) -> Value {
        const PLAIN: &str = "name alias schema database unique_id package_name path \
            original_file_path fqn tags meta";
        let node = self.node().json();
        module("ref.model", move |name| {
            node.get(name).filter(|_| is_listed(PLAIN, name)).map(json::from_json)
        })
    }

    pub(super) fn this(&self) -> Res<Relation> {
        let is_model = self.node().unique_id == self.run.model_id;
        let stand_in = self.run.request.this.clone().filter(|_| is_model);
        Ok(Relation { stand_in, ..self.relation_of(self.node())? })
    }

    pub(super) fn relation_of(&self, node: &Node) -> Res<Relation> {
        let path = [node.database.clone(), Some(node.schema.clone()), Some(node.alias.clone())];
        let mut relation = Relation::new(self.setup(), path);
        let is_as_parsed = |relation: &Relation| {
            node.relation_name.as_ref().is_none_or(|name| *name == relation.render())
        };
        if node.resource_type == "source" {
            let source = node.json();
            let own = |at: usize| source["quoting"][PARTS[at]].as_bool();
            let (meta, config) = (&source["meta"], &source["config"]);
            let has = |key: &str| {
                [meta, config, &config["meta"], &source["source_meta"]]
                    .iter()
                    .any(|place| place.get(key).is_some())
            };
            if self.setup().adapter == AdapterKind::DuckDb && has("plugin") {
                return Err(unsupported("a source that a DuckDB plugin loads"));
            }
            relation.quoted = [0, 1, 2].map(|at| own(at).unwrap_or(relation.quoted[at]));
            if self.setup().adapter == AdapterKind::DuckDb
                && has("external_location")
                && !is_as_parsed(&relation)
            {
                relation.verbatim = node.relation_name.clone();
            }
            if is_as_parsed(&relation) {
                // Unlike the manifest's `relation_name`, `source()` ignores the project's `quoting`.
                relation.quoted = [0, 1, 2]
                    .map(|at| own(at).unwrap_or(self.setup().target.adapter != "snowflake"));
                return Ok(relation);
            }
        }
        // A model's own `quoting` is the one thing besides that can change how it is spelled.
        let own =
            |at: usize| node.setting("quoting")[PARTS[at]].as_bool().unwrap_or(relation.quoted[at]);
        let with_own = Relation { quoted: [0, 1, 2].map(own), ..relation.clone() };
        [relation, with_own]
            .into_iter()
            .find(is_as_parsed)
            .ok_or_else(|| unsupported(format!("the way that {} is spelled", node.name)))
    }

    /// A node that this one depends on. dbt allows no other, and has already chosen among packages.
    fn parent(&self, what: &str, is_meant: impl Fn(&Node) -> bool) -> Res<&Node> {
        let manifest = &self.setup().manifest;
        let mut found = self
            .node()
            .depends_on
            .nodes
            .iter()
            .filter_map(|id| manifest.get(id))
            .filter(|node| is_meant(node));
        let first = found.next().ok_or_else(|| {
            invalid(format!("dbt's parse did not find that this model reads {what}"))
        })?;
        if found.any(|other| other.unique_id != first.unique_id) {
            return Err(unsupported(format!("choosing among several nodes called {what}")));
        }
        Ok(first)
    }

    pub(super) fn reference(self: &Arc<Self>, mut args: Args) -> Res {
        let version = [args.take("version"), args.take("v")]
            .into_iter()
            .flatten()
            .find(|version| version.is_true());
        let version = version.as_ref().map(to_str).transpose()?;
        let (package, name) = match &args.positional[..] {
            [name] => (None, as_str(name)?),
            [package, name] if package.is_none() => (None, as_str(name)?),
            [package, name] => (Some(as_str(package)?), as_str(name)?),
            _ => return Err(invalid("`ref` takes a name, or a package and a name")),
        };
        let text = |version: &Json| to_str(&json::from_json(version)).ok();
        let parent = self.parent(&format!("`{name}`"), |node| {
            node.name == name
                && is_listed("model seed snapshot", &node.resource_type)
                && package.is_none_or(|package| package == node.package_name)
                && text(&node.version) == version.clone().or(text(&node.latest_version))
        })?;
        let mut relation = self.relation_of(parent)?;
        if parent.materialized() == "ephemeral" {
            lock(&self.state).ephemeral_parents.push(parent.unique_id.clone());
            relation.path = [None, None, Some(cte_name(&parent.alias))];
            (relation.quoted, relation.kind) = ([true, true, false], Some("cte".into()));
        } else {
            relation.stand_in = self.run.request.parents.get(&parent.unique_id).cloned();
        }
        self.filtered(relation, parent)
    }

    pub(super) fn source(self: &Arc<Self>, args: Args) -> Res {
        let [source, table] = args.exactly(["", ""])?;
        let (source, table) = (as_str(&source)?, as_str(&table)?);
        let is_meant =
            |node: &Node| node.source_name.as_deref() == Some(source) && node.name == table;
        // Unlike `ref`, `source` may name one that the parse did not see.
        let parent = self.parent(&format!("`{source}.{table}`"), is_meant).or_else(|fault| {
            match self
                .setup()
                .manifest
                .sources
                .values()
                .filter(|node| is_meant(node))
                .collect::<Vec<_>>()[..]
            {
                [only] => Ok(only),
                _ => Err(fault),
            }
        })?;
        self.filtered(self.relation_of(parent)?, parent)
    }

    /// In a microbatch, an input with an `event_time` is cut to the batch.
    fn filtered(&self, mut relation: Relation, input: &Node) -> Res {
        let column = input.setting("event_time").as_str().filter(|column| !column.is_empty());
        if let (Some((start, end)), Some(column)) = (self.batch(), column) {
            let input = input.json();
            let described = input["columns"]
                .as_object()
                .and_then(|columns| columns.values().find(|own| own["name"] == column));
            let is_quoted = described
                .and_then(|own| own["quote"].as_bool())
                .or(input["quoting"]["column"].as_bool());
            let column =
                if is_quoted == Some(true) { crate::sql::quote(column) } else { column.into() };
            let (start, end) = (Zone::utc().show(start)?.str()?, Zone::utc().show(end)?.str()?);
            relation.filter = Some(batch_filter(relation.adapter, &column, [&start, &end]));
        }
        Ok(object(relation))
    }
}

/// Each adapter has its own way to compare a column with an instant.
fn batch_filter(adapter: AdapterKind, column: &str, bounds: [&str; 2]) -> String {
    let column = match adapter {
        AdapterKind::Athena | AdapterKind::BigQuery => format!("cast({column} as timestamp)"),
        _ => column.to_owned(),
    };
    let [start, end] = bounds.map(|instant| match adapter {
        AdapterKind::Athena => format!("timestamp '{instant}'"),
        AdapterKind::Snowflake => format!("to_timestamp_tz('{instant}')"),
        AdapterKind::Trino => format!("TIMESTAMP '{instant}'"),
        _ => format!("'{instant}'"),
    });
    format!("{column} >= {start} and {column} < {end}")
}
