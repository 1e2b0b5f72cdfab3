//! The rule for joins: one side drives, and the other follows an equality or is read whole.

use std::ops::Range;

use super::{Demand, PushResult, Pusher, Route};
use crate::analysis::Rule;
use crate::analysis::class::Class;
use crate::analysis::parse::shorten;
use crate::analysis::plan::{Equality, Join, JoinKind, JoinTree, Select};
use crate::analysis::term::Term;
use crate::analysis::uses::NodeId;

#[derive(Clone, Copy)]
pub struct JoinContext<'s> {
    pub id: NodeId,
    pub select: &'s Select,
    /// The equalities of `where`, while they hold for every row that matters.
    pub filters: &'s [Equality],
}

impl Pusher<'_> {
    pub(super) fn limit_from(
        &self,
        id: NodeId,
        select: &Select,
        demand: &Demand,
    ) -> PushResult<Route> {
        match &select.from {
            Some(tree) => self.limit_tree(
                JoinContext { id, select, filters: &select.equalities },
                tree,
                demand,
            ),
            None => self.blocked(id, "no table", "a select has no `from`".into()),
        }
    }

    fn limit_tree(&self, at: JoinContext, tree: &JoinTree, demand: &Demand) -> PushResult<Route> {
        match tree {
            JoinTree::Source(input) => self.limit_source(at.id, at.select, *input, demand),
            JoinTree::Join(join) if *demand == Demand::AnyKey => self.split_join(at, join),
            JoinTree::Join(join) => self.limit_join(at, join, demand),
        }
    }

    fn limit_join(&self, at: JoinContext, join: &Join, demand: &Demand) -> PushResult<Route> {
        self.spend(at.id)?;
        let pairs = self.pairs(at, join, demand);
        let sides = [&join.left, &join.right];
        let inside = JoinContext { filters: &[], ..at };
        if let Some([left, right]) = self.split_coalesce(demand, join, &pairs)
            && join.kind == JoinKind::Full
        {
            let mut route = self.limit_tree(inside, &join.left, &left)?;
            route.extend(self.limit_tree(inside, &join.right, &right)?);
            return Ok(route);
        }
        let kind = if self.is_loose(Rule::OuterJoin) { JoinKind::Inner } else { join.kind };
        let on_side = |side: usize| match self.split_coalesce(demand, join, &pairs) {
            Some(split) => Some(split[side].clone()),
            None => Some(demand.clone()).filter(|demand| is_within(demand, &sides[side].sources())),
        };
        let driver = match kind {
            JoinKind::Left => on_side(0).map(|demand| (0, demand)),
            JoinKind::Right => on_side(1).map(|demand| (1, demand)),
            JoinKind::Full => None,
            JoinKind::Inner => (0..2).find_map(|side| Some((side, on_side(side)?))).or_else(|| {
                (0..2).find_map(|side| Some((side, self.moved(demand, &pairs, side, join)?)))
            }),
        };
        let Some((side, driving)) = driver else { return self.unjoinable(at, join, demand) };
        let mut route = self.limit_tree(at, sides[side], &driving)?;
        let other = if kind == JoinKind::Inner { at } else { inside };
        // An expression that may fail is not tried on rows that the query never puts through it.
        let is_safe = |term: &Term| {
            !super::guard::may_fail(term, self.plan)
                || pairs.iter().any(|pair| pair[1 - side] == term)
        };
        let equal = self.moved(&driving, &pairs, 1 - side, join);
        let equal = equal.filter(|following| following.terms().iter().all(is_safe));
        if let Some(following) = equal.or_else(|| self.nearby(&driving, join, sides[1 - side]))
            && let Ok(mut more) = self.limit_tree(other, sides[1 - side], &following)
        {
            more.edges.iter_mut().for_each(|edge| edge.is_driving = false);
            route.extend(more);
        }
        Ok(route)
    }

    /// The join's equalities between its two sides, left term first.
    fn pairs<'s>(
        &self,
        at: JoinContext<'s>,
        join: &'s Join,
        demand: &Demand,
    ) -> Vec<[&'s Term; 2]> {
        let filters = if join.kind == JoinKind::Inner { at.filters } else { &[] };
        let is_of = |term: &Term, side: &JoinTree| {
            let columns = term.columns();
            term.first_opaque().is_none()
                && !columns.is_empty()
                && columns.iter().all(|column| side.sources().contains(&column.source))
        };
        let both_ways =
            join.equalities.iter().chain(filters).flat_map(|Equality(a, b)| [[a, b], [b, a]]);
        both_ways
            .filter(|[left, right]| is_of(left, &join.left) && is_of(right, &join.right))
            .filter(|[left, right]| self.are_alike(left, right, demand))
            .collect()
    }

    /// Whether these terms, where they compare equal, can stand for each other in the demand.
    fn are_alike(&self, left: &Term, right: &Term, demand: &Demand) -> bool {
        let (one, other, is_time) = (left.class(), right.class(), demand.is_time());
        match (one, other) {
            _ if self.is_loose(Rule::Types) => true,
            (Class::Unknown, _) | (_, Class::Unknown) => self.plan.is_forecast,
            (Class::Text, Class::Text) | (Class::Padded, Class::Padded) => self.plan.is_exact(one),
            (Class::Timestamp, _) if self.plan.has_nanoseconds => false,
            (Class::Instant, Class::Instant) if self.plan.adapter.keeps_zones() => {
                is_time && demand.terms().iter().all(|term| term == left || term == right)
            }
            // Timestamps of two precisions compare alike, and hash apart.
            (Class::Timestamp | Class::Instant, _) => is_time && one == other,
            _ => one == other && one.can_be_key(),
        }
    }

    /// The demand in terms of one side alone, for rows that match.
    fn moved(
        &self,
        demand: &Demand,
        pairs: &[[&Term; 2]],
        to: usize,
        join: &Join,
    ) -> Option<Demand> {
        let equal = |part: &Term| {
            pairs.iter().find(|pair| pair[1 - to] == part).map(|pair| pair[to].clone())
        };
        let moved = demand.map(|term| term.rewrite(self.plan.adapter, &equal));
        is_within(&moved, &[&join.left, &join.right][to].sources()).then_some(moved)
    }

    /// For `coalesce(a.day, b.day)` over `a.day = b.day`: the demand on each side.
    fn split_coalesce(
        &self,
        demand: &Demand,
        join: &Join,
        pairs: &[[&Term; 2]],
    ) -> Option<[Demand; 2]> {
        let adapter = self.plan.adapter;
        let is_merge_of = |part: &Term, [left, right]: [&Term; 2]| {
            let (left, right) = (left.alternatives(), right.alternatives());
            let args = part.alternatives();
            // Only a plain column is sure to be null where its side has no match.
            args.iter().all(|arg| matches!(arg, Term::Column(_)))
                && (args == [left, right].concat() || args == [right, left].concat())
        };
        let merged = |part: &Term| pairs.iter().find(|pair| is_merge_of(part, **pair));
        let has_merge = |term: &Term| term.find(&|part| merged(part).is_some()).is_some();
        if !demand.terms().iter().any(has_merge) {
            return None;
        }
        let split = [0, 1].map(|side| {
            demand.map(|term| {
                term.rewrite(adapter, &|part| merged(part).map(|pair| pair[side].clone()))
            })
        });
        (is_within(&split[0], &join.left.sources()) && is_within(&split[1], &join.right.sources()))
            .then_some(split)
    }

    /// Splits a join's rows by any key. Its own keys come first if they limit a costly side,
    /// or one that may be unstable.
    fn split_join(&self, at: JoinContext, join: &Join) -> PushResult<Route> {
        let nodes = |tree: &JoinTree| {
            tree.sources().map(|input| &self.plan.nodes[at.select.sources[input].node])
        };
        let is_small =
            |tree: &JoinTree| nodes(tree).all(|node| node.is_total() || !node.reads_table);
        let is_right_first = join.kind == JoinKind::Right
            || (join.kind == JoinKind::Inner && is_small(&join.left) && !is_small(&join.right));
        let (driver, other) =
            if is_right_first { (&join.right, &join.left) } else { (&join.left, &join.right) };
        let by_equality = || {
            let keys = self.pairs(at, join, &Demand::AnyKey).into_iter().map(|[left, right]| {
                match join.kind {
                    JoinKind::Full => {
                        Term::coalesce(&[left.clone(), right.clone()], self.plan.adapter)
                    }
                    _ if is_right_first => right.clone(),
                    _ => left.clone(),
                }
            });
            self.pick_among(at.id, at.select, keys.collect(), &|key| self.limit_join(at, join, key))
        };
        if join.kind == JoinKind::Full && !self.is_loose(Rule::OuterJoin) {
            return by_equality().unwrap_or_else(|| self.unjoinable(at, join, &Demand::AnyKey));
        }
        let is_costly = !self.unstable.is_empty()
            || nodes(other).any(|node| node.holds_rows || node.references > 1);
        if let Some(Ok(route)) = (is_costly || self.is_pinned).then(by_equality).flatten() {
            return Ok(route);
        }
        self.limit_tree(at, driver, &Demand::AnyKey)
    }

    fn unjoinable<T>(&self, at: JoinContext, join: &Join, demand: &Demand) -> PushResult<T> {
        let source = &at.select.sources[join.right.sources().start];
        let to = source
            .name
            .as_ref()
            .map_or(String::new(), |name| format!(" to `{}`", shorten(&name.text)));
        let name = demand.terms().first().and_then(|term| at.select.describe(term));
        let name = name.map_or("a key".into(), |name| format!("`{}`", shorten(&name)));
        let reason = match join.kind {
            JoinKind::Inner => format!("{name} mixes both sides of the join{to}"),
            JoinKind::Full => format!("the full join{to} does not match its sides on {name}"),
            _ => format!("{name} comes from the optional side of the outer join{to}"),
        };
        self.blocked(at.id, "join", reason)
    }
}

fn is_within(demand: &Demand, sources: &Range<usize>) -> bool {
    let mut terms = demand.terms().iter();
    terms.all(|term| {
        term.first_opaque().is_none()
            && term.columns().iter().all(|column| sources.contains(&column.source))
    })
}
