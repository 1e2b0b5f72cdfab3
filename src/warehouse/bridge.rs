//! Sessions through the user's own dbt adapter, all served by one Python child: `bridge.py`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Access, Canceller, Connection, DriverError, Fault, Rows, SqlError, SqlResult};
use crate::error::{Error, Result};
use crate::project::Project;
use crate::project::dbt::PYTHON_VARIABLE;
use crate::sql::shell_word;
use crate::sync::lock;

#[derive(Deserialize)]
struct Reply {
    session: u64,
    count: Option<u64>,
    rows: Option<Rows>,
    error: Option<DriverError>,
}

/// Where each session's replies go. None once the child is gone.
type Inboxes = Mutex<Option<HashMap<u64, Sender<Reply>>>>;

pub struct Bridge {
    adapter: String,
    python: PathBuf,
    child: Mutex<Child>,
    input: Mutex<ChildStdin>,
    inboxes: Arc<Inboxes>,
    sessions_opened: AtomicU64,
}

impl Bridge {
    pub fn start(project: &Project, access: Access) -> Result<Arc<Self>> {
        let python = project.dbt.adapter_python(&project.env)?;
        let profile = super::engines::adapter_profile(project)?;
        let mut command = Command::new(&python);
        // The first line tells whoever finds this process holding a file what it is.
        command.args(["-c", concat!("# backstitch bridge\n", include_str!("bridge.py"))]);
        command.current_dir(&project.cwd).envs(&project.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C is the parent's to handle.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let cannot_run = |cause: &dyn std::fmt::Display| {
            Error::failed(format!("cannot run {}: {cause}", python.display()))
                .hint("pass --python with an environment that has your dbt adapter")
        };
        let mut child = command.spawn().map_err(|cause| cannot_run(&cause))?;
        let (Some(input), Some(output), Some(remarks)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(cannot_run(&"it has no pipes"));
        };

        let (sender, started) = channel();
        let inboxes = Arc::new(Mutex::new(Some(HashMap::from([(0, sender)]))));
        let log = project.log.clone();
        thread::spawn(move || lines(remarks).for_each(|line| log.debug(&line)));
        thread::spawn({
            let inboxes = inboxes.clone();
            move || deliver(output, &inboxes)
        });
        let bridge = Arc::new(Bridge {
            adapter: project.target.adapter.clone(),
            python,
            child: Mutex::new(child),
            input: Mutex::new(input),
            inboxes,
            sessions_opened: AtomicU64::new(0),
        });
        bridge.send(&json!({
            "op": "start",
            "profile": profile,
            "is_dbt_2": project.is_dbt_2(),
            "read_only": access == Access::Read,
            "driver": bridge.dialect().driver(),
        }));
        bridge.expect_ready(&started)?;
        Ok(bridge)
    }

    fn dialect(&self) -> &'static dyn super::Dialect {
        super::dialect::of_adapter(&self.adapter)
    }

    pub fn session(self: &Arc<Self>) -> Result<BridgeSession> {
        let id = 1 + self.sessions_opened.fetch_add(1, Ordering::Relaxed);
        let (sender, replies) = channel();
        lock(&self.inboxes).as_mut().map(move |inboxes| inboxes.insert(id, sender));
        self.send(&json!({"op": "open", "session": id}));
        let cancelled = Arc::default();
        let session =
            BridgeSession { bridge: self.clone(), id, replies, cancelled, is_lost: false };
        self.expect_ready(&session.replies)?;
        Ok(session)
    }

    fn expect_ready(&self, replies: &Receiver<Reply>) -> Result<()> {
        let Ok(reply) = replies.recv() else {
            return Err(Error::failed("the Python process for dbt's adapter ended as it started")
                .hint("run again with -v to see what it printed"));
        };
        match reply.error {
            None => Ok(()),
            Some(DriverError { kind, message, .. }) if kind == "Held" => {
                let holder = message.split(". However").next().unwrap_or_default();
                Err(Error::refused("another process holds the DuckDB file")
                    .note(holder.split(". See also").next().unwrap_or_default())
                    .hint("wait for it to finish, or close it, and run the command again"))
            }
            Some(DriverError { kind, message, .. }) if kind == "ModuleNotFoundError" => {
                Err(self.lacks_adapter().note(message))
            }
            Some(DriverError { kind, message, .. }) if kind == "UnknownKeys" => {
                let adapter = &self.adapter;
                Err(Error::failed(format!(
                    "dbt-{adapter} has no counterpart of {message} in profiles.yml"
                ))
                .note(format!(
                    "Backstitch connects through dbt-{adapter}, and would not connect as dbt 2 does"
                ))
                .hint(
                    "take that out of the target, or pass --profiles-dir with a copy that lacks it",
                ))
            }
            Some(DriverError { message, .. }) => {
                Err(Error::failed(format!("cannot connect through dbt-{}", self.adapter))
                    .note(message)
                    .hint("check the target in profiles.yml; `dbt debug` tests it"))
            }
        }
    }

    /// dbt 2 and dbt-core 1.x both install `dbt`, so the adapter gets an environment of its own.
    /// dbt-core 1.12 would download a binary as it installs.
    fn lacks_adapter(&self) -> Error {
        let package = shell_word(&format!("dbt-{}", self.adapter));
        Error::failed(format!("{} cannot import {package}", self.python.display())).hint(format!(
            "make an environment with these two commands, and name it in --python or {PYTHON_VARIABLE}\n  \
             python3 -m venv ~/.backstitch-python\n  \
             ~/.backstitch-python/bin/pip install 'dbt-core<1.12' {package}"
        ))
    }

    /// A failed write needs no report: the child is gone, and so is the reply.
    fn send(&self, request: &Json) {
        let _ = lock(&self.input).write_all(format!("{request}\n").as_bytes());
    }

    pub fn is_alive(&self) -> bool {
        lock(&self.inboxes).is_some()
    }

    /// Returns once the child has ended, and so has let go of its files.
    pub fn stop(&self) {
        self.send(&json!({"op": "quit"}));
        let _ = lock(&self.child).wait();
        lock(&self.inboxes).take();
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.stop();
    }
}

fn lines(pipe: impl std::io::Read) -> impl Iterator<Item = String> {
    let lines = BufReader::new(pipe).split(b'\n').map_while(|line| line.ok());
    lines.map(|line| String::from_utf8_lossy(&line).into_owned())
}

fn deliver(output: impl std::io::Read, inboxes: &Inboxes) {
    // Python may print before the bridge's first line runs.
    let replies = lines(output).filter(|line| line.starts_with("{\"session\""));
    for reply in replies.map_while(|line| serde_json::from_str::<Reply>(&line).ok()) {
        if let Some(inbox) = lock(inboxes).as_ref().and_then(|all| all.get(&reply.session)) {
            let _ = inbox.send(reply);
        }
    }
    lock(inboxes).take();
}

pub struct BridgeSession {
    bridge: Arc<Bridge>,
    id: u64,
    replies: Receiver<Reply>,
    cancelled: Arc<AtomicBool>,
    is_lost: bool,
}

impl BridgeSession {
    fn ask(&mut self, op: &str, sql: &str) -> SqlResult<Reply> {
        self.cancelled.store(false, Ordering::SeqCst);
        self.bridge.send(&json!({"op": op, "session": self.id, "sql": sql}));
        let error = match self.replies.recv() {
            Ok(Reply { error: Some(failure), .. }) => {
                let dialect = self.bridge.dialect();
                let cancelled = self.cancelled.load(Ordering::SeqCst);
                let fault = if cancelled { Fault::Cancelled } else { dialect.fault(&failure) };
                SqlError::new(fault, &failure.message).because(dialect.reason(&failure))
            }
            Ok(reply) => return Ok(reply),
            Err(_) => SqlError::new(Fault::Lost, "the Python process for dbt's adapter has ended"),
        };
        self.is_lost |= error.fault == Fault::Lost;
        Err(error)
    }
}

impl Connection for BridgeSession {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        Ok(self.ask("execute", sql)?.count)
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        Ok(self.ask("query", sql)?.rows.unwrap_or_default())
    }

    fn query_bounded(&mut self, sql: &str) -> SqlResult<Rows> {
        Ok(self.ask("query_bounded", sql)?.rows.unwrap_or_default())
    }

    fn canceller(&self) -> Canceller {
        let (bridge, id) = (Arc::downgrade(&self.bridge), self.id);
        let cancelled = self.cancelled.clone();
        Arc::new(move || {
            cancelled.store(true, Ordering::SeqCst);
            if let Some(bridge) = bridge.upgrade() {
                bridge.send(&json!({"op": "cancel", "session": id}));
            }
        })
    }

    fn is_closed(&self) -> bool {
        self.is_lost || !self.bridge.is_alive()
    }

    fn tag(&mut self, tag: &str) {
        if self.bridge.dialect().driver().is_some() {
            self.bridge.send(&json!({"op": "tag", "session": self.id, "tag": tag}));
        }
    }
}

impl Drop for BridgeSession {
    fn drop(&mut self) {
        lock(&self.bridge.inboxes).as_mut().map(|inboxes| inboxes.remove(&self.id));
        self.bridge.send(&json!({"op": "close", "session": self.id}));
    }
}
