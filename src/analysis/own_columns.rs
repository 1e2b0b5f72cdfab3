//! Writes an output column in terms of the query's other output columns, so that a table can work
//! it out from the values that it already has.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexSet;

use super::Question;
use super::column_names::output_slot;
use super::flow::Flow;
use super::plan::{JoinKind, JoinTree, OperatorKind, QueryPlan, Select};
use super::term::{Cause, ColumnRef, Opaque, Slot, Term};
use super::uses::{Need, NodeId};

/// Self-joins of self-joins can double the ways to a column at each step.
const MAX_STEPS: usize = 100_000;

/// What a query's output columns are made of. All names are as `question.output` spells them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct OwnColumns {
    /// The wanted columns that the stored ones decide.
    pub formulas: BTreeMap<String, Formula>,
    /// The columns that are an input's column of the same name, and nothing else.
    pub copied: BTreeSet<String>,
    /// The columns that a window function makes, which may differ if any other row does.
    pub windowed: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Formula {
    pub sql: String,
    /// The stored columns in it.
    pub reads: BTreeSet<String>,
}

/// `stored` has the output columns that a formula may use, each with the SQL that reads it.
/// None if the query is not understood.
pub fn own_columns(
    question: &Question,
    wanted: &[String],
    stored: &[(String, String)],
) -> Option<OwnColumns> {
    let found = super::on_big_stack(|| {
        let plan = super::build::build(question, None).ok().filter(|it| it.obstacle.is_none())?;
        let mut inliner = Inliner { plan: &plan, leaves: IndexSet::new(), known: HashMap::new() };
        let (flow, mut own, mut terms) = (Flow::new(&plan), OwnColumns::default(), HashMap::new());
        for name in question.output?.iter().map(|column| &column.name) {
            let slot = output_slot(&plan, question, name)?;
            let term = inliner.column(&[], plan.root, &slot);
            own.copied.extend(inliner.is_copy_of(&term, name).then(|| name.clone()));
            own.windowed.extend(is_windowed(&plan, &flow, slot).then(|| name.clone()));
            terms.insert(name, term);
        }
        let stored_terms: Vec<Option<&Term>> =
            stored.iter().map(|(name, _)| terms.get(name)).collect();
        for name in wanted {
            let term = terms.get(name).and_then(|term| over_stored(&plan, term, &stored_terms));
            let formula = term.and_then(|term| {
                let reads = term.columns().into_iter().map(|it| stored[it.source].0.clone());
                let sql = term.sql(&|column| Some(stored[column.source].1.clone()))?;
                Some(Formula { sql, reads: reads.collect() })
            });
            own.formulas.extend(formula.map(|formula| (name.clone(), formula)));
        }
        Some(own)
    });
    found.flatten()
}

/// `term` with its largest parts that are stored in their place. A column's source is its index in `stored`.
fn over_stored(plan: &QueryPlan, term: &Term, stored: &[Option<&Term>]) -> Option<Term> {
    let replace = |part: &Term| match stored.iter().position(|stored| *stored == Some(part)) {
        // A stored constant may be one of its own time, such as the day of the run that wrote it.
        _ if part.columns().is_empty() => Some(part.clone()),
        Some(source) => {
            Some(Term::Column(ColumnRef { source, slot: Slot::At(0), class: part.class() }))
        }
        None if matches!(part, Term::Column(_)) => Some(Term::opaque(Cause::NotUnderstood, None)),
        None => None,
    };
    Some(term.rewrite(plan.adapter, &replace)).filter(|term| term.first_opaque().is_none())
}

fn is_windowed(plan: &QueryPlan, flow: &Flow, slot: Slot) -> bool {
    flow.follow([Need::Column(plan.root, slot)]).needs.iter().any(|need| {
        let Need::Column(id, Slot::At(at)) = need else { return false };
        let OperatorKind::Select(select) = &plan.nodes[*id].kind else { return false };
        !select.windows.is_empty() && select.items.get(*at).is_some_and(|item| item.is_folded)
    })
}

/// The sources that lead from the root to one use of a node. A CTE that is joined twice has two.
type Path = Vec<usize>;

/// A value that is not taken apart.
#[derive(PartialEq, Eq, Hash)]
enum Leaf {
    Column(Path, NodeId, Slot),
    /// An aggregate or a window function, by its tokens.
    Call(Path, Vec<String>),
}

/// Writes columns out as terms over leaves, so that equal terms have equal values in each row.
struct Inliner<'p> {
    plan: &'p QueryPlan<'p>,
    leaves: IndexSet<Leaf>,
    known: HashMap<(Path, NodeId, Slot), Term>,
}

impl Inliner<'_> {
    fn column(&mut self, path: &[usize], id: NodeId, slot: &Slot) -> Term {
        let key = (path.to_vec(), id, slot.clone());
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let inlined = match &self.plan.nodes[id].kind {
            _ if self.known.len() > MAX_STEPS => None,
            OperatorKind::Limit { inner, .. } => Some(self.column(path, *inner, slot)),
            // A rollup gives NULL for a key, whatever the key is made of.
            OperatorKind::Select(select)
                if select.obstacle.is_none()
                    && !select.grouping.as_ref().is_some_and(|grouping| grouping.has_sets) =>
            {
                self.term(path, select, &select.term(slot))
            }
            _ => None,
        };
        let term = inlined.unwrap_or_else(|| self.whole_column(path, id, slot));
        self.known.insert(key, term.clone());
        term
    }

    fn term(&mut self, path: &[usize], select: &Select, term: &Term) -> Option<Term> {
        Some(match term {
            Term::Constant(_) => term.clone(),
            Term::Column(ColumnRef { source, slot, .. }) => {
                let (path, id) = ([path, &[*source]].concat(), select.sources[*source].node);
                // Where an outer join finds no row, even `coalesce(x, 0)` is NULL.
                match select.from.as_ref().is_some_and(|from| may_be_missing(from, *source)) {
                    true => self.whole_column(&path, id, slot),
                    false => self.column(&path, id, slot),
                }
            }
            Term::Call(call) => {
                let args = call.args.iter().map(|arg| self.term(path, select, arg));
                let args = args.collect::<Option<_>>()?;
                Some(Term::call(call.form.clone(), args, self.plan.adapter))
                    .filter(|term| matches!(term, Term::Call(_)))?
            }
            Term::Opaque(opaque) => {
                self.leaf(Leaf::Call(path.to_vec(), self.tokens_of(opaque)?), term)
            }
        })
    }

    fn whole_column(&mut self, path: &[usize], id: NodeId, slot: &Slot) -> Term {
        let column = self.plan.nodes[id].shape.column(0, slot.clone());
        self.leaf(Leaf::Column(path.to_vec(), id, slot.clone()), &column)
    }

    fn leaf(&mut self, leaf: Leaf, like: &Term) -> Term {
        let source = self.leaves.insert_full(leaf).0;
        Term::Column(ColumnRef { source, slot: Slot::At(0), class: like.class() })
    }

    /// Those of a call that folds rows, with its `filter` and `over` clauses. None if its end is not certain.
    fn tokens_of(&self, call: &Opaque) -> Option<Vec<String>> {
        let folds =
            matches!(call.cause, Cause::Min | Cause::Max | Cause::Aggregate | Cause::Window);
        let (text, first) = (&self.plan.text, call.token.filter(|_| folds)?);
        let closing = |opening: usize| text.partner(opening).filter(|closing| *closing > opening);
        let mut last = closing(first + 1)?;
        while text.is(last + 1, &["filter", "over", "within", "ignore", "respect", "from"]) {
            last = match text.token(last + 1).to_lowercase().as_str() {
                "filter" | "over" => closing(last + 2)?,
                "from" if call.cause != Cause::Window || !text.is(last + 2, &["first", "last"]) => {
                    break;
                }
                _ => return None,
            };
        }
        Some((first..=last).map(|at| text.token(at).to_owned()).collect())
    }

    fn is_copy_of(&self, term: &Term, name: &str) -> bool {
        let Term::Column(column) = term else { return false };
        let Some(Leaf::Column(_, id, slot)) = self.leaves.get_index(column.source) else {
            return false;
        };
        self.plan.table(*id).is_some()
            && self.plan.nodes[*id].shape.name(slot).is_some_and(|own| own.is(name))
    }
}

/// Whether an outer join may give a row without one of `source`.
fn may_be_missing(tree: &JoinTree, source: usize) -> bool {
    let JoinTree::Join(join) = tree else { return false };
    match (join.left.sources().contains(&source), join.kind) {
        (_, JoinKind::Full) | (true, JoinKind::Right) | (false, JoinKind::Left) => true,
        (true, _) => may_be_missing(&join.left, source),
        (false, _) => may_be_missing(&join.right, source),
    }
}
