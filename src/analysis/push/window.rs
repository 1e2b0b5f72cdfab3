//! The rule for window functions: the partition decides the chunk, or a margin covers the frame.

use super::{Demand, Margin, PushResult, Pusher};
use crate::analysis::Rule;
use crate::analysis::adapter::Adapter;
use crate::analysis::bounds::{Calendar, DAY, TimeStep, longest};
use crate::analysis::chain::{Chain, chain, conversion};
use crate::analysis::plan::{Select, Window};
use crate::analysis::term::Term;
use crate::analysis::uses::NodeId;
use crate::sql::time::TimeType;

/// How far from a row's time the rows that it needs can be.
#[derive(Default)]
struct FrameExtent {
    round: Option<Calendar>,
    before: i64,
    after: i64,
}

impl Pusher<'_> {
    pub(super) fn through_windows(
        &self,
        id: NodeId,
        select: &Select,
        demand: &Demand,
        subject: &dyn Fn(&Term) -> String,
    ) -> PushResult<Demand> {
        let time = match demand {
            Demand::Time { term, .. }
                if !select.windows.is_empty() && self.plan.adapter != Adapter::Other =>
            {
                chain(term, self.plan)
            }
            _ => None,
        };
        let mut needed: Option<(FrameExtent, Demand)> = None;
        for window in select.windows.iter().filter(|_| !self.is_loose(Rule::Window)) {
            let is_loose = |term: &&Term| !self.follows_from(term, &window.partition);
            let Some(term) = demand.terms().iter().find(is_loose) else { continue };
            let found = time
                .as_ref()
                .and_then(|time| Some((self.reach(window, time)?, on_root(demand, time)?)));
            let Some((reach, on_root)) = found else {
                let quote = self.plan.text.quote_call(window.token);
                return self.blocked(
                    id,
                    "window",
                    format!("`{quote}` reads rows {}", subject(term)),
                );
            };
            needed.get_or_insert((FrameExtent::default(), on_root)).0.cover(reach);
        }
        let Some((reach, mut widened)) = needed else { return Ok(demand.clone()) };
        if let Demand::Time { margin: Some(margin), .. } = &mut widened
            && !self.is_loose(Rule::Margin)
        {
            margin.steps.extend(reach.round.map(TimeStep::Round));
            if (reach.before, reach.after) != (0, 0) {
                margin.steps.push(TimeStep::Widen { before: reach.before, after: reach.after });
                margin.steps.extend(reach.round.map(TimeStep::Round));
            }
        }
        Ok(widened)
    }

    fn reach(&self, window: &Window, time: &Chain) -> Option<FrameExtent> {
        let of_same_time = |key: &Term| {
            let key = chain(key, self.plan).filter(|key| key.root == time.root);
            key.filter(|key| {
                key.root_kind == time.root_kind && !key.steps.contains(&TimeStep::Edges)
            })
        };
        if let Some(key) = window.partition.iter().find_map(of_same_time) {
            return Some(FrameExtent::within(&key));
        }
        let frame = window.frame.as_ref()?;
        let order = of_same_time(&frame.order)?;
        let mut reach = FrameExtent::within(&order);
        // A day is not always 24 hours in a zone.
        let slack = if order.kind == TimeType::Timestamptz { DAY } else { 0 };
        reach.before += frame.before + slack;
        reach.after += frame.after + slack;
        matches!(order.kind, TimeType::Date | TimeType::Timestamp | TimeType::Timestamptz)
            .then_some(reach)
    }
}

impl FrameExtent {
    /// The rows that have the same value of `key`.
    fn within(key: &Chain) -> FrameExtent {
        match key.steps[..] {
            [TimeStep::Untruncate(unit)] => FrameExtent { round: Some(unit), before: 0, after: 0 },
            _ => {
                let blur = key.steps.iter().map(|step| step.blur()).sum();
                FrameExtent { round: None, before: blur, after: blur }
            }
        }
    }

    fn cover(&mut self, mut other: FrameExtent) {
        if let (Some(ours), Some(theirs)) = (self.round, other.round)
            && ours != theirs
        {
            other.before += longest(theirs.0);
            other.after += longest(theirs.0);
        }
        self.round = self.round.or(other.round);
        self.before = self.before.max(other.before);
        self.after = self.after.max(other.after);
    }
}

/// The same demand, or a wider one, on the time's innermost part.
pub fn on_root(demand: &Demand, time: &Chain) -> Option<Demand> {
    let Demand::Time { margin, .. } = demand else { return None };
    let mut margin = margin.clone().unwrap_or(Margin {
        output_kind: time.kind,
        steps: Vec::new(),
        kind: time.kind,
    });
    margin.steps.extend(conversion(margin.kind, time.kind)?);
    margin.steps.extend(&time.steps);
    margin.kind = time.root_kind;
    Some(Demand::Time { term: time.root.clone(), margin: Some(margin) })
}
