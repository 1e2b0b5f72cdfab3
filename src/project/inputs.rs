//! All that `dbt parse` reads, as checksums.

use std::collections::BTreeSet;
use std::path::Path;

use super::yaml::Yaml;
use super::{Manifest, Node, Project};
use crate::error::Result;
use crate::hash::Hasher;

const TOP_FILES: [&str; 8] = [
    "dbt_project.yml",
    "packages.yml",
    "dependencies.yml",
    "package-lock.yml",
    "selectors.yml",
    "vars.yml",
    "catalogs.yml",
    ".dbtignore",
];
const PARSED: [&str; 9] = ["sql", "yml", "yaml", "py", "md", "csv", "jinja", "jinja2", "j2"];
/// Seeds over this size are known by their size and time, as dbt does not read them to parse either.
const LARGEST_READ_SEED: u64 = 1 << 20;
const CLOCK_WORDS: [&str; 2] = ["modules.datetime", "run_started_at"];

#[derive(Default)]
pub(super) struct ParseInputs {
    /// The models' SQL files.
    pub models: Hasher,
    /// All else but the environment.
    pub surroundings: Hasher,
    /// dbt does not say which variables its YAML files read.
    env_of_yaml: EnvCalls,
    env_of_code: EnvCalls,
    mentions_clock: bool,
}

/// The calls of `env_var` in some files' text.
#[derive(Default)]
struct EnvCalls {
    names: BTreeSet<String>,
    /// Some call computes its name, so any variable may matter.
    computes_a_name: bool,
}

impl EnvCalls {
    fn add(&mut self, text: &str) {
        for after in text.split("env_var").skip(1) {
            match literal_argument(after) {
                Some(name) => drop(self.names.insert(name.to_owned())),
                // `env_vars` is some other name.
                None => {
                    self.computes_a_name |=
                        !after.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                }
            }
        }
    }

    fn may_read(&self, name: &str) -> bool {
        let is_set_by_the_shell = ["_", "OLDPWD", "SHLVL"].contains(&name);
        self.names.contains(name) || (self.computes_a_name && !is_set_by_the_shell)
    }
}

impl ParseInputs {
    pub fn of(project: &Project) -> Result<Self> {
        let mut inputs = ParseInputs::default();
        let work_dir = project.work_dir();
        for package in [&project.file].into_iter().chain(&project.packages) {
            let top_files = TOP_FILES.iter().map(|name| package.root.join(name));
            for path in top_files.filter(|path| path.is_file()) {
                let text = inputs.add_file(&path, false)?;
                inputs.env_of_yaml.add(&text);
            }
            let model_paths = package.paths("model-paths");
            for dir in package.source_paths() {
                let walk = walkdir::WalkDir::new(package.root.join(&dir))
                    .follow_links(true)
                    .sort_by_file_name();
                for entry in
                    walk.into_iter().filter_entry(|entry| entry.path() != work_dir).flatten()
                {
                    let extension = entry.path().extension().unwrap_or_default();
                    let extension = extension.to_string_lossy().to_lowercase();
                    if entry.file_type().is_file() && PARSED.contains(&extension.as_str()) {
                        let is_model = extension == "sql" && model_paths.contains(&dir);
                        let text = inputs.add_file(entry.path(), is_model)?;
                        inputs.env_of_code.add(&text);
                    }
                }
            }
        }
        let target = &project.target;
        inputs.surroundings.add(&target.profile).add(&target.name).add(target.config.to_string());
        inputs
            .surroundings
            .add(Yaml::Map(project.cli_vars.clone()).to_string())
            .add(project.dbt.stamp());
        Ok(inputs)
    }

    /// Returns the file's text.
    fn add_file(&mut self, path: &Path, is_model: bool) -> Result<String> {
        let is_seed = path.extension().is_some_and(|extension| extension == "csv");
        let content = match is_seed.then(|| fs_err::metadata(path)).transpose()? {
            Some(seed) if seed.len() > LARGEST_READ_SEED => {
                format!("{} {:?}", seed.len(), seed.modified()?).into_bytes()
            }
            _ => fs_err::read(path)?,
        };
        let hasher = if is_model { &mut self.models } else { &mut self.surroundings };
        hasher.add(path.as_os_str().as_encoded_bytes()).add(&content);
        let text = String::from_utf8_lossy(&content).into_owned();
        self.mentions_clock |= mentions_clock(&text);
        Ok(text)
    }

    /// A checksum of the variables that matter. `read` names those that dbt says it read, if it does.
    pub fn env(&self, project: &Project, read: Option<&BTreeSet<String>>) -> String {
        let mut hasher = Hasher::default();
        for (name, value) in &project.env {
            let is_read = read.map_or(self.env_of_code.may_read(name), |read| read.contains(name));
            if is_read || name.starts_with("DBT_") || self.env_of_yaml.may_read(name) {
                hasher.add(name).add(value);
            }
        }
        hasher.finish()
    }

    /// Whether a first day or a table's name in `manifest` may have been worked out from the clock.
    pub fn reach_the_clock(&self, project: &Project, manifest: &Manifest) -> bool {
        let files = [&project.file].into_iter().chain(&project.packages);
        let mut given: String = files.map(|file| file.yaml.get("vars").to_string()).collect();
        given += &Yaml::Map(project.cli_vars.clone()).to_string();
        let is_computed = |node: &Node, key: &str| {
            let Some(value) = node.setting(key).as_str() else { return false };
            let value = if key == "alias" { value } else { value.get(..10).unwrap_or(value) };
            // For a `config()` call, dbt's `unrendered_config` holds the result too.
            let is_in_call = node.raw_code.split("config(").skip(1).any(|call| call.contains(key));
            let written = match is_in_call {
                true => node.raw_code.clone(),
                false => node.json()["unrendered_config"][key].to_string(),
            };
            !written.contains(value)
                && !given.contains(value)
                && (key != "alias" || mentions_clock(&written))
        };
        self.mentions_clock
            && (manifest.models()).any(|node| {
                ["begin", "start_date", "alias"].iter().any(|key| is_computed(node, key))
            })
    }
}

fn mentions_clock(text: &str) -> bool {
    CLOCK_WORDS.iter().any(|word| text.contains(word))
}

/// The `NAME` of `('NAME')` or `("NAME", …`, however YAML has escaped the quotes.
fn literal_argument(call: &str) -> Option<&str> {
    const QUOTES: [char; 3] = ['\'', '"', '\\'];
    let quoted = call
        .trim_start()
        .strip_prefix('(')?
        .trim_start()
        .strip_prefix(QUOTES)?
        .trim_start_matches(QUOTES);
    let (name, rest) = quoted.split_once(QUOTES)?;
    rest.trim_start_matches(QUOTES).trim_start().starts_with([',', ')']).then_some(name)
}
