//! Whether one model has changed, and through what.
//!
//! Cheap comparisons name the suspects; the SQL, rendered as it was and as it is, gives the verdict.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::side::ProjectVersion;
use super::sql_diff::{diff, joined};
use super::{Reason, nodes, sql_text};
use crate::analysis::{Change as Impact, ChangedColumns, ColumnChange, compare_queries};
use crate::project::{Node, Project, Vars, Yaml};
use crate::render::Rendered;
use crate::render::reach::macros_of;
use crate::review::hooks;
use crate::review::inputs::RenderInputs;
use crate::review::stamp::{SplitTemplate, shapes_rows};
use crate::window::{Clock, Zone, add_days};
use crate::words::is_listed;

/// Config that the next ordinary run takes up, so that a table with history needs no rebuild for it.
const NEEDS_NO_REBUILD: &str = "pre-hook post-hook grants persist_docs on_schema_change on_configuration_change \
    full_refresh concurrent_batches labels query_tag snowflake_warehouse";

#[derive(Default)]
pub struct NodeDifference {
    pub reasons: Vec<Reason>,
    /// False when there is nothing to build: the code looks different, or only later runs will.
    pub is_real: bool,
    /// What its SQL changes, if that was compared by columns.
    columns: Option<ChangedColumns>,
    changes_rows: bool,
    /// Its relation must be made anew, whatever becomes of its rows.
    pub needs_build: bool,
    pub only_later_runs_differ: bool,
    pub diff: String,
}

impl NodeDifference {
    pub fn impact(&self) -> Impact {
        match self.changes_rows {
            true => Impact::Rows,
            false => Impact::Columns(self.columns.clone().unwrap_or_default()),
        }
    }
}

pub struct NodeComparer<'a> {
    pub old: ProjectVersion<'a>,
    pub new: ProjectVersion<'a>,
    changed_macros: BTreeSet<&'a str>,
    changed_vars: BTreeSet<String>,
    changed_env: Vec<String>,
    /// The names of the functions and tables that `on-run-start` makes otherwise than it did.
    changed_by_project_hooks: BTreeSet<String>,
    knows_old_vars: bool,
}

impl<'a> NodeComparer<'a> {
    pub fn new(
        old: ProjectVersion<'a>,
        new: ProjectVersion<'a>,
        old_inputs: Option<&RenderInputs>,
    ) -> Self {
        let (was, is) = (&old.project.manifest.macros, &new.project.manifest.macros);
        let differs =
            |id: &&String| was.get(*id).map(|m| &m.macro_sql) != is.get(*id).map(|m| &m.macro_sql);
        let changed_macros = was.keys().chain(is.keys()).filter(differs).map(String::as_str);
        let env = RenderInputs::of(new.project).env;
        let changed_env = old_inputs.iter().flat_map(|inputs| &inputs.env);
        let changed_env =
            changed_env.filter(|(name, was)| env.get(*name).is_some_and(|is| is != *was));
        let (was, is) = (vars(old.project), vars(new.project));
        NodeComparer {
            changed_macros: changed_macros.collect(),
            changed_vars: was.symmetric_difference(&is).map(|(_, name, _)| name.clone()).collect(),
            changed_env: changed_env.map(|(name, _)| name.clone()).collect(),
            changed_by_project_hooks: hooks::made_otherwise(old.renderer, new.renderer),
            knows_old_vars: old_inputs.is_some(),
            old,
            new,
        }
    }

    /// None if nothing about the node has changed.
    pub fn verdict(&self, old: &'a Node, new: &'a Node) -> Option<NodeDifference> {
        let mut verdict = self.of_sql(old, new).unwrap_or_default();
        let is_by_env = verdict.reasons.iter().any(|reason| matches!(reason, Reason::EnvVar(_)));
        verdict.changes_rows = verdict.is_real && (verdict.columns.is_none() || is_by_env);
        let (types_before, types) = (nodes::contract_types(old), nodes::contract_types(new));
        let retyped = types
            .into_iter()
            .filter(|(name, is)| types_before.get(name).is_some_and(|was| was != is));
        for (name, _) in retyped {
            verdict.columns.get_or_insert_default().entry(name).or_insert(ColumnChange::Redefined);
        }
        let (mut certain, mut idle) = (Vec::new(), Vec::new());
        let (before, now) = (&*self.old.project.manifest, &*self.new.project.manifest);
        for (key, was, is) in nodes::changed_settings((before, old), (now, new)).into_iter().rev() {
            verdict.diff.insert_str(0, &format!("-{key}: {was}\n+{key}: {is}\n"));
            if leaves_the_table_alone(&key, &was, &is) {
                idle.insert(0, Reason::Config(key));
            } else {
                verdict.changes_rows |= shapes_rows(&key);
                verdict.needs_build |= match key.as_str() {
                    "contract" => verdict.impact().is_nothing(),
                    key => !is_listed(NEEDS_NO_REBUILD, key),
                };
                certain.insert(0, Reason::Config(key));
            }
        }
        let of_hooks = self.of_hooks(old, new);
        let is_a_hook =
            |reason: &Reason| matches!(reason, Reason::Config(key) if key.ends_with("-hook"));
        if !of_hooks.is_empty() || certain.iter().any(is_a_hook) {
            verdict.changes_rows |= self.hooks_give_other_rows(old, new, &of_hooks);
        }
        let of_project_hooks = self.of_project_hooks(new);
        verdict.changes_rows |= !of_project_hooks.is_empty();
        certain.extend(of_hooks.into_iter().chain(of_project_hooks));
        if old.relation_name != new.relation_name && nodes::relation(old) != nodes::relation(new) {
            verdict.changes_rows = true;
            certain.push(Reason::Moved);
        }
        if !(verdict.is_real || certain.is_empty() && idle.is_empty()) {
            verdict.reasons.clear();
        }
        verdict.is_real |= !certain.is_empty();
        // Only a table's rows can be fixed by columns, or be known not to need it.
        let is_by_config = !certain.is_empty() && verdict.impact().is_nothing();
        verdict.needs_build |= match nodes::is_sql_table(new) {
            true => is_by_config && !nodes::holds_history(new),
            false => verdict.is_real,
        };
        certain.retain(|reason| !verdict.reasons.contains(reason));
        verdict.reasons.extend(certain.into_iter().chain(idle));
        (!verdict.reasons.is_empty()).then_some(verdict)
    }

    /// The macros and vars through which its hooks send other SQL.
    fn of_hooks(&self, old: &Node, new: &Node) -> Vec<Reason> {
        let hooks = new.hooks().map(|(_, sql)| sql).collect::<Vec<_>>().join("\n");
        let mut reasons = self.reached((old, &hooks), (new, &hooks));
        let is_same = || {
            let sql = self.old.hooks(old).zip(self.new.hooks(new));
            sql.is_some_and(|(was, is)| sql_text::all_mean_the_same(self.new.dialect(), &was, &is))
        };
        if !reasons.is_empty() && is_same() {
            // Both sides were rendered in today's environment.
            reasons.retain(|reason| matches!(reason, Reason::EnvVar(_)));
        }
        reasons
    }

    /// `reasons` are those through which the hooks have changed.
    fn hooks_give_other_rows(&self, old: &Node, new: &Node, reasons: &[Reason]) -> bool {
        let is_by_env = reasons.iter().any(|reason| matches!(reason, Reason::EnvVar(_)));
        self.old.hooks_on_rows(old).zip(self.new.hooks_on_rows(new)).is_none_or(|(was, is)| {
            !sql_text::all_mean_the_same(self.new.dialect(), &was, &is)
                || (is_by_env && !is.is_empty())
        })
    }

    fn of_project_hooks(&self, node: &'a Node) -> Vec<Reason> {
        if self.changed_by_project_hooks.is_empty() {
            return Vec::new();
        }
        let code: String = self.new.inlined(node).iter().map(|node| &*node.raw_code).collect();
        let text = self.new.uses(node, &code).text;
        let named =
            self.changed_by_project_hooks.iter().filter(|name| hooks::has_word(&text, name));
        named.cloned().map(Reason::ProjectHook).collect()
    }

    fn of_sql(&self, old: &'a Node, new: &'a Node) -> Option<NodeDifference> {
        let (were, are) = (self.old.inlined(old), self.new.inlined(new));
        let code =
            |nodes: &[&Node]| nodes.iter().map(|n| nodes::code(n) + "\n").collect::<String>();
        let (old_code, new_code) = (code(&were), code(&are));
        let mut reasons =
            Vec::from_iter((nodes::code(old) != nodes::code(new)).then_some(Reason::Code));
        reasons.extend(self.changed_parents(&were, &are));
        reasons.extend(self.reached((old, &old_code), (new, &new_code)));
        let is_edited = reasons.first() == Some(&Reason::Code);
        let is_suspect = !reasons.is_empty()
            || old.setting("meta") != new.setting("meta")
            || old.setting("event_time") != new.setting("event_time")
            || old.depends_on.nodes != new.depends_on.nodes
            || (!self.changed_vars.is_empty() && are.iter().any(|n| self.new.may_read_vars(n)))
            || self.reaches_a_changed_macro(&new_code);
        if !is_suspect {
            return self.against_compiled_code(old, new, &new_code);
        }
        let vars = same_days_for(old, new, self.new.renderer.clock);
        let renders = self.old.renders_with(old, &vars).zip(self.new.renders_with(new, &vars));
        let Some((was, is)) = renders else {
            return Some(self.without_rendering(new, &old_code, &new_code, reasons));
        };

        let read: BTreeSet<_> = was.iter().chain(&is).flat_map(|one| &one.vars_read).collect();
        reasons.retain(|reason| !matches!(reason, Reason::Var(_)));
        let changed_vars = self.changed_vars.iter().filter(|name| read.contains(name));
        reasons.extend(changed_vars.cloned().map(Reason::Var));
        let columns = self.changed_columns(&was, &is);
        let (was, is) = (whole(&was), whole(&is));
        let pairs = || [(&was[0], &is[0]), (&was[was.len() - 1], &is[is.len() - 1])].into_iter();
        // The first run's SQL is the last of the renders.
        let only_later_runs_differ = pairs()
            .last()
            .is_some_and(|(was, is)| sql_text::means_the_same(self.new.dialect(), was, is));
        let diffs: Vec<String> = pairs()
            .filter(|(was, is)| !sql_text::means_the_same(self.new.dialect(), was, is))
            .map(|(was, is)| diff(was, is))
            .collect();
        if !diffs.is_empty() {
            if SplitTemplate::new(self.new.dialect(), &old.raw_code)
                == SplitTemplate::new(self.new.dialect(), &new.raw_code)
            {
                reasons.retain(|reason| *reason != Reason::Code);
            }
            if reasons.is_empty() {
                reasons.push(Reason::Code);
            }
            return Some(NodeDifference {
                reasons,
                is_real: true,
                columns,
                only_later_runs_differ,
                diff: joined(&diffs),
                ..NodeDifference::default()
            });
        }
        // Both sides were rendered in today's environment.
        if reasons.iter().any(|reason| matches!(reason, Reason::EnvVar(_))) {
            return Some(NodeDifference { reasons, is_real: true, ..NodeDifference::default() });
        }
        let looks_different = is_edited || pairs().any(|(was, is)| was != is);
        looks_different.then(|| NodeDifference { reasons, ..NodeDifference::default() })
    }

    /// In an ordinary run and in a first run together. None if the rows may differ.
    fn changed_columns(&self, was: &[Rendered], is: &[Rendered]) -> Option<ChangedColumns> {
        let (dialect, adapter) = (self.new.dialect(), &self.new.project.target.adapter);
        let compare = |(was, is): (&Rendered, &Rendered)| {
            let [old, new] = [was, is].map(|one| dialect.respelled(one.sql.clone()));
            match () {
                () if was.sql_header != is.sql_header => Impact::Rows,
                () if sql_text::means_the_same(dialect, &was.sql, &is.sql) => Impact::NOTHING,
                () => compare_queries(&old, &new, adapter),
            }
        };
        let all = was.iter().zip(is).map(compare).fold(Impact::NOTHING, Impact::and);
        match all {
            Impact::Columns(columns) if was.len() == is.len() => Some(columns),
            _ => None,
        }
    }

    fn without_rendering(
        &self,
        node: &Node,
        was: &str,
        is: &str,
        mut reasons: Vec<Reason>,
    ) -> NodeDifference {
        let is_sql = node.resource_type != "seed" && !node.is_python();
        let is_same_sql = || {
            sql_text::is_same_template(self.new.dialect(), was, is)
                || SplitTemplate::new(self.new.dialect(), was)
                    == SplitTemplate::new(self.new.dialect(), is)
        };
        let is_same = was == is || (is_sql && is_same_sql());
        let is_real = !is_same || reasons.iter().any(|reason| *reason != Reason::Code);
        reasons.extend((is_real && is_sql).then_some(Reason::NotRendered));
        let diff =
            if is_real && node.resource_type != "seed" { diff(was, is) } else { String::new() };
        NodeDifference { reasons, is_real, diff, ..NodeDifference::default() }
    }

    /// A state from plain dbt has no vars, but after a run it has the SQL that they gave.
    fn against_compiled_code(&self, old: &Node, new: &Node, code: &str) -> Option<NodeDifference> {
        if self.knows_old_vars {
            return None;
        }
        let text = self.new.uses(new, code).text;
        let calls = text.split("var(").skip(1);
        if calls.map(|call| call.trim_start_matches([' ', '\'', '"'])).all(is_window_var) {
            return None;
        }
        let compiled = old.json()["compiled_code"].as_str()?.to_owned();
        let renders = self.new.renders(new)?;
        let clocks = ["run_started_at", "datetime", "invocation_id", "append_diff", "target_date"];
        let has_clock = new.is_microbatch() || clocks.iter().any(|word| text.contains(word));
        if renders.iter().any(|one| {
            sql_text::matches_compiled(self.new.dialect(), &compiled, &one.sql, has_clock)
        }) {
            return None;
        }
        let read = renders[0].vars_read.iter().filter(|name| !is_window_var(name));
        let reasons = read.cloned().map(Reason::Var).collect();
        Some(NodeDifference {
            reasons,
            is_real: true,
            diff: diff(&compiled, &renders[0].sql),
            ..NodeDifference::default()
        })
    }

    fn changed_parents(&self, were: &[&Node], are: &[&Node]) -> Vec<Reason> {
        let (old, new) = (&self.old.project.manifest, &self.new.project.manifest);
        let ids: BTreeSet<_> = are.iter().flat_map(|node| &node.depends_on.nodes).collect();
        let changed = ids.into_iter().filter_map(|id| {
            let (was, is) = (old.get(id)?, new.get(id)?);
            let was_inlined = were.iter().any(|node| node.unique_id == *id);
            let differs = was.relation_name != is.relation_name
                || (was_inlined
                    && !sql_text::is_same_template(
                        self.new.dialect(),
                        &was.raw_code,
                        &is.raw_code,
                    ));
            differs.then(|| Reason::Parent(is.label()))
        });
        changed.collect()
    }

    /// dbt's own macros count here, as an upgrade may change the SQL.
    fn reaches_a_changed_macro(&self, code: &str) -> bool {
        let is_changed = |side: &ProjectVersion| {
            let macros = macros_of(&side.project.manifest, code);
            macros.iter().any(|found| self.changed_macros.contains(found.unique_id.as_str()))
        };
        !self.changed_macros.is_empty() && (is_changed(&self.old) || is_changed(&self.new))
    }

    /// The changed macros, vars and environment variables that some Jinja uses, or used.
    fn reached(&self, (old, was): (&Node, &str), (new, is): (&Node, &str)) -> Vec<Reason> {
        if self.changed_macros.is_empty()
            && self.changed_vars.is_empty()
            && self.changed_env.is_empty()
        {
            return Vec::new();
        }
        let (was, is) = (self.old.uses(old, was), self.new.uses(new, is));
        let macros = was.macros.iter().chain(&is.macros);
        let macros = macros.filter(|found| self.changed_macros.contains(found.unique_id.as_str()));
        let macros: BTreeSet<_> = macros.map(|found| found.name.clone()).collect();
        let vars =
            self.changed_vars.iter().filter(|name| was.vars.get(&***name) != is.vars.get(&***name));
        let env = self.changed_env.iter().filter(|name| is.env.contains(*name));
        let macros = macros.into_iter().map(Reason::Macro);
        macros
            .chain(vars.cloned().map(Reason::Var))
            .chain(env.cloned().map(Reason::EnvVar))
            .collect()
    }
}

/// Whether a setting changed in a way that makes no row of the table wrong or missing.
fn leaves_the_table_alone(key: &str, was: &Json, is: &Json) -> bool {
    match key {
        "lookback" => true,
        "event_time" => was.is_null(),
        "begin" => was.as_str().zip(is.as_str()).is_none_or(|(was, is)| was <= is),
        _ => false,
    }
}

/// Vars that give both versions one window, if their settings would give each its own.
fn same_days_for(old: &Node, new: &Node, clock: Clock) -> Vars {
    let differs = ["begin", "lookback"].iter().any(|key| old.setting(key) != new.setting(key));
    let start = add_days(clock.today(&Zone::utc()), -7).to_string();
    differs.then(|| ("append_diff_from".to_owned(), Yaml::Text(start))).into_iter().collect()
}

fn is_window_var(name: &str) -> bool {
    name.starts_with("append_diff") || name.starts_with("target_date")
}

/// Every var that is set: where, its name, and its value.
fn vars(project: &Project) -> BTreeSet<(String, String, String)> {
    let files = || [&project.file].into_iter().chain(&project.packages);
    let mut scopes = vec![("--vars".to_owned(), &project.cli_vars)];
    for file in files() {
        let vars = file.yaml.get("vars");
        scopes.extend(vars.as_map().map(|vars| (file.name.clone(), vars)));
        let scoped =
            files().filter_map(|package| Some((package, vars.get(&package.name).as_map()?)));
        scopes.extend(
            scoped.map(|(package, vars)| (format!("{}.{}", file.name, package.name), vars)),
        );
    }
    let each = scopes.into_iter().flat_map(|(scope, vars)| {
        vars.iter().map(move |(name, value)| (scope.clone(), name.clone(), value.to_string()))
    });
    each.collect()
}

fn whole(renders: &[Rendered]) -> Vec<String> {
    let whole = |one: &Rendered| match &one.sql_header {
        Some(header) => format!("{header}\n{}", one.sql),
        None => one.sql.clone(),
    };
    renders.iter().map(whole).collect()
}
