//! Calling the user's dbt on this project.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use super::Project;
use super::dbt::python_in_script;
use super::yaml::{Map, Yaml};
use crate::error::{Error, Result};

/// What a dbt command did.
pub struct Outcome {
    pub succeeded: bool,
    /// What it printed, without colours or the times at the start of lines.
    pub output: String,
}

impl Outcome {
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
    /// Artifacts go to `target_dir`. An open DuckDB file must be lent first: see `Warehouse::lend`.
    pub fn run_dbt<S: AsRef<OsStr>>(
        &self,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
    ) -> Result<Outcome> {
        self.run_like_dbt(&self.dbt.program, arguments, vars, target_dir)
    }

    /// As `run_dbt`, for another program that takes dbt's flags after `arguments`.
    pub fn run_like_dbt<S: AsRef<OsStr>>(
        &self,
        program: &Path,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
    ) -> Result<Outcome> {
        self.run(Command::new(program), arguments, vars, target_dir)
    }

    /// As `run_dbt`, with the Python modules in `dir` on dbt's path, and none of the settings
    /// from the environment that would make it read other rows than a plain run does.
    pub fn run_dbt_with_plugin(
        &self,
        arguments: &[&str],
        vars: &Map,
        dir: &Path,
    ) -> Result<Outcome> {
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
            command.env_remove(format!("DBT_{name}")).env_remove(format!("DBT_ENGINE_{name}"));
        }
        self.run(command, arguments, vars, dir)
    }

    fn run<S: AsRef<OsStr>>(
        &self,
        mut command: Command,
        arguments: &[S],
        vars: &Map,
        target_dir: &Path,
    ) -> Result<Outcome> {
        let mut all_vars = self.cli_vars.clone();
        all_vars.extend(vars.clone());
        command.args(arguments).arg("--no-use-colors");
        command
            .arg("--project-dir")
            .arg(&self.file.root)
            .arg("--profiles-dir")
            .arg(&self.target.profiles_dir);
        command.args(["--profile", &self.target.profile, "--target", &self.target.name]);
        command
            .arg("--target-path")
            .arg(target_dir)
            .arg("--log-path")
            .arg(self.work_dir().join("logs"));
        command.args(["--vars", &Yaml::Map(all_vars).to_string()]);
        // Relative paths in a profile start where the user is, as they would for dbt.
        command.current_dir(&self.cwd).stdin(Stdio::null());
        self.log.debug(&format!("running {command:?}"));
        let output = command.output().map_err(|cause| {
            Error::failed(format!("cannot run {}: {cause}", command.get_program().display()))
                .hint("pass --dbt with a dbt that works")
        })?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let untimed = |line| match str::split_once(line, "  ") {
            Some((time, rest)) if time.parse::<jiff::civil::Time>().is_ok() => rest,
            _ => line,
        };
        let text = text.lines().map(untimed).collect::<Vec<_>>().join("\n");
        self.log.debug(&text);
        Ok(Outcome { succeeded: output.status.success(), output: text })
    }
}
