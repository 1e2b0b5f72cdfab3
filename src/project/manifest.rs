//! dbt's `manifest.json`. Keys come and go between versions, so every field has a default.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::node::{DependsOn, Node, nodes_with_json};
use crate::error::{Error, Result, nearest};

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
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub dbt_schema_version: String,
    pub dbt_version: String,
    pub project_name: Option<String>,
    pub adapter_type: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Macro {
    pub unique_id: String,
    pub name: String,
    pub package_name: String,
    pub original_file_path: String,
    pub macro_sql: String,
    pub depends_on: DependsOn,
}

impl Manifest {
    pub fn load(path: &Path) -> Result<Self> {
        serde_json::from_str(&super::read_text(path)?).map_err(|cause| {
            Error::failed(format!("{} is not a dbt manifest", path.display()))
                .note(cause.to_string())
                .hint("`dbt parse` writes a new one")
        })
    }

    /// The 12 of `…/manifest/v12.json`.
    pub fn version(&self) -> Option<u32> {
        self.metadata.dbt_schema_version.rsplit_once("/v")?.1.trim_end_matches(".json").parse().ok()
    }

    /// A node or a source, by its unique id.
    pub fn get(&self, id: &str) -> Option<&Node> {
        self.nodes.get(id).or_else(|| self.sources.get(id))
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
            [] => Err(Error::failed(format!("the project has no model `{name}`")).hint(
                match nearest(name, self.models().map(|node| node.name.as_str())) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "`dbt ls --resource-type model` lists the enabled models".into(),
                },
            )),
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
}
