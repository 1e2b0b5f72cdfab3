//! Reading the project's settings in dbt's order: `.env`, `vars.yml`, the profile, and then the
//! rest of `dbt_project.yml`.

use std::path::PathBuf;

use super::settings::Settings;
use super::{ProjectFile, ProjectOptions, Target, Vars, Yaml, dotenv, profile, read_text};
use crate::error::Result;

const VARS_FILE: &str = "vars.yml";

/// Whether a dbt of this version reads `.env` and `vars.yml`. An older one must not seem to.
pub(super) fn takes_new_files(version: (u32, u32)) -> bool {
    version >= (1, 12)
}

pub(super) fn has_new_files(options: &ProjectOptions) -> bool {
    let root = ProjectFile::find(options.project_dir.as_deref(), &options.cwd, &options.env);
    dotenv::find(&options.cwd).is_some() || root.is_ok_and(|root| root.join(VARS_FILE).is_file())
}

/// Judged from what is installed. A dbt of unknown version is taken for a new one.
pub(super) fn guess_takes_new_files(options: &ProjectOptions) -> bool {
    let version = || options.find_dbt().ok()?.version();
    has_new_files(options) && version().is_none_or(takes_new_files)
}

pub(super) struct Reading {
    /// With `.env` in its environment.
    pub options: ProjectOptions,
    root: PathBuf,
    cli_vars: Vars,
    file_vars: Vars,
}

impl Reading {
    pub fn new(options: &ProjectOptions, takes_new_files: bool) -> Result<Self> {
        let mut options = options.clone();
        if let Some(path) = dotenv::find(&options.cwd).filter(|_| takes_new_files) {
            options.env = dotenv::load(&path, &options.env)?;
        }
        let root = ProjectFile::find(options.project_dir.as_deref(), &options.cwd, &options.env)?;
        let path = root.join(VARS_FILE);
        let vars_file = match takes_new_files && path.is_file() {
            true => Yaml::parse(VARS_FILE, &read_text(&path)?)?,
            false => Yaml::Null,
        };
        let file_vars = vars_file.get("vars").as_map().cloned().unwrap_or_default();
        Ok(Reading { cli_vars: options.cli_vars()?, options, root, file_vars })
    }

    pub fn target(&self) -> Result<Target> {
        let settings = Settings::new(&self.options.env, &self.cli_vars).with_dbt(&self.options);
        profile::read_target(
            &ProjectFile::outline(&self.root, &settings)?,
            &self.options,
            &settings,
        )
    }

    /// What the project's and its packages' `dbt_project.yml` see.
    pub fn settings(&self, target: Option<&Target>) -> Settings {
        let vars = self.file_vars.clone().into_iter().chain(self.cli_vars.clone()).collect();
        let settings = Settings::new(&self.options.env, &vars).with_dbt(&self.options);
        target.into_iter().fold(settings, Settings::with_target)
    }

    pub fn file(&self, target: Option<&Target>) -> Result<ProjectFile> {
        let mut file = ProjectFile::load(&self.root, &self.settings(target))?;
        // dbt refuses a project that has vars in both files.
        if let (Yaml::Map(keys), false) = (&mut file.yaml, self.file_vars.is_empty()) {
            keys.insert("vars".into(), Yaml::Map(self.file_vars.clone()));
        }
        Ok(file)
    }
}

impl ProjectOptions {
    /// The chosen target, with no call of dbt.
    pub fn target(&self) -> Result<Target> {
        Reading::new(self, guess_takes_new_files(self))?.target()
    }

    /// `dbt_project.yml` alone, for commands that need no profile and no dbt.
    pub fn project_file(&self) -> Result<ProjectFile> {
        let reading = Reading::new(self, guess_takes_new_files(self))?;
        reading.file(reading.target().ok().as_ref())
    }
}
