//! `dbt parse`, in a process that then stays for one `dbt compile`. A cold run so starts dbt once.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::call::cannot_run;
use super::{DbtOutcome, Project, Vars};
use crate::error::Result;

const PLUGIN: &str = include_str!("dbt_backstitch_parse.py");
/// Well short of the time after which the plugin leaves.
const LONGEST_WAIT: Duration = Duration::from_secs(100);

#[derive(Debug)]
pub(super) struct Standby {
    child: Child,
    /// All that the process prints.
    output: File,
    since: Instant,
}

pub(super) struct Parsed {
    pub outcome: DbtOutcome,
    /// The environment variables that the parse read. None if this dbt did not load the plugin.
    pub env_names: Option<BTreeSet<String>>,
    pub standby: Option<Standby>,
}

pub(super) fn parse(project: &Project, arguments: &[&str]) -> Result<Parsed> {
    let dir = tempfile::Builder::new().prefix("parse").tempdir_in(project.work_dir())?;
    fs_err::write(dir.path().join("dbt_backstitch_parse.py"), PLUGIN)?;
    let mut command = project.dbt_with_plugin(dir.path());
    command.args(project.dbt_arguments(arguments, &Vars::new(), &project.work_dir()));
    let output = tempfile::tempfile()?;
    command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output.try_clone()?);
    project.log.debug(&format!("running {command:?}"));
    let child = command.current_dir(&project.cwd).spawn();
    let child = child.map_err(|cause| cannot_run(&command, &cause))?;
    let mut standby = Standby { child, output, since: Instant::now() };
    loop {
        if let Ok(report) = std::fs::read(dir.path().join("parsed.json")) {
            standby.since = Instant::now();
            let (outcome, env_names) =
                (standby.outcome(project, true)?, serde_json::from_slice(&report));
            return Ok(Parsed { outcome, env_names: env_names.ok(), standby: Some(standby) });
        }
        if let Some(status) = standby.child.try_wait()? {
            let outcome = standby.outcome(project, status.success())?;
            return Ok(Parsed { outcome, env_names: None, standby: None });
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Standby {
    /// Runs dbt with the plugin in `plugin_dir`. None if the process has gone.
    pub fn run(
        mut self,
        project: &Project,
        arguments: &[OsString],
        plugin_dir: &Path,
        keeps_manifest: bool,
    ) -> Option<DbtOutcome> {
        let arguments = arguments.iter().map(|it| it.to_str()).collect::<Option<Vec<_>>>()?;
        let call = serde_json::json!({
            "arguments": arguments,
            "plugin_dir": plugin_dir.to_str()?,
            "keeps_manifest": keeps_manifest,
        });
        let is_waiting =
            self.since.elapsed() < LONGEST_WAIT && self.child.try_wait().ok()?.is_none();
        writeln!(self.child.stdin.take().filter(|_| is_waiting)?, "{call}").ok()?;
        project.log.debug(&format!("running {arguments:?} in the dbt that parsed"));
        let status = self.child.wait().ok()?;
        self.outcome(project, status.success()).ok()
    }

    /// With what has been printed since the last one.
    fn outcome(&mut self, project: &Project, succeeded: bool) -> Result<DbtOutcome> {
        let mut printed = Vec::new();
        self.output.rewind()?;
        self.output.read_to_end(&mut printed)?;
        self.output.set_len(0)?;
        self.output.rewind()?;
        Ok(project.outcome(&printed, succeeded))
    }
}

/// Waiting closes the process's input, at which it leaves.
impl Drop for Standby {
    fn drop(&mut self) {
        drop(self.child.wait());
    }
}
