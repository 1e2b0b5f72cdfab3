//! The user's dbt project: its settings, its target and its manifest.

mod call;
pub mod dbt;
mod dotenv;
pub mod file;
mod inputs;
pub mod manifest;
mod node;
mod parse;
pub mod profile;
mod reading;
mod resident;
mod run_results;
pub mod settings;
pub mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::call::DbtOutcome;
pub use self::file::ProjectFile;
pub use self::manifest::Manifest;
pub use self::node::Node;
pub use self::profile::Target;
use self::reading::Reading;
pub use self::resident::Resident;
pub use self::run_results::RunResults;
pub use self::settings::Env;
use self::settings::Settings;
pub use self::yaml::Yaml;
use crate::error::{Error, Result};
use crate::log::Log;
use crate::window::Zone;

/// Vars by name.
pub type Vars = yaml::Map;

/// The flags that say which project is meant, and the surroundings that dbt would consult.
#[derive(Clone, Default)]
pub struct ProjectOptions {
    pub project_dir: Option<PathBuf>,
    pub profiles_dir: Option<PathBuf>,
    pub profile: Option<String>,
    pub target: Option<String>,
    pub vars: Option<String>,
    pub dbt: Option<PathBuf>,
    pub cwd: PathBuf,
    pub env: Env,
    pub resident: Resident,
}

impl ProjectOptions {
    fn cli_vars(&self) -> Result<Vars> {
        match Yaml::parse("--vars", self.vars.as_deref().unwrap_or("{}"))? {
            Yaml::Map(vars) => Ok(vars),
            _ => Err(Error::failed("--vars must be a YAML mapping")
                .hint("write it as --vars '{name: value}'")),
        }
    }

    /// The chosen target, with no call of dbt.
    pub fn target(&self) -> Result<Target> {
        Reading::new(self, reading::guess_takes_new_files(self))?.target()
    }

    /// `dbt_project.yml` alone, for commands that need no profile and no dbt.
    pub fn project_file(&self) -> Result<ProjectFile> {
        let reading = Reading::new(self, reading::guess_takes_new_files(self))?;
        reading.file(reading.target().ok().as_ref())
    }
}

#[derive(Clone)]
pub struct Project {
    pub file: ProjectFile,
    pub packages: Vec<ProjectFile>,
    pub target: Target,
    pub cli_vars: Vars,
    pub dbt: dbt::Dbt,
    pub resident: Resident,
    pub cwd: PathBuf,
    pub env: Env,
    pub manifest: Arc<Manifest>,
    /// A checksum of all that `dbt parse` reads, for caches on this machine.
    pub fingerprint: String,
    pub log: Arc<dyn Log>,
}

impl Project {
    /// Reads the project, running `dbt parse` if the manifest is stale.
    pub fn load(options: &ProjectOptions, log: Arc<dyn Log>) -> Result<Self> {
        let guess = reading::guess_takes_new_files(options);
        let project = Project::read(&Reading::new(options, guess)?, log.clone())?;
        // Behind a wrapper, dbt's version is known only once it has parsed.
        let takes = project.manifest.dbt_version().map_or(guess, reading::takes_new_files);
        if takes != guess && reading::has_new_files(options) {
            return Project::read(&Reading::new(options, takes)?, log);
        }
        Ok(project)
    }

    fn read(reading: &Reading, log: Arc<dyn Log>) -> Result<Self> {
        let options = &reading.options;
        log.hide(profile::env_secrets(&options.env));
        let target = reading.target()?;
        log.hide(target.secrets(&options.env));
        let file = reading.file(Some(&target))?;
        let mut project = Project {
            packages: file.packages(&reading.settings(Some(&target)))?,
            dbt: dbt::Dbt::find(options)?,
            resident: options.resident.clone(),
            cwd: options.cwd.clone(),
            env: options.env.clone(),
            manifest: Arc::default(),
            fingerprint: String::new(),
            cli_vars: options.cli_vars()?,
            file,
            target,
            log,
        };
        parse::load_manifest(&mut project)?;
        Ok(project)
    }

    /// dbt 2 has its own keys in a profile, and brings no Python adapter.
    pub fn is_dbt_2(&self) -> bool {
        self.manifest.dbt_version().is_some_and(|(major, _)| major >= 2)
    }

    /// `target/backstitch/`
    pub fn work_dir(&self) -> PathBuf {
        self.file.work_dir(&self.env)
    }

    /// The var that a node of `package` sees, as written: a string may still hold Jinja.
    pub fn var(&self, package: &str, name: &str) -> Option<&Yaml> {
        let own = self.packages.iter().find(|file| file.name == package);
        let scopes = [&self.file].into_iter().chain(own).flat_map(|file| {
            let vars = file.yaml.get("vars");
            [vars.get(package), vars]
        });
        [&self.cli_vars]
            .into_iter()
            .chain(scopes.filter_map(Yaml::as_map))
            .find_map(|vars| vars.get(name))
    }

    /// A var as text, with any `env_var` call in it rendered.
    pub fn var_text(&self, package: &str, name: &str) -> Result<Option<String>> {
        let Some(value) = self.var(package, name) else { return Ok(None) };
        let settings = Settings::new(&self.env, &self.cli_vars).with_target(&self.target);
        Ok(settings.render(value, &format!("the var {name}"))?.text())
    }

    /// The zone whose midnights cut this model's days.
    pub fn zone(&self, model: &Node) -> Result<Zone> {
        let name = match model.setting("meta")["append_diff"]["timezone"].as_str() {
            Some(name) => Some(name.to_owned()),
            None => self.var_text(&model.package_name, "append_diff_timezone")?,
        };
        name.map_or(Ok(Zone::utc()), |name| name.parse())
    }
}

/// A setting that dbt takes from the environment, under its new name or its old one.
fn dbt_setting<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    let set = |prefix| env.get(&format!("{prefix}{name}")).filter(|value| !value.is_empty());
    set("DBT_ENGINE_").or(set("DBT_")).map(String::as_str)
}

/// A user's text file, which dbt too reads as UTF-8.
pub fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(fs_err::read(path)?).map_err(|_| {
        Error::failed(format!("{} is not UTF-8", path.display())).hint("save it as UTF-8")
    })?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}
