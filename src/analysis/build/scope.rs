//! Finds the column or alias that a name means.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use sqlparser::ast::Ident;

use super::Builder;
use crate::analysis::Rule;
use crate::analysis::adapter::{Adapter, Name};
use crate::analysis::plan::{Lookup, Source};
use crate::analysis::term::{Cause, Form, Opaque, Term};

/// The names that one select can use.
#[derive(Default)]
pub struct Scope {
    pub sources: Vec<Source>,
    /// The right sides of semi and anti joins, whose columns end with the join.
    pub out_of_sight: Vec<usize>,
    pub merged: Vec<Merged>,
    pub aliases: HashMap<Name, Alias>,
}

/// The one column that `using` makes of two.
pub struct Merged {
    pub name: Name,
    pub term: Term,
    pub sources: Range<usize>,
}

pub struct Alias {
    /// `None` until its item has been read.
    pub term: Option<Term>,
    /// Its own expression uses the name, so a source has such a column.
    pub shadows_column: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clause {
    Item,
    /// `on` too.
    Where,
    GroupBy,
    /// `having`, `qualify` and `distinct on`, where engines differ most.
    Late,
    OrderBy,
}

pub struct ScopeView<'s> {
    pub scope: &'s Scope,
    pub clause: Clause,
}

impl Scope {
    pub fn view(&self, clause: Clause) -> ScopeView<'_> {
        ScopeView { scope: self, clause }
    }

    pub fn source_named(&self, name: &Name) -> Option<usize> {
        let mut named = (0..self.sources.len())
            .filter(|index| self.sources[*index].name.as_ref() == Some(name));
        named.next().filter(|_| named.next().is_none())
    }
}

pub enum Resolution {
    Certain(Term),
    /// If any source has the column, it is this.
    Likely(Term),
    Unclear,
    Missing,
}

impl Builder<'_> {
    /// The column of these sources that a bare name means.
    pub(super) fn column(&self, name: &Name, scope: &Scope, among: Range<usize>) -> Resolution {
        let merged = scope.merged.iter().rfind(|merged| {
            merged.name == *name
                && among.start <= merged.sources.start
                && merged.sources.end <= among.end
        });
        let (mut found, mut maybe) = (Vec::new(), Vec::new());
        found.extend(merged.map(|merged| merged.term.clone()));
        for index in among.filter(|index| !scope.out_of_sight.contains(index)) {
            if merged.is_some_and(|merged| merged.sources.contains(&index)) {
                continue;
            }
            let source = &scope.sources[index];
            match source.shape.lookup(name) {
                Lookup::Found(slot) => found.push(source.column(index, slot)),
                Lookup::Maybe(slot) => maybe.push((index, source.column(index, slot))),
                Lookup::Ambiguous => return Resolution::Unclear,
                Lookup::Missing => {}
            }
        }
        if self.plan.is_forecast && found.is_empty() && maybe.len() > 1 {
            self.keep_likeliest(name, scope, &mut maybe);
        }
        match (&found[..], &maybe[..]) {
            // Were it in another source too, the engine would refuse the query.
            ([term], _) => Resolution::Certain(term.clone()),
            ([], [(_, term)]) => Resolution::Likely(term.clone()),
            ([], []) => Resolution::Missing,
            _ => Resolution::Unclear,
        }
    }

    fn keep_likeliest(&self, name: &Name, scope: &Scope, maybe: &mut Vec<(usize, Term)>) {
        let is_seen = |index: usize| {
            let source = scope.sources[index].name.as_ref();
            source.is_some_and(|source| self.qualified.has_column(source, name))
        };
        if maybe.iter().any(|(index, _)| is_seen(*index)) {
            maybe.retain(|(index, _)| is_seen(*index));
        } else if maybe.iter().any(|(index, _)| !scope.sources[*index].is_lateral) {
            maybe.retain(|(index, _)| !scope.sources[*index].is_lateral);
        }
    }

    pub(super) fn visible_alias<'s>(&self, name: &Name, view: &ScopeView<'s>) -> Option<&'s Alias> {
        let adapter = self.plan.adapter;
        let sees_aliases = match view.clause {
            Clause::Item | Clause::Where => adapter.has_lateral_aliases(),
            Clause::GroupBy | Clause::Late => adapter != Adapter::Trino,
            Clause::OrderBy => true,
        };
        // A select list sees only earlier aliases, on the engines that we know.
        let is_in_sight = |alias: &&Alias| {
            alias.term.is_some()
                || view.clause != Clause::Item
                || (adapter == Adapter::Other && !alias.shadows_column)
        };
        view.scope.aliases.get(name).filter(|_| sees_aliases).filter(is_in_sight)
    }

    /// Whether a name that is both a column and an alias means the column.
    pub(super) fn prefers_column(&self, view: &ScopeView) -> bool {
        !matches!(view.clause, Clause::Late | Clause::OrderBy)
            && matches!(
                self.plan.adapter,
                Adapter::Postgres | Adapter::DuckDb | Adapter::Redshift | Adapter::Snowflake
            )
    }

    pub(super) fn resolve(&self, ident: &Ident, view: &ScopeView) -> Term {
        let adapter = self.plan.adapter;
        let name = adapter.name(ident);
        let scope = view.scope;
        let unclear = |related: Vec<Term>| {
            let token = self.text().index(ident.span);
            Term::Opaque(Rc::new(Opaque { cause: Cause::Ambiguous, token, related }))
        };
        if adapter == Adapter::BigQuery && scope.source_named(&name).is_some() {
            return unclear(Vec::new());
        }
        let alias = self.visible_alias(&name, view);
        let column = self.column(&name, scope, 0..scope.sources.len());
        let Some(alias) = alias else {
            return match column {
                Resolution::Certain(term) | Resolution::Likely(term) => term,
                Resolution::Unclear | Resolution::Missing => unclear(Vec::new()),
            };
        };
        let aliased = alias.term.clone().unwrap_or_else(|| unclear(Vec::new()));
        let column_wins = self.prefers_column(view);
        let is_surely_column = alias.shadows_column || matches!(column, Resolution::Certain(_));
        match column {
            _ if self.loosened == Some(Rule::Alias) => aliased,
            Resolution::Missing => aliased,
            _ if self.plan.is_forecast && !is_surely_column && alias.term.is_some() => aliased,
            Resolution::Unclear => unclear(Vec::new()),
            Resolution::Certain(term) | Resolution::Likely(term) => {
                let is_trusted = is_surely_column || self.plan.is_forecast;
                match term == aliased || (column_wins && is_trusted) {
                    true => term,
                    false => unclear(vec![term, aliased]),
                }
            }
        }
    }

    /// `source.column`, or fields of either.
    pub(super) fn resolve_path(&self, parts: &[Ident], view: &ScopeView) -> Term {
        let adapter = self.plan.adapter;
        let unclear = || Term::opaque(Cause::Ambiguous, self.text().index(parts[0].span));
        let is_source = |part: &Ident| view.scope.source_named(&adapter.name(part));
        let (column, fields) = match (is_source(&parts[0]), parts.get(1)) {
            (Some(index), Some(second)) => {
                let source = &view.scope.sources[index];
                let slot = source.shape.slot(&adapter.name(second));
                (slot.map_or_else(unclear, |slot| source.column(index, slot)), &parts[2..])
            }
            _ if parts.iter().any(|part| is_source(part).is_some()) => return unclear(),
            // A source of an enclosing query.
            _ if self.range_names.contains(&adapter.name(&parts[0])) => return unclear(),
            _ => (self.resolve(&parts[0], view), &parts[1..]),
        };
        if fields.is_empty() {
            return column;
        }
        let path = fields.iter().map(|field| format!(".{}", adapter.name(field).sql())).collect();
        Term::call(Form::Suffix(path), vec![column], adapter)
    }
}
