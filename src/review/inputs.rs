//! What a model's SQL depends on besides the manifest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stamp::env_names;
use crate::hash;
use crate::project::{Project, Yaml};

/// What a model's SQL depends on besides the manifest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RenderInputs {
    /// Each project's `vars:`, by its name, as YAML.
    pub project_vars: BTreeMap<String, String>,
    /// `--vars`, as YAML.
    pub cli_vars: String,
    /// A checksum of each environment variable that the code names.
    pub env: BTreeMap<String, String>,
}

impl RenderInputs {
    pub fn of(project: &Project) -> Self {
        let files = [&project.file].into_iter().chain(&project.packages);
        let project_vars: BTreeMap<_, _> =
            files.map(|file| (file.name.clone(), file.yaml.get("vars").to_string())).collect();
        let manifest = &project.manifest;
        let nodes = manifest.nodes.values().chain(manifest.function_nodes().values());
        let code = nodes
            .flat_map(|node| node.hooks().map(|(_, sql)| sql).chain([node.raw_code.as_str()]))
            .chain(manifest.macros.values().map(|found| found.macro_sql.as_str()))
            .chain(project_vars.values().map(String::as_str));
        let env = code
            .flat_map(env_names)
            .map(|name| (name.to_owned(), project.env.get(name).map(hash::of).unwrap_or_default()));
        let cli_vars = Yaml::Map(project.cli_vars.clone()).to_string();
        RenderInputs { env: env.collect(), project_vars, cli_vars }
    }
}
