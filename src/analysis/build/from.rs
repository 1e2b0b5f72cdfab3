//! Reads a `from` clause into sources and a tree of joins.

use std::rc::Rc;

use sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, ObjectName, SelectItem, SetExpr, TableAlias,
    TableFactor, TableWithJoins, Visit,
};

use super::Builder;
use super::names::columns_named;
use super::scope::{Clause, Merged, Resolution, Scope};
use super::select::SelectDraft;
use crate::analysis::adapter::{Adapter, Name};
use crate::analysis::class::Class;
use crate::analysis::parse::shorten;
use crate::analysis::plan::{
    Equality, Field, Join, JoinKind, JoinTree, Lookup, OperatorKind, OutputShape, Site, Source,
};
use crate::analysis::term::{Cause, Slot, Term};
use crate::analysis::uses::{MarkKind, Need, NodeId};
use crate::analysis::{Obstacle, TableName, functions};

/// The most items in one `from`.
const MAX_SOURCES: usize = 200;

/// Words of join syntax that the parser takes for an alias.
const JOIN_WORDS: &[&str] =
    &["asof", "positional", "semi", "anti", "paste", "any", "all", "array", "final", "lateral"];

impl Builder<'_> {
    pub(super) fn from(
        &mut self,
        items: &[TableWithJoins],
        draft: &mut SelectDraft,
    ) -> Option<JoinTree> {
        let mut tree = None;
        for item in items {
            // On BigQuery a comma binds like a join, so `a, b right join c` joins c to both.
            let keeps_right = |join: &sqlparser::ast::Join| {
                !matches!(
                    operator(&join.join_operator),
                    Some((JoinKind::Inner | JoinKind::Left, _))
                )
            };
            if tree.is_some() && item.joins.iter().any(keeps_right) {
                draft.refuse("a right or full join after a comma");
            }
            let next =
                self.joined(item, tree.is_some(), !item.joins.iter().any(keeps_right), draft);
            tree = Some(match tree {
                Some(left) => join(JoinKind::Inner, left, next, Default::default()),
                None => next,
            });
        }
        if draft.scope.sources.len() > MAX_SOURCES {
            draft.refuse(&format!("a join of more than {MAX_SOURCES} tables"));
        }
        tree
    }

    /// `is_kept` says that no outer join can fill the item's inner joins with nulls.
    fn joined(
        &mut self,
        item: &TableWithJoins,
        follows_comma: bool,
        is_kept: bool,
        draft: &mut SelectDraft,
    ) -> JoinTree {
        let mut tree = self.factor(&item.relation, draft);
        if follows_comma && is_kept {
            self.inline_lateral(&item.relation, draft);
        }
        for next in &item.joins {
            let right = self.factor(&next.relation, draft);
            let (kind, constraint) = operator(&next.join_operator).unwrap_or_else(|| {
                draft.refuse("a kind of join");
                (JoinKind::Full, &JoinConstraint::None)
            });
            if kind == JoinKind::Inner && is_kept {
                self.inline_lateral(&next.relation, draft);
            }
            if let JoinOperator::AsOf { match_condition, .. } = &next.join_operator {
                self.condition(match_condition, Clause::Where, draft);
            }
            let equalities = match constraint {
                JoinConstraint::On(on) => self.condition(on, Clause::Where, draft),
                JoinConstraint::None => Vec::new(),
                _ => self.using(constraint, kind, [&tree, &right], draft),
            };
            use JoinOperator::{Anti, LeftAnti, LeftSemi, Semi};
            if matches!(next.join_operator, Semi(_) | LeftSemi(_) | Anti(_) | LeftAnti(_)) {
                draft.scope.out_of_sight.extend(right.sources());
            }
            let orderings = match constraint {
                JoinConstraint::On(on) => self.orderings(on, draft),
                _ => Vec::new(),
            };
            tree = join(kind, tree, right, (equalities, orderings));
        }
        tree
    }

    /// The columns of `lateral (select ts::date as day)`, which was just read, are its expressions.
    fn inline_lateral(&self, factor: &TableFactor, draft: &mut SelectDraft) {
        let TableFactor::Derived { lateral: true, subquery, .. } = factor else { return };
        let (SetExpr::Select(syntax), Some(source)) = (&*subquery.body, draft.scope.sources.last())
        else {
            return;
        };
        let OperatorKind::Select(select) = &self.plan.nodes[source.node].kind else { return };
        if !select.sources.is_empty() || select.is_blocking() || !source.shape.has_known_order() {
            return;
        }
        // Its own names, and the aliases of the select around it, are not in its sight.
        let Some(mut source) = draft.scope.sources.pop() else { return };
        let aliases = std::mem::take(&mut draft.scope.aliases);
        let term = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                Some(self.lower(expr, &draft.scope.view(Clause::Where)))
            }
            _ => None,
        };
        let is_closed = draft.scope.sources.iter().all(|source| !source.shape.is_open);
        if is_closed || self.plan.is_forecast {
            source.inlined =
                syntax.projection.iter().map(term).collect::<Option<_>>().unwrap_or_default();
        }
        draft.scope.aliases = aliases;
        draft.scope.sources.push(source);
    }

    fn using(
        &self,
        constraint: &JoinConstraint,
        kind: JoinKind,
        sides: [&JoinTree; 2],
        draft: &mut SelectDraft,
    ) -> Vec<Equality> {
        let adapter = self.plan.adapter;
        let names: Option<Vec<Name>> = match constraint {
            JoinConstraint::Using(names) => {
                names.iter().map(|name| Some(adapter.name(name.0.last()?.as_ident()?))).collect()
            }
            JoinConstraint::Natural => self.common_names(sides, &draft.scope),
            _ => None,
        };
        let Some(names) = names else {
            draft.refuse("a natural join of tables whose columns are not known");
            return Vec::new();
        };
        let mut equalities = Vec::new();
        for name in names {
            let [left, right] =
                sides.map(|side| match self.column(&name, &draft.scope, side.sources()) {
                    Resolution::Certain(term) | Resolution::Likely(term) => term,
                    Resolution::Unclear | Resolution::Missing => {
                        Term::opaque(Cause::Ambiguous, None)
                    }
                });
            let term = match kind {
                _ if !self.plan.is_one_type(left.class().merge(right.class())) => {
                    Term::opaque(Cause::NotUnderstood, None)
                }
                JoinKind::Inner | JoinKind::Left => left.clone(),
                JoinKind::Right => right.clone(),
                JoinKind::Full => Term::coalesce(&[left.clone(), right.clone()], adapter),
            };
            let sources = sides[0].sources().start..sides[1].sources().end;
            // A longer join is refused, and then counts as reading all columns.
            let joined =
                draft.scope.sources[sources.clone()].iter().filter(|_| sources.end <= MAX_SOURCES);
            draft.found.uses.needs.extend(joined.flat_map(|source| columns_named(source, &name)));
            draft.scope.merged.push(Merged { name, term, sources });
            equalities.push(Equality(left, right));
        }
        equalities
    }

    fn common_names(&self, [left, right]: [&JoinTree; 2], scope: &Scope) -> Option<Vec<Name>> {
        if left.sources().chain(right.sources()).any(|at| scope.sources[at].shape.is_open) {
            return None;
        }
        let fields = right.sources().flat_map(|at| &scope.sources[at].shape.fields);
        let mut names: Vec<Name> = fields.map(|field| field.name.clone()).collect::<Option<_>>()?;
        names.retain(|name| {
            !matches!(self.column(name, scope, left.sources()), Resolution::Missing)
        });
        Some(names)
    }

    fn factor(&mut self, factor: &TableFactor, draft: &mut SelectDraft) -> JoinTree {
        if let TableFactor::NestedJoin { table_with_joins, alias: None } = factor {
            return self.joined(table_with_joins, false, false, draft);
        }
        let start = self.unresolved.len();
        let source = self.source(factor, draft);
        let is_closed = matches!(factor, TableFactor::Derived { lateral: false, .. })
            && !matches!(self.plan.adapter, Adapter::DuckDb | Adapter::Other);
        if !is_closed && !draft.scope.sources.is_empty() {
            let mentions = self.take_unresolved(start);
            let uses = self.resolve_mentions(mentions, &draft.scope.view(Clause::Where));
            draft.found.uses.add(uses.clone());
            self.plan.nodes[source.node].lateral_needs.extend(uses.needs);
        }
        self.range_names.extend(source.name.clone());
        draft.scope.sources.push(source);
        JoinTree::Source(draft.scope.sources.len() - 1)
    }

    fn source(&mut self, factor: &TableFactor, draft: &mut SelectDraft) -> Source {
        let alias = alias_of(factor);
        if let Some(alias) = alias.filter(|alias| !alias.explicit && is_join_word(&alias.name)) {
            draft.refuse(&format!("`{}` in a join", alias.name));
        }
        let mut name = alias.map(|alias| self.plan.adapter.name(&alias.name));
        let mut is_lateral = false;
        let (node, site) = match factor {
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => {
                let obstacle = Obstacle::new("sample", "it reads a sample of a table".into());
                let id = self.opaque(factor, obstacle);
                self.plan.nodes[id].uses.mark(MarkKind::Sample, 0);
                (id, None)
            }
            TableFactor::Table { name: path, args: None, .. } if self.is_array_path(path) => {
                is_lateral = true;
                let parts = path.0.iter().filter_map(|part| part.as_ident());
                let parts = parts.map(|part| self.plan.adapter.name(part)).collect();
                self.unresolved.push(super::names::Mention::Path(parts));
                (self.add(OperatorKind::Generated, OutputShape::unknown(), Vec::new()), None)
            }
            TableFactor::Table { name: table, args: None, .. } => {
                let last = table.0.last().and_then(|part| part.as_ident());
                name = name.or(last.map(|last| self.plan.adapter.name(last)));
                let site = self.named_site(table, false, alias).filter(|_| is_bare(factor));
                (self.named_relation(table), site)
            }
            TableFactor::Derived { lateral, subquery, .. } => {
                is_lateral = *lateral;
                (self.query(subquery), alias.and_then(|alias| self.derived_site(alias)))
            }
            TableFactor::Table { .. }
            | TableFactor::Function { .. }
            | TableFactor::TableFunction { .. }
            | TableFactor::UNNEST { .. } => self.table_function(factor, draft, &mut is_lateral),
            _ => {
                let what = match factor {
                    TableFactor::Pivot { .. } => "`pivot`".into(),
                    TableFactor::Unpivot { .. } => "`unpivot`".into(),
                    _ => format!("`{}`", shorten(&factor.to_string())),
                };
                (self.opaque(factor, Obstacle::not_understood(&what)), None)
            }
        };
        self.with_alias(
            Source { node, name, shape: Rc::default(), site, is_lateral, inlined: Vec::new() },
            alias,
        )
    }

    fn with_alias(&mut self, mut source: Source, alias: Option<&TableAlias>) -> Source {
        let node = &self.plan.nodes[source.node];
        source.shape = node.shape.clone();
        if let Some(alias) = alias.filter(|alias| !alias.columns.is_empty()) {
            self.plan.required.push(Need::Columns(source.node));
            let is_leaf = matches!(node.kind, OperatorKind::Table(None) | OperatorKind::Generated);
            let mut shape = self.renamed(&node.shape, alias);
            // Trino wants a name for every column.
            shape.is_open &= self.plan.adapter != Adapter::Trino;
            if !node.shape.has_known_order() && !is_leaf {
                let obstacle = Obstacle::unknown_columns(&alias.name.value);
                source.node =
                    self.add(OperatorKind::Opaque(obstacle), shape.clone(), vec![source.node]);
            }
            source.shape = shape.into();
        }
        source
    }

    /// BigQuery's `from orders, orders.items`.
    fn is_array_path(&self, path: &ObjectName) -> bool {
        let first = path.0.first().and_then(|part| part.as_ident());
        matches!(self.plan.adapter, Adapter::BigQuery | Adapter::Redshift | Adapter::Other)
            && path.0.len() > 1
            && first.is_some_and(|first| self.range_names.contains(&self.plan.adapter.name(first)))
    }

    pub(super) fn named_relation(&mut self, name: &ObjectName) -> NodeId {
        let adapter = self.plan.adapter;
        let parts: Option<Vec<&Ident>> = name.0.iter().map(|part| part.as_ident()).collect();
        let Some(parts) = parts else {
            let obstacle = Obstacle::not_understood(&format!("`{}`", shorten(&name.to_string())));
            self.plan.obstacle = Some(obstacle.clone());
            return self.add(OperatorKind::Opaque(obstacle), OutputShape::unknown(), Vec::new());
        };
        if let [only] = parts[..]
            && let Some(cte) = self.cte(&adapter.name(only))
        {
            return cte;
        }
        let written = self.name_tokens(name).map(|(first, last)| self.text().bytes(first, last));
        let table = TableName {
            sql: written.map_or_else(|| name.to_string(), |bytes| self.text().sql[bytes].into()),
            parts: parts.iter().map(|part| part.value.clone()).collect(),
        };
        let columns = self.question.tables.and_then(|tables| tables.get(&table));
        let shape = columns.filter(|columns| !columns.is_empty()).map_or_else(
            OutputShape::unknown,
            |columns| {
                let fields = columns.iter().map(|column| Field {
                    name: Some(adapter.catalog_name(&column.name)),
                    class: Class::of(&column.data_type, adapter),
                });
                OutputShape::new(fields.collect(), false, false)
            },
        );
        let key = self.primary_key(&parts, &shape);
        let id = self.add(OperatorKind::Table(Some(table)), shape, Vec::new());
        self.plan.primary_keys.extend(key.map(|key| (id, key)));
        id
    }

    fn primary_key(&self, table: &[&Ident], shape: &OutputShape) -> Option<Vec<usize>> {
        let adapter = self.plan.adapter;
        let table: Vec<Name> = table.iter().map(|part| adapter.name(part)).collect();
        let position = |column: &String| match shape.lookup(&adapter.catalog_name(column)) {
            Lookup::Found(Slot::At(at)) => Some(at),
            _ => None,
        };
        self.question.facts?.primary_key(&table, adapter)?.iter().map(position).collect()
    }

    fn table_function(
        &mut self,
        factor: &TableFactor,
        draft: &mut SelectDraft,
        is_lateral: &mut bool,
    ) -> (NodeId, Option<Site>) {
        let name = match factor {
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => Some(name),
            TableFactor::TableFunction { expr: Expr::Function(function), .. } => {
                Some(&function.name)
            }
            _ => None,
        };
        let word = name.map_or("unnest".into(), super::calls::name_in);
        let mut found = self.scan(factor, None);
        if let Some(name) = name
            && let Some(kind) = self.instability(name)
        {
            found.uses.mark(kind, self.first_token(name).unwrap_or_default());
        }
        let is_generator = functions::is_generator(&word)
            && !matches!(factor, TableFactor::TableFunction { .. } if name.is_none());
        let reads_files = word.starts_with("read_") || word.ends_with("_scan");
        if !is_generator && !reads_files && self.may_name_cte(factor, &word) {
            self.plan.obstacle =
                Some(Obstacle::not_understood(&format!("`{}(...)`", shorten(&word))));
        }
        *is_lateral = found.has_names && !draft.scope.sources.is_empty();
        let shape = match word.as_str() {
            "flatten" if self.plan.adapter == Adapter::Snowflake => self.flatten_shape(),
            _ => OutputShape::unknown(),
        };
        let kind = match () {
            _ if is_generator || *is_lateral => OperatorKind::Generated,
            _ if reads_files && found.reads.is_empty() => OperatorKind::Table(None),
            _ => OperatorKind::Opaque(Obstacle::not_understood(&format!(
                "`{}(...)`",
                shorten(&word)
            ))),
        };
        // Without a list of columns, the alias of a function may be its one column's name.
        let alias = alias_of(factor);
        let can_wrap = is_bare(factor)
            && (reads_files || alias.is_some_and(|alias| !alias.columns.is_empty()));
        let site = name.filter(|_| can_wrap).and_then(|name| self.named_site(name, true, alias));
        let is_stored = matches!(kind, OperatorKind::Opaque(_));
        let id = self.add(kind, shape, found.reads);
        self.plan.nodes[id].uses = found.uses;
        self.plan.nodes[id].is_correlated = *is_lateral;
        self.plan.nodes[id].reads_table |= is_stored;
        draft.found.pseudo_columns.extend(found.pseudo_columns);
        draft.found.obstacle = draft.found.obstacle.take().or(found.obstacle);
        (id, site)
    }

    /// Whether a function may read a CTE whose name it gets as an argument.
    fn may_name_cte(&self, factor: &(impl Visit + ToString), function: &str) -> bool {
        let text = factor.to_string().to_lowercase();
        let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let is_cte =
            |word: &str| self.ctes.contains_key(&self.plan.adapter.name(&Ident::new(word)));
        matches!(function, "query" | "query_table" | "identifier") || words.any(is_cte)
    }

    fn flatten_shape(&self) -> OutputShape {
        let fields = ["seq", "key", "path", "index", "value", "this"].map(|name| Field {
            name: Some(self.plan.adapter.typed_name(name)),
            class: Class::Other,
        });
        OutputShape::new(fields.into(), false, false)
    }
}

fn join(
    kind: JoinKind,
    left: JoinTree,
    right: JoinTree,
    (equalities, orderings): (Vec<Equality>, Vec<[Term; 2]>),
) -> JoinTree {
    let sources = left.sources().start..right.sources().end;
    JoinTree::Join(Box::new(Join { kind, left, right, sources, equalities, orderings }))
}

fn operator(operator: &JoinOperator) -> Option<(JoinKind, &JoinConstraint)> {
    use JoinOperator::*;
    Some(match operator {
        Join(on) | Inner(on) | CrossJoin(on) => (JoinKind::Inner, on),
        Left(on) | LeftOuter(on) | Semi(on) | LeftSemi(on) | Anti(on) | LeftAnti(on) => {
            (JoinKind::Left, on)
        }
        AsOf { constraint, .. } => (JoinKind::Left, constraint),
        Right(on) | RightOuter(on) => (JoinKind::Right, on),
        FullOuter(on) => (JoinKind::Full, on),
        _ => return None,
    })
}

fn alias_of(factor: &TableFactor) -> Option<&TableAlias> {
    use TableFactor::*;
    match factor {
        Table { alias, .. }
        | Derived { alias, .. }
        | TableFunction { alias, .. }
        | Function { alias, .. }
        | UNNEST { alias, .. }
        | NestedJoin { alias, .. }
        | Pivot { alias, .. }
        | Unpivot { alias, .. }
        | MatchRecognize { alias, .. } => alias.as_ref(),
        _ => None,
    }
}

fn is_join_word(ident: &Ident) -> bool {
    JOIN_WORDS.iter().any(|word| ident.value.eq_ignore_ascii_case(word))
}

/// Whether it is a name, arguments and an alias, and nothing more.
fn is_bare(factor: &TableFactor) -> bool {
    matches!(factor, TableFactor::Table {
        with_hints, version: None, with_ordinality: false, partitions, json_path: None,
        index_directives, inheritance: None, ..
    } if with_hints.is_empty() && partitions.is_empty() && index_directives.is_empty())
}
