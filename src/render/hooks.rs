//! A model's pre- and post-hooks, and a project's `on-run-*` hooks, as the SQL that dbt would send.

use super::context::{Seen, Task};
use super::fallback::CompileJob;
use super::fault::{Fault, FaultCause, Res};
use super::jinja::has_jinja;
use super::rendered::Hook;
use super::{Renderer, Request, native, report, writes};
use crate::error::Result;
use crate::project::Node;

const OUR_PAIR: [&str; 2] = ["pre_hook_append_diff_in_sql", "post_hook_append_diff_in_sql"];

impl Renderer<'_> {
    /// The hooks in the order in which dbt runs them, less our own pair. No write is sent.
    pub fn render_hooks(&self, node: &Node, request: &Request) -> Result<Vec<Hook>> {
        let (request, sources) = (self.pinned(request), sources(node));
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        // A hook may read the model's SQL, and a var may reach a hook's text through `config()`.
        let model = self.natively(node, &request);
        let is_beyond_us = Fault::may_be_ours;
        let mut needs_dbt = (self.goes_to_dbt(node) || model.as_ref().is_err_and(is_beyond_us))
            && (!request.vars.is_empty() || sources.iter().any(|(_, source)| has_jinja(source)));
        let model_sql = model.ok().map(|rendered| rendered.sql);

        let mut hooks = Vec::new();
        for (is_post, source) in sources {
            let task = Task::Hook { source: source.into(), is_post, model_sql: model_sql.clone() };
            let (sql, seen) = self.attempt_hook(node, &request, source, task);
            needs_dbt |= seen.writes.is_empty() && sql.as_ref().is_err_and(is_beyond_us);
            hooks.push(self.hook(node, (is_post, source), sql, seen));
        }
        let Some(fallback) = self.fallback.as_ref().filter(|_| needs_dbt) else { return Ok(hooks) };
        self.refuse_writes_by_dbt(node, &request)?;
        let job = CompileJob { wants_hooks: true, ..CompileJob::new(node, request) };
        let theirs = fallback.compile_one(job)?;
        // Without our plugin, `dbt compile` renders no hooks.
        let mut hooks = if theirs.saw_request { theirs.hooks } else { hooks };
        hooks.retain(|hook| !is_ours(&hook.source));
        Ok(hooks)
    }

    /// An `on-run-start` hook, or an `on-run-end` one after `built`. It is rendered natively, and no write is sent.
    pub fn render_operation(&self, operation: &Node, built: Option<&[&Node]>) -> Hook {
        let schema = |node: &&Node| (node.database.clone(), node.schema.clone());
        let task =
            Task::Operation { schemas: built.map(|built| built.iter().map(schema).collect()) };
        let request = self.pinned(&Request { full_refresh: true, ..Request::default() });
        let (sql, seen) = self.attempt_hook(operation, &request, &operation.raw_code, task);
        // `before_begin` and its kin print the hook's config.
        let unwrapped = |text: String| {
            let config = serde_json::from_str::<serde_json::Value>(&text).unwrap_or_default();
            config["sql"].as_str().map_or(text, str::to_owned)
        };
        self.hook(operation, (built.is_some(), &operation.raw_code), sql.map(unwrapped), seen)
    }

    fn attempt_hook(
        &self,
        node: &Node,
        request: &Request,
        source: &str,
        task: Task,
    ) -> (Res<String>, Seen) {
        match has_jinja(source) {
            true => native::attempt(&self.setup, &self.memory, node, request, task),
            false => (Ok(source.into()), Seen::default()),
        }
    }

    fn hook(
        &self,
        node: &Node,
        (is_post, source): (bool, &str),
        sql: Res<String>,
        seen: Seen,
    ) -> Hook {
        let refusal = seen.writes.first().map(|write| writes::hook_refusal(&node.name, write));
        let printed =
            sql.map(|sql| sql.trim().to_owned()).map_err(|fault| match (&refusal, &fault.cause) {
                (Some(refusal), _) => refusal.clone(),
                (None, FaultCause::Writes) => writes::hook_refusal(&node.name, &fault.message),
                (None, _) => report::error(self.project, node, &fault).note("it is in a hook"),
            });
        let scripts = printed.clone().map(|sql| [seen.writes, vec![sql]].concat());
        let sql = refusal.map_or(printed, Err);
        Hook { is_post, source: source.into(), sql, scripts, queries: seen.queries }
    }
}

/// Whether each is a post-hook, and its text. Those outside the transaction come first and last.
fn sources(node: &Node) -> Vec<(bool, &str)> {
    let order =
        [("pre-hook", false), ("pre-hook", true), ("post-hook", true), ("post-hook", false)];
    let mut sources = Vec::new();
    for (key, in_transaction) in order {
        let hooks = node.setting(key).as_array().into_iter().flatten();
        let here = hooks.filter(|hook| (hook["transaction"] != false) == in_transaction);
        let texts = here.filter_map(|hook| hook["sql"].as_str()).filter(|sql| !is_ours(sql));
        sources.extend(texts.map(|sql| (key == "post-hook", sql)));
    }
    sources
}

/// Whether the hook is a call of one of our pair, and nothing more.
fn is_ours(source: &str) -> bool {
    let call = source.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    let callee = call.filter(|call| !call.contains("}}")).and_then(|call| call.split_once('('));
    callee.is_some_and(|(name, _)| {
        let name = name.trim_start_matches('-').trim();
        OUR_PAIR.contains(&name.rsplit('.').next().unwrap_or(name))
    })
}
