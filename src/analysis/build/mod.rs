//! Turns a syntax tree into a [`QueryPlan`]: queries, CTEs and set operations here, the rest below.

mod calls;
mod comparisons;
mod constants;
mod from;
mod grouping;
mod lower;
mod names;
mod outputs;
mod primary_keys;
mod scan;
mod scope;
mod select;
mod site;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use sqlparser::ast::{
    LimitClause, OrderBy, Query, SetExpr, SetOperator, SetQuantifier, TableAlias, Visit, With,
};

use super::adapter::{Adapter, Name};
use super::class::Class;
use super::parse::{Text, parse, shorten};
use super::plan::{Field, OperatorKind, OutputShape, PlanNode, QueryPlan};
use super::uses::{MarkKind, Need, NodeId, Uses};
use super::{Obstacle, Question, Rule};

/// CTEs and subqueries may be stacked this high.
pub const MAX_HEIGHT: usize = 500;

pub fn build<'a>(question: &Question<'a>, loosened: Option<Rule>) -> Result<QueryPlan<'a>, String> {
    build_with_stamps(question, loosened, &[])
}

/// The literals that start at the bytes `stamped` count as readings of the clock.
pub fn build_with_stamps<'a>(
    question: &Question<'a>,
    loosened: Option<Rule>,
    stamped: &[usize],
) -> Result<QueryPlan<'a>, String> {
    let adapter = Adapter::named(question.adapter);
    let (query, text) = parse(question.sql, adapter)?;
    let readings = super::clock::readings(question.sql, adapter);
    let starts = readings.iter().map(|reading| reading.bytes.start).chain(stamped.iter().copied());
    let mut builder = Builder {
        clock_tokens: starts.map(|start| text.index_at(start)).collect(),
        seen_clock_tokens: HashSet::new(),
        unresolved: Vec::new(),
        question: *question,
        loosened,
        window_tokens: question
            .other_window_sql
            .map_or(Vec::new(), |other| super::drift::window_tokens(&text, other, adapter)),
        qualified: site::Qualified::in_text(&text),
        ctes: HashMap::new(),
        range_names: Vec::new(),
        plan: QueryPlan {
            miscompares_extract: adapter == Adapter::DuckDb && has_rare_precision(question, &text),
            has_nanoseconds: adapter == Adapter::DuckDb
                && loosened != Some(Rule::Nanoseconds)
                && has_nanoseconds(question, &text),
            text,
            adapter,
            is_forecast: question.output.is_none() && question.tables.is_none(),
            has_collation: question.facts.is_some_and(|facts| facts.has_collation),
            loosened,
            nodes: Vec::new(),
            root: 0,
            obstacle: None,
            clock_constants: HashMap::new(),
            unnamed_constants: Vec::new(),
            has_stray_reading: false,
            whole_rows: HashSet::new(),
            primary_keys: HashMap::new(),
            required: Vec::new(),
        },
        recursive: HashSet::new(),
    };
    builder.plan.root = builder.query(&query);
    if builder.plan.nodes[builder.plan.root].height > MAX_HEIGHT {
        return Err(format!("it stacks more than {MAX_HEIGHT} CTEs and subqueries"));
    }
    builder.plan.has_stray_reading = builder.seen_clock_tokens != builder.clock_tokens;
    Ok(builder.plan)
}

struct Builder<'a> {
    question: Question<'a>,
    loosened: Option<Rule>,
    plan: QueryPlan<'a>,
    /// The tokens that change with the model's window, in order.
    window_tokens: Vec<usize>,
    /// The first token of each reading of the clock, and those of them that the walk has met.
    clock_tokens: HashSet<usize>,
    seen_clock_tokens: HashSet<usize>,
    /// Names that may belong to a query around the one in which they stand.
    unresolved: Vec<names::Mention>,
    qualified: site::Qualified,
    /// For each name, the CTEs in scope that have it, innermost last.
    ctes: HashMap<Name, Vec<Cte>>,
    /// The names of the sources of the selects that are being built.
    range_names: Vec<Name>,
    /// The CTEs that were found to read themselves.
    recursive: HashSet<Name>,
}

#[derive(Clone, Copy)]
enum Cte {
    Built(NodeId),
    /// Its own query may name it.
    Building,
    /// An earlier CTE may name it.
    Later,
    /// Not in scope yet.
    Hidden,
}

impl<'a> Builder<'a> {
    fn text(&self) -> &Text<'a> {
        &self.plan.text
    }

    fn add(
        &mut self,
        kind: OperatorKind,
        shape: impl Into<Rc<OutputShape>>,
        side_reads: Vec<NodeId>,
    ) -> NodeId {
        let mut node = PlanNode {
            reads_table: matches!(kind, OperatorKind::Table(_)),
            has_stored_rows: matches!(kind, OperatorKind::Table(_) | OperatorKind::Opaque(_)),
            is_correlated: false,
            kind,
            shape: shape.into(),
            side_reads,
            references: 0,
            height: 0,
            holds_rows: false,
            uses: Uses::default(),
            lateral_needs: Vec::new(),
            is_sorted: false,
        };
        for read in node.inputs().into_iter().chain(node.side_reads.clone()) {
            let read = &self.plan.nodes[read];
            node.height = node.height.max(read.height + 1);
            node.reads_table |= read.reads_table;
            node.holds_rows |= read.holds_rows;
        }
        for input in node.inputs() {
            node.is_sorted |= self.plan.nodes[input].is_sorted;
            node.has_stored_rows |= self.plan.nodes[input].has_stored_rows;
        }
        node.holds_rows |= node.reads_table && node.is_blocking();
        self.plan.nodes.push(node);
        self.plan.nodes.len() - 1
    }

    /// A node for syntax that is not understood. All that it names is read whole.
    fn opaque(&mut self, syntax: &impl Visit, obstacle: Obstacle) -> NodeId {
        let found = self.scan(syntax, None);
        self.add_with(OperatorKind::Opaque(obstacle), OutputShape::unknown(), found)
    }

    /// A node whose rows depend on all that was found.
    fn add_with(
        &mut self,
        kind: OperatorKind,
        shape: impl Into<Rc<OutputShape>>,
        found: scan::SyntaxSummary,
    ) -> NodeId {
        let id = self.add(kind, shape, found.reads);
        self.plan.nodes[id].uses = found.uses;
        id
    }

    fn query(&mut self, query: &Query) -> NodeId {
        let names = query.with.as_ref().map_or(Vec::new(), |with| self.with(with));
        let mut id = match &*query.body {
            SetExpr::Select(select) => self.select(select, query.order_by.as_ref()),
            body => {
                let id = self.body(body);
                query.order_by.as_ref().map_or(id, |order| self.sorted(id, order))
            }
        };
        if let Some(limit) = limit_of(query) {
            let mut found = self.scan(&query.limit_clause, None);
            found.absorb(self.scan(&query.fetch, None));
            id = self.limit(id, &limit, found);
        }
        let fills_gaps = query.order_by.as_ref().is_some_and(|order| {
            self.plan.adapter == Adapter::Other && order.to_string().contains("WITH FILL")
        });
        if !query.pipe_operators.is_empty() || query.for_clause.is_some() || fills_gaps {
            self.plan.obstacle = Some(Obstacle::not_understood("a clause at the end of a query"));
            self.scan(&query.pipe_operators, None);
        }
        for name in names {
            self.ctes.get_mut(&name).and_then(Vec::pop);
        }
        id
    }

    /// The `order by` of a union, or of a query in parentheses.
    fn sorted(&mut self, id: NodeId, order: &OrderBy) -> NodeId {
        let scan::SyntaxSummary { mut reads, uses, .. } = self.scan(order, None);
        let node = &mut self.plan.nodes[id];
        node.is_sorted = true;
        node.uses.add(uses);
        let sorted_by = node.inputs().into_iter().chain([id]).map(Need::Columns);
        node.uses.needs.extend(sorted_by);
        if reads.is_empty() {
            return id;
        }
        reads.push(id);
        let obstacle = Obstacle::not_understood("a subquery in the `order by` of a union");
        self.add(OperatorKind::Opaque(obstacle), self.plan.nodes[id].shape.clone(), reads)
    }

    fn limit(&mut self, inner: NodeId, clause: &str, mut found: scan::SyntaxSummary) -> NodeId {
        found.uses.mark(MarkKind::Limit, 0);
        let obstacle = Obstacle::new("limit", format!("`{clause}` picks from all rows"));
        let shape = self.plan.nodes[inner].shape.clone();
        let id = self.add_with(OperatorKind::Limit { inner, obstacle }, shape, found);
        self.plan.nodes[id].is_correlated = self.plan.nodes[inner].is_correlated;
        id
    }

    /// Builds the CTEs and brings them into scope. Returns their names.
    fn with(&mut self, with: &With) -> Vec<Name> {
        let adapter = self.plan.adapter;
        let names: Vec<Name> =
            with.cte_tables.iter().map(|cte| adapter.name(&cte.alias.name)).collect();
        // Snowflake needs no `recursive`, and DuckDB has let a CTE read a later one.
        let sees_itself = with.recursive || matches!(adapter, Adapter::Snowflake | Adapter::Other);
        let sees_later = with.recursive || matches!(adapter, Adapter::DuckDb | Adapter::Other);
        for name in &names {
            let state = if sees_later { Cte::Later } else { Cte::Hidden };
            self.ctes.entry(name.clone()).or_default().push(state);
        }
        for (cte, name) in with.cte_tables.iter().zip(&names) {
            self.set_cte(name, if sees_itself { Cte::Building } else { Cte::Hidden });
            let mut id = self.query(&cte.query);
            let shape = self.plan.nodes[id].shape.clone();
            if self.recursive.remove(name) {
                id = self.add(OperatorKind::Opaque(recursion(name)), shape.clone(), vec![id]);
            }
            if !cte.alias.columns.is_empty() {
                id = self.with_column_names(id, &cte.alias);
            }
            self.set_cte(name, Cte::Built(id));
        }
        names
    }

    fn set_cte(&mut self, name: &Name, state: Cte) {
        if let Some(innermost) = self.ctes.get_mut(name).and_then(|ctes| ctes.last_mut()) {
            *innermost = state;
        }
    }

    /// The CTE that a one-part name means, if any.
    fn cte(&mut self, name: &Name) -> Option<NodeId> {
        let state = *self.ctes.get(name)?.iter().rfind(|cte| !matches!(cte, Cte::Hidden))?;
        match state {
            Cte::Built(id) => {
                self.plan.nodes[id].references += 1;
                return Some(id);
            }
            Cte::Building => drop(self.recursive.insert(name.clone())),
            Cte::Later | Cte::Hidden => self.plan.obstacle = Some(recursion(name)),
        }
        Some(self.add(OperatorKind::Opaque(recursion(name)), OutputShape::unknown(), Vec::new()))
    }

    /// A node of its own that has the column names of `name (a, b)`.
    fn with_column_names(&mut self, id: NodeId, alias: &TableAlias) -> NodeId {
        let shape = self.plan.nodes[id].shape.clone();
        let renamed = self.renamed(&shape, alias);
        self.plan.required.push(Need::Columns(id));
        let matches_by_name =
            matches!(self.plan.nodes[id].kind, OperatorKind::SetOperation { by_name: true, .. });
        if shape.has_known_order() && !matches_by_name {
            self.plan.nodes[id].shape = renamed.into();
            return id;
        }
        let obstacle = Obstacle::unknown_columns(&alias.name.value);
        self.add(OperatorKind::Opaque(obstacle), renamed, vec![id])
    }

    fn renamed(&self, shape: &OutputShape, alias: &TableAlias) -> OutputShape {
        let mut fields = if shape.has_known_order() { shape.fields.clone() } else { Vec::new() };
        let unnamed = Field { name: None, class: Class::Unknown };
        fields.resize(fields.len().max(alias.columns.len()), unnamed);
        for (field, column) in fields.iter_mut().zip(&alias.columns) {
            field.name = Some(self.plan.adapter.name(&column.name));
        }
        OutputShape::new(fields, !shape.has_known_order(), false)
    }

    fn body(&mut self, body: &SetExpr) -> NodeId {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { op, set_quantifier, .. } => {
                self.set_operation(body, *op, *set_quantifier)
            }
            SetExpr::Values(values) => {
                let scope = scope::Scope::default();
                let view = scope.view(scope::Clause::Where);
                let width = values.rows.first().map_or(0, |row| row.content.len());
                let mut fields = vec![Field { name: None, class: Class::Null }; width];
                for row in &values.rows {
                    for (field, value) in fields.iter_mut().zip(&row.content) {
                        field.class = field.class.merge(self.lower(value, &view).class());
                    }
                }
                self.generated(values, OutputShape::new(fields, false, false))
            }
            _ => {
                let obstacle =
                    Obstacle::not_understood(&format!("`{}`", shorten(&body.to_string())));
                self.plan.obstacle = Some(obstacle.clone());
                self.opaque(body, obstacle)
            }
        }
    }

    fn generated(&mut self, syntax: &impl Visit, shape: OutputShape) -> NodeId {
        let found = self.scan(syntax, None);
        self.add_with(OperatorKind::Generated, shape, found)
    }

    /// A run of the same operator is one node, so a long union does not nest.
    fn set_operation(&mut self, body: &SetExpr, op: SetOperator, how: SetQuantifier) -> NodeId {
        let mut parts = Vec::new();
        let mut rest = body;
        while let SetExpr::SetOperation { left, right, op: next, set_quantifier } = rest
            && (*next, *set_quantifier) == (op, how)
        {
            parts.push(&**right);
            rest = left;
        }
        parts.push(rest);
        let branches: Vec<NodeId> = parts.into_iter().rev().map(|part| self.body(part)).collect();
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        let by_name = matches!(how, ByName | AllByName | DistinctByName);
        let compares_rows = op != SetOperator::Union || !matches!(how, All | AllByName);
        let shape = self.merged_shape(&branches, by_name);
        self.add(OperatorKind::SetOperation { branches, by_name, compares_rows }, shape, Vec::new())
    }

    fn merged_shape(&self, branches: &[NodeId], by_name: bool) -> OutputShape {
        let first = &self.plan.nodes[branches[0]].shape;
        let mut shape = OutputShape::clone(first);
        for branch in &branches[1..] {
            let other = &self.plan.nodes[*branch].shape;
            for at in 0..shape.fields.len() {
                let slot = super::term::Slot::At(at);
                let class =
                    match super::lineage::branch_slot(&self.plan, first, other, by_name, &slot) {
                        Some(slot) => other.column(0, slot).class(),
                        None => Class::Unknown,
                    };
                let field = &mut shape.fields[at];
                field.class = match (field.class, class) {
                    (Class::Unknown, known) | (known, Class::Unknown) if self.plan.is_forecast => {
                        known
                    }
                    _ => field.class.merge(class),
                };
            }
        }
        shape.is_open |= by_name;
        shape
    }
}

/// Whether a cast or an input has a timestamp with a precision of its own.
fn has_rare_precision(question: &Question, text: &Text) -> bool {
    const TYPES: &[&str] = &["timestamp_s", "timestamp_ms", "timestamp_ns"];
    let is_cast = |at| {
        text.is(at, TYPES) || (text.is(at, &["timestamp", "datetime"]) && text.is(at + 1, &["("]))
    };
    let mut columns = question.tables.into_iter().flat_map(HashMap::values).flatten();
    (0..text.len()).any(is_cast)
        || columns.any(|column| TYPES.contains(&&*column.data_type.to_lowercase()))
}

/// Whether a cast, a function or an input may give a timestamp in nanoseconds.
fn has_nanoseconds(question: &Question, text: &Text) -> bool {
    let is_cast = |at| {
        text.is(at, &["timestamp_ns", "make_timestamp_ns"])
            || (text.is(at, &["timestamp", "datetime"]) && text.is(at + 2, &["7", "8", "9"]))
    };
    let mut columns = question.tables.into_iter().flat_map(HashMap::values).flatten();
    (0..text.len()).any(is_cast)
        || columns.any(|column| column.data_type.eq_ignore_ascii_case("timestamp_ns"))
}

fn recursion(name: &Name) -> Obstacle {
    Obstacle::new("recursion", format!("the CTE `{}` is recursive", shorten(&name.text)))
}

fn limit_of(query: &Query) -> Option<String> {
    let clause = match (&query.limit_clause, &query.fetch) {
        (_, Some(fetch)) => fetch.to_string(),
        (Some(LimitClause::LimitOffset { limit: None, offset: None, .. }) | None, None) => {
            return None;
        }
        (Some(limit), None) => limit.to_string(),
    };
    Some(shorten(&clause.trim().to_lowercase()))
}
