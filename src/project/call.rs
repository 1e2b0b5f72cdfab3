//! Calling the user's dbt on this project.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::dbt::python_in_script;
use super::resident::{Call, CallKind};
use super::yaml::{Map, Yaml};
use super::{Project, profile};
use crate::error::{Error, Result};

/// What a dbt command did.
pub struct DbtOutcome {
    pub succeeded: bool,
    /// What it printed, without colours or the times at the start of lines.
    pub output: String,
    /// The environment variables that a parse read, if dbt said.
    pub env_names: Option<BTreeSet<String>>,
}

impl DbtOutcome {
    /// An error with dbt's own words, unless it succeeded.
    pub fn or_fail(self, message: impl Into<String>) -> Result<Self> {
        if self.succeeded {
            return Ok(self);
        }
        let lines: Vec<&str> = self.output.lines().filter(|line| !line.trim().is_empty()).collect();
        let is_summary = |line: &&str| {
            line.contains("Encountered an error") || line.starts_with("Completed with")
        };
        let start =
            lines.iter().position(is_summary).map_or(lines.len().saturating_sub(12), |at| at + 1);
        let words: Vec<&str> = lines[start..].iter().copied().take(30).collect();
        Err(Error::failed(message).note(words.join("\n")))
    }
}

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
        self.run(Command::new(program), self.dbt_arguments(arguments, vars, target_dir))
    }

    pub(super) fn call_dbt<S: AsRef<OsStr>>(
        &self,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
        kind: CallKind,
    ) -> Result<DbtOutcome> {
        let call = Call { arguments: self.dbt_arguments(arguments, vars, target_dir), kind };
        match self.resident.run(self, &call)? {
            Some(outcome) => Ok(outcome),
            None => self.run(self.dbt_with_plugin(target_dir), call.arguments),
        }
    }

    /// dbt, with any plugin in `dir`, and none of the settings from the environment that would make
    /// it read other rows than a plain run does.
    pub(super) fn dbt_with_plugin(&self, dir: &Path) -> Command {
        // pipx's scripts tell Python to ignore the environment.
        let script = self.dbt.head().unwrap_or_default();
        let is_isolated = script.lines().take(2).any(|line| line.contains(" -E"));
        let mut command = Command::new(&self.dbt.program);
        if let Some(python) = python_in_script(&script).filter(|_| is_isolated) {
            command = Command::new(python);
            command.arg(&self.dbt.program);
        }
        let inherited = self.env.get("PYTHONPATH").filter(|_| !is_isolated);
        let paths = [dir.to_owned()]
            .into_iter()
            .chain(inherited.into_iter().flat_map(std::env::split_paths));
        command.env("PYTHONPATH", std::env::join_paths(paths).unwrap_or_default());
        for name in ["FULL_REFRESH", "EMPTY", "SAMPLE", "DEFER", "FAVOR_STATE"] {
            for name in [format!("DBT_{name}"), format!("DBT_ENGINE_{name}")] {
                // Were it only removed, dbt would take it from `.env`.
                match self.env.contains_key(&name) && std::env::var_os(&name).is_none() {
                    true => command.env(name, ""),
                    false => command.env_remove(name),
                };
            }
        }
        command
    }

    pub(super) fn dbt_arguments<S: AsRef<OsStr>>(
        &self,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
    ) -> Vec<OsString> {
        let mut all_vars = self.cli_vars.clone();
        all_vars.extend(vars.clone());
        let flags: [(&str, OsString); 7] = [
            ("--project-dir", (&self.file.root).into()),
            ("--profiles-dir", (&self.target.profiles_dir).into()),
            ("--profile", (&self.target.profile).into()),
            ("--target", (&self.target.name).into()),
            ("--target-path", target_dir.into()),
            ("--log-path", self.log_dir().into()),
            ("--vars", Yaml::Map(all_vars).to_string().into()),
        ];
        let flags = flags.into_iter().flat_map(|(flag, value)| [flag.into(), value]);
        arguments
            .iter()
            .map(OsString::from)
            .chain(["--no-use-colors".into()])
            .chain(flags)
            .collect()
    }

    fn log_dir(&self) -> PathBuf {
        self.work_dir().join("logs")
    }

    fn run(&self, mut command: Command, arguments: Vec<OsString>) -> Result<DbtOutcome> {
        command.args(arguments);
        // Relative paths in a profile start where the user is, as they would for dbt.
        command.current_dir(&self.cwd).stdin(Stdio::null());
        self.log.debug(&format!("running {command:?}"));
        let output = command.output().map_err(|cause| cannot_run(&command, &cause))?;
        Ok(self.outcome(&[output.stdout, output.stderr].concat(), output.status.success()))
    }

    pub(super) fn outcome(&self, printed: &[u8], succeeded: bool) -> DbtOutcome {
        let untimed = |line| match str::split_once(line, "  ") {
            Some((time, rest)) if time.parse::<jiff::civil::Time>().is_ok() => rest,
            _ => line,
        };
        let printed = String::from_utf8_lossy(printed);
        let mut output = printed.lines().map(untimed).collect::<Vec<_>>().join("\n");
        if let Some(summary) = profile::error_without_values(&output).filter(|_| !succeeded) {
            output = summary;
            // dbt's log quotes the profile too.
            drop(fs_err::remove_dir_all(self.log_dir()));
        }
        self.log.debug(&output);
        DbtOutcome { succeeded, output, env_names: None }
    }
}

pub(super) fn cannot_run(command: &Command, cause: &std::io::Error) -> Error {
    Error::failed(format!("cannot run {}: {cause}", command.get_program().display()))
        .hint("pass --dbt with a dbt that works")
}
