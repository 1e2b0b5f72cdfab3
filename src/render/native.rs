//! One native render. It runs on a thread of its own, for a stack of known size, and the calling
//! thread answers its questions about the warehouse.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};

use super::context::{RenderRun, Seen, Setup, Task};
use super::fault::{Fault, FaultCause, Res, unsupported};
use super::introspect::{Answer, CacheFor, Memory, Question, Recording};
use super::{Rendered, Request, limits};
use crate::error::Error;
use crate::project::Node;
use crate::sync::lock;

/// dbt 1.8 to 1.12.
const TESTED_MANIFEST: u32 = 12;

enum Message {
    Question(Question, CacheFor, mpsc::Sender<Res<Answer>>),
    Done(Res<String>, Seen),
}

pub fn render(
    setup: &Arc<Setup>,
    memory: &Memory,
    node: &Node,
    request: &Request,
    task: Task,
) -> Res<Rendered> {
    let mut answers = BTreeMap::new();
    let mut run = |as_parsed| {
        run(setup, node, request, task.clone(), as_parsed, |question, keep| {
            let answer = ask(memory, node, &question, keep)?;
            answers.insert(question, answer.clone());
            Ok(answer)
        })
    };
    let (sql, seen) = run(false);
    let sql = sql?;
    if seen.config_follows_var {
        let parsed = run(true).1.configs;
        if seen
            .configs
            .iter()
            .enumerate()
            .any(|(at, config)| !config.is_empty() && parsed.get(at) != Some(config))
        {
            return Err(unsupported("a window var that reaches `config()`"));
        }
    }
    let sql_header = node.setting("sql_header").as_str().map(str::to_owned);
    Ok(Rendered {
        sql,
        vars_read: seen.vars,
        sql_header,
        answers: Recording(answers),
        queried_own_table: request.is_for_a_run() && !seen.own_queries.is_empty(),
        own_queries: seen.own_queries,
        queries: Some(seen.queries),
        warnings: seen.warnings,
        by_dbt: false,
    })
}

/// One run, with what it had noticed by the time that it ended or failed.
pub fn attempt(
    setup: &Arc<Setup>,
    memory: &Memory,
    node: &Node,
    request: &Request,
    task: Task,
) -> (Res<String>, Seen) {
    run(setup, node, request, task, false, |question, keep| ask(memory, node, &question, keep))
}

fn ask(memory: &Memory, node: &Node, question: &Question, keep: CacheFor) -> Res<Answer> {
    let failed =
        |error: Error| Fault::new(FaultCause::Warehouse(Box::new(error.clone())), error.message);
    memory.answer(question, keep).map_err(failed)?.ok_or_else(|| {
        Fault::new(
            FaultCause::Offline,
            format!("{} looks at the warehouse while it renders", node.name),
        )
    })
}

fn require_support(setup: &Setup, node: &Node) -> Res<()> {
    if setup.manifest.version() != Some(TESTED_MANIFEST) {
        return Err(unsupported(format!(
            "the manifest of dbt {}",
            setup.manifest.metadata.dbt_version
        )));
    }
    if node.is_python() {
        return Err(unsupported("a Python model"));
    }
    Ok(())
}

fn run(
    setup: &Arc<Setup>,
    node: &Node,
    request: &Request,
    task: Task,
    as_parsed: bool,
    mut answer: impl FnMut(Question, CacheFor) -> Res<Answer>,
) -> (Res<String>, Seen) {
    if let Err(fault) = require_support(setup, node) {
        return (Err(fault), Seen::default());
    }
    let stopped = || unsupported("this template, on which the renderer stopped,");
    let (sender, inbox) = mpsc::channel();
    let questions = sender.clone();
    let ask = Box::new(move |question, keep| {
        let (reply, replies) = mpsc::channel();
        questions.send(Message::Question(question, keep, reply)).map_err(|_| stopped())?;
        replies.recv().map_err(|_| stopped())?
    });
    let (setup, model_id, request) = (setup.clone(), node.unique_id.clone(), request.clone());
    let run = Arc::new(RenderRun {
        setup,
        model_id,
        request,
        task,
        as_parsed,
        ask,
        seen: Mutex::default(),
    });
    let started = limits::start(move || {
        let sql = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run.sql()));
        let seen = std::mem::take(&mut *lock(&run.seen));
        drop(sender.send(Message::Done(sql.unwrap_or_else(|_| Err(stopped())), seen)));
    });
    loop {
        match started.then(|| inbox.recv().ok()).flatten() {
            Some(Message::Question(question, keep, reply)) => {
                drop(reply.send(answer(question, keep)))
            }
            Some(Message::Done(sql, seen)) => return (sql, seen),
            None => return (Err(stopped()), Seen::default()),
        }
    }
}
