//! Decides where the filters go, now minding that a CTE must be right for every use of it.

use super::{Demand, PushResult, Pusher};
use crate::analysis::adapter::Adapter;
use crate::analysis::parse::shorten;
use crate::analysis::plan::{OperatorKind, QueryPlan, Site, Source};
use crate::analysis::term::{Slot, Term};
use crate::analysis::unstable::{self, Unstable};
use crate::analysis::uses::{MarkKind, Need, NodeId};
use crate::analysis::{Obstacle, Rule, TableName};

/// A relation with more ranges than this to serve is filtered where it is named.
const MAX_RANGES: usize = 4;

/// Where the filters of a cut go.
#[derive(Default)]
pub struct Placement<'p> {
    pub filters: Vec<Filter<'p>>,
    /// The nodes that are read with no filter inside them, in no order.
    pub whole: Vec<NodeId>,
    /// Rows that drive the result, and come from no table, are left unfiltered.
    pub has_loose_rows: bool,
    /// The root's columns that show the key that was chosen.
    pub shown: Option<Vec<Slot>>,
}

impl Placement<'_> {
    /// The tables that some part of the query groups or ranks whole, in every chunk.
    pub fn grouped_whole(&self, plan: &QueryPlan) -> Vec<TableName> {
        let is_heavy = |id: &NodeId| plan.nodes[*id].is_blocking() && !plan.nodes[*id].is_total();
        plan.tables_under(self.whole.iter().copied().filter(is_heavy))
            .into_iter()
            .cloned()
            .collect()
    }

    /// One of those that also drives the result.
    pub fn regrouped_table(&self, plan: &QueryPlan) -> Option<String> {
        let heavy = self.grouped_whole(plan);
        let driving = self.filters.iter().filter(|filter| filter.is_driving);
        let driving = plan.tables_under(driving.map(|filter| filter.source.node));
        driving.into_iter().find(|table| heavy.contains(table))?.parts.last().cloned()
    }
}

pub struct Filter<'p> {
    pub source: &'p Source,
    pub site: Site,
    /// A row is kept if any of them wants it.
    pub demands: Vec<Demand>,
    pub is_driving: bool,
}

impl Filter<'_> {
    pub fn may_fail(&self, plan: &QueryPlan) -> bool {
        self.demands.iter().flat_map(Demand::terms).any(|term| super::guard::may_fail(term, plan))
    }
}

/// One place that reads a node. With no demands, it reads all of it.
#[derive(Default, Clone)]
struct Use<'p> {
    source: Option<&'p Source>,
    demands: Vec<Demand>,
    is_driving: bool,
}

impl<'p> Pusher<'p> {
    pub fn settle(&self, demand: &Demand) -> PushResult<Placement<'p>> {
        let plan = self.plan;
        if let Some(obstacle) = &plan.obstacle {
            return self.blocked(plan.root, obstacle.kind, obstacle.reason.clone());
        }
        let route = self.route(plan.root, demand)?;
        if route.tables == 0 {
            return self.blocked(plan.root, "no table", "the filter would reach no table".into());
        }
        let mut placement = Placement { shown: route.shown.clone(), ..Placement::default() };
        let mut uses: Vec<Vec<Use>> = vec![Vec::new(); plan.root + 1];
        uses[plan.root].push(Use { source: None, demands: vec![demand.clone()], is_driving: true });
        // The nodes of which each row matters to just one chunk.
        let mut is_parted = vec![false; plan.nodes.len()];
        for id in (0..=plan.root).rev() {
            let own = std::mem::take(&mut uses[id]);
            if own.is_empty() {
                continue;
            }
            let node = &plan.nodes[id];
            let inputs = node.inputs();
            let passed = match self.pass_on(id, &own, demand.is_time()) {
                Some(passed) => {
                    is_parted[id] = is_one_range(&own)
                        && passed.iter().flat_map(|one| &one.demands).all(has_no_margin);
                    passed
                }
                None => {
                    self.filter_outside(id, own, demand.is_time(), &mut placement)?;
                    vec![Use::default(); inputs.len()]
                }
            };
            // A correlated subquery is computed for one row of the query around it.
            for read in inputs.iter().chain(&node.side_reads) {
                is_parted[*read] = is_parted[id]
                    && plan.nodes[*read].is_correlated
                    && plan.nodes[*read].references == 0;
            }
            for (index, (input, mut passed)) in inputs.into_iter().zip(passed).enumerate() {
                if let OperatorKind::Select(select) = &node.kind {
                    passed.source = Some(&select.sources[index]);
                }
                uses[input].push(passed);
            }
            node.side_reads.iter().for_each(|read| uses[*read].push(Use::default()));
        }
        let is_harmful =
            |(id, mark): &&Unstable| !is_parted[*id] || mark.kind == MarkKind::HiddenClock;
        if let Some(&found) = self.unstable.iter().find(is_harmful) {
            let Obstacle { kind, reason } = unstable::describe(plan, found);
            return self.blocked(
                found.0,
                kind,
                format!("{reason}, and several chunks would compute it"),
            );
        }
        let limits_table = |filter: &Filter| plan.nodes[filter.source.node].reads_table;
        match placement.filters.iter().any(limits_table) {
            true => Ok(placement),
            false => self.blocked(plan.root, "no table", "the filter would reach no table".into()),
        }
    }

    /// A table is wrapped with just the columns that the query needs, as a role may read no others.
    fn site(&self, source: &Source) -> Option<Site> {
        let mut site = source.site.clone()?;
        let shape = &source.shape;
        let named = (0..shape.fields.len()).filter(|at| self.is_named(source.node, *at));
        let sql = |at| source.filter_sql(&shape.column(0, Slot::At(at)), self.plan.adapter);
        let names: Vec<String> = named.map(sql).collect::<Option<_>>().unwrap_or_default();
        let is_known = self.plan.table(source.node).is_some() && !shape.is_open;
        if is_known
            && self.plan.adapter != Adapter::Other
            && (1..shape.fields.len()).contains(&names.len())
        {
            site.columns = names.join(", ");
        }
        Some(site)
    }

    pub(super) fn is_named(&self, id: NodeId, at: usize) -> bool {
        self.named.needs.contains(&Need::Column(id, Slot::At(at)))
    }

    /// What a node asks of each input, if the filter can go inside it.
    fn pass_on(&self, id: NodeId, uses: &[Use], is_time: bool) -> Option<Vec<Use<'p>>> {
        let node = &self.plan.nodes[id];
        let mut demands: Vec<&Demand> = Vec::new();
        for demand in uses.iter().flat_map(|one| &one.demands) {
            if !demands.contains(&demand) && demands.len() <= MAX_RANGES {
                demands.push(demand);
            }
        }
        if self.is_loose(Rule::SharedCte) {
            demands.truncate(1);
        } else if uses.iter().any(|one| one.demands.is_empty()) {
            return None;
        }
        let most = if is_time { MAX_RANGES } else { 1 };
        let is_leaf = matches!(node.kind, OperatorKind::Table(_)) || !node.reads_table;
        if is_leaf || demands.is_empty() || demands.len() > most {
            return None;
        }
        let is_driving = uses.iter().any(|one| one.is_driving);
        let mut passed = vec![Use::default(); node.inputs().len()];
        for demand in &demands {
            for edge in &self.route(id, demand).ok()?.edges {
                passed[edge.input].demands.push(edge.demand.clone());
                passed[edge.input].is_driving |= is_driving && edge.is_driving;
            }
        }
        // An input that one demand reads whole must be read whole.
        for input in passed.iter_mut().filter(|input| input.demands.len() < demands.len()) {
            if input.is_driving {
                return None;
            }
            input.demands.clear();
        }
        Some(passed)
    }

    /// Leaves a node as it is, and filters it at each place that wants less than all of it.
    fn filter_outside(
        &self,
        id: NodeId,
        uses: Vec<Use<'p>>,
        is_time: bool,
        placement: &mut Placement<'p>,
    ) -> PushResult<()> {
        let node = &self.plan.nodes[id];
        let mut is_whole = !matches!(node.kind, OperatorKind::Table(_));
        for Use { source, mut demands, is_driving } in uses {
            demands.dedup();
            let name = source.and_then(|source| source.name.as_ref());
            let name =
                || name.map_or("a subquery".into(), |name| format!("`{}`", shorten(&name.text)));
            if is_driving && node.holds_rows {
                let reason =
                    format!("{} is used twice, and the uses need different rows of it", name());
                return self.blocked(id, "shared CTE", reason);
            }
            let is_placeable = |source: &&Source| {
                let is_written = |term: &Term| source.filter_sql(term, self.plan.adapter).is_some();
                source.site.is_some()
                    && !demands.is_empty()
                    && demands.iter().all(|demand| {
                        *demand != Demand::AnyKey && demand.terms().iter().all(is_written)
                    })
            };
            let placed =
                source.filter(is_placeable).and_then(|source| Some((source, self.site(source)?)));
            match placed {
                Some((source, site)) => {
                    placement.filters.push(Filter { source, site, demands, is_driving })
                }
                None if is_driving && (node.reads_table || !is_time) => {
                    return self.blocked(
                        id,
                        "no place",
                        format!("no filter can be put around {}", name()),
                    );
                }
                None => {
                    placement.has_loose_rows |= is_driving;
                    is_whole = true;
                }
            }
        }
        placement.whole.extend(is_whole.then_some(id));
        Ok(())
    }
}

/// Whether all uses want the same rows, and no two chunks want the same row.
fn is_one_range(uses: &[Use]) -> bool {
    let mut demands = uses.iter().flat_map(|one| &one.demands);
    demands.next().is_some_and(|first| has_no_margin(first) && demands.all(|other| other == first))
}

fn has_no_margin(demand: &Demand) -> bool {
    !matches!(demand, Demand::Time { margin: Some(_), .. })
}
