//! The user's own dbt: finding it and its Python, and calling it.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::yaml::{Map, Yaml};
use super::{Options, Project};
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Dbt {
    /// The program itself, with links and version managers' shims followed.
    pub program: PathBuf,
}

impl Dbt {
    pub fn find(options: &Options) -> Result<Self> {
        let asked = options.dbt.as_deref().unwrap_or(Path::new("dbt"));
        // `pip install backstitch[duckdb]` puts dbt beside us, whether or not that folder is on PATH.
        let beside_us =
            std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
        let on_path = which::which_in(asked, options.env.get("PATH"), &options.cwd);
        let found = on_path.or_else(|_| which::which_in(asked, beside_us, &options.cwd)).map_err(|_| {
            Error::failed(match options.dbt {
                Some(_) => format!("there is no dbt at {}", asked.display()),
                None => "dbt is not on PATH".into(),
            })
            .hint("activate the environment that has dbt, pass --dbt PATH, or run `pip install dbt-core` with your adapter")
        })?;
        Ok(Dbt {
            program: fs_err::canonicalize(behind_shim(&found, &options.cwd).unwrap_or(found))?,
        })
    }

    fn head(&self) -> Result<String> {
        let mut head = Vec::new();
        fs_err::File::open(&self.program)?.take(4096).read_to_end(&mut head)?;
        Ok(String::from_utf8_lossy(&head).into_owned())
    }

    /// The Python that dbt runs on, which can import the user's adapter.
    pub fn python(&self) -> Result<PathBuf> {
        let beside = ["python", "python3", "python.exe", "../python.exe"]
            .map(|name| self.program.with_file_name(name));
        python_in_script(&self.head()?)
            .filter(|python| python.is_file())
            .or_else(|| beside.into_iter().find(|python| python.is_file()))
            .or_else(|| which::which("python3").ok())
            .ok_or_else(|| {
                Error::failed(format!(
                    "cannot tell which Python {} runs on",
                    self.program.display()
                ))
                .hint("pass --dbt with the `dbt` inside its virtual environment")
            })
    }

    /// Text that changes when dbt or an adapter is upgraded. Asking dbt would start Python and go online.
    pub(super) fn stamp(&self) -> String {
        let modified = self.program.metadata().and_then(|metadata| metadata.modified()).ok();
        let python = self.python().unwrap_or_default();
        let prefixes =
            [&self.program, &python].into_iter().filter_map(|path| path.ancestors().nth(2));
        let on_the_way = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0
                || name.starts_with("python3")
                || name.ends_with("-packages")
                || (name.starts_with("dbt") && name.ends_with("-info"))
        };
        let installed: Vec<_> = prefixes
            .flat_map(|prefix| {
                walkdir::WalkDir::new(prefix.join("lib"))
                    .max_depth(3)
                    .sort_by_file_name()
                    .into_iter()
                    .filter_entry(on_the_way)
            })
            .filter_map(|entry| Some(entry.ok()?.file_name().to_owned()))
            .collect();
        format!("{:?} {modified:?} {installed:?}", self.program)
    }
}

/// pyenv, asdf and mise put a stand-in on PATH, and can say what it stands for.
fn behind_shim(program: &Path, cwd: &Path) -> Option<PathBuf> {
    let home = program.parent().filter(|dir| dir.ends_with("shims"))?.parent()?;
    let manager = home.file_name()?.to_str()?.trim_start_matches('.');
    let manager = which::which(manager).unwrap_or(home.join("bin").join(manager));
    let output = Command::new(manager)
        .arg("which")
        .arg(program.file_name()?)
        .current_dir(cwd)
        .output()
        .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Installers name the interpreter on the first line or, when its path is long or has spaces, on the second.
fn python_in_script(head: &str) -> Option<PathBuf> {
    let mut lines = head.lines();
    let first = lines.next()?.strip_prefix("#!")?.trim();
    let command = match lines.next().and_then(|line| line.strip_prefix("'''exec' ")) {
        Some(second) => second.split(" \"$0\"").next()?,
        None => first.split(" -").next()?,
    };
    let python = Path::new(command.trim_matches(['"', '\'']));
    python.file_name()?.to_str()?.starts_with("python").then(|| python.to_owned())
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_interpreter_from_each_installers_script() {
        for (script, python) in [
            ("#!/opt/venv/bin/python3.11\nimport sys", Some("/opt/venv/bin/python3.11")),
            ("#!/home/a/pipx/venvs/dbt/bin/python -E\n", Some("/home/a/pipx/venvs/dbt/bin/python")),
            (
                "#!/bin/sh\n'''exec' \"/my env/bin/python\" \"$0\" \"$@\"\n",
                Some("/my env/bin/python"),
            ),
            (
                "#!/bin/sh\n'''exec' '/my env/bin/python' \"$0\" \"$@\"\n",
                Some("/my env/bin/python"),
            ),
            ("#!/usr/bin/env bash\n", None),
        ] {
            assert_eq!(python_in_script(script), python.map(PathBuf::from), "{script}");
        }
    }
}
