//! A project that has been read, and its vars.

use std::path::PathBuf;
use std::sync::Arc;

use super::dbt::Dbt;
use super::env::Env;
use super::file::ProjectFile;
use super::manifest::Manifest;
use super::node::Node;
use super::resident::Resident;
use super::settings::Settings;
use super::target::Target;
use super::yaml::{Vars, Yaml};
use crate::error::Result;
use crate::log::Log;
use crate::window::Zone;

#[derive(Clone)]
pub struct Project {
    pub file: ProjectFile,
    pub packages: Vec<ProjectFile>,
    pub target: Target,
    pub cli_vars: Vars,
    pub dbt: Dbt,
    pub resident: Resident,
    pub cwd: PathBuf,
    pub env: Env,
    pub manifest: Arc<Manifest>,
    /// A checksum of all that `dbt parse` reads, for caches on this machine.
    pub fingerprint: String,
    pub log: Arc<dyn Log>,
}

impl Project {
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
