//! Finds the columns that a query or a primary key makes unique. NULL counts as one value, as in `group by`.

use super::Question;
use super::class::Class;
use super::column_names::output_name;
use super::plan::{Equality, Join, JoinKind, JoinTree, OperatorKind, QueryPlan, Select};
use super::term::{Slot, Term};

/// The most keys that are kept for one relation.
const MAX_KEYS: usize = 4;

/// For each node, sets of its columns that no two rows agree on. An empty set means one row.
pub struct UniqueKeys(Vec<Vec<Vec<usize>>>);

impl UniqueKeys {
    pub fn of(plan: &QueryPlan) -> Self {
        let mut known = UniqueKeys(Vec::with_capacity(plan.nodes.len()));
        for (id, node) in plan.nodes.iter().enumerate() {
            let mut keys = match &node.kind {
                OperatorKind::Select(select) => known.of_select(plan, select),
                OperatorKind::Limit { inner, .. } => known.0[*inner].clone(),
                _ => plan.primary_keys.get(&id).cloned().into_iter().collect(),
            };
            // A stamp that is never NULL tells no rows apart.
            if let OperatorKind::Select(select) = &node.kind {
                keys.iter_mut().for_each(|key| key.retain(|at| !select.items[*at].is_clock));
            }
            keys.sort_by_key(Vec::len);
            keys.truncate(MAX_KEYS);
            known.0.push(keys);
        }
        known
    }

    /// The shortest key of the output that has none of the `unsteady` columns.
    pub fn of_output(
        &self,
        plan: &QueryPlan,
        question: &Question,
        unsteady: &[String],
    ) -> Option<Vec<String>> {
        let name = |at: &usize| {
            output_name(plan, question, &Slot::At(*at)).filter(|name| !unsteady.contains(name))
        };
        let keys = self.0[plan.root].iter().filter(|_| plan.obstacle.is_none());
        keys.filter(|key| !key.is_empty()).find_map(|key| key.iter().map(name).collect())
    }

    /// Sets of terms that tell apart the rows which a select's window functions see.
    pub fn before_windows(&self, plan: &QueryPlan, select: &Select) -> Vec<Vec<Term>> {
        match (&select.grouping, &select.from) {
            (Some(_), _) => {
                let key = select.grouped_by.iter();
                key.map(|key| key.iter().map(|at| select.terms[*at].clone()).collect()).collect()
            }
            (None, Some(tree)) => self.of_tree(plan, select, tree),
            (None, None) => vec![Vec::new()],
        }
    }

    fn of_select(&self, plan: &QueryPlan, select: &Select) -> Vec<Vec<usize>> {
        if select.obstacle.is_some() || select.may_multiply {
            return Vec::new();
        }
        let mut keys: Vec<Vec<usize>> =
            select.grouped_by.iter().chain(&select.distinct_by).cloned().collect();
        let mut by_terms = match select.grouping {
            Some(_) => Vec::new(),
            None => self.before_windows(plan, select),
        };
        for window in &select.windows {
            if plan.text.is(window.token, &["row_number"]) && window.is_understood {
                let number = Term::opaque(super::term::Cause::Window, Some(window.token));
                by_terms.push([&window.partition[..], &[number]].concat());
            }
        }
        for key in by_terms {
            let free = key.iter().filter(|term| !select.fixed.contains(term));
            let shown = |term: &Term| {
                select.terms.iter().position(|shown| shown == term).filter(|_| term.is_identified())
            };
            keys.extend(free.map(shown).collect::<Option<Vec<usize>>>());
        }
        for key in &mut keys {
            key.retain(|at| !matches!(select.terms[*at], Term::Constant(_)));
            key.sort_unstable();
            key.dedup();
        }
        keys
    }

    fn of_tree(&self, plan: &QueryPlan, select: &Select, tree: &JoinTree) -> Vec<Vec<Term>> {
        match tree {
            JoinTree::Source(index) => {
                let source = &select.sources[*index];
                let column = |at: &usize| source.shape.column(*index, Slot::At(*at));
                let keys = self.0[source.node].iter().filter(|_| !source.is_lateral);
                keys.map(|key| key.iter().map(column).collect()).collect()
            }
            JoinTree::Join(join) => self.of_join(plan, select, join),
        }
    }

    fn of_join(&self, plan: &QueryPlan, select: &Select, join: &Join) -> Vec<Vec<Term>> {
        let sides = [&join.left, &join.right];
        let keys = sides.map(|side| self.of_tree(plan, select, side));
        let is_equated = |term: &Term, to: &JoinTree| {
            let is_match = |(one, other): (&Term, &Term)| {
                let is_trusted =
                    plan.is_forecast && one.class().merge(other.class()) == Class::Unknown;
                one == term
                    && (is_trusted || (one.class() == other.class() && one.class().can_be_key()))
                    && other.first_opaque().is_none()
                    && other.columns().iter().all(|column| to.sources().contains(&column.source))
            };
            join.equalities.iter().flat_map(|Equality(a, b)| [(a, b), (b, a)]).any(is_match)
        };
        let kept: &[usize] = match join.kind {
            JoinKind::Inner => &[0, 1],
            JoinKind::Left => &[0],
            JoinKind::Right => &[1],
            JoinKind::Full => &[],
        };
        let mut found = Vec::new();
        for &side in kept {
            for (ours, theirs) in
                keys[side].iter().flat_map(|ours| keys[1 - side].iter().map(move |key| (ours, key)))
            {
                let free = theirs.iter().filter(|term| !is_equated(term, sides[side]));
                found.push(ours.iter().chain(free).cloned().collect::<Vec<Term>>());
            }
        }
        found.sort_by_key(Vec::len);
        found.truncate(MAX_KEYS);
        found
    }
}
