//! Walks over any piece of syntax, for the calls and subqueries in it.

use std::ops::ControlFlow;

use indexmap::IndexSet;
use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    InTarget, NamedWindowDefinition, ObjectName, Query, TableFactor, Value, ValueWithSpan, Visit,
    Visitor,
};

use super::Builder;
use super::calls::last_name;
use super::lower::{is_literal, name_of};
use super::names::Mention;
use super::scope::ScopeView;
use crate::analysis::adapter::Adapter;
use crate::analysis::plan::Window;
use crate::analysis::term::{ColumnRef, Term};
use crate::analysis::uses::{MarkKind, Need, NodeId, Uses};
use crate::analysis::{Obstacle, functions};

/// What a piece of syntax holds, outside its subqueries. Calls are given by their first tokens.
#[derive(Default)]
pub struct SyntaxSummary {
    pub reads: Vec<NodeId>,
    pub windows: Vec<Window>,
    pub aggregate: Option<usize>,
    /// A call that is not known to work on one row at a time.
    pub unknown_call: Option<usize>,
    /// It may call a function that gives several rows.
    pub may_multiply: bool,
    /// A call that takes rows in the order in which they arrive.
    pub unordered: Option<usize>,
    pub uses: Uses,
    pub obstacle: Option<Obstacle>,
    pub has_names: bool,
    /// In its subqueries too.
    pub pseudo_columns: Vec<Ident>,
    pub window_token: Option<usize>,
    /// It may stand for several columns.
    pub expands: bool,
    /// The columns that it names, if the model takes a window.
    pub columns: Vec<ColumnRef>,
}

impl SyntaxSummary {
    pub fn absorb(&mut self, other: SyntaxSummary) {
        self.reads.extend(other.reads);
        self.windows.extend(other.windows);
        self.pseudo_columns.extend(other.pseudo_columns);
        self.aggregate = self.aggregate.or(other.aggregate);
        self.unknown_call = self.unknown_call.or(other.unknown_call);
        self.unordered = self.unordered.or(other.unordered);
        self.uses.add(other.uses);
        self.obstacle = self.obstacle.take().or(other.obstacle);
    }
}

#[derive(Clone, Copy)]
pub struct ScanContext<'s> {
    pub view: &'s ScopeView<'s>,
    pub named_windows: &'s [NamedWindowDefinition],
}

impl Builder<'_> {
    /// Builds each subquery in `syntax`. Without a context, window functions are obstacles.
    pub(super) fn scan(
        &mut self,
        syntax: &impl Visit,
        context: Option<ScanContext>,
    ) -> SyntaxSummary {
        let mut scanner = Scanner {
            builder: self,
            context,
            depth: 0,
            constant_depth: 0,
            mentions: IndexSet::new(),
            found: SyntaxSummary::default(),
        };
        let _ = syntax.visit(&mut scanner);
        let Scanner { mentions, mut found, .. } = scanner;
        match context {
            Some(context) => found.uses.add(self.resolve_mentions(mentions, context.view)),
            None => self.unresolved.extend(mentions),
        }
        let whole = |read: &NodeId| [Need::Rows(*read), Need::Columns(*read)];
        found.uses.needs.extend(found.reads.iter().flat_map(whole));
        found
    }
}

struct Scanner<'b, 'a, 's> {
    builder: &'b mut Builder<'a>,
    context: Option<ScanContext<'s>>,
    /// How many subqueries deep the walk is.
    depth: usize,
    /// How many expressions deep it is in a constant that reads the clock.
    constant_depth: usize,
    mentions: IndexSet<Mention>,
    found: SyntaxSummary,
}

impl Visitor for Scanner<'_, '_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if self.depth == 0 {
            let start = self.builder.unresolved.len();
            let id = self.builder.query(query);
            self.mentions.extend(self.builder.take_unresolved(start));
            self.found.reads.push(id);
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let (0, TableFactor::Table { name, args: None, .. }) = (self.depth, factor) {
            let id = self.builder.named_relation(name);
            self.found.reads.push(id);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_value(&mut self, value: &ValueWithSpan) -> ControlFlow<()> {
        let tokens = &self.builder.window_tokens;
        if self.depth == 0 && !tokens.is_empty() && !matches!(value.value, Value::Null) {
            let token = self.builder.text().index(value.span);
            let changing = token.filter(|token| tokens.binary_search(token).is_ok());
            self.found.window_token = self.found.window_token.or(changing);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.constant_depth = self.constant_depth.saturating_sub(1);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if self.constant_depth > 0 || (self.depth == 0 && self.clock_constant(expr)) {
            self.constant_depth += 1;
            return ControlFlow::Continue(());
        }
        if self.depth == 0 {
            self.mention(expr);
        }
        match expr {
            Expr::Identifier(ident) => self.name(expr, ident),
            Expr::CompoundIdentifier(parts) => {
                parts.last().into_iter().for_each(|last| self.name(expr, last));
            }
            _ if self.depth > 0 => {}
            Expr::Function(function) => self.call(function),
            Expr::In { target: InTarget::Table { name, .. }, .. } => {
                let id = self.builder.named_relation(name);
                self.found.reads.push(id);
            }
            Expr::OuterJoin(_) => self.refuse("a join written with `(+)`"),
            Expr::Collate { .. } => self.builder.plan.has_collation = true,
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Scanner<'_, '_, '_> {
    fn refuse(&mut self, what: &str) {
        self.found.obstacle.get_or_insert_with(|| Obstacle::not_understood(what));
    }

    /// Marks an expression that is made of the clock and constants, and returns whether it is.
    fn clock_constant(&mut self, expr: &Expr) -> bool {
        let readings = self.builder.clock_readings_in(expr);
        let Some(&token) = readings.first() else { return false };
        self.builder.plan.clock_constants.insert(token, expr.to_string());
        self.builder.seen_clock_tokens.extend(readings);
        self.found.uses.mark(MarkKind::Clock, token);
        true
    }

    fn mention(&mut self, expr: &Expr) {
        let adapter = self.builder.plan.adapter;
        let path =
            |parts: &[Ident]| Mention::Path(parts.iter().map(|part| adapter.name(part)).collect());
        let star = |name: &ObjectName| {
            Mention::Star(name.0.last().and_then(|part| Some(adapter.name(part.as_ident()?))))
        };
        match expr {
            Expr::Identifier(ident) => self.mentions.extend([path(std::slice::from_ref(ident))]),
            Expr::CompoundIdentifier(parts) if !parts.is_empty() => {
                self.mentions.extend([path(parts)])
            }
            Expr::Wildcard(_) | Expr::MatchAgainst { .. } => {
                self.mentions.extend([Mention::Star(None)])
            }
            Expr::QualifiedWildcard(name, _) => self.mentions.extend([star(name)]),
            Expr::Function(function) => {
                let name = name_of(function);
                if matches!(&*name, "columns" | "unpack") {
                    self.mentions.insert(Mention::Star(None));
                }
                // DuckDB's `name.upper()` is a call on the column `name`.
                let receiver = function.name.0.split_last().map_or(&[][..], |(_, rest)| rest);
                let receiver: Vec<Ident> =
                    receiver.iter().filter_map(|part| part.as_ident().cloned()).collect();
                self.mentions.extend((!receiver.is_empty()).then(|| path(&receiver)));
                let FunctionArguments::List(list) = &function.args else { return };
                for argument in &list.args {
                    let (FunctionArg::Unnamed(arg)
                    | FunctionArg::Named { arg, .. }
                    | FunctionArg::ExprNamed { arg, .. }) = argument;
                    self.mentions.extend(match arg {
                        FunctionArgExpr::Expr(_) => None,
                        FunctionArgExpr::QualifiedWildcard(name) => Some(star(name)),
                        _ if name == "count" && list.duplicate_treatment.is_none() => None,
                        _ => Some(Mention::Star(None)),
                    });
                }
            }
            _ => {}
        }
    }

    fn name(&mut self, expr: &Expr, ident: &Ident) {
        self.found.has_names = true;
        if functions::is_pseudo_column(&ident.value) {
            self.found.pseudo_columns.push(ident.clone());
        }
        if self.depth > 0 {
            return;
        }
        let plan = &self.builder.plan;
        if matches!(expr, Expr::CompoundIdentifier(_))
            && ident.value.eq_ignore_ascii_case("nextval")
        {
            self.found.uses.mark(MarkKind::Chance, plan.text.index(ident.span).unwrap_or_default());
        }
        if plan.adapter == Adapter::Other && ident.value.eq_ignore_ascii_case("rownum") {
            self.found.uses.mark(MarkKind::Order, plan.text.index(ident.span).unwrap_or_default());
            return self.refuse("`rownum`");
        }
        if let (Some(context), false) = (self.context, self.builder.window_tokens.is_empty()) {
            let term = self.builder.lower(expr, context.view);
            self.found.columns.extend(Term::columns(&term).into_iter().cloned());
        }
    }

    fn call(&mut self, function: &Function) {
        let name = name_of(function);
        let token = self.builder.first_token(&function.name).unwrap_or_default();
        if self.builder.clock_tokens.contains(&token) {
            self.builder.seen_clock_tokens.insert(token);
            self.builder.plan.clock_constants.insert(token, function.to_string());
            return self.found.uses.mark(MarkKind::Clock, token);
        }
        let found = &mut self.found;
        let keeps_order = functions::keeps_order(&name)
            || functions::reads_other_rows(&name)
            || self.builder.hides_window(function);
        if functions::is_random(&last_name(&function.name)) {
            found.uses.mark(MarkKind::Chance, token);
        } else if let Some(kind) = self.builder.instability(&function.name) {
            found.uses.mark(kind, token);
        }
        if (keeps_order || functions::picks_any_row(&name)) && !is_ordered_within(function) {
            found.uses.mark(MarkKind::Order, token);
        }
        let is_strange_aggregate =
            self.builder.is_aggregate(&name) && self.builder.user_function(&name).is_some();
        if function.over.is_none()
            && (keeps_order || is_strange_aggregate)
            && own_order(function).is_empty()
        {
            found.unordered.get_or_insert(token);
        }
        found.expands |= matches!(name.as_str(), "columns" | "unpack")
            || (name == "unnest" && self.builder.plan.adapter == Adapter::DuckDb);
        if functions::reads_other_rows(&name) || self.builder.hides_window(function) {
            return self.refuse(&format!("`{}`", self.builder.text().quote_call(token)));
        }
        match (&function.over, self.context) {
            (Some(over), Some(context)) => {
                let window = self.builder.window(&name, token, over, context);
                if window.counts_rows || !window.is_understood {
                    found.uses.mark(MarkKind::Order, token);
                }
                if (keeps_order || window.counts_rows) && window.order.is_empty() {
                    found.unordered.get_or_insert(token);
                }
                found.windows.push(window);
            }
            (Some(_), None) => {
                self.refuse(&format!("`{}`", self.builder.text().quote_call(token)));
            }
            (None, _) if functions::is_aggregate(&name) || has_aggregate_syntax(function) => {
                found.aggregate.get_or_insert(token);
            }
            (None, _) if !self.builder.is_known_scalar(&name) => {
                found.unknown_call.get_or_insert(token);
                found.may_multiply |= self.builder.may_give_rows(&name);
            }
            (None, _) => {}
        }
    }
}

pub fn has_aggregate_syntax(function: &Function) -> bool {
    let is_distinct = matches!(&function.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some());
    is_distinct || function.filter.is_some() || !function.within_group.is_empty()
}

/// The keys that an aggregate sorts its rows by.
fn own_order(function: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &function.args else { return Vec::new() };
    let own = list.clauses.iter().flat_map(|clause| match clause {
        FunctionArgumentClause::OrderBy(keys) => &keys[..],
        _ => &[],
    });
    own.chain(&function.within_group).map(|key| &key.expr).collect()
}

/// Whether an aggregate sorts by the very values that it gathers, so that ties cannot show.
fn is_ordered_within(function: &Function) -> bool {
    let FunctionArguments::List(list) = &function.args else { return false };
    let keys = own_order(function);
    let is_settled = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
            keys.contains(&expr) || is_literal(expr)
        }
        _ => false,
    };
    !keys.is_empty() && list.args.iter().all(is_settled)
}
