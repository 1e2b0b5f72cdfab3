//! Postgres lets a query that is grouped by a table's primary key use the table's other columns.
//! A subquery has no primary key, so such a table cannot be wrapped in a filter.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, GroupByExpr, OrderBy, SelectItem, Visit, Visitor};

use super::Builder;
use super::lower::name_of;
use super::outputs::Outputs;
use super::scan::has_aggregate_syntax;
use super::scope::{Clause, ScopeView};
use super::select::SelectDraft;
use crate::analysis::adapter::Adapter;
use crate::analysis::plan::{Grouping, OperatorKind};
use crate::analysis::term::Term;

impl Builder<'_> {
    pub(super) fn protect_primary_keys(
        &self,
        (syntax, order_by): (&ast::Select, Option<&OrderBy>),
        grouping: &Grouping,
        outputs: &Outputs,
        draft: &mut SelectDraft,
    ) {
        let GroupByExpr::Expressions(written, _) = &syntax.group_by else { return };
        if self.plan.adapter != Adapter::Postgres {
            return;
        }
        let keys = [&grouping.keys[..], &grouping.rolled].concat();
        let meant = |key| meant_by(key, &syntax.projection);
        let mut walk = Ungrouped {
            builder: self,
            view: draft.scope.view(Clause::Item),
            keys: &keys,
            written: written.iter().chain(written.iter().filter_map(meant)).collect(),
            skipped_depth: 0,
            sources: outputs.stars.iter().filter_map(|star| star.source).collect(),
        };
        let _ = syntax.projection.visit(&mut walk);
        let _ = syntax.having.visit(&mut walk);
        let _ = syntax.named_window.visit(&mut walk);
        walk.view.clause = Clause::OrderBy;
        let _ = syntax.distinct.visit(&mut walk);
        let _ = order_by.map(|order| order.visit(&mut walk));
        let mut sources = walk.sources;
        let starred =
            outputs.terms.iter().zip(&outputs.items).filter(|(_, item)| item.is_from_star);
        let loose = starred.filter(|(term, _)| !keys.contains(term));
        sources.extend(loose.flat_map(|(term, _)| term.columns()).map(|column| column.source));
        for index in sources {
            let has_key =
                keys.iter().any(|key| matches!(key, Term::Column(key) if key.source == index));
            let source = &mut draft.scope.sources[index];
            if has_key && matches!(self.plan.nodes[source.node].kind, OperatorKind::Table(_)) {
                source.site = None;
            }
        }
    }
}

/// The item that a key names by its position or its alias.
fn meant_by<'q>(key: &Expr, items: &'q [SelectItem]) -> Option<&'q Expr> {
    let is_alias = |item: &&SelectItem| matches!((item, key), (SelectItem::ExprWithAlias { alias, .. }, Expr::Identifier(name)) if alias == name);
    match super::names::position_of(key)
        .map_or_else(|| items.iter().find(is_alias), |at| items.get(at))?
    {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// Finds the sources whose columns are used outside all keys and aggregates.
struct Ungrouped<'w, 'a> {
    builder: &'w Builder<'a>,
    view: ScopeView<'w>,
    keys: &'w [Term],
    written: Vec<&'w Expr>,
    /// How many expressions deep the walk is in a key or an aggregate.
    skipped_depth: usize,
    sources: Vec<usize>,
}

impl Visitor for Ungrouped<'_, '_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let is_aggregate = matches!(expr, Expr::Function(call) if call.over.is_none()
            && (self.builder.is_aggregate(&name_of(call)) || has_aggregate_syntax(call)));
        if self.skipped_depth > 0 || is_aggregate || self.written.contains(&expr) {
            self.skipped_depth += 1;
            return ControlFlow::Continue(());
        }
        match self.builder.lower(expr, &self.view) {
            term if term.is_identified() && self.keys.contains(&term) => self.skipped_depth += 1,
            Term::Column(column) => self.sources.push(column.source),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.skipped_depth = self.skipped_depth.saturating_sub(1);
        ControlFlow::Continue(())
    }
}
