//! The user's own dbt: finding it and its Python.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Env;
use crate::error::{Error, Result};

/// Names the environment that has the dbt adapter. `--python` sets it too.
pub const PYTHON_VARIABLE: &str = "BACKSTITCH_PYTHON";

#[derive(Debug, Clone)]
pub struct Dbt {
    /// The program itself, with links and version managers' shims followed.
    pub program: PathBuf,
}

impl Dbt {
    pub(super) fn find(named: Option<&Path>, cwd: &Path, env: &Env) -> Result<Self> {
        let asked = named.unwrap_or(Path::new("dbt"));
        // `pip install backstitch[duckdb]` puts dbt beside us, whether or not that folder is on PATH.
        let beside_us =
            std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
        let on_path = which::which_in(asked, env.get("PATH"), cwd);
        let found = on_path.or_else(|_| which::which_in(asked, beside_us, cwd)).map_err(|_| {
            Error::failed(match named {
                Some(_) => format!("there is no dbt at {}", asked.display()),
                None => "dbt is not on PATH".into(),
            })
            .hint("activate the environment that has dbt, pass --dbt PATH, or run `pip install dbt-core` with your adapter")
        })?;
        Ok(Dbt { program: fs_err::canonicalize(behind_shim(&found, cwd).unwrap_or(found))? })
    }

    pub(super) fn head(&self) -> Result<String> {
        let mut head = Vec::new();
        fs_err::File::open(&self.program)?.take(4096).read_to_end(&mut head)?;
        Ok(String::from_utf8_lossy(&head).into_owned())
    }

    /// The Python that can import the user's adapter: the one that they have named, else dbt's own.
    pub fn adapter_python(&self, env: &Env) -> Result<PathBuf> {
        let Some(named) = env.get(PYTHON_VARIABLE).filter(|path| !path.is_empty()) else {
            return self.own_python();
        };
        let places = ["bin/python", "Scripts/python.exe", "python.exe"];
        let in_folder = places.map(|place| Path::new(named).join(place));
        // Its links are not followed, as they lead out of a virtual environment.
        (in_folder.into_iter().find(|python| python.is_file()))
            .or_else(|| which::which(named).ok())
            .ok_or_else(|| {
                Error::failed(format!("there is no Python at {named}")).hint(format!(
                    "give --python or {PYTHON_VARIABLE} a virtual environment, or the `python` in one"
                ))
            })
    }

    /// The Python that can import dbt-core 1.x. dbt 2 is not that, so there it is the adapter's.
    pub fn core_python(&self, env: &Env) -> Result<PathBuf> {
        match self.version() {
            Some((1, _)) => self.own_python(),
            _ => self.adapter_python(env),
        }
    }

    /// Whether the adapter's Python has dbt-core and the adapter of this `type`.
    pub fn has_adapter(&self, env: &Env, adapter: &str) -> bool {
        let look = "import sys, importlib.metadata as installed; \
                    installed.version('dbt-core'); installed.version('dbt-' + sys.argv[1])";
        self.adapter_python(env).is_ok_and(|python| {
            let output = Command::new(python).args(["-c", look, adapter]).output();
            output.is_ok_and(|output| output.status.success())
        })
    }

    fn own_python(&self) -> Result<PathBuf> {
        let beside = ["python", "python3", "python.exe", "../python.exe"]
            .map(|name| self.program.with_file_name(name));
        python_in_script(&self.head()?)
            .filter(|python| python.is_file())
            .or_else(|| beside.into_iter().find(|python| python.is_file()))
            .or_else(|| which::which("python3").ok())
            .ok_or_else(|| {
                Error::failed(format!("there is no Python beside {}", self.program.display()))
                    .hint("pass --python with an environment that has your dbt adapter")
            })
    }

    /// Text that changes when dbt or an adapter is upgraded. Asking dbt would start Python and go online.
    pub(super) fn stamp(&self) -> String {
        let modified = self.program.metadata().and_then(|metadata| metadata.modified()).ok();
        format!("{:?} {modified:?} {:?}", self.program, self.installed())
    }

    /// The major and minor version of dbt-core. None for a wrapper, or a dbt that is not Python.
    pub(super) fn version(&self) -> Option<(u32, u32)> {
        let installed = self.installed();
        installed.iter().find_map(|name| major_and_minor(name.to_str()?.strip_prefix("dbt_core-")?))
    }

    /// The folders that say which of dbt's packages are installed, and those above them.
    fn installed(&self) -> Vec<OsString> {
        let python = self.own_python().unwrap_or_default();
        let prefixes =
            [&self.program, &python].into_iter().filter_map(|path| path.ancestors().nth(2));
        let on_the_way = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0
                || name.starts_with("python3")
                || name.ends_with("-packages")
                || (name.starts_with("dbt") && name.ends_with("-info"))
        };
        prefixes
            .flat_map(|prefix| {
                walkdir::WalkDir::new(prefix.join("lib"))
                    .max_depth(3)
                    .sort_by_file_name()
                    .into_iter()
                    .filter_entry(on_the_way)
            })
            .filter_map(|entry| Some(entry.ok()?.file_name().to_owned()))
            .collect()
    }
}

pub(super) fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut parts = version.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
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
pub(super) fn python_in_script(head: &str) -> Option<PathBuf> {
    let mut lines = head.lines();
    let first = lines.next()?.strip_prefix("#!")?.trim();
    let command = match lines.next().and_then(|line| line.strip_prefix("'''exec' ")) {
        Some(second) => second.split(" \"$0\"").next()?,
        None => first.split(" -").next()?,
    };
    let python = Path::new(command.trim_matches(['"', '\'']));
    python.file_name()?.to_str()?.starts_with("python").then(|| python.to_owned())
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
