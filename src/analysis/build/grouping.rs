//! Reads the keys of `group by` and of window functions.

use sqlparser::ast::{
    self, Expr, GroupByExpr, NamedWindowExpr, OrderBySort, Value, WindowFrameBound,
    WindowFrameUnits, WindowSpec, WindowType,
};

use super::Builder;
use super::outputs::Outputs;
use super::scan::ScanContext;
use super::scope::{Clause, ScopeView};
use super::select::SelectDraft;
use crate::analysis::functions;
use crate::analysis::plan::{Frame, Grouping, Window};
use crate::analysis::term::{Cause, Term};
use crate::analysis::time_functions::interval_length;

impl Builder<'_> {
    pub(super) fn grouping(
        &self,
        syntax: &ast::Select,
        outputs: &Outputs,
        draft: &SelectDraft,
    ) -> Option<Grouping> {
        let mut grouping = Grouping::default();
        let view = draft.scope.view(Clause::GroupBy);
        let modifiers = match &syntax.group_by {
            GroupByExpr::All(modifiers) => {
                let plain = outputs.terms.iter().filter(|term| term.first_opaque().is_none());
                grouping.keys = plain.cloned().collect();
                modifiers
            }
            GroupByExpr::Expressions(keys, _) if keys.is_empty() => {
                let having =
                    syntax.having.as_ref().and(self.text().index(syntax.select_token.0.span));
                grouping.total = Some(draft.found.aggregate.or(having)?);
                return Some(grouping);
            }
            GroupByExpr::Expressions(keys, modifiers) => {
                for key in keys {
                    self.group_key(key, &view, &outputs.by_position, &mut grouping);
                }
                modifiers
            }
        };
        if !modifiers.is_empty() {
            grouping.rolled.append(&mut grouping.keys);
            grouping.has_sets = true;
        }
        Some(grouping)
    }

    fn group_key(
        &self,
        key: &Expr,
        view: &ScopeView,
        by_position: &[Term],
        grouping: &mut Grouping,
    ) {
        let terms = |set: &Vec<Expr>| -> Vec<Term> {
            set.iter().map(|key| self.key(key, view, by_position)).collect()
        };
        match key {
            Expr::Tuple(keys) => grouping.keys.extend(terms(keys)),
            Expr::Rollup(sets) | Expr::Cube(sets) => {
                grouping.rolled.extend(sets.iter().flat_map(terms));
                grouping.has_sets = true;
            }
            Expr::GroupingSets(sets) => {
                let sets: Vec<Vec<Term>> = sets.iter().map(terms).collect();
                for term in sets.iter().flatten() {
                    let is_in_all = sets.iter().all(|set| set.contains(term));
                    let list = if is_in_all { &mut grouping.keys } else { &mut grouping.rolled };
                    list.push(term.clone());
                }
                grouping.has_sets = true;
            }
            // Some dialects parse `rollup(...)` as a call.
            Expr::Function(call) if matches!(&*super::lower::name_of(call), "rollup" | "cube") => {
                grouping.rolled.push(Term::opaque(Cause::NotUnderstood, None));
                grouping.has_sets = true;
            }
            _ => grouping.keys.push(self.key(key, view, by_position)),
        }
    }

    /// A key, which may be a position in the select list.
    pub(super) fn key(&self, key: &Expr, view: &ScopeView, by_position: &[Term]) -> Term {
        match key {
            Expr::Nested(inner) => match self.key(inner, view, &[]) {
                Term::Constant(_) => Term::opaque(Cause::NotUnderstood, None),
                term => term,
            },
            Expr::Value(value) if matches!(value.value, Value::Number(..)) => {
                let position = value.to_string().parse::<usize>().ok();
                let term = position.and_then(|position| by_position.get(position.checked_sub(1)?));
                term.cloned().unwrap_or_else(|| Term::opaque(Cause::Ambiguous, None))
            }
            _ => self.lower(key, view),
        }
    }

    pub(super) fn window(
        &self,
        function: &str,
        token: usize,
        over: &WindowType,
        context: ScanContext,
    ) -> Window {
        let named = |name: &ast::Ident| {
            let name = self.plan.adapter.name(name);
            let found =
                context.named_windows.iter().find(|named| self.plan.adapter.name(&named.0) == name);
            match found.map(|named| &named.1) {
                Some(NamedWindowExpr::WindowSpec(spec)) => Some(spec),
                _ => None,
            }
        };
        let spec = match over {
            WindowType::WindowSpec(spec) => Some(spec),
            WindowType::NamedWindow(name) => named(name),
        };
        let Some(spec) = spec else { return Window { token, ..Window::default() } };
        let base = spec.window_name.as_ref().and_then(named);
        let keys = base.iter().flat_map(|base| &base.partition_by).chain(&spec.partition_by);
        let order = base.iter().flat_map(|base| &base.order_by).chain(&spec.order_by);
        Window {
            token,
            order: order.map(|key| self.lower(&key.expr, context.view)).collect(),
            counts_rows: spec.window_frame.as_ref().is_some_and(|frame| {
                let is_all = frame.start_bound == WindowFrameBound::Preceding(None)
                    && frame.end_bound == Some(WindowFrameBound::Following(None));
                frame.units == WindowFrameUnits::Rows && !is_all
            }),
            is_understood: spec.window_name.is_none()
                || base.is_some_and(|base| base.window_name.is_none()),
            partition: keys.map(|key| self.lower(key, context.view)).collect(),
            frame: self.frame(spec, context.view).filter(|_| functions::obeys_frame(function)),
        }
    }

    fn frame(&self, spec: &WindowSpec, view: &ScopeView) -> Option<Frame> {
        let frame =
            spec.window_frame.as_ref().filter(|frame| frame.units == WindowFrameUnits::Range)?;
        let [order] = &spec.order_by[..] else { return None };
        let (mut preceding, mut following) = (0, 0);
        for bound in [&frame.start_bound].into_iter().chain(&frame.end_bound) {
            let (reach, offset) = match bound {
                WindowFrameBound::CurrentRow => continue,
                WindowFrameBound::Preceding(offset) => (&mut preceding, offset),
                WindowFrameBound::Following(offset) => (&mut following, offset),
            };
            let length = interval_length(&self.lower(offset.as_ref()?, view))?;
            *reach = (length.least >= 0).then_some(length.most.max(*reach))?;
        }
        let (before, after) = match order.options.sort {
            None | Some(OrderBySort::Asc) => (preceding, following),
            Some(OrderBySort::Desc) => (following, preceding),
            Some(OrderBySort::Using(_)) => return None,
        };
        Some(Frame { order: self.lower(&order.expr, view), before, after })
    }
}
