//! What each column of a query, and its set of rows, depends on.
//!
//! Where a name may mean several things it is taken to mean them all, so nothing is missed.

use indexmap::IndexSet;

use super::lineage::branch_slots;
use super::plan::{OperatorKind, QueryPlan, Select};
use super::stamps::Stamps;
use super::term::Slot;
use super::uses::{Mark, Need, NodeId, Uses};

/// All that some needs lead to.
#[derive(Default)]
pub struct Reached {
    pub needs: IndexSet<Need>,
    /// With the node that computes each.
    pub marks: IndexSet<(NodeId, Mark)>,
}

pub struct Flow<'p> {
    plan: &'p QueryPlan<'p>,
    pub stamps: Stamps<'p>,
}

impl<'p> Flow<'p> {
    pub fn new(plan: &'p QueryPlan<'p>) -> Self {
        Flow { plan, stamps: Stamps::new(plan) }
    }

    /// All that the query's result depends on.
    pub fn of_result(&self) -> Reached {
        self.follow([Need::Rows(self.plan.root), Need::Columns(self.plan.root)])
    }

    /// All that must exist for the query to run, though its result may not depend on it.
    pub fn of_text(&self) -> Reached {
        let mut start = self.plan.required.clone();
        start.push(Need::Columns(self.plan.root));
        for (id, node) in self.plan.nodes.iter().enumerate() {
            start.push(Need::Rows(id));
            match &node.kind {
                OperatorKind::Select(select) => {
                    let written =
                        (0..select.items.len()).filter(|at| !select.items[*at].is_from_star);
                    start.extend(written.map(|at| Need::Column(id, Slot::At(at))));
                }
                OperatorKind::SetOperation { branches, .. } => {
                    start.extend(branches.iter().map(|branch| Need::Columns(*branch)));
                }
                _ => {}
            }
        }
        self.follow(start)
    }

    pub fn follow(&self, start: impl IntoIterator<Item = Need>) -> Reached {
        let mut reached = Reached { needs: start.into_iter().collect(), ..Reached::default() };
        let mut next = 0;
        while let Some(need) = reached.needs.get_index(next) {
            next += 1;
            let (id, uses) = match need {
                Need::Rows(id) => (*id, self.rows(*id)),
                Need::Column(id, slot) => {
                    let mut uses = self.column(*id, slot);
                    uses.needs.extend(self.plan.nodes[*id].lateral_needs.iter().cloned());
                    (*id, uses)
                }
                Need::Columns(id) => (*id, Uses::of(self.each_column(*id))),
                Need::Unlisted(id) => (*id, Uses::of(self.unlisted(*id))),
            };
            reached.needs.extend(uses.needs);
            reached.marks.extend(uses.marks.into_iter().map(|mark| (id, mark)));
        }
        reached
    }

    fn rows(&self, id: NodeId) -> Uses {
        let node = &self.plan.nodes[id];
        let mut uses = node.uses.clone();
        uses.needs.extend(node.inputs().into_iter().map(Need::Rows));
        let compared = match &node.kind {
            OperatorKind::Select(select) => select.compared.clone(),
            OperatorKind::SetOperation { compares_rows: true, .. } => self.each_column(id),
            _ => Vec::new(),
        };
        // All values of a stamp are equal, so rows fall into the same groups at any time.
        let is_stamp = |need: &Need| match need {
            Need::Column(id, slot) => self.stamps.of(*id, slot).is_some(),
            _ => false,
        };
        uses.needs.extend(compared.into_iter().filter(|need| !is_stamp(need)));
        if !matches!(node.kind, OperatorKind::Select(_)) {
            let whole = |read: &NodeId| [Need::Rows(*read), Need::Columns(*read)];
            uses.needs.extend(node.side_reads.iter().flat_map(whole));
        }
        uses
    }

    fn column(&self, id: NodeId, slot: &Slot) -> Uses {
        Uses::of(match (&self.plan.nodes[id].kind, slot) {
            (OperatorKind::Select(select), Slot::At(at)) => match select.items.get(*at) {
                Some(item) => return item.uses.clone(),
                None => vec![Need::Columns(id)],
            },
            (OperatorKind::Select(select), Slot::Named(_)) => {
                behind_stars(select, |source| Need::Column(source, slot.clone()))
            }
            (OperatorKind::SetOperation { .. }, _) => {
                let in_branch = |(branch, slot): (NodeId, Option<Slot>)| {
                    slot.map_or(Need::Columns(branch), |slot| Need::Column(branch, slot))
                };
                branch_slots(self.plan, id, slot).into_iter().map(in_branch).collect()
            }
            (OperatorKind::Limit { inner, .. }, _) => vec![Need::Column(*inner, slot.clone())],
            (OperatorKind::Table(_) | OperatorKind::Generated | OperatorKind::Opaque(_), _) => {
                vec![Need::Rows(id)]
            }
        })
    }

    fn each_column(&self, id: NodeId) -> Vec<Need> {
        let shape = &self.plan.nodes[id].shape;
        let listed = (0..shape.fields.len()).map(|at| Need::Column(id, Slot::At(at)));
        listed.chain(shape.is_open.then_some(Need::Unlisted(id))).collect()
    }

    fn unlisted(&self, id: NodeId) -> Vec<Need> {
        let node = &self.plan.nodes[id];
        match &node.kind {
            OperatorKind::Select(select) => behind_stars(select, Need::Unlisted),
            OperatorKind::SetOperation { branches, .. } => {
                let slots = (0..node.shape.fields.len()).map(Slot::At);
                let listed = slots.flat_map(|slot| branch_slots(self.plan, id, &slot));
                let listed: IndexSet<Need> =
                    listed.filter_map(|(branch, slot)| Some(Need::Column(branch, slot?))).collect();
                let all = branches.iter().flat_map(|branch| self.each_column(*branch));
                all.filter(|need| !listed.contains(need)).collect()
            }
            OperatorKind::Limit { inner, .. } => vec![Need::Unlisted(*inner)],
            OperatorKind::Table(_) | OperatorKind::Generated | OperatorKind::Opaque(_) => {
                vec![Need::Rows(id)]
            }
        }
    }
}

fn behind_stars(select: &Select, need: impl Fn(NodeId) -> Need) -> Vec<Need> {
    let needs = select.stars.iter().map(|star| Some(need(select.sources[star.source?].node)));
    let all = || select.sources.iter().map(|source| Need::Columns(source.node)).collect();
    needs.collect::<Option<_>>().unwrap_or_else(all)
}
