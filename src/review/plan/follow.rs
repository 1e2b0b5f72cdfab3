//! What the changes of a node's parents do to it.

use std::collections::{BTreeSet, HashMap};

use super::catalog::LiveCatalog;
use super::history::only;
use super::nodes;
use super::side::ProjectVersion;
use crate::analysis::{
    self, Change as Impact, ColumnChange, Followed, Question, TypedName, follow_changes,
};
use crate::project::Node;
use crate::render::{Rendered, introspect};
use crate::review::hooks::has_word;
use crate::sql::{Relation, scan};

/// A node's parents that have changed, and how.
pub type ChangedInputs<'a> = Vec<(&'a Node, Impact)>;

pub struct Follower<'a> {
    pub now: &'a ProjectVersion<'a>,
    pub catalog: &'a LiveCatalog,
}

impl<'a> Follower<'a> {
    /// What it reads, itself or through ephemeral models.
    pub fn inputs(&self, node: &'a Node) -> Vec<&'a Node> {
        let manifest = &self.now.project.manifest;
        let inlined = self.now.inlined(node);
        let ids: BTreeSet<_> = inlined.iter().flat_map(|node| &node.depends_on.nodes).collect();
        let inputs =
            ids.into_iter().filter_map(|id| manifest.node_or_function(id).or(manifest.get(id)));
        inputs.filter(|input| input.materialized() != "ephemeral").collect()
    }

    /// Through the query of a full refresh alone, as `backfill --columns` follows them.
    pub fn by_its_query(&self, node: &'a Node, inputs: &ChangedInputs) -> Impact {
        if inputs.is_empty() {
            return Impact::NOTHING;
        }
        let follow = |tables: Vec<_>| {
            Some(self.through(node, self.now.renders(node)?.last()?, &tables).change)
        };
        by_table(inputs).and_then(follow).unwrap_or(Impact::Rows)
    }

    /// Through its query, its later runs and its hooks, together with the change `own` of its SQL.
    pub fn follow(&self, node: &'a Node, own: &Impact, inputs: &ChangedInputs) -> Impact {
        if *own == Impact::Rows || (own.is_nothing() && inputs.is_empty()) {
            return own.clone();
        }
        self.follow_columns(node, own, inputs).unwrap_or(Impact::Rows)
    }

    /// None if the rows may change.
    fn follow_columns(
        &self,
        node: &'a Node,
        own: &Impact,
        inputs: &ChangedInputs,
    ) -> Option<Impact> {
        let (inputs, renders) = (by_table(inputs)?, self.now.renders(node)?);
        let is_named = |(input, _): &(Relation, Impact)| {
            renders.iter().any(|one| !scan::mentions(&one.sql, input).is_empty())
        };
        // A later run reads the node's own table, so one changed column may lead to another.
        let (mut all, mut count) = (own.clone(), None);
        while let Impact::Columns(columns) = &all
            && count.replace(columns.len()) != Some(columns.len())
        {
            let tables = [&inputs[..], &[(node.relation(), all.clone())]].concat();
            let followed = renders.iter().map(|one| self.through(node, one, &tables).change);
            all = followed.fold(all, Impact::and);
        }
        let is_traced = inputs.iter().all(is_named)
            && !decides_what_is_replaced(node, &all)
            && !self.reaches_hooks(node, &all, &inputs);
        is_traced.then_some(all)
    }

    /// The removed columns of `inputs` that its SQL still names.
    pub fn missing_columns(&self, node: &'a Node, inputs: &ChangedInputs<'a>) -> BTreeSet<String> {
        let removed = |(input, impact): &(&'a Node, Impact)| {
            let removed = only(impact, |_, change| change == ColumnChange::Removed);
            (removed != Impact::Rows && !removed.is_nothing()).then(|| (input.relation(), removed))
        };
        let inputs: Vec<_> = inputs.iter().filter_map(removed).collect();
        let renders = (!inputs.is_empty()).then(|| self.now.renders(node)).flatten();
        renders.iter().flatten().flat_map(|one| self.through(node, one, &inputs).missing).collect()
    }

    /// One render may leave out a table that another reads.
    fn through(
        &self,
        node: &'a Node,
        rendered: &Rendered,
        tables: &[(Relation, Impact)],
    ) -> Followed {
        let mut changed = tables.to_vec();
        changed.retain(|(_, impact)| !impact.is_nothing());
        if changed.iter().any(|(table, impact)| is_read_by_jinja(node, rendered, table, impact)) {
            return Followed { change: Impact::Rows, missing: BTreeSet::new() };
        }
        let sql = self.now.dialect().respelled(rendered.sql.clone());
        changed.retain(|(table, _)| !scan::mentions(&sql, table).is_empty());
        let columns = (!changed.is_empty()).then(|| self.columns_of_inputs(node, &sql));
        let adapter = &self.now.project.target.adapter;
        follow_changes(
            &Question { sql: &sql, adapter, tables: columns.as_ref(), ..Question::default() },
            &changed,
        )
    }

    fn columns_of_inputs(
        &self,
        node: &'a Node,
        sql: &str,
    ) -> HashMap<analysis::TableName, Vec<TypedName>> {
        let relations: Vec<_> = self.inputs(node).into_iter().filter_map(nodes::relation).collect();
        let described = |table: analysis::TableName| {
            let relation = relations.iter().find(|it| table.parts.len() > 1 && table.may_be(it))?;
            let columns = self.catalog.columns(relation)?.into_iter();
            let typed = columns.map(|it| TypedName { name: it.name, data_type: it.data_type });
            Some((table, typed.collect()))
        };
        analysis::inputs(sql, &self.now.project.target.adapter)
            .into_iter()
            .filter_map(described)
            .collect()
    }

    /// A hook that writes rows may do so by any column of its table, or of an input that it names.
    fn reaches_hooks(&self, node: &Node, own: &Impact, inputs: &[(Relation, Impact)]) -> bool {
        let is_reached = |sql: &String| {
            !own.is_nothing() || inputs.iter().any(|(input, _)| has_word(sql, &input.name))
        };
        self.now.hooks_on_rows(node).is_none_or(|statements| statements.iter().any(is_reached))
    }
}

/// None if an input is no table, or its rows may change.
fn by_table(inputs: &ChangedInputs) -> Option<Vec<(Relation, Impact)>> {
    let by_columns = |(input, impact): &(&Node, Impact)| {
        Some((nodes::relation(input).filter(|_| *impact != Impact::Rows)?, impact.clone()))
    };
    inputs.iter().map(by_columns).collect()
}

/// Jinja that lists a table's columns, or queries it, may give other SQL once that has changed.
fn is_read_by_jinja(node: &Node, rendered: &Rendered, table: &Relation, impact: &Impact) -> bool {
    if let (Impact::Columns(columns), true) = (impact, *table == node.relation()) {
        let names_one =
            |sql: &String| sql.contains('*') || columns.keys().any(|name| has_word(sql, name));
        return rendered.own_queries.iter().any(names_one);
    }
    let name = table.name.to_lowercase();
    rendered.answers.0.keys().any(|question| match question {
        introspect::Question::Query(sql) => sql.to_lowercase().contains(&name),
        introspect::Question::Columns(asked) => asked == table,
        introspect::Question::Relation(_) => false,
    })
}

/// With other values in its key or its time column, its runs would have left other rows. To a
/// snapshot, another value is another row.
fn decides_what_is_replaced(node: &Node, impact: &Impact) -> bool {
    let Impact::Columns(columns) = impact else { return true };
    let is_cut_by_time = node.materialized() == "append_diff" || node.is_microbatch();
    let settings = ["unique_key", "incremental_predicates"]
        .into_iter()
        .chain(is_cut_by_time.then_some("event_time"));
    let keys: String = settings.map(|key| format!("{} ", node.setting(key))).collect();
    let is_a_key = |name: &String| node.resource_type == "snapshot" || has_word(&keys, name);
    nodes::holds_history(node) && columns.keys().any(is_a_key)
}
