//! What an audit builds: each model's place in the sandbox, and what is left out.

use std::collections::HashMap;

use super::LeftOut;
use crate::error::Result;
use crate::hash;
use crate::project::{Node, Project, Vars};
use crate::render::{Mode, Renderer};
use crate::review::plan::{Change, Plan};
use crate::sql::Relation;
use crate::warehouse::{Column, Connection, Dialect, Warehouse};
use crate::window::{Clock, Window};

/// Leaves room for the suffixes of dbt's temporary tables under Postgres's 63 bytes.
const LONGEST_ALIAS: usize = 48;

pub struct Subject<'a> {
    pub change: &'a Change,
    pub node: &'a Node,
    pub sandboxed: Relation,
    pub live: Option<(Relation, Vec<Column>)>,
    pub key: Vec<String>,
    pub window: Option<Window>,
    pub partial_parent: Option<String>,
    /// The hooks that are safe to run.
    pub hooks: Vec<String>,
    /// Which live rows the sandbox's table starts with, if the model needs it to exist.
    pub starts_with: Option<String>,
}

#[derive(Default)]
pub struct Subjects<'a> {
    pub list: Vec<Subject<'a>>,
    pub left_out: Vec<LeftOut>,
    /// The vars and flags that carry the window.
    pub vars: Vars,
    pub flags: Vec<String>,
}

impl<'a> Subjects<'a> {
    pub fn choose(
        project: &'a Project,
        warehouse: &Warehouse,
        plan: &'a Plan,
        clock: Clock,
        sandbox: &str,
    ) -> Result<Self> {
        let mut subjects = Subjects::default();
        if !plan.changes.iter().any(Change::builds) {
            return Ok(subjects);
        }
        let (dialect, mut session) = (warehouse.dialect(), warehouse.connect()?);
        for change in plan.changes.iter().filter(|change| change.builds()) {
            let Some(node) = project.manifest.nodes.get(&change.id) else { continue };
            if node.resource_type == "snapshot" {
                subjects.left_out.push(LeftOut::Snapshot(change.name.clone()));
            } else if node.materialized() == "external" {
                subjects.left_out.push(LeftOut::External(change.name.clone()));
            } else {
                subjects.add(dialect, &mut *session, change, node, sandbox)?;
            }
        }
        if project.manifest.nodes.values().any(|node| node.resource_type == "operation") {
            subjects.left_out.push(LeftOut::ProjectHooks);
        }
        subjects.part_namesakes();
        let renderer = Renderer::new(project, warehouse, clock, Mode::Native);
        subjects.set_windows(&renderer, dialect, &mut *session)?;
        subjects.mark_partial(plan);
        Ok(subjects)
    }

    fn add(
        &mut self,
        dialect: &dyn Dialect,
        session: &mut dyn Connection,
        change: &'a Change,
        node: &'a Node,
        sandbox: &str,
    ) -> Result<()> {
        let live = change.former.clone().unwrap_or(node.relation());
        let columns = dialect.columns(session, &live)?;
        let hooks = node.hooks().map(|(_, sql)| sql);
        let (safe, others): (Vec<_>, Vec<_>) = hooks.partition(|hook| stays_in_its_table(hook));
        if !others.is_empty() {
            self.left_out.push(LeftOut::HooksOf(change.name.clone()));
        }
        self.list.push(Subject {
            change,
            node,
            sandboxed: Relation { schema: sandbox.into(), ..node.relation() },
            live: (!columns.is_empty()).then_some((live, columns)),
            key: Some(node.unique_key())
                .filter(|key| !key.is_empty())
                .unwrap_or_else(|| node.primary_key()),
            window: None,
            partial_parent: None,
            hooks: safe.into_iter().map(str::to_owned).collect(),
            starts_with: None,
        });
        Ok(())
    }

    /// P4: `a.users` and `b.users` become `a__users` and `b__users`.
    fn part_namesakes(&mut self) {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for subject in &self.list {
            *uses.entry(subject.sandboxed.name.to_lowercase()).or_default() += 1;
        }
        for Subject { sandboxed, node, .. } in &mut self.list {
            if uses[&sandboxed.name.to_lowercase()] > 1 {
                let name = format!("{}__{}", node.schema, sandboxed.name).to_lowercase();
                let is_free = name.len() <= LONGEST_ALIAS && !uses.contains_key(&name);
                sandboxed.name =
                    if is_free { name } else { format!("m_{}", &hash::of(&node.unique_id)[..12]) };
                uses.insert(sandboxed.name.clone(), 1);
            }
        }
    }
}

/// Whether a hook is one statement that changes nothing but `{{ this }}`, or the session.
fn stays_in_its_table(hook: &str) -> bool {
    let hook = hook.to_lowercase().replace("{{this}}", "{{ this }}");
    let words = hook.trim().trim_end_matches(';').split_whitespace().collect::<Vec<_>>().join(" ");
    let rest = words.replace("{{ this }}", "");
    let verbs = ["update", "delete from", "insert into", "analyze"];
    let changes_this = verbs
        .iter()
        .any(|verb| (words.clone() + " ").starts_with(&format!("{verb} {{{{ this }}}} ")));
    let changes_a_column = ["add", "drop column", "alter", "rename column"]
        .iter()
        .any(|verb| words.starts_with(&format!("alter table {{{{ this }}}} {verb} ")));
    (changes_this || changes_a_column || words.starts_with("set ")) && !rest.contains([';', '{'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_runs_only_if_it_cannot_write_elsewhere() {
        for (hook, runs) in [
            ("UPDATE {{this}}\n set n = 1;", true),
            ("analyze {{ this }}", true),
            ("set time zone 'UTC'", true),
            ("insert into log select count(*) from {{ this }}", false),
            ("delete from {{ this }}; delete from log", false),
            ("delete from {{ this }}_archive", false),
            ("update {{ this }} set n = {{ write_somewhere() }}", false),
            ("alter table {{ this }} set schema shop", false),
        ] {
            assert_eq!(stays_in_its_table(hook), runs, "{hook}");
        }
    }
}
