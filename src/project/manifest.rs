//! dbt's `manifest.json`. Keys come and go between versions, so every field has a default.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use crate::error::{Error, Result, nearest};
use crate::sql::{Relation, scan};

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

/// A model, seed, snapshot, test, analysis or source.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default)]
pub struct Node {
    pub unique_id: String,
    pub resource_type: String,
    pub package_name: String,
    pub name: String,
    pub original_file_path: String,
    /// The YAML file that describes it, as `package://path`.
    pub patch_path: Option<String>,
    pub fqn: Vec<String>,
    pub tags: Vec<String>,
    pub database: Option<String>,
    pub schema: String,
    /// The table's name: a model's `alias`, a source's `identifier`.
    #[serde(alias = "identifier")]
    pub alias: String,
    pub relation_name: Option<String>,
    pub source_name: Option<String>,
    pub language: Option<String>,
    pub raw_code: String,
    pub version: Json,
    pub latest_version: Json,
    pub config: Map<String, Json>,
    pub depends_on: DependsOn,
    /// The node as dbt wrote it. Kept as text, which is a tenth of the size.
    #[serde(skip)]
    raw: Box<str>,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default)]
pub struct DependsOn {
    pub nodes: Vec<String>,
    pub macros: Vec<String>,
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

fn nodes_with_json<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<IndexMap<String, Node>, D::Error> {
    let read = |(id, raw): (String, &RawValue)| {
        let node: Node = serde_json::from_str(raw.get()).map_err(serde::de::Error::custom)?;
        Ok((id, Node { raw: raw.get().into(), ..node }))
    };
    IndexMap::<String, &RawValue>::deserialize(deserializer)?.into_iter().map(read).collect()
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

impl Node {
    /// The name, with the version if it has one: `orders` or `orders.v2`.
    pub fn label(&self) -> String {
        match &self.version {
            Json::Null => self.name.clone(),
            Json::String(version) => format!("{}.v{version}", self.name),
            version => format!("{}.v{version}", self.name),
        }
    }

    /// The selector that makes dbt pick this model alone.
    pub fn selector(&self) -> String {
        // An fqn also matches a folder of the same name, and a path may hold spaces.
        let file =
            Path::new(&self.original_file_path).file_name().unwrap_or_default().to_string_lossy();
        let fqn = self.fqn.join(".").replace([' ', ','], "?");
        format!("fqn:{fqn},file:{}", file.replace([' ', ','], "?"))
    }

    /// Every key that dbt wrote, parsed anew on each call.
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.raw).unwrap_or_default()
    }

    /// A key of the resolved config, or null.
    pub fn setting(&self, key: &str) -> &Json {
        self.config.get(key).unwrap_or(&Json::Null)
    }

    pub fn materialized(&self) -> &str {
        self.setting("materialized").as_str().unwrap_or_default()
    }

    /// Where the node is built. Names that dbt does not quote fold to lower case, as the engine folds them.
    pub fn relation(&self) -> Relation {
        let quoted: Vec<String> = scan::code(self.relation_name.as_deref().unwrap_or_default())
            .filter(|token| token.kind == scan::Kind::Quoted)
            .filter_map(|token| token.name())
            .collect();
        let stored = |name: &String| {
            let is_bare =
                name.chars().all(|c| c.is_alphanumeric() || c == '_') && !quoted.contains(name);
            if is_bare && self.relation_name.is_some() {
                name.to_ascii_lowercase()
            } else {
                name.clone()
            }
        };
        Relation {
            database: self.database.as_ref().map(stored),
            schema: stored(&self.schema),
            name: stored(&self.alias),
        }
    }
}
