//! `dbt_project.yml`: where it is, and what it says.

use std::path::{Path, PathBuf};

use super::env::{Env, dbt_setting};
use super::read_text;
use super::settings::Settings;
use super::yaml::Yaml;
use crate::error::{Error, Result};

pub const NAME: &str = "dbt_project.yml";

#[derive(Debug, Clone)]
pub struct ProjectFile {
    pub root: PathBuf,
    pub name: String,
    /// The whole file. Its paths, `profile`, `quoting` and `dispatch` are rendered; the rest is as written.
    pub yaml: Yaml,
}

/// The keys that list folders of project files, with dbt's defaults.
const SOURCE_PATHS: [(&str, Option<&str>); 8] = [
    ("model-paths", Some("models")),
    ("macro-paths", Some("macros")),
    ("seed-paths", Some("seeds")),
    ("snapshot-paths", Some("snapshots")),
    ("analysis-paths", Some("analyses")),
    ("test-paths", Some("tests")),
    ("function-paths", Some("functions")),
    ("docs-paths", None),
];

impl ProjectFile {
    /// The folder that was asked for, else the nearest one at or above `cwd` that holds a project.
    pub fn find(asked: Option<&Path>, cwd: &Path, env: &Env) -> Result<PathBuf> {
        let asked = asked.or(dbt_setting(env, "PROJECT_DIR").map(Path::new));
        let holds_project = |dir: &&Path| dir.join(NAME).is_file();
        let found = match asked {
            Some(dir) => Some(cwd.join(dir)).filter(|dir| holds_project(&dir.as_path())),
            None => cwd.ancestors().find(holds_project).map(Path::to_owned),
        };
        let root = found.ok_or_else(|| {
            let place = asked.map_or(format!("{} or above it", cwd.display()), |dir| dir.display().to_string());
            Error::failed(format!("no {NAME} in {place}"))
                .hint("run this inside a dbt project, or pass --project-dir; `backstitch demo` makes one to try")
        })?;
        Ok(fs_err::canonicalize(root)?)
    }

    pub fn load(root: &Path, settings: &Settings) -> Result<Self> {
        let is_rendered = |key: &str| {
            ["name", "profile", "quoting", "dispatch"].contains(&key) || key.contains("-path")
        };
        ProjectFile::read(root, settings, is_rendered)
    }

    /// With only `profile` rendered. The other keys may read `target`, which that one leads to.
    pub(super) fn outline(root: &Path, settings: &Settings) -> Result<Self> {
        ProjectFile::read(root, settings, |key| key == "profile")
    }

    fn read(root: &Path, settings: &Settings, is_rendered: fn(&str) -> bool) -> Result<Self> {
        let Yaml::Map(mut map) = Yaml::parse(NAME, &read_text(&root.join(NAME))?)? else {
            return Err(Error::failed(format!("{NAME} holds no settings"))
                .hint("give it a `name` and a `profile`"));
        };
        for (key, value) in &mut map {
            if is_rendered(key) {
                *value = settings.render(value, &format!("{NAME}: {key}"))?;
            }
        }
        let yaml = Yaml::Map(map);
        let name = yaml.get("name").text();
        let name = name.ok_or_else(|| {
            Error::failed(format!("{NAME} has no `name`")).hint("add `name: my_project`")
        })?;
        Ok(ProjectFile { root: root.to_owned(), name, yaml })
    }

    /// The folders under a key such as `macro-paths`, relative to the root.
    pub fn paths(&self, key: &str) -> Vec<PathBuf> {
        match self.yaml.get(key) {
            Yaml::List(paths) => paths.iter().filter_map(Yaml::text).map(PathBuf::from).collect(),
            _ => SOURCE_PATHS
                .iter()
                .filter(|(known, _)| *known == key)
                .filter_map(|(_, dir)| dir.map(PathBuf::from))
                .collect(),
        }
    }

    /// Every folder that dbt parses, relative to the root.
    pub fn source_paths(&self) -> Vec<PathBuf> {
        SOURCE_PATHS.iter().flat_map(|(key, _)| self.paths(key)).collect()
    }

    /// Our own folder inside dbt's target folder.
    pub fn work_dir(&self, env: &Env) -> PathBuf {
        let target = dbt_setting(env, "TARGET_PATH")
            .map(str::to_owned)
            .or(self.yaml.get("target-path").text());
        self.root.join(target.unwrap_or("target".into())).join("backstitch")
    }

    /// The installed packages, in the order of their folders' names.
    pub fn packages(&self, settings: &Settings) -> Result<Vec<ProjectFile>> {
        let dir = self
            .root
            .join(self.yaml.get("packages-install-path").text().unwrap_or("dbt_packages".into()));
        let folders = walkdir::WalkDir::new(dir).min_depth(1).max_depth(1).sort_by_file_name();
        folders
            .into_iter()
            .filter_map(|entry| entry.ok().filter(|entry| entry.path().join(NAME).is_file()))
            .map(|entry| {
                ProjectFile::load(entry.path(), settings).map_err(|error| {
                    error.note(format!("in the package {}", entry.path().display()))
                })
            })
            .collect()
    }
}
