//! The project as it was, or as it is: what its models render, and which code that takes.

use std::collections::BTreeSet;

use crate::project::{Node, Project, Vars, Yaml};
use crate::render::{FIRST_RUN_FLAG, Rendered, Renderer, Request};
use crate::review::hooks;
use crate::review::stamp::Uses;
use crate::warehouse::{Dialect, dialect};

pub struct ProjectVersion<'a> {
    pub project: &'a Project,
    pub renderer: &'a Renderer<'a>,
}

impl<'a> ProjectVersion<'a> {
    pub fn dialect(&self) -> &'static dyn Dialect {
        dialect::of_adapter(&self.project.target.adapter)
    }

    pub fn new(project: &'a Project, renderer: &'a Renderer<'a>) -> Self {
        ProjectVersion { project, renderer }
    }

    /// The SQL of an ordinary run and, where it can differ, of a first run.
    pub fn renders(&self, node: &Node) -> Option<Vec<Rendered>> {
        self.renders_with(node, &Vars::new())
    }

    pub fn renders_with(&self, node: &Node, vars: &Vars) -> Option<Vec<Rendered>> {
        if matches!(&*node.resource_type, "seed" | "function") || node.is_python() {
            return None;
        }
        let usual = self.render(node, true, vars.clone())?;
        let has_first_run = !matches!(node.materialized(), "view" | "table" | "ephemeral")
            || usual.vars_read.contains(FIRST_RUN_FLAG);
        let first =
            if has_first_run { Some(self.render(node, false, vars.clone())?) } else { None };
        Some([usual].into_iter().chain(first).collect())
    }

    /// The SQL of its hooks, in an ordinary run and in a first run.
    pub fn hooks(&self, node: &Node) -> Option<Vec<String>> {
        let mut sql = Vec::new();
        for table_exists in [true, false] {
            let request = Request { table_exists: Some(table_exists), ..Request::default() };
            for hook in self.renderer.render_hooks(node, &request).ok()? {
                sql.push(hook.sql.ok()?);
            }
        }
        Some(sql)
    }

    /// The statements of its hooks that may change its rows. None if they are not known.
    pub fn hooks_on_rows(&self, node: &Node) -> Option<Vec<String>> {
        let hooks = hooks::on_rows(self.renderer, node)?;
        Some(hooks.into_iter().flat_map(|hook| hook.statements).collect())
    }

    fn render(&self, node: &Node, table_exists: bool, mut vars: Vars) -> Option<Rendered> {
        vars.extend((!table_exists).then(|| (FIRST_RUN_FLAG.to_owned(), Yaml::Bool(true))));
        let request = Request { vars, table_exists: Some(table_exists), ..Request::default() };
        let rendered = self.renderer.render(node, &request);
        rendered.inspect_err(|error| self.project.log.debug(&error.to_string())).ok()
    }

    /// The node's code and that of the ephemeral models inlined in it, itself first.
    pub fn inlined(&self, node: &'a Node) -> Vec<&'a Node> {
        let (mut found, mut seen, mut at) = (vec![node], BTreeSet::new(), 0);
        while let Some(node) = found.get(at).copied() {
            let parents = node.depends_on.nodes.iter().filter(|id| seen.insert(*id));
            let parents = parents.filter_map(|id| self.project.manifest.nodes.get(id));
            found.extend(parents.filter(|parent| parent.materialized() == "ephemeral"));
            at += 1;
        }
        found
    }

    pub fn uses(&self, node: &Node, code: &str) -> Uses<'a> {
        Uses::of(self.project, node, code)
    }

    pub fn may_read_vars(&self, node: &Node) -> bool {
        self.uses(node, &node.raw_code).text.contains("var")
    }
}

pub type Pair<'a> = (Option<&'a Node>, &'a Node);
