//! dbt's `manifest.json`. Keys come and go between versions, so every field has a default.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::node::{DependsOn, Node, nodes_with_json};
use crate::error::{Error, Result, nearest};
use crate::graph::reachable;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub metadata: Metadata,
    #[serde(deserialize_with = "nodes_with_json")]
    pub nodes: IndexMap<String, Node>,
    #[serde(deserialize_with = "nodes_with_json")]
    pub sources: IndexMap<String, Node>,
    pub macros: IndexMap<String, Macro>,
    // Only `graph` shows these, so they stay unread until a model asks.
    pub exposures: Option<Box<RawValue>>,
    pub functions: Option<Box<RawValue>>,
    pub groups: Option<Box<RawValue>>,
    pub metrics: Option<Box<RawValue>>,
    pub semantic_models: Option<Box<RawValue>>,
    pub saved_queries: Option<Box<RawValue>>,
    #[serde(skip)]
    pub(super) macros_by_name: OnceLock<HashMap<String, Vec<usize>>>,
    #[serde(skip)]
    pub(super) function_nodes: OnceLock<IndexMap<String, Node>>,
    /// The code stamps that have been worked out, by unique id.
    #[serde(skip)]
    pub stamps: Mutex<HashMap<String, String>>,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub dbt_schema_version: String,
    pub dbt_version: String,
    pub generated_at: String,
    pub project_name: Option<String>,
    pub adapter_type: Option<String>,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default)]
pub struct Macro {
    pub unique_id: String,
    pub name: String,
    pub package_name: String,
    pub original_file_path: String,
    pub macro_sql: String,
    pub depends_on: DependsOn,
    /// The words of its Jinja, once they have been asked for.
    #[serde(skip)]
    pub words: OnceLock<BTreeSet<String>>,
}

impl Manifest {
    /// The ids of all that is built from the nodes `ids`, directly or not.
    pub fn descendants<'m>(&'m self, ids: impl IntoIterator<Item = &'m str>) -> BTreeSet<&'m str> {
        let mut children = HashMap::<&str, Vec<&str>>::new();
        for node in self.nodes.values().chain(self.function_nodes().values()) {
            for parent in &node.depends_on.nodes {
                children.entry(parent).or_default().push(&node.unique_id);
            }
        }
        reachable(ids, |id| children.get(id).into_iter().flatten().copied())
    }

    /// `ids`, and their descendants.
    pub fn with_descendants<'m>(
        &'m self,
        ids: impl IntoIterator<Item = &'m str>,
    ) -> BTreeSet<&'m str> {
        let mut all = BTreeSet::from_iter(ids);
        all.extend(self.descendants(all.clone()));
        all
    }

    /// The ids of all that the nodes `ids` are built from, directly or not.
    pub fn ancestors<'m>(&'m self, ids: impl IntoIterator<Item = &'m str>) -> BTreeSet<&'m str> {
        let parents = |id| {
            self.node_or_function(id).into_iter().flat_map(|node: &Node| &node.depends_on.nodes)
        };
        reachable(ids, |id: &str| parents(id).map(String::as_str))
    }

    pub fn load(path: &Path) -> Result<Self> {
        serde_json::from_str(&super::read_text(path)?).map_err(|cause| {
            Error::failed(format!("{} is not a dbt manifest", path.display()))
                .note(cause.to_string())
                .hint("`dbt parse` writes a new one")
        })
    }

    /// A copy with other macros.
    pub fn with_macros(&self, macros: IndexMap<String, Macro>) -> Self {
        Manifest {
            metadata: self.metadata.clone(),
            nodes: self.nodes.clone(),
            sources: self.sources.clone(),
            macros,
            exposures: self.exposures.clone(),
            functions: self.functions.clone(),
            groups: self.groups.clone(),
            metrics: self.metrics.clone(),
            semantic_models: self.semantic_models.clone(),
            saved_queries: self.saved_queries.clone(),
            ..Manifest::default()
        }
    }

    /// The places in `macros` of those that `name` may call. `adapter.dispatch` finds `postgres__f` as `f`.
    pub fn macros_called(&self, name: &str) -> &[usize] {
        let index = || {
            let mut by_name = HashMap::<String, Vec<usize>>::new();
            for (at, found) in self.macros.values().enumerate() {
                let dispatched = found.name.split_once("__").map(|(_, name)| name);
                for name in [found.name.as_str()].into_iter().chain(dispatched) {
                    by_name.entry(name.to_owned()).or_default().push(at);
                }
            }
            by_name
        };
        self.macros_by_name.get_or_init(index).get(name).map_or(&[], Vec::as_slice)
    }

    /// The 12 of `…/manifest/v12.json`.
    pub fn version(&self) -> Option<u32> {
        self.metadata.dbt_schema_version.rsplit_once("/v")?.1.trim_end_matches(".json").parse().ok()
    }

    /// A node or a source, by its unique id.
    pub fn get(&self, id: &str) -> Option<&Node> {
        self.nodes.get(id).or_else(|| self.sources.get(id))
    }

    /// The functions that dbt builds in the warehouse, which are not among `nodes`.
    pub fn function_nodes(&self) -> &IndexMap<String, Node> {
        self.function_nodes.get_or_init(|| {
            let text = self.functions.as_ref().map_or("{}", |raw| raw.get());
            nodes_with_json(&mut serde_json::Deserializer::from_str(text)).unwrap_or_default()
        })
    }

    pub fn node_or_function(&self, id: &str) -> Option<&Node> {
        self.nodes.get(id).or_else(|| self.function_nodes().get(id))
    }

    pub fn models(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(|node| node.resource_type == "model")
    }

    /// The model that a user means by `name`, `name.v2`, `package.name` or the path of its file.
    pub fn model(&self, name: &str) -> Result<&Node> {
        let is_meant = |node: &&Node| {
            let bare = name.strip_prefix(&format!("{}.", node.package_name)).unwrap_or(name);
            (bare == node.name && node.version == node.latest_version)
                || bare == node.label()
                || name == node.unique_id
                || Path::new(name) == Path::new(&node.original_file_path)
        };
        let mut found: Vec<&Node> = self.models().filter(is_meant).collect();
        let in_root =
            |node: &&Node| Some(&node.package_name) == self.metadata.project_name.as_ref();
        if found.iter().any(in_root) {
            found.retain(in_root);
        }
        match found[..] {
            [node] => Ok(node),
            [] => Err(self.no_model(name)),
            _ => {
                let names: Vec<_> = found
                    .iter()
                    .map(|node| format!("{}.{}", node.package_name, node.label()))
                    .collect();
                Err(Error::failed(format!("several packages have a model `{name}`"))
                    .hint(format!("name one of: {}", names.join(", "))))
            }
        }
    }

    fn no_model(&self, name: &str) -> Error {
        let is_meant = |node: &&Node| {
            let qualifier = node.source_name.as_ref().unwrap_or(&node.package_name);
            name == node.name || name == format!("{qualifier}.{}", node.name)
        };
        let Some(other) = self.nodes.values().chain(self.sources.values()).find(is_meant) else {
            let hint = match nearest(name, self.models().map(|node| node.name.as_str())) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "`dbt ls --resource-type model` lists the enabled models".into(),
            };
            return Error::failed(format!("the project has no model `{name}`")).hint(hint);
        };
        let (kind, hint) = match other.resource_type.as_str() {
            "snapshot" => (
                "a snapshot",
                "its history cannot be rebuilt from its SQL; name a model that reads it",
            ),
            "seed" => ("a seed", "`dbt seed --full-refresh` loads it anew"),
            "source" => ("a source", "dbt does not build it; name a model that reads it"),
            "test" => ("a test", "`dbt test` runs it"),
            "analysis" => ("an analysis", "`dbt compile` renders it"),
            _ => ("another kind of node", "`dbt ls --resource-type model` lists the models"),
        };
        Error::failed(format!("`{name}` is {kind}, not a model")).hint(hint)
    }

    /// The major and minor version of the dbt that wrote it.
    pub fn dbt_version(&self) -> Option<(u32, u32)> {
        super::dbt::major_and_minor(&self.metadata.dbt_version)
    }
}

/// The next step, if dbt's `words` say that one of our own macros is undefined.
pub fn vendor_hint(words: &str) -> Option<&'static str> {
    let before = words.split_once(" is undefined")?.0.trim_end_matches(['`', '\'']);
    vendor_hint_for(before.rsplit(['`', '\'']).next()?)
}

/// The next step, if the undefined macro `name` is one of our own.
pub fn vendor_hint_for(name: &str) -> Option<&'static str> {
    match name {
        name if name.ends_with("_hook_append_diff_in_sql") => {
            Some("`backstitch vendor hooks` writes that macro into the project")
        }
        name if name.starts_with("append_diff_") => {
            Some("`backstitch vendor` writes that macro into the project")
        }
        _ => None,
    }
}
