//! Reads a select list: its aliases, its stars and the columns that they make.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, ExcludeSelectItem, Expr, Ident, RenameSelectItem, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions, visit_expressions,
};

use super::Builder;
use super::names::{Mention, columns_named};
use super::scope::{Alias, Clause, Scope};
use super::select::SelectDraft;
use crate::analysis::adapter::{Adapter, Name};
use crate::analysis::plan::{Field, OutputShape, Star};
use crate::analysis::term::{Cause, ColumnRef, Slot, Term};
use crate::analysis::uses::{ColumnFlow, Need, Uses};

/// Stars over joins of stars can double the columns at each step.
const MAX_COLUMNS: usize = 5000;

pub struct Outputs<'q> {
    pub shape: OutputShape,
    pub terms: Vec<Term>,
    pub stars: Vec<Star>,
    /// The first terms, as far as their positions are certain.
    pub by_position: Vec<Term>,
    pub has_bare_column: bool,
    pub items: Vec<ColumnFlow>,
    pub may_multiply: bool,
    /// The expression of each column that is not from a star, with its index.
    written: Vec<(usize, &'q Expr)>,
}

impl Outputs<'_> {
    /// The column whose expression is written just so.
    pub fn written_as(&self, expr: &Expr) -> Option<usize> {
        self.written.iter().find(|(_, written)| *written == expr).map(|(at, _)| *at)
    }
}

type Output = (Option<Name>, Term, ColumnFlow);

#[derive(Default)]
struct List {
    columns: Vec<Output>,
    may_multiply: bool,
    stars: Vec<Star>,
    /// How many columns come before the first whose position is not certain.
    certain: Option<usize>,
}

impl List {
    fn lose_order(&mut self) {
        self.certain.get_or_insert(self.columns.len());
    }

    fn add_untraceable(&mut self) {
        self.lose_order();
        self.stars.push(Star { source: None, hidden: Vec::new() });
    }
}

impl Builder<'_> {
    pub(super) fn declare_aliases(&self, items: &[SelectItem], scope: &mut Scope) {
        for item in items {
            if let SelectItem::ExprWithAlias { expr, alias } = item {
                let name = self.plan.adapter.name(alias);
                let is_own_name = |part: &Expr| match part {
                    Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { .. } | Expr::Lambda(_) => {
                        ControlFlow::Break(false)
                    }
                    Expr::Identifier(ident)
                        if ident.value.eq_ignore_ascii_case(&alias.value)
                            && self.plan.adapter.name(ident) == name
                            && !self.is_unit_word(ident) =>
                    {
                        ControlFlow::Break(true)
                    }
                    _ => ControlFlow::Continue(()),
                };
                let shadows_column =
                    visit_expressions(expr, is_own_name) == ControlFlow::Break(true);
                scope.aliases.insert(name, Alias { term: None, shadows_column });
            }
        }
    }

    /// The `day` of `date_trunc(day, ...)` or of BigQuery's `date_trunc(..., day)`.
    fn is_unit_word(&self, ident: &Ident) -> bool {
        const UNITS: &[&str] = &["hour", "day", "week", "month", "quarter", "year"];
        let text = self.text();
        text.index(ident.span).is_some_and(|at| {
            let is_first = text.is(at.wrapping_sub(1), &["("]) && text.is(at + 1, &[","]);
            let is_last = text.is(at.wrapping_sub(1), &[","]) && text.is(at + 1, &[")"]);
            text.is(at, UNITS)
                && if self.plan.adapter == Adapter::BigQuery { is_last } else { is_first }
        })
    }

    pub(super) fn outputs<'q>(
        &mut self,
        syntax: &'q ast::Select,
        draft: &mut SelectDraft,
    ) -> Outputs<'q> {
        let mut written = Vec::new();
        let mut list = List::default();
        let mut has_bare_column = false;
        if syntax.flavor == SelectFlavor::FromFirstNoSelect {
            self.star(None, &WildcardAdditionalOptions::default(), &mut list, draft);
        }
        for item in &syntax.projection {
            match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    let alias = match item {
                        SelectItem::ExprWithAlias { alias, .. } => Some(alias),
                        _ => None,
                    };
                    written.push((list.columns.len(), expr));
                    has_bare_column |= self.item(expr, alias, &mut list, draft);
                }
                SelectItem::Wildcard(options) => {
                    has_bare_column |= options.opt_replace.is_none();
                    self.star(None, options, &mut list, draft);
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) if self.starred_source(name, &draft.scope).is_some() => {
                    has_bare_column |= options.opt_replace.is_none();
                    self.star(self.starred_source(name, &draft.scope), options, &mut list, draft);
                }
                _ => {
                    self.absorb(item, Clause::Item, draft);
                    // It may be the star of a query around this one.
                    self.unresolved.push(Mention::Star(None));
                    list.add_untraceable();
                }
            }
            if list.columns.len() > MAX_COLUMNS {
                draft.refuse(&format!("a select of more than {MAX_COLUMNS} columns"));
                list = List::default();
                written.clear();
                list.add_untraceable();
            }
        }
        let (names, terms, items): (Vec<_>, Vec<Term>, Vec<ColumnFlow>) =
            list.columns.into_iter().collect();
        let fields =
            names.into_iter().zip(&terms).map(|(name, term)| Field { name, class: term.class() });
        Outputs {
            shape: OutputShape::new(
                fields.collect(),
                !list.stars.is_empty(),
                list.certain.is_some(),
            ),
            by_position: terms[..list.certain.unwrap_or(terms.len())].to_vec(),
            terms,
            stars: list.stars,
            has_bare_column,
            items,
            may_multiply: list.may_multiply,
            written,
        }
    }

    /// Returns whether the item shows a column outside any aggregate.
    fn item(
        &mut self,
        expr: &Expr,
        alias: Option<&Ident>,
        list: &mut List,
        draft: &mut SelectDraft,
    ) -> bool {
        let adapter = self.plan.adapter;
        let mut found = self.scan_in(expr, Clause::Item, draft);
        let term = self.lower(expr, &draft.scope.view(Clause::Item));
        let mut name = alias.or(implicit_name(expr, adapter)).map(|name| adapter.name(name));
        if adapter == Adapter::DuckDb && alias.is_none() {
            let copied = match &term {
                Term::Column(ColumnRef { source, slot: slot @ Slot::At(_), .. }) => {
                    draft.scope.sources[*source].shape.name(slot)
                }
                _ => None,
            };
            name = name.map(|name| name.spelled_as(copied));
        }
        let item = ColumnFlow {
            uses: found.uses.clone(),
            is_clock: self.is_clock_constant(expr),
            is_from_star: false,
            is_folded: found.aggregate.is_some() || !found.windows.is_empty(),
        };
        if item.is_clock && alias.is_none() {
            self.plan.unnamed_constants.push(expr.to_string());
        }
        list.may_multiply |= found.may_multiply;
        if !found.may_multiply && !found.expands {
            found.uses = Uses::default();
        }
        if let (Some(_), Some(name)) = (alias, &name)
            && let Some(declared) = draft.scope.aliases.get_mut(name)
        {
            let is_repeated = declared.term.is_some();
            declared.term =
                Some(if is_repeated { Term::opaque(Cause::Ambiguous, None) } else { term.clone() });
        }
        let is_bare = !term.columns().is_empty();
        if found.expands {
            list.add_untraceable();
        }
        self.push_column((name, term, item), list);
        draft.found.absorb(found);
        is_bare
    }

    fn push_column(&self, (name, mut term, item): Output, list: &mut List) {
        let may_be_hidden = |name: &Name| list.stars.iter().any(|star| !star.hidden.contains(name));
        if self.hides_behind_star() && name.as_ref().is_some_and(may_be_hidden) {
            term = Term::opaque(Cause::Ambiguous, None);
        }
        list.columns.push((name, term, item));
    }

    fn starred_source(&self, name: &ast::ObjectName, scope: &Scope) -> Option<usize> {
        match &name.0[..] {
            [only] => scope.source_named(&self.plan.adapter.name(only.as_ident()?)),
            _ => None,
        }
    }

    fn star(
        &mut self,
        only: Option<usize>,
        options: &WildcardAdditionalOptions,
        list: &mut List,
        draft: &mut SelectDraft,
    ) {
        let mut found = self.scan_in(options, Clause::Item, draft);
        let replacement = ColumnFlow { uses: found.uses.clone(), ..ColumnFlow::default() };
        let edits = self.star_edits(options, &draft.scope);
        list.may_multiply |= found.may_multiply;
        // Which replacement reads what is not told apart, so what may be unsteady counts for all.
        found.uses.needs.retain(|_| found.may_multiply || edits.is_none());
        draft.found.absorb(found);
        let Some(edits) = edits else {
            return list.add_untraceable();
        };
        let scope = &draft.scope;
        let starred = |needs| ColumnFlow {
            uses: Uses::of(needs),
            is_from_star: true,
            ..ColumnFlow::default()
        };
        let named = |name: &Name| -> Vec<Need> {
            scope.sources.iter().flat_map(|source| columns_named(source, name)).collect()
        };
        self.plan.required.extend(edits.iter().flat_map(|edit| named(edit.name())));
        let mut columns: Vec<Output> = Vec::new();
        let mut stars = Vec::new();
        let merged = if only.is_none() { &scope.merged[..] } else { &[] };
        // Engines differ on where the columns of `using` go, and on whether `a.*` has them.
        if !scope.merged.is_empty() {
            list.lose_order();
        }
        for (at, one) in merged.iter().enumerate() {
            let is_merged_again = merged[at + 1..]
                .iter()
                .any(|later| later.name == one.name && later.sources.contains(&one.sources.start));
            if !is_merged_again {
                columns.push((Some(one.name.clone()), one.term.clone(), starred(named(&one.name))));
            }
        }
        let sources = only.map_or(0..scope.sources.len(), |only| only..only + 1);
        for index in sources.filter(|index| !scope.out_of_sight.contains(index)) {
            let shape = &scope.sources[index].shape;
            let in_using = merged.iter().filter(|merged| merged.sources.contains(&index));
            let mut hidden: Vec<Name> = in_using.map(|merged| merged.name.clone()).collect();
            if !shape.has_known_order() {
                list.lose_order();
            }
            for (at, field) in shape.fields.iter().enumerate() {
                if !field.name.as_ref().is_some_and(|name| hidden.contains(name)) {
                    let may_be_hidden = !stars.is_empty() && self.hides_behind_star();
                    let term = match may_be_hidden {
                        true => Term::opaque(Cause::Ambiguous, None),
                        false => scope.sources[index].column(index, Slot::At(at)),
                    };
                    let need = Need::Column(scope.sources[index].node, Slot::At(at));
                    columns.push((field.name.clone(), term, starred(vec![need])));
                }
            }
            if shape.is_open {
                hidden.extend(edits.iter().map(|edit| edit.name().clone()));
                stars.push(Star { source: Some(index), hidden });
            }
        }
        for edit in edits {
            let is_edited = |column: &Output| column.0.as_ref() == Some(edit.name());
            let count = columns.iter().filter(|column| is_edited(column)).count();
            let at = columns.iter().position(is_edited);
            match (&edit, at) {
                _ if count > 1 => return list.add_untraceable(),
                (StarModifier::Drop(_), Some(at)) => drop(columns.remove(at)),
                (StarModifier::Drop(_), None) => {}
                (StarModifier::Replace(_, term), Some(at)) => {
                    (columns[at].1, columns[at].2) = (term.clone(), replacement.clone());
                }
                (StarModifier::Replace(name, term), None) => {
                    columns.push((Some(name.clone()), term.clone(), replacement.clone()))
                }
                (StarModifier::Rename(_, new), Some(at)) => columns[at].0 = Some(new.clone()),
                (StarModifier::Rename(old, new), None) => {
                    let term = Term::opaque(Cause::Ambiguous, None);
                    columns.push((Some(new.clone()), term, starred(named(old))));
                }
            }
        }
        for column in columns {
            self.push_column(column, list);
        }
        list.stars.extend(stars);
    }

    /// Of two columns with one name DuckDB takes the first, where others refuse the query.
    fn hides_behind_star(&self) -> bool {
        matches!(self.plan.adapter, Adapter::DuckDb | Adapter::Other) && !self.plan.is_forecast
    }

    /// `None` if the options are not understood.
    fn star_edits(
        &self,
        options: &WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Option<Vec<StarModifier>> {
        let name = |ident: &Ident| self.plan.adapter.name(ident);
        let mut edits = Vec::new();
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(one)) => std::slice::from_ref(one),
            Some(ExcludeSelectItem::Multiple(many)) => many,
            None => &[],
        };
        for path in excluded {
            let [only] = &path.0[..] else { return None };
            edits.push(StarModifier::Drop(name(only.as_ident()?)));
        }
        if let Some(except) = &options.opt_except {
            let idents = [&except.first_element].into_iter().chain(&except.additional_elements);
            edits.extend(idents.map(|ident| StarModifier::Drop(name(ident))));
        }
        for item in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let term = self.lower(&item.expr, &scope.view(Clause::Item));
            edits.push(StarModifier::Replace(name(&item.column_name), term));
        }
        let renamed = match &options.opt_rename {
            Some(RenameSelectItem::Single(one)) => std::slice::from_ref(one),
            Some(RenameSelectItem::Multiple(many)) => many,
            None => &[],
        };
        edits.extend(
            renamed.iter().map(|one| StarModifier::Rename(name(&one.ident), name(&one.alias))),
        );
        (options.opt_ilike.is_none() && options.opt_alias.is_none()).then_some(edits)
    }
}

/// What `exclude`, `except`, `replace` or `rename` does to one column of a star.
enum StarModifier {
    Drop(Name),
    Replace(Name, Term),
    Rename(Name, Name),
}

impl StarModifier {
    fn name(&self) -> &Name {
        match self {
            StarModifier::Drop(name)
            | StarModifier::Replace(name, _)
            | StarModifier::Rename(name, _) => name,
        }
    }
}

fn implicit_name(expr: &Expr, adapter: Adapter) -> Option<&Ident> {
    match expr {
        Expr::Identifier(ident) => Some(ident),
        Expr::CompoundIdentifier(parts) => parts.last(),
        Expr::Nested(inner) => implicit_name(inner, adapter),
        Expr::Cast { expr, .. } if adapter == Adapter::Postgres => implicit_name(expr, adapter),
        _ => None,
    }
}
