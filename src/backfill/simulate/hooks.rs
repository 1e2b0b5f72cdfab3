//! Hooks in a simulation. One that changes the model's rows does so in the sandbox, and no other is run.

use super::job::DailyJob;
use super::past::Past;
use crate::analysis::effect::{Effect, effect};
use crate::backfill::error::RunResult;
use crate::backfill::model::{keeps_state, shown, statements_of};
use crate::error::Error;
use crate::render::Request;
use crate::sql::scan;

const SKIP: &str = "`--hooks skip` simulates the model without it";

/// Refuses a model whose later runs read what an `on-run-*` hook writes.
pub fn require_no_state(past: &mut Past) -> RunResult<()> {
    let project = past.env().project;
    let mut nodes = project.manifest.nodes.values();
    let has_own = nodes
        .any(|node| node.resource_type == "operation" && node.package_name == project.file.name);
    if !has_own || past.options.skips_hooks {
        return Ok(());
    }
    match keeps_state(past.session, past.renderers, past.node)? {
        Some(hook) => {
            Err(Error::refused(format!("a hook may write what it reads: {hook}")).hint(SKIP).into())
        }
        None => Ok(()),
    }
}

impl DailyJob<'_, '_, '_> {
    /// Runs the post-hooks, or else the pre-hooks.
    pub fn run_hooks(&mut self, request: &Request, is_post: bool) -> RunResult<()> {
        let (engine, node, table) =
            (self.past.session.engine, self.past.node, self.past.table.clone());
        let adapter = &self.past.env().project.target.adapter;
        let hooks = self.past.with_renderer(|renderer| renderer.render_hooks(node, request))?;
        let mut statements = Vec::new();
        for hook in hooks {
            let Ok(scripts) = hook.scripts else {
                statements.push((hook.is_post, hook.source, Effect::Unknown));
                continue;
            };
            for script in scripts {
                let script = scan::replace_relation(
                    &engine.respelled(script),
                    &node.relation(),
                    &engine.relation_sql(&table),
                );
                let sorted =
                    |sql: &str| (hook.is_post, sql.to_owned(), effect(sql, Some(&table), adapter));
                statements.extend(statements_of(&script).into_iter().map(sorted));
            }
        }

        let of_own_rows = statements.iter().filter(|(.., effect)| *effect == Effect::OwnRows);
        let read_by_hooks: Vec<String> =
            of_own_rows.flat_map(|(_, sql, _)| scan::pieces(sql)).map(|piece| piece.text).collect();
        for (_, sql, effect) in statements.iter().filter(|(own, ..)| *own == is_post) {
            let is_truncate = scan::code(sql).next().is_some_and(|first| first.is_word("truncate"));
            let problem = match effect {
                Effect::OwnRows => {
                    let statement = self.past.rewritten(sql)?;
                    self.past.execute(&statement)?;
                    continue;
                }
                Effect::Writes(targets)
                    if is_truncate && matches!(&targets[..], [only] if only.may_be(&table)) =>
                {
                    self.past.execute(&format!(
                        "delete from {} where true",
                        engine.relation_sql(&table)
                    ))?;
                    continue;
                }
                Effect::CarriedOver | Effect::Harmless => continue,
                Effect::Writes(targets) => {
                    let read =
                        self.past.inputs.all.iter().map(|input| &input.relation).chain([&table]);
                    let read: Vec<_> = read.collect();
                    let is_read = targets.iter().any(|target| {
                        read_by_hooks.contains(&target.name)
                            || read.iter().any(|it| target.may_be(it))
                    });
                    is_read.then_some("writes what the model reads")
                }
                Effect::Setting | Effect::Unknown => {
                    Some("may change the model's rows, and cannot be kept in the sandbox")
                }
            };
            let written = shown(&scan::replace_relation(sql, &table, &node.relation().to_string()));
            if let Some(problem) = problem.filter(|_| !self.past.options.skips_hooks) {
                return Err(Error::refused(format!("a hook {problem}: {written}"))
                    .hint(SKIP)
                    .into());
            }
            if !self.skipped_hooks.contains(&written) {
                self.skipped_hooks.push(written);
            }
        }
        Ok(())
    }
}
