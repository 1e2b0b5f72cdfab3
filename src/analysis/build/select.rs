//! Reads one `select`, clause by clause.

use sqlparser::ast::{self, BinaryOperator, Expr, NamedWindowDefinition, OrderBy, Visit};

use super::Builder;
use super::comparisons::Comparisons;
use super::names::Mention;
use super::outputs::Outputs;
use super::scan::{ScanContext, SyntaxSummary};
use super::scope::{Clause, Scope};
use crate::analysis::adapter::Adapter;
use crate::analysis::class::Class;
use crate::analysis::plan::{
    Distinct, Equality, Lookup, OperatorKind, OutputShape, Select, Source, WindowFilter,
};
use crate::analysis::term::{Slot, Term};
use crate::analysis::uses::{Need, NodeId, Uses};
use crate::analysis::{Obstacle, Rule};

/// A select while it is being read.
#[derive(Default)]
pub struct SelectDraft<'q> {
    pub scope: Scope,
    pub found: SyntaxSummary,
    pub named_windows: &'q [NamedWindowDefinition],
    pub window_filters: Vec<WindowFilter>,
}

impl SelectDraft<'_> {
    pub fn refuse(&mut self, what: &str) {
        self.found.obstacle.get_or_insert_with(|| Obstacle::not_understood(what));
    }
}

impl Builder<'_> {
    pub(super) fn select(&mut self, syntax: &ast::Select, order_by: Option<&OrderBy>) -> NodeId {
        let (outer_names, first_unresolved) = (self.range_names.len(), self.unresolved.len());
        let token = self.text().index(syntax.select_token.0.span).unwrap_or_default();
        let mut draft =
            SelectDraft { named_windows: &syntax.named_window, ..SelectDraft::default() };
        self.declare_aliases(&syntax.projection, &mut draft.scope);
        let from = self.from(&syntax.from, &mut draft);
        let outputs = self.outputs(syntax, &mut draft);
        let equalities = match &syntax.selection {
            Some(condition) => self.condition(condition, Clause::Where, &mut draft),
            None => Vec::new(),
        };
        for condition in syntax.having.iter().chain(&syntax.qualify) {
            self.condition(condition, Clause::Late, &mut draft);
        }
        let distinct = self.distinct(syntax, &outputs.by_position, &draft);
        let mut comparisons = self.comparisons(syntax, order_by, token, &outputs, &mut draft);
        self.absorb(&syntax.named_window, Clause::Late, &mut draft);
        let grouping = self.grouping(syntax, &outputs, &draft);
        if let Some(grouping) = &grouping {
            self.protect_primary_keys((syntax, order_by), grouping, &outputs, &mut draft);
        }
        let fixed = self.fixed_terms(syntax, &draft);
        let conditions = syntax.selection.iter().flat_map(conjuncts);
        let conditions = conditions.map(|part| self.lower(part, &draft.scope.view(Clause::Where)));
        let conditions: Vec<Term> = conditions.collect();
        let order = self.order(order_by, &outputs, &draft);
        self.rare_clauses(syntax, &mut draft);
        self.protect_pseudo_columns(&mut draft);
        self.protect_whole_rows(&mut draft);
        self.range_names.truncate(outer_names);

        let SelectDraft { scope, mut found, window_filters, .. } = draft;
        if found.obstacle.is_some() {
            found.uses.needs.extend(scope.sources.iter().map(|source| Need::Columns(source.node)));
        }
        // An aggregate query cannot show a bare column.
        let subquery = (!found.reads.is_empty()).then_some(token);
        let possible_aggregate =
            found.unknown_call.or(subquery).filter(|_| !outputs.has_bare_column);
        let id = self.plan.nodes.len();
        self.bind_positions(&mut comparisons, id, &outputs);
        let Outputs { shape, terms, stars, mut items, may_multiply, .. } = outputs;
        let Comparisons { mut compared, grouped_by, distinct_by, .. } = comparisons;
        let item_uses = items.iter_mut().map(|item| &mut item.uses);
        for uses in item_uses.chain([&mut found.uses, &mut compared]) {
            bind_aliases(uses, id, &shape);
        }
        let is_total = grouping.as_ref().is_some_and(|grouping| grouping.total.is_some());
        let has_sets = grouping.as_ref().is_some_and(|grouping| grouping.has_sets);
        let picks_first = matches!(distinct, Some(Distinct::On(_))) && order_by.is_none();
        let is_sorted = |source: &Source| self.plan.nodes[source.node].is_sorted;
        let relies_on_order = found
            .unordered
            .or(picks_first.then_some(token + 1))
            .filter(|_| scope.sources.iter().any(is_sorted));
        let select = Select {
            order,
            conditions,
            relies_on_order,
            token,
            sources: scope.sources,
            from,
            equalities,
            grouping,
            windows: found.windows,
            distinct,
            terms,
            items,
            compared: compared.needs,
            grouped_by: if is_total { Some(Vec::new()) } else { grouped_by.filter(|_| !has_sets) },
            distinct_by,
            fixed,
            may_multiply,
            stars,
            possible_aggregate,
            obstacle: found.obstacle,
            window_filters,
        };
        let is_regrouped = select.grouping.is_some();
        self.add(OperatorKind::Select(Box::new(select)), shape, found.reads);
        let is_correlated = self.names_outer_source(first_unresolved);
        let node = &mut self.plan.nodes[id];
        node.is_correlated = is_correlated;
        node.uses = found.uses;
        node.is_sorted = order_by.is_some() || (node.is_sorted && !is_regrouped);
        match &syntax.top {
            Some(top) => {
                let found = self.scan(top, None);
                self.limit(id, &top.to_string().to_lowercase(), found)
            }
            None => id,
        }
    }

    /// Whether one of the names that were handed up since `first` is of a source further out.
    fn names_outer_source(&self, first: usize) -> bool {
        self.unresolved[first..].iter().any(|mention| match mention {
            Mention::Path(path) => path.len() > 1 && self.range_names.contains(&path[0]),
            Mention::Star(_) => false,
        })
    }

    fn order(
        &self,
        order_by: Option<&OrderBy>,
        outputs: &Outputs,
        draft: &SelectDraft,
    ) -> Vec<Term> {
        let view = draft.scope.view(Clause::OrderBy);
        match order_by.map(|order| &order.kind) {
            None => Vec::new(),
            Some(ast::OrderByKind::All(_)) => outputs.terms.clone(),
            Some(ast::OrderByKind::Expressions(keys)) => {
                keys.iter().map(|key| self.key(&key.expr, &view, &outputs.by_position)).collect()
            }
        }
    }

    /// The pairs of terms of which a condition requires the first to be no greater than the second.
    pub(super) fn orderings(&self, whole: &Expr, draft: &SelectDraft) -> Vec<[Term; 2]> {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
        let pairs = conjuncts(whole).into_iter().flat_map(|part| match part {
            Expr::BinaryOp { left, op: Lt | LtEq, right } => vec![[left, right]],
            Expr::BinaryOp { left, op: Gt | GtEq, right } => vec![[right, left]],
            Expr::BinaryOp { left, op: Eq, right } => vec![[left, right], [right, left]],
            Expr::Between { expr, negated: false, low, high } => vec![[low, expr], [expr, high]],
            _ => Vec::new(),
        });
        let view = draft.scope.view(Clause::Where);
        pairs.map(|pair| pair.map(|side| self.lower(side, &view))).collect()
    }

    /// On Postgres a table's row has the table's type, which a subquery's has not.
    fn protect_whole_rows(&self, draft: &mut SelectDraft) {
        for source in &mut draft.scope.sources {
            if self.plan.adapter == Adapter::Postgres
                && self.plan.table(source.node).is_some()
                && self.plan.whole_rows.contains(&source.node)
            {
                source.site = None;
            }
        }
    }

    /// The terms that `where` or `qualify` requires to be one whole number.
    fn fixed_terms(&self, syntax: &ast::Select, draft: &SelectDraft) -> Vec<Term> {
        let mut fixed = Vec::new();
        for (whole, clause) in [(&syntax.selection, Clause::Where), (&syntax.qualify, Clause::Late)]
        {
            for part in whole.iter().flat_map(conjuncts) {
                let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = part else { continue };
                let view = draft.scope.view(clause);
                let (left, right) = (self.lower(left, &view), self.lower(right, &view));
                for (term, value) in [(&left, &right), (&right, &left)] {
                    let is_number =
                        matches!(value, Term::Constant(_)) && value.class() == Class::Integer;
                    if is_number && term.is_identified() && term.class() != Class::Text {
                        fixed.push(term.clone());
                    }
                }
            }
        }
        fixed
    }

    pub(super) fn scan_in(
        &mut self,
        syntax: &impl Visit,
        clause: Clause,
        draft: &SelectDraft,
    ) -> SyntaxSummary {
        let view = draft.scope.view(clause);
        self.scan(syntax, Some(ScanContext { view: &view, named_windows: draft.named_windows }))
    }

    pub(super) fn absorb(&mut self, syntax: &impl Visit, clause: Clause, draft: &mut SelectDraft) {
        let found = self.scan_in(syntax, clause, draft);
        draft.found.absorb(found);
    }

    /// Reads a condition, and returns the equalities that it requires.
    pub(super) fn condition(
        &mut self,
        whole: &Expr,
        clause: Clause,
        draft: &mut SelectDraft,
    ) -> Vec<Equality> {
        let mut equalities = Vec::new();
        for part in conjuncts(whole) {
            equalities.extend(self.equality(part, clause, draft));
            let mut found = self.scan_in(part, clause, draft);
            if clause == Clause::Where {
                draft.window_filters.extend(self.window_filter(part, &found, draft));
                // Only a select list or `having` can make a query an aggregate.
                found.unknown_call = None;
            }
            draft.found.absorb(found);
        }
        equalities
    }

    fn equality(&self, condition: &Expr, clause: Clause, draft: &SelectDraft) -> Option<Equality> {
        let Expr::BinaryOp { left, op, right } = condition else { return None };
        let is_equality = *op == BinaryOperator::Eq || self.loosened == Some(Rule::JoinEquality);
        if !is_equality || draft.scope.sources.len() < 2 {
            return None;
        }
        let view = draft.scope.view(clause);
        Some(Equality(self.lower(left, &view), self.lower(right, &view)))
    }

    fn window_filter(
        &self,
        condition: &Expr,
        found: &SyntaxSummary,
        draft: &SelectDraft,
    ) -> Option<WindowFilter> {
        let token = found.window_token?;
        let lower = |bound: &Expr| Some(self.lower(bound, &draft.scope.view(Clause::Where)));
        use BinaryOperator::{Gt, GtEq, Lt, LtEq};
        let (lower, upper) = match condition {
            Expr::BinaryOp { op: Gt | GtEq, right, .. } => (lower(right), None),
            Expr::BinaryOp { op: Lt | LtEq, right, .. } => (None, lower(right)),
            Expr::Between { low, high, .. } => (lower(low), lower(high)),
            _ => (None, None),
        };
        Some(WindowFilter { token, columns: found.columns.clone(), lower, upper })
    }

    fn distinct(
        &self,
        syntax: &ast::Select,
        by_position: &[Term],
        draft: &SelectDraft,
    ) -> Option<Distinct> {
        match syntax.distinct.as_ref()? {
            ast::Distinct::All => None,
            ast::Distinct::Distinct => Some(Distinct::Rows),
            ast::Distinct::On(keys) => {
                let view = draft.scope.view(Clause::Late);
                Some(Distinct::On(
                    keys.iter().map(|key| self.key(key, &view, by_position)).collect(),
                ))
            }
        }
    }

    fn rare_clauses(&mut self, syntax: &ast::Select, draft: &mut SelectDraft) {
        let is_plain = syntax.lateral_views.is_empty()
            && syntax.connect_by.is_empty()
            && syntax.prewhere.is_none()
            && syntax.cluster_by.is_empty()
            && syntax.distribute_by.is_empty()
            && syntax.sort_by.is_empty()
            && syntax.into.is_none()
            && syntax.exclude.is_none()
            && syntax.select_modifiers.is_none()
            && syntax.value_table_mode.is_none();
        if !is_plain {
            draft.refuse("a clause such as `connect by`, `lateral view` or `select as struct`");
            self.absorb(&syntax.lateral_views, Clause::Where, draft);
            self.absorb(&syntax.connect_by, Clause::Where, draft);
            self.absorb(&syntax.prewhere, Clause::Where, draft);
            self.absorb(&syntax.cluster_by, Clause::Late, draft);
            self.absorb(&syntax.distribute_by, Clause::Late, draft);
            self.absorb(&syntax.sort_by, Clause::Late, draft);
        }
    }

    /// A table whose hidden columns the select uses cannot be wrapped in `select *`.
    fn protect_pseudo_columns(&self, draft: &mut SelectDraft) {
        for ident in &draft.found.pseudo_columns {
            let name = self.plan.adapter.name(ident);
            for source in &mut draft.scope.sources {
                let is_table = matches!(self.plan.nodes[source.node].kind, OperatorKind::Table(_));
                if is_table && !matches!(source.shape.lookup(&name), Lookup::Found(_)) {
                    source.site = None;
                }
            }
        }
    }
}

/// The parts of a condition that `and` joins.
fn conjuncts(whole: &Expr) -> Vec<&Expr> {
    let (mut pending, mut parts) = (vec![whole], Vec::new());
    while let Some(part) = pending.pop() {
        match part {
            Expr::Nested(inner) => pending.push(inner),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                pending.extend([&**right, &**left]);
            }
            _ => parts.push(part),
        }
    }
    parts
}

/// Turns the aliases that an expression uses into columns of its select, which is the node `id`.
fn bind_aliases(uses: &mut Uses, id: NodeId, shape: &OutputShape) {
    for alias in std::mem::take(&mut uses.aliases) {
        uses.needs.push(match shape.lookup(&alias) {
            Lookup::Found(slot @ Slot::At(_)) => Need::Column(id, slot),
            _ => Need::Columns(id),
        });
    }
}
