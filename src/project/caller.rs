//! The command line and the environment of one call of dbt, and what it printed.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::dbt::{Dbt, python_in_script};
use super::env::Env;
use super::target::{Target, error_without_values};
use super::yaml::{Map, Yaml};
use crate::error::{Error, Result};
use crate::log::Log;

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

/// All that a call of dbt needs to know of its project.
pub(super) struct Caller<'p> {
    pub dbt: &'p Dbt,
    pub root: &'p Path,
    pub work_dir: PathBuf,
    pub cwd: &'p Path,
    pub env: &'p Env,
    pub target: &'p Target,
    pub cli_vars: &'p Map,
    pub fingerprint: &'p str,
    pub log: &'p dyn Log,
}

impl Caller<'_> {
    /// dbt, with any plugin in `dir`, and none of the settings from the environment that would make
    /// it read other rows than a plain run does.
    pub fn dbt_with_plugin(&self, dir: &Path) -> Command {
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

    pub fn dbt_arguments<S: AsRef<OsStr>>(
        &self,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
    ) -> Vec<OsString> {
        let mut all_vars = self.cli_vars.clone();
        all_vars.extend(vars.clone());
        let flags: [(&str, OsString); 7] = [
            ("--project-dir", self.root.into()),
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
        self.work_dir.join("logs")
    }

    pub fn run(&self, mut command: Command, arguments: Vec<OsString>) -> Result<DbtOutcome> {
        command.args(arguments);
        // Relative paths in a profile start where the user is, as they would for dbt.
        command.current_dir(self.cwd).stdin(Stdio::null());
        self.log.debug(&format!("running {command:?}"));
        let output = command.output().map_err(|cause| cannot_run(&command, &cause))?;
        Ok(self.outcome(&[output.stdout, output.stderr].concat(), output.status.success()))
    }

    pub fn outcome(&self, printed: &[u8], succeeded: bool) -> DbtOutcome {
        let untimed = |line| match str::split_once(line, "  ") {
            Some((time, rest)) if time.parse::<jiff::civil::Time>().is_ok() => rest,
            _ => line,
        };
        let printed = String::from_utf8_lossy(printed);
        let mut output = printed.lines().map(untimed).collect::<Vec<_>>().join("\n");
        if let Some(summary) = error_without_values(&output).filter(|_| !succeeded) {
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
