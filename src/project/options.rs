//! Which project a command means.

use std::path::PathBuf;

use super::dbt::Dbt;
use super::env::Env;
use super::resident::Resident;
use super::yaml::{Vars, Yaml};
use crate::error::{Error, Result};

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
    pub(super) fn cli_vars(&self) -> Result<Vars> {
        match Yaml::parse("--vars", self.vars.as_deref().unwrap_or("{}"))? {
            Yaml::Map(vars) => Ok(vars),
            _ => Err(Error::failed("--vars must be a YAML mapping")
                .hint("write it as --vars '{name: value}'")),
        }
    }

    pub fn find_dbt(&self) -> Result<Dbt> {
        Dbt::find(self.dbt.as_deref(), &self.cwd, &self.env)
    }
}
