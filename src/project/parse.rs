//! Runs `dbt parse`, but only when something that it reads has changed.

use std::collections::BTreeSet;
use std::path::Path;

use super::Project;
use super::manifest::Manifest;
use super::yaml::{Map, Yaml};
use crate::error::Result;
use crate::hash::Hasher;

const TOP_FILES: [&str; 7] = [
    "dbt_project.yml",
    "packages.yml",
    "dependencies.yml",
    "package-lock.yml",
    "selectors.yml",
    "vars.yml",
    ".dbtignore",
];
const PARSED: [&str; 9] = ["sql", "yml", "yaml", "py", "md", "csv", "jinja", "jinja2", "j2"];
/// Seeds over this size are known by their size and time, as dbt does not read them to parse either.
const LARGEST_READ_SEED: u64 = 1 << 20;

/// Returns the manifest, and a checksum of all that it was made from.
pub(super) fn manifest(project: &Project) -> Result<(Manifest, String)> {
    let inputs = Inputs::of(project)?;
    let dir = project.work_dir();
    fs_err::create_dir_all(&dir)?;
    // Two commands at once must not read each other's manifest.
    let lock = fs_err::File::create(dir.join("parse.lock"))?;
    lock.file().lock()?;

    let (path, stamp_path) = (dir.join("manifest.json"), dir.join("parse.stamp"));
    let stamp = fs_err::read_to_string(&stamp_path).unwrap_or_default();
    let wanted = format!("{} {}", inputs.surroundings.finish(), inputs.models.finish());
    if stamp == wanted
        && let Ok(manifest) = Manifest::load(&path)
    {
        return Ok((manifest, crate::hash::of(wanted)));
    }
    fs_err::write(&stamp_path, "")?;
    project.log.info("Parsing the project with dbt");
    // dbt's partial parse is sound when models alone changed, but misses some changes to macros.
    let partial = if stamp.starts_with(&inputs.surroundings.finish()) {
        "--partial-parse"
    } else {
        "--no-partial-parse"
    };
    project
        .run_dbt(&["parse", partial, "--write-json"], &Map::new(), &dir)?
        .or_fail("dbt could not parse the project")
        .map_err(|error| error.hint("mend what dbt reports; `dbt parse` shows it again"))?;
    let manifest = Manifest::load(&path)?;
    fs_err::write(&stamp_path, &wanted)?;
    Ok((manifest, crate::hash::of(wanted)))
}

#[derive(Default)]
struct Inputs {
    /// The models' SQL files.
    models: Hasher,
    /// All else.
    surroundings: Hasher,
    env_names: BTreeSet<String>,
    /// Some call of `env_var` computes its name, so any variable may matter.
    reads_any_env: bool,
}

impl Inputs {
    fn of(project: &Project) -> Result<Self> {
        let mut inputs = Inputs::default();
        for package in [&project.file].into_iter().chain(&project.packages) {
            for path in
                TOP_FILES.iter().map(|name| package.root.join(name)).filter(|path| path.is_file())
            {
                inputs.add_file(&path, false)?;
            }
            let model_paths = package.paths("model-paths");
            let work_dir = project.work_dir();
            for dir in package.source_paths() {
                let walk = walkdir::WalkDir::new(package.root.join(&dir))
                    .follow_links(true)
                    .sort_by_file_name();
                for entry in
                    walk.into_iter().filter_entry(|entry| entry.path() != work_dir).flatten()
                {
                    let extension = entry
                        .path()
                        .extension()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .to_lowercase();
                    if entry.file_type().is_file() && PARSED.contains(&extension.as_str()) {
                        inputs.add_file(
                            entry.path(),
                            extension == "sql" && model_paths.contains(&dir),
                        )?;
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
        for (name, value) in &project.env {
            let set_by_the_shell = ["_", "OLDPWD", "SHLVL"].contains(&name.as_str());
            if name.starts_with("DBT_")
                || inputs.env_names.contains(name)
                || (inputs.reads_any_env && !set_by_the_shell)
            {
                inputs.surroundings.add(name).add(value);
            }
        }
        Ok(inputs)
    }

    fn add_file(&mut self, path: &Path, is_model: bool) -> Result<()> {
        let is_seed = path.extension().is_some_and(|extension| extension == "csv");
        let content = match is_seed.then(|| fs_err::metadata(path)).transpose()? {
            Some(seed) if seed.len() > LARGEST_READ_SEED => {
                format!("{} {:?}", seed.len(), seed.modified()?).into_bytes()
            }
            _ => fs_err::read(path)?,
        };
        let hasher = if is_model { &mut self.models } else { &mut self.surroundings };
        hasher.add(path.as_os_str().as_encoded_bytes()).add(&content);
        for after in String::from_utf8_lossy(&content).split("env_var").skip(1) {
            match literal_argument(after) {
                Some(name) => drop(self.env_names.insert(name.to_owned())),
                // `env_vars` is some other name.
                None => {
                    self.reads_any_env |=
                        !after.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                }
            }
        }
        Ok(())
    }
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
