//! One dbt process that serves all of a command's calls, as starting dbt takes seconds.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::caller::{Caller, DbtOutcome, cannot_run};
use super::yaml::Vars;
use crate::error::Result;
use crate::sync::lock;

const PLUGIN: &str = include_str!("dbt_backstitch_resident.py");

/// Clones share the process, which ends with the last of them.
#[derive(Clone, Default)]
pub struct Resident(Arc<Mutex<State>>);

#[derive(Default)]
enum State {
    #[default]
    Stopped,
    Waiting(Process),
    /// This dbt does not load the plugin, or cannot be reached through its input.
    Unavailable,
}

/// One command of dbt, with all its flags.
pub(super) struct Call<'a> {
    pub arguments: Vec<OsString>,
    pub kind: CallKind<'a>,
}

pub(super) enum CallKind<'a> {
    Parse,
    Other {
        target_dir: &'a Path,
        /// `target_dir` holds the plugin `dbt_backstitch`, which writes all that is read afterwards.
        has_plugin: bool,
        /// A var may change what a parse gives.
        has_own_vars: bool,
    },
}

impl Resident {
    /// None if the caller must start a dbt for this call alone.
    pub(super) fn run(&self, caller: &Caller, call: &Call) -> Result<Option<DbtOutcome>> {
        let mut state = lock(&self.0);
        let mut process = match std::mem::replace(&mut *state, State::Unavailable) {
            State::Unavailable => return Ok(None),
            State::Waiting(process) if process.serves(caller) => process,
            _ => {
                let mut process = Process::start(caller, call)?;
                // Without the plugin, dbt has simply carried out the call.
                if process.wait_for_reply()?.is_none() {
                    let succeeded = process.child.wait()?.success();
                    return process.outcome(caller, succeeded).map(Some);
                }
                process.take_output()?;
                process
            }
        };
        let Some(reply) = process.run(caller, call)? else { return Ok(None) };
        let outcome = process.outcome(caller, reply.succeeded)?;
        *state = if reply.leaves { State::Stopped } else { State::Waiting(process) };
        Ok(Some(DbtOutcome { env_names: reply.env_names, ..outcome }))
    }

    /// Says that the parse that has just ended was of this caller's project.
    pub(super) fn has_parsed(&self, caller: &Caller) {
        if let State::Waiting(process) = &mut *lock(&self.0)
            && process.manifest == Held::OfTheLastParse
        {
            process.manifest = Held::of(caller);
        }
    }
}

/// The manifest that the process has in memory, which spares each call a parse.
#[derive(PartialEq)]
enum Held {
    Nothing,
    /// Its project has no fingerprint yet.
    OfTheLastParse,
    Of {
        root: PathBuf,
        fingerprint: String,
    },
}

impl Held {
    fn of(caller: &Caller) -> Self {
        Held::Of { root: caller.root.into(), fingerprint: caller.fingerprint.into() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    succeeded: bool,
    env_names: Option<BTreeSet<String>>,
    holds_manifest: bool,
    /// It could not fork, so it has the call's connections and must be ended.
    leaves: bool,
}

struct Process {
    child: Child,
    program: PathBuf,
    cwd: PathBuf,
    /// Holds the plugin and its replies.
    dir: tempfile::TempDir,
    /// All that the process prints.
    output: File,
    manifest: Held,
}

impl Process {
    fn start(caller: &Caller, first: &Call) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("dbt").tempdir_in(&caller.work_dir)?;
        fs_err::write(dir.path().join("dbt_backstitch_resident.py"), PLUGIN)?;
        let mut command = caller.dbt_with_plugin(dir.path());
        command.args(&first.arguments).current_dir(caller.cwd);
        let output = tempfile::tempfile()?;
        command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        caller.log.debug(&format!("running {command:?}"));
        let child = command.spawn().map_err(|cause| cannot_run(&command, &cause))?;
        let (program, cwd) = (caller.dbt.program.clone(), caller.cwd.into());
        Ok(Process { child, program, cwd, dir, output, manifest: Held::Nothing })
    }

    fn serves(&self, caller: &Caller) -> bool {
        // A project that was copied for a trial may have gone, and the replies' folder with it.
        self.program == caller.dbt.program && self.cwd == caller.cwd && self.dir.path().exists()
    }

    /// None if the process has gone.
    fn run(&mut self, caller: &Caller, call: &Call) -> Result<Option<Reply>> {
        let holds_it = |reply: &Option<Reply>| reply.as_ref().is_some_and(|it| it.holds_manifest);
        let CallKind::Other { target_dir, has_plugin, has_own_vars } = call.kind else {
            let reply = self.send(caller, &call.arguments, json!({"kind": "parse"}))?;
            self.manifest = if holds_it(&reply) { Held::OfTheLastParse } else { Held::Nothing };
            return Ok(reply);
        };
        if !has_own_vars && self.manifest != Held::of(caller) {
            // `target_dir` has the last parse, so dbt only reads that.
            let parse = ["parse", "--partial-parse", "--no-write-json"];
            let arguments = caller.dbt_arguments(&parse, &Vars::new(), target_dir);
            let reply = self.send(caller, &arguments, json!({"kind": "load"}))?;
            self.manifest = if holds_it(&reply) { Held::of(caller) } else { Held::Nothing };
            self.take_output()?;
        }
        let mut arguments = call.arguments.clone();
        arguments.extend(has_plugin.then(|| "--no-write-json".into()));
        let details = json!({
            "kind": "other",
            "plugin_dir": target_dir.to_str().filter(|_| has_plugin),
            "takes_manifest": !has_own_vars,
        });
        self.send(caller, &arguments, details)
    }

    fn send(
        &mut self,
        caller: &Caller,
        arguments: &[OsString],
        mut call: Json,
    ) -> Result<Option<Reply>> {
        let texts: Option<Vec<&str>> = arguments.iter().map(|it| it.to_str()).collect();
        let (Some(texts), Some(input)) = (texts, &mut self.child.stdin) else { return Ok(None) };
        caller.log.debug(&format!("running {texts:?} in the dbt that has started"));
        call["arguments"] = json!(texts);
        match writeln!(input, "{call}") {
            Ok(()) => self.wait_for_reply(),
            Err(_) => Ok(None),
        }
    }

    /// None if the process ends without one.
    fn wait_for_reply(&mut self) -> Result<Option<Reply>> {
        let path = self.dir.path().join("reply.json");
        loop {
            let has_ended = self.child.try_wait()?.is_some();
            if let Ok(reply) = std::fs::read(&path) {
                fs_err::remove_file(&path)?;
                return Ok(serde_json::from_slice(&reply).ok());
            }
            if has_ended {
                return Ok(None);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn outcome(&mut self, caller: &Caller, succeeded: bool) -> Result<DbtOutcome> {
        Ok(caller.outcome(&self.take_output()?, succeeded))
    }

    /// What has been printed since it was last taken.
    fn take_output(&mut self) -> Result<Vec<u8>> {
        let mut printed = Vec::new();
        self.output.rewind()?;
        self.output.read_to_end(&mut printed)?;
        self.output.set_len(0)?;
        self.output.rewind()?;
        Ok(printed)
    }
}

/// Waiting closes the process's input, at which it leaves.
impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.wait());
    }
}
