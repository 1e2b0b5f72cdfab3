//! Reading a project: its settings, and then its manifest.

use std::sync::Arc;

use super::loaded::Project;
use super::options::ProjectOptions;
use super::parse;
use super::reading::{self, Reading};
use super::target::env_secrets;
use crate::error::Result;
use crate::log::Log;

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
        log.hide(env_secrets(&options.env));
        let target = reading.target()?;
        log.hide(target.secrets(&options.env));
        let file = reading.file(Some(&target))?;
        let mut project = Project {
            packages: file.packages(&reading.settings(Some(&target)))?,
            dbt: options.find_dbt()?,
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
}
