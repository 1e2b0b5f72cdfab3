//! Writes a query's views out, and lists what it then reads.

use std::collections::{BTreeSet, HashMap};

use super::catalog::InputCatalog;
use super::gaps::{self, Gaps};
use super::graph::{InputGraph, InputKind, Text, parsed_tables};
use super::input::parts_of;
use super::{Expanded, Input, Inputs};
use crate::analysis;
use crate::backfill::error::RunResult;
use crate::sql::scan::{self, NamePart, TableRead};
use crate::sql::{Relation, subquery};
use crate::warehouse::Splice;

/// Trino and BigQuery take a million characters, and a chunk adds its filters.
const LONGEST_SQL: usize = 400_000;

pub fn expand(graph: &InputGraph, catalog: &mut dyn InputCatalog) -> RunResult<Expanded> {
    let mut splicer = Splicer { graph, catalog, splices: HashMap::new() };
    let mut named = BTreeSet::new();
    let mut sql = splicer.written_out(&graph.query, &mut named)?;
    if sql != graph.query.sql && !splicer.can_stand_for_the_query(&sql)? {
        sql = graph.query.sql.clone();
        named = graph.query.reads.iter().map(|(_, node)| *node).collect();
    }
    let mut gaps = graph.gaps.clone();
    splicer.note_what_views_hide(&named, &mut gaps);
    splicer.note_user_functions(&mut gaps)?;
    let tables = splicer.tables(&named, &mut gaps)?;
    Ok(Expanded { sql, inputs: Inputs { tables, views: graph.views.clone(), gap: gaps.0 } })
}

/// A view's SQL with its own views written out.
#[derive(Clone)]
struct Spliced {
    sql: String,
    /// The nodes that it still names.
    named: BTreeSet<usize>,
}

struct Splicer<'s> {
    graph: &'s InputGraph,
    catalog: &'s mut dyn InputCatalog,
    /// None for a view that stays as it is.
    splices: HashMap<usize, Option<Spliced>>,
}

impl Splicer<'_> {
    /// Names are written in full, so that no CTE and no other schema can capture one.
    fn written_out(&mut self, text: &Text, named: &mut BTreeSet<usize>) -> RunResult<String> {
        let mut replacements: Vec<(&TableRead, String)> = Vec::new();
        let mut length = text.sql.len();
        let types = self.views_used_as_types(text);
        for (read, node) in &text.reads {
            let relation = &self.graph.nodes[*node].relation;
            let is_plain = !read.has_modifier && (text.parses || !read.may_be_cte);
            let spliced =
                if is_plain && !types.contains(&read.name) { self.spliced(*node)? } else { None };
            if let Some(view) = spliced.filter(|view| length + view.sql.len() <= LONGEST_SQL) {
                length += view.sql.len();
                named.extend(view.named);
                replacements.push((read, subquery(&view.sql)));
                continue;
            }
            named.insert(*node);
            let is_found = !matches!(self.graph.nodes[*node].kind, InputKind::Missing);
            if is_plain && is_found && read.name.len() < relation.parts().count() {
                replacements.push((read, self.catalog.dialect().relation_sql(relation)));
            }
        }
        Ok(scan::replace_reads(&text.sql, &replacements))
    }

    fn views_used_as_types(&self, text: &Text) -> Vec<Vec<NamePart>> {
        if !text.children().any(|node| matches!(self.graph.nodes[node].kind, InputKind::View(_))) {
            return Vec::new();
        }
        analysis::inputs_used_as_types(&text.sql, &self.graph.adapter)
            .iter()
            .map(parts_of)
            .collect()
    }

    fn spliced(&mut self, node: usize) -> RunResult<Option<Spliced>> {
        let graph = self.graph;
        let InputKind::View(text) = &graph.nodes[node].kind else { return Ok(None) };
        if let Some(known) = self.splices.get(&node) {
            return Ok(known.clone());
        }
        // This is also what a view that reads itself finds.
        self.splices.insert(node, None);
        if !text.parses || text.has_loose_names {
            return Ok(None);
        }
        let mut named = BTreeSet::new();
        let sql = self.written_out(text, &mut named)?;
        let beneath: Vec<Relation> =
            text.children().map(|child| graph.nodes[child].relation.clone()).collect();
        let splice = Splice { view: &graph.nodes[node].relation, query: &sql, beneath: &beneath };
        if self.parses(&sql) && self.catalog.can_splice(&splice)? {
            self.splices.insert(node, Some(Spliced { sql, named }));
        }
        Ok(self.splices.get(&node).cloned().flatten())
    }

    fn parses(&self, sql: &str) -> bool {
        parsed_tables(sql, &self.graph.adapter).is_some()
    }

    /// A subquery cannot stand everywhere that a name can, and the parser has limits.
    fn can_stand_for_the_query(&mut self, sql: &str) -> RunResult<bool> {
        let query = &self.graph.query;
        Ok((!query.parses || self.parses(sql)) && self.catalog.has_same_columns(&query.sql, sql)?)
    }

    /// What lies in a view that stays can be neither pinned nor computed once.
    fn note_what_views_hide(&self, named: &BTreeSet<usize>, gaps: &mut Gaps) {
        let (mut pending, mut seen) = (Vec::from_iter(named.iter().copied()), named.clone());
        while let Some(node) = pending.pop() {
            let view = &self.graph.nodes[node].relation;
            let text = match &self.graph.nodes[node].kind {
                InputKind::Table | InputKind::Missing => continue,
                InputKind::ClosedView => {
                    gaps.anything(format!("the SQL of the view {view} cannot be read"));
                    continue;
                }
                InputKind::View(text) => text,
            };
            if let Some(why) = gaps::variation(&text.sql, &self.graph.adapter) {
                gaps.anything(format!("the view {view} cannot be written out, and {why}"));
            }
            if self.calls_unknown_function(&text.sql) {
                gaps.anything(format!(
                    "the view {view} cannot be written out, and calls a function that is not known"
                ));
            }
            if text.has_guessed_names {
                gaps.anything(format!("the view {view} does not name its tables in full"));
            }
            pending.extend(text.children().filter(|child| seen.insert(*child)));
        }
    }

    fn calls_unknown_function(&self, sql: &str) -> bool {
        analysis::calls_unknown_function(sql, &self.graph.adapter)
            && !gaps::calls(sql).iter().all(|name| self.catalog.is_surely_built_in(name))
    }

    fn note_user_functions(&mut self, gaps: &mut Gaps) -> RunResult<()> {
        let graph = self.graph;
        let of_views = graph.views.iter().map(|(view, sql)| (Some(view), sql));
        let mut texts: Vec<_> = [(None, &graph.query.sql)].into_iter().chain(of_views).collect();
        texts.retain(|(_, sql)| self.calls_unknown_function(sql));
        let Some((first, _)) = texts.first().filter(|_| gaps.0.is_none()) else { return Ok(()) };
        let Some(functions) = self.catalog.user_functions()? else {
            gaps.tables(format!("{} calls a function that may be a user's", gaps::subject(*first)));
            return Ok(());
        };
        let is_a_users = |name: &str| functions.iter().any(|own| own == gaps::without_schema(name));
        for (view, sql) in texts {
            if let Some(name) = gaps::calls(sql).iter().find(|name| is_a_users(name)) {
                gaps.tables(format!("{} calls the function {name}", gaps::subject(view)));
            }
        }
        Ok(())
    }

    fn tables(&mut self, named: &BTreeSet<usize>, gaps: &mut Gaps) -> RunResult<Vec<Input>> {
        let mut tables = Vec::new();
        for (index, node) in self.graph.nodes.iter().enumerate() {
            let (relation, is_named) = (node.relation.clone(), named.contains(&index));
            let is_view = matches!(node.kind, InputKind::View(_) | InputKind::ClosedView);
            if is_view && !is_named {
                continue;
            }
            let columns = match (self.catalog.readable_columns(&relation)?, &node.kind) {
                (Some(columns), InputKind::Missing) => {
                    gaps.anything(format!("it reads {relation}, which the catalog does not list"));
                    columns
                }
                (Some(columns), _) => columns,
                (None, InputKind::Missing) if !is_named => {
                    gaps.anything(format!("a view reads {relation}, which this role cannot see"));
                    Vec::new()
                }
                (None, InputKind::Table | InputKind::View(_)) if is_named => {
                    self.catalog.listed_columns(&relation)?
                }
                (None, _) => Vec::new(),
            };
            tables.push(Input { relation, columns, is_view, is_named });
        }
        Ok(tables)
    }
}
