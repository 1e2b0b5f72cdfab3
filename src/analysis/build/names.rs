//! Finds all that a name may mean, for the flow of values. A select hands the names that may not
//! be its own to the query around it.

use indexmap::IndexSet;
use sqlparser::ast::{Expr, Value};

use super::Builder;
use super::outputs::Outputs;
use super::scope::{Clause, ScopeView};
use super::select::SelectDraft;
use crate::analysis::adapter::{Adapter, Name};
use crate::analysis::functions;
use crate::analysis::plan::{Lookup, Source};
use crate::analysis::term::{Slot, Term};
use crate::analysis::uses::{Need, Uses};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Mention {
    /// `a`, `a.b` and so on.
    Path(Vec<Name>),
    /// `a.*`, or with no name `*`.
    Star(Option<Name>),
}

/// The keys of a `group by`, a `distinct on` or an `order by`.
#[derive(Default)]
pub struct Keys {
    /// What the keys that are a bare name or a position mean.
    pub plain: Uses,
    pub positions: Vec<usize>,
    /// The items that `all` stands for.
    pub items: Vec<usize>,
    /// The items that show the keys, if each is shown.
    pub shown: Option<Vec<usize>>,
}

impl Builder<'_> {
    /// The names that have been handed up since there were `start` of them.
    pub(super) fn take_unresolved(&mut self, start: usize) -> IndexSet<Mention> {
        self.unresolved.drain(start..).collect()
    }

    pub(super) fn resolve_mentions(
        &mut self,
        mentions: IndexSet<Mention>,
        view: &ScopeView,
    ) -> Uses {
        let mut uses = Uses::default();
        for mention in mentions {
            if !self.resolve_mention(&mention, view, &mut uses) {
                self.unresolved.push(mention);
            }
        }
        uses
    }

    /// Returns whether the name surely means something in this select.
    fn resolve_mention(&mut self, mention: &Mention, view: &ScopeView, uses: &mut Uses) -> bool {
        let sources = &view.scope.sources;
        let named = |name: &Name| -> Vec<&Source> {
            sources.iter().filter(|source| source.name.as_ref() == Some(name)).collect()
        };
        let whole = |source: &&Source| Need::Columns(source.node);
        let path = match mention {
            Mention::Path(path) => path,
            Mention::Star(name) => {
                let starred = name.as_ref().map_or_else(|| sources.iter().collect(), named);
                uses.needs.extend(starred.iter().map(whole));
                self.plan.whole_rows.extend(starred.iter().map(|source| source.node));
                // `payload.*` stands for the fields of a column.
                let as_column = name.clone().map(|name| Mention::Path(vec![name]));
                return !starred.is_empty()
                    || as_column.is_none_or(|column| self.resolve_mention(&column, view, uses));
            }
        };
        let mut is_sure = false;
        for (qualifier, column) in path.iter().zip(&path[1..]) {
            for source in named(qualifier) {
                let needs = columns_named(source, column);
                // On Postgres `t.f` may be the call `f(t)`.
                let is_listed = !matches!(source.shape.lookup(column), Lookup::Missing);
                uses.needs.extend(if is_listed { needs } else { vec![whole(&source)] });
                self.plan.whole_rows.extend((!is_listed).then_some(source.node));
                is_sure = true;
            }
        }
        let Some(first) = path.first().filter(|_| !is_sure) else { return true };
        for source in sources {
            is_sure |= matches!(source.shape.lookup(first), Lookup::Found(_) | Lookup::Ambiguous);
            uses.needs.extend(columns_named(source, first));
        }
        if !is_sure || self.plan.adapter == Adapter::BigQuery {
            uses.needs.extend(named(first).iter().map(whole));
            self.plan.whole_rows.extend(named(first).iter().map(|source| source.node));
        }
        if !is_sure && functions::is_pseudo_column(&first.text) {
            uses.needs.extend(sources.iter().map(|source| Need::Columns(source.node)));
        }
        if self.visible_alias(first, view).is_some() && !(is_sure && self.prefers_column(view)) {
            uses.aliases.push(first.clone());
        }
        is_sure
    }

    /// Reads keys that rows are compared by. Those that are not plain count among the rows' uses.
    pub(super) fn keys<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        clause: Clause,
        outputs: &Outputs,
        draft: &mut SelectDraft,
    ) -> Keys {
        let mut keys = Keys { shown: Some(Vec::new()), ..Keys::default() };
        for mut expr in exprs {
            while let Expr::Nested(inner) = expr {
                expr = inner;
            }
            let mut found = self.scan_in(expr, clause, draft);
            let position = position_of(expr);
            match expr {
                Expr::Identifier(_) | Expr::CompoundIdentifier(_)
                    if found.uses.marks.is_empty() =>
                {
                    keys.plain.add(std::mem::take(&mut found.uses));
                }
                Expr::Tuple(_) | Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => {
                    keys.positions.extend(positions_in(expr));
                }
                Expr::Function(call)
                    if matches!(&*super::lower::name_of(call), "rollup" | "cube") =>
                {
                    keys.positions.extend(positions_in(expr));
                }
                // One value for all rows puts none of them apart.
                _ if self.is_clock_constant(expr) => found.uses = Uses::default(),
                _ => keys.positions.extend(position),
            }
            draft.found.absorb(found);
            let term = self.lower(expr, &draft.scope.view(clause));
            let is_it = |shown: &Term| *shown == term && term.is_identified();
            let shown = match position {
                Some(at) => Some(at).filter(|at| *at < outputs.by_position.len()),
                None => outputs.terms.iter().position(is_it).or_else(|| outputs.written_as(expr)),
            };
            keys.shown = keys.shown.take().zip(shown).map(|(all, at)| [all, vec![at]].concat());
        }
        keys
    }
}

/// The columns of a source that a name may mean.
pub fn columns_named(source: &Source, name: &Name) -> Vec<Need> {
    let shape = &source.shape;
    let lookup = shape.lookup(name);
    if let Lookup::Found(slot) = lookup {
        return vec![Need::Column(source.node, slot)];
    }
    // An engine makes up names for the columns that have none, or that have another's.
    let may_be_it = |at: &usize| {
        let own = shape.fields[*at].name.as_ref();
        own.is_none_or(|own| matches!(shape.lookup(own), Lookup::Ambiguous))
    };
    let listed = (0..shape.fields.len()).filter(may_be_it).map(Slot::At);
    let unlisted = shape.is_open.then(|| Slot::Named(name.clone()));
    listed.chain(unlisted).map(|slot| Need::Column(source.node, slot)).collect()
}

/// The index of the item that a key such as `2` stands for.
pub fn position_of(key: &Expr) -> Option<usize> {
    match key {
        Expr::Value(value) if matches!(value.value, Value::Number(..)) => {
            value.to_string().parse::<usize>().ok()?.checked_sub(1)
        }
        _ => None,
    }
}

fn positions_in(sets: &Expr) -> Vec<usize> {
    let mut positions = Vec::new();
    let _ = sqlparser::ast::visit_expressions(sets, |part| {
        positions.extend(position_of(part));
        std::ops::ControlFlow::<()>::Continue(())
    });
    positions
}
