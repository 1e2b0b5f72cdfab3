//! The rules for one select: its list, `distinct`, `group by`, and at last each source.

use std::rc::Rc;

use super::{Blocked, Demand, Edge, PushResult, Pusher, Route};
use crate::analysis::Rule;
use crate::analysis::adapter::Adapter;
use crate::analysis::parse::shorten;
use crate::analysis::plan::{Distinct, Grouping, OperatorKind, Select};
use crate::analysis::term::{Cause, ColumnRef, Opaque, Term};
use crate::analysis::uses::NodeId;

impl Pusher<'_> {
    pub(super) fn through_select(
        &self,
        id: NodeId,
        select: &Select,
        demand: &Demand,
    ) -> PushResult<Route> {
        if let Some(obstacle) = &select.obstacle {
            return Err(Blocked { node: id, obstacle: Rc::new(obstacle.clone()) });
        }
        if let Some(token) = select.relies_on_order.filter(|_| !self.is_loose(Rule::SortedInput)) {
            let quote = self.plan.text.quote_call(token);
            let reason =
                format!("`{quote}` relies on the order of a subquery, which a filter can change");
            return self.blocked(id, "sorted input", reason);
        }
        if *demand == Demand::AnyKey {
            return self.pick_key(id, select);
        }
        if matches!(select.distinct, Some(Distinct::Rows)) {
            self.check_equal_rows(id, demand)?;
        }
        let inner = demand
            .map(|term| term.substitute(self.plan.adapter, |column| self.value(select, column)));
        for (outer, inner) in demand.terms().iter().zip(inner.terms()) {
            if let Some(opaque) = inner.first_opaque() {
                return self.computed(id, &self.output_name(id, outer), opaque);
            }
        }
        self.below_list(id, select, &inner)
    }

    fn value(&self, select: &Select, column: &ColumnRef) -> Term {
        match select.term(&column.slot) {
            Term::Opaque(extreme)
                if extreme.cause == Cause::Min && self.is_loose(Rule::GroupBy) =>
            {
                extreme.related[0].clone()
            }
            term => term,
        }
    }

    fn computed<T>(&self, id: NodeId, name: &str, opaque: &Opaque) -> PushResult<T> {
        let quote = opaque.token.map(|token| self.plan.text.quote_call(token));
        let what = quote.map_or("an expression".into(), |quote| format!("`{quote}`"));
        let (kind, reason) = match opaque.cause {
            // The engine lists its set-returning functions with its aggregates.
            Cause::Aggregate if !self.plan.nodes[id].is_blocking() => (
                "not understood",
                format!("`{name}` comes from {what}, which may give several rows"),
            ),
            Cause::Min | Cause::Max | Cause::Aggregate => (
                "aggregate",
                format!("`{name}` comes from {what}, which needs all rows of its group"),
            ),
            Cause::Window => ("window", format!("`{name}` comes from {what}")),
            Cause::Volatile => ("volatile", format!("`{name}` comes from {what}, which changes")),
            Cause::Ambiguous => {
                ("unknown columns", format!("`{name}` cannot be traced to one column of one input"))
            }
            Cause::NotUnderstood => {
                ("expression", format!("`{name}` comes from {what} that is not understood"))
            }
        };
        self.blocked(id, kind, reason)
    }

    /// Takes a demand on the sources' columns through the operators, in reverse order.
    pub(super) fn below_list(
        &self,
        id: NodeId,
        select: &Select,
        demand: &Demand,
    ) -> PushResult<Route> {
        self.spend(id)?;
        let name =
            |term: &Term| select.describe(term).map_or("a column".into(), |sql| shorten(&sql));
        self.check_types(id, demand, name)?;
        let terms = demand.terms();
        if terms.iter().all(|term| term.columns().is_empty()) {
            return self.blocked(id, "constant", format!("`{}` is a constant", name(&terms[0])));
        }
        let subject = |term: &Term| match demand {
            Demand::Time { .. } => "of all times".into(),
            _ => format!("with different `{}`", name(term)),
        };
        let first_loose =
            |is_kept: &dyn Fn(&Term) -> bool| terms.iter().find(|term| !is_kept(term));
        if let Some(Distinct::On(keys)) = &select.distinct
            && let Some(term) = first_loose(&|term| self.follows_from(term, keys))
            && !self.is_loose(Rule::DistinctOn)
        {
            let quote = self.plan.text.quote_call_from(select.token + 1, select.token + 2);
            let reason = format!("`{quote}` picks among rows {}", subject(term));
            return self.blocked(id, "distinct on", reason);
        }
        let widened = self.through_windows(id, select, demand, &subject)?;
        if let Some(grouping) = &select.grouping
            && let Some(term) = first_loose(&|term| self.keeps_apart(grouping, term))
        {
            return self.grouped(id, select, grouping, &subject(term));
        }
        let mut guarded = self.guarded(select, &widened).into_iter();
        match guarded.find_map(|guarded| self.limit_from(id, select, &guarded).ok()) {
            Some(route) => Ok(route),
            None => self.limit_from(id, select, &widened),
        }
    }

    /// An engine lets a grouped query show only what is the same for all rows of a group, so a
    /// term with no aggregate in it needs a look at the keys only if equal ones may differ.
    /// Not so with `rollup`, nor on MySQL.
    fn keeps_apart(&self, grouping: &Grouping, term: &Term) -> bool {
        if grouping.total.is_some() {
            return false;
        }
        if self.is_loose(Rule::Rollup)
            || (!grouping.has_sets && self.plan.adapter != Adapter::Other)
        {
            return self.has_exact_parts(term) || self.follows_from(term, &grouping.keys);
        }
        let columns = term.columns();
        let may_be_nulled_by = |rolled: &Term| {
            rolled.first_opaque().is_some()
                || rolled.columns().is_empty()
                || rolled.columns().iter().any(|column| columns.contains(column))
        };
        self.follows_from(term, &grouping.keys) && !grouping.rolled.iter().any(may_be_nulled_by)
    }

    pub(super) fn grouped<T>(
        &self,
        id: NodeId,
        select: &Select,
        grouping: &Grouping,
        rows: &str,
    ) -> PushResult<T> {
        let text = &self.plan.text;
        match grouping.total {
            Some(token) => {
                let reason =
                    format!("`{}` has no `group by`, so it needs all rows", text.quote_call(token));
                self.blocked(id, "aggregate", reason)
            }
            None => {
                let quote = text.quote_clause(select.token, &["group", "by"]);
                let kind = if grouping.has_sets { "rollup" } else { "group by" };
                self.blocked(id, kind, format!("`{quote}` puts together rows {rows}"))
            }
        }
    }

    /// Hands a demand whose columns are all of one source to that source.
    pub(super) fn limit_source(
        &self,
        id: NodeId,
        select: &Select,
        input: usize,
        demand: &Demand,
    ) -> PushResult<Route> {
        let source = &select.sources[input];
        let node = &self.plan.nodes[source.node];
        let label = || {
            source
                .name
                .as_ref()
                .map_or("a subquery".into(), |name| format!("`{}`", shorten(&name.text)))
        };
        if source.is_lateral {
            let reason =
                format!("the rows are told apart by {}, which is worked out row by row", label());
            return self.blocked(id, "lateral", reason);
        }
        let is_leaf = matches!(node.kind, OperatorKind::Table(_)) || !node.reads_table;
        if *demand == Demand::AnyKey && (is_leaf || node.references > 1) {
            return self.pick_source_column(id, select, input);
        }
        let demand = demand.map(|term| {
            term.substitute(self.plan.adapter, |column| source.shape.column(0, column.slot.clone()))
        });
        let mut route = Route::default();
        if is_leaf {
            let is_needed = node.reads_table || !demand.is_time();
            if is_needed && source.site.is_none() {
                return self.blocked(
                    id,
                    "no place",
                    format!("no filter can be put around {}", label()),
                );
            }
            route.tables = usize::from(node.reads_table);
        } else {
            let inner = self.route(source.node, &demand)?;
            let show = |slot: &_| {
                self.shown_at(id, select, &source.shape.column(input, Clone::clone(slot)))
            };
            route.shown = inner.shown.as_ref().and_then(|shown| shown.iter().map(show).collect());
            route.tables = inner.tables;
        }
        route.edges.push(Edge { input, demand, is_driving: true });
        Ok(route)
    }
}
