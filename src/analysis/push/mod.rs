//! Moves a chunk's filter from a query's output down to its inputs.
//!
//! A [`Demand`] on a relation names the rows that matter. For a time, the relation must be right
//! on those rows and may hold anything else, since the output is filtered. For a key, a driving
//! relation must hold those rows and no others. Each operator's rule turns a demand on its result
//! into demands on its inputs, or gives an obstacle.

mod equal_values;
mod guard;
mod join;
mod keys;
mod nearby;
mod select;
mod settle;
mod window;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

pub use self::keys::has_few_values;
pub use self::settle::Placement;
use super::adapter::Adapter;
use super::bounds::TimeStep;
use super::class::Class;
use super::flow::Reached;
use super::lineage::branch_slots;
use super::parse::shorten;
use super::plan::{OperatorKind, QueryPlan};
use super::term::{Cause, Slot, Term};
use super::unstable::Unstable;
use super::uses::NodeId;
use super::{Obstacle, Rule};
use crate::sql::time::TimeType;

/// Steps allowed for each node, which keeps the work linear where CTEs are used many times.
const FUEL_PER_NODE: usize = 300;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Demand {
    /// The rows in which `term` falls in the chunk's range, or in its margin.
    Time { term: Term, margin: Option<Margin> },
    /// The rows whose key is in the chunk's bucket.
    Key(Vec<Term>),
    /// Any split that gives each row to one bucket.
    AnyKey,
}

/// How the chunk's range becomes the range of a term other than the output's time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Margin {
    pub output_kind: TimeType,
    pub steps: Vec<TimeStep>,
    pub kind: TimeType,
}

impl std::hash::Hash for Margin {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.steps.hash(state);
    }
}

impl Demand {
    pub fn terms(&self) -> &[Term] {
        match self {
            Demand::Time { term, .. } => std::slice::from_ref(term),
            Demand::Key(terms) => terms,
            Demand::AnyKey => &[],
        }
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Demand::Time { .. })
    }

    fn map(&self, change: impl Fn(&Term) -> Term) -> Demand {
        match self {
            Demand::Time { term, margin } => {
                Demand::Time { term: change(term), margin: margin.clone() }
            }
            Demand::Key(terms) => Demand::Key(terms.iter().map(change).collect()),
            Demand::AnyKey => Demand::AnyKey,
        }
    }
}

/// What one node asks of its inputs.
#[derive(Default, Clone)]
pub struct Route {
    pub edges: Vec<Edge>,
    /// How many tables it limits, counting each path.
    pub tables: usize,
    /// The node's columns that hold the key that it chose, if it shows them.
    pub shown: Option<Vec<Slot>>,
}

#[derive(Clone)]
pub struct Edge {
    /// An index into the node's inputs.
    pub input: usize,
    pub demand: Demand,
    /// The result is right without an edge that is not driving.
    pub is_driving: bool,
}

impl Route {
    fn extend(&mut self, other: Route) {
        self.edges.extend(other.edges);
        self.tables = self.tables.saturating_add(other.tables);
    }
}

/// An obstacle, and the node that has it.
#[derive(Clone)]
pub struct Blocked {
    pub node: NodeId,
    pub obstacle: Rc<Obstacle>,
}

type PushResult<T> = Result<T, Blocked>;
type KnownRoutes = HashMap<(NodeId, Demand), PushResult<Rc<Route>>>;

/// A plan, and what is known of it as a whole.
#[derive(Clone, Copy)]
pub struct PushContext<'p> {
    pub plan: &'p QueryPlan<'p>,
    pub unstable: &'p [Unstable],
    /// What must exist for the query to run.
    pub named: &'p Reached,
}

pub struct Pusher<'p> {
    plan: &'p QueryPlan<'p>,
    unstable: &'p [Unstable],
    named: &'p Reached,
    /// Names that a key should have.
    preferred: &'p [String],
    /// A key must have just those names.
    is_pinned: bool,
    routes: RefCell<KnownRoutes>,
    fuel: Cell<usize>,
}

impl<'p> Pusher<'p> {
    pub fn new(PushContext { plan, unstable, named }: PushContext<'p>) -> Self {
        let fuel = Cell::new(FUEL_PER_NODE * (plan.nodes.len() + 10));
        Pusher {
            plan,
            unstable,
            named,
            preferred: &[],
            is_pinned: false,
            routes: RefCell::default(),
            fuel,
        }
    }

    pub fn preferring(self, preferred: &'p [String], is_pinned: bool) -> Self {
        Pusher { preferred, is_pinned, ..self }
    }

    fn is_loose(&self, rule: Rule) -> bool {
        self.plan.loosened == Some(rule)
    }

    fn blocked<T>(&self, node: NodeId, kind: &'static str, reason: String) -> PushResult<T> {
        Err(Blocked { node, obstacle: Rc::new(Obstacle::new(kind, reason)) })
    }

    fn spend(&self, node: NodeId) -> PushResult<()> {
        match self.fuel.get().checked_sub(1) {
            Some(left) => {
                self.fuel.set(left);
                Ok(())
            }
            None => self.blocked(node, "too complex", "it has too many paths to follow".into()),
        }
    }

    /// How a node can meet a demand, taken alone. [`Pusher::settle`] then minds shared CTEs.
    fn route(&self, id: NodeId, demand: &Demand) -> PushResult<Rc<Route>> {
        let key = (id, demand.clone());
        if let Some(known) = self.routes.borrow().get(&key) {
            return known.clone();
        }
        self.spend(id)?;
        let route = self.find_route(id, demand).map(Rc::new);
        self.routes.borrow_mut().insert(key, route.clone());
        route
    }

    fn find_route(&self, id: NodeId, demand: &Demand) -> PushResult<Route> {
        match &self.plan.nodes[id].kind {
            OperatorKind::Select(select) => self.through_select(id, select, demand),
            OperatorKind::SetOperation { compares_rows, .. } => match demand {
                Demand::AnyKey if *compares_rows && !self.is_loose(Rule::Union) => {
                    let reason =
                        "a `union`, `except` or `intersect` compares rows that have no key";
                    self.pick_column(id, &|demand| self.through_branches(id, demand))
                        .unwrap_or_else(|| self.blocked(id, "union", reason.into()))
                }
                _ => self.through_branches(id, demand),
            },
            OperatorKind::Limit { inner, .. } if self.is_loose(Rule::Limit) => {
                self.branch(0, *inner, demand)
            }
            OperatorKind::Limit { obstacle, .. } | OperatorKind::Opaque(obstacle) => {
                Err(Blocked { node: id, obstacle: Rc::new(obstacle.clone()) })
            }
            OperatorKind::Table(_) | OperatorKind::Generated => {
                self.blocked(id, "no table", "it reads no table".into())
            }
        }
    }

    fn through_branches(&self, id: NodeId, demand: &Demand) -> PushResult<Route> {
        if !demand.is_time() && demand.terms().iter().any(|term| term.class() == Class::Timestamp) {
            let reason = "timestamps in a union may differ in precision, and then hash apart";
            return self.blocked(id, "types", reason.into());
        }
        let columns = demand.terms().iter().flat_map(Term::columns);
        let slots: HashMap<&Slot, Vec<(NodeId, Option<Slot>)>> = columns
            .map(|column| (&column.slot, branch_slots(self.plan, id, &column.slot)))
            .collect();
        self.check_types(id, demand, |term| self.output_name(id, term))?;
        self.check_merged_types(id, demand)?;
        if self.plan.nodes[id].is_blocking() {
            self.check_equal_rows(id, demand)?;
        }
        let mut route = Route::default();
        for (input, branch) in self.plan.nodes[id].inputs().into_iter().enumerate() {
            let shape = &self.plan.nodes[branch].shape;
            let demand = demand.map(|term| {
                term.substitute(self.plan.adapter, |column| match &slots[&column.slot][input].1 {
                    Some(slot) => shape.column(0, slot.clone()),
                    None => Term::opaque(Cause::Ambiguous, None),
                })
            });
            if demand.terms().iter().any(|term| term.first_opaque().is_some()) {
                let reason = "the columns of a union's branches cannot be matched".into();
                return self.blocked(id, "unknown columns", reason);
            }
            let next = self.branch(input, branch, &demand)?;
            let is_aligned = shape.has_known_order() && self.plan.nodes[id].shape.has_known_order();
            route.shown = match input {
                0 => next.shown.clone(),
                _ => route
                    .shown
                    .take()
                    .filter(|shown| is_aligned && next.shown.as_ref() == Some(shown)),
            };
            route.extend(next);
        }
        Ok(route)
    }

    /// A union casts its branches to one type, after the place where a filter would go.
    fn check_merged_types(&self, id: NodeId, demand: &Demand) -> PushResult<()> {
        let is_kept = |class| {
            self.plan.is_one_type(class)
                && !(class == Class::Timestamp && self.plan.has_nanoseconds)
        };
        let is_cast = |term: &&Term| term.columns().iter().any(|column| !is_kept(column.class));
        match demand.terms().iter().find(is_cast).filter(|_| !self.is_loose(Rule::Types)) {
            Some(term) => {
                let name = self.output_name(id, term);
                self.blocked(
                    id,
                    "types",
                    format!("`{name}` may have another type in each branch of a union"),
                )
            }
            None => Ok(()),
        }
    }

    fn branch(&self, input: usize, id: NodeId, demand: &Demand) -> PushResult<Route> {
        let edges = vec![Edge { input, demand: demand.clone(), is_driving: true }];
        if demand.is_time() && !self.plan.nodes[id].reads_table {
            return Ok(Route { edges, ..Route::default() });
        }
        let inner = self.route(id, demand)?;
        Ok(Route { edges, tables: inner.tables, shown: inner.shown.clone() })
    }

    /// The name of the node's first column in a term, for a reason.
    fn output_name(&self, id: NodeId, term: &Term) -> String {
        let shape = &self.plan.nodes[id].shape;
        let name = term.columns().first().and_then(|column| shape.name(&column.slot));
        name.map_or("a column".into(), |name| shorten(&name.text))
    }

    /// Refuses terms whose values may not compare, or hash, as the query compares them.
    fn check_types(
        &self,
        id: NodeId,
        demand: &Demand,
        name: impl Fn(&Term) -> String,
    ) -> PushResult<()> {
        if self.is_loose(Rule::Types) {
            return Ok(());
        }
        for term in demand.terms() {
            let is_trusted = self.plan.is_forecast && term.class() == Class::Unknown;
            let has = |class| term.columns().iter().any(|column| column.class == class);
            let problem = match term.class() {
                _ if has(Class::Mixed) => "has values of different types",
                _ if self.plan.miscompares_extract && term.find(&Term::is_extract).is_some() => {
                    "may take part of a timestamp that is not in microseconds"
                }
                _ if demand.is_time() => continue,
                // Redshift's hash of a key folds all that its equal texts can differ in.
                Class::Text
                    if !self.plan.is_exact(Class::Text)
                        && self.plan.adapter != Adapter::Redshift =>
                {
                    "may be compared under a collation"
                }
                class if (class.can_be_key() || is_trusted) && !has(Class::Inexact) => continue,
                Class::Unknown => "has a type that is not known",
                _ => "may have a type that cannot be hashed safely",
            };
            return self.blocked(id, "types", format!("`{}` {problem}", name(term)));
        }
        Ok(())
    }
}
