//! Calling the user's dbt on this project.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::Project;
use super::caller::{Caller, DbtOutcome};
use super::resident::{Call, CallKind};
use super::yaml::Map;
use crate::error::Result;

impl Project {
    /// A target folder for one call of dbt, with the last parse in it so that dbt need not repeat that.
    pub fn scratch_target(&self) -> Result<tempfile::TempDir> {
        const PARSE: &str = "partial_parse.msgpack";
        let dir = tempfile::Builder::new().prefix("run").tempdir_in(self.work_dir())?;
        let _ = fs_err::copy(self.work_dir().join(PARSE), dir.path().join(PARSE));
        Ok(dir)
    }

    /// Runs dbt on this project, profile and target, with `vars` laid over the user's `--vars`.
    /// Artifacts go to `target_dir`. An open DuckDB file must be closed first: see `Warehouse::with_connections_closed`.
    pub fn run_dbt<S: AsRef<OsStr>>(
        &self,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
    ) -> Result<DbtOutcome> {
        let kind =
            CallKind::Other { target_dir, has_plugin: false, has_own_vars: !vars.is_empty() };
        self.call_dbt(arguments, vars, target_dir, kind)
    }

    /// As `run_dbt`, with the plugin `dbt_backstitch` in `target_dir`.
    pub fn run_dbt_with_plugin(
        &self,
        arguments: &[&str],
        vars: &Map,
        target_dir: &Path,
    ) -> Result<DbtOutcome> {
        let kind = CallKind::Other { target_dir, has_plugin: true, has_own_vars: !vars.is_empty() };
        self.call_dbt(arguments, vars, target_dir, kind)
    }

    /// As `run_dbt`, in a new process of a program that takes dbt's flags after `arguments`.
    pub fn run_like_dbt<S: AsRef<OsStr>>(
        &self,
        program: &Path,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
    ) -> Result<DbtOutcome> {
        let caller = self.caller();
        caller.run(Command::new(program), caller.dbt_arguments(arguments, vars, target_dir))
    }

    pub(super) fn call_dbt<S: AsRef<OsStr>>(
        &self,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
        kind: CallKind,
    ) -> Result<DbtOutcome> {
        let caller = self.caller();
        let call = Call { arguments: caller.dbt_arguments(arguments, vars, target_dir), kind };
        match self.resident.run(&caller, &call)? {
            Some(outcome) => Ok(outcome),
            None => caller.run(caller.dbt_with_plugin(target_dir), call.arguments),
        }
    }

    pub(super) fn caller(&self) -> Caller<'_> {
        Caller {
            dbt: &self.dbt,
            root: &self.file.root,
            work_dir: self.work_dir(),
            cwd: &self.cwd,
            env: &self.env,
            target: &self.target,
            cli_vars: &self.cli_vars,
            fingerprint: &self.fingerprint,
            log: self.log.as_ref(),
        }
    }
}
