//! A join that keeps two times near each other, as `b.day = a.day - 7` or a `between` does, lets
//! its other side be read with a margin.

use super::window::on_root;
use super::{Demand, Pusher};
use crate::analysis::Rule;
use crate::analysis::adapter::Adapter;
use crate::analysis::bounds::{DAY, TimeStep, offsets};
use crate::analysis::chain::{Chain, chain};
use crate::analysis::plan::{Join, JoinTree};
use crate::analysis::term::Term;
use crate::sql::time::TimeType;

impl Pusher<'_> {
    /// The demand on a time of the side `to` for all of its rows that can match.
    pub(super) fn nearby(&self, demand: &Demand, join: &Join, to: &JoinTree) -> Option<Demand> {
        let Demand::Time { term, .. } = demand else { return None };
        let time = self.time_chain(term).filter(|_| self.plan.adapter != Adapter::Other)?;
        let chains = join
            .orderings
            .iter()
            .filter_map(|[less, more]| Some([self.time_chain(less)?, self.time_chain(more)?]));
        let chains: Vec<[Chain; 2]> = chains.collect();
        let is_theirs = |chain: &&Chain| matches!(&chain.root, Term::Column(column) if to.sources().contains(&column.source));
        chains.iter().flatten().filter(is_theirs).find_map(|theirs| {
            let lead = |first: &Term, second: &Term| {
                let pairs = chains
                    .iter()
                    .filter(|[less, more]| less.root == *first && more.root == *second);
                pairs.map(most_ahead).min()
            };
            let (before, after) =
                (lead(&time.root, &theirs.root)?, lead(&theirs.root, &time.root)?);
            let Demand::Time { margin: Some(mut margin), .. } = on_root(demand, &time)? else {
                return None;
            };
            // A comparison of timestamps of two precisions may round.
            let rounding = i64::from(self.plan.has_nanoseconds);
            let (before, after) = (before + rounding, after + rounding);
            if !self.is_loose(Rule::Margin) {
                margin.steps.push(TimeStep::Widen { before, after });
            }
            margin.kind = theirs.root_kind;
            Some(Demand::Time { term: theirs.root.clone(), margin: Some(margin) })
        })
    }

    /// A chain from a date or a timestamp to another.
    fn time_chain(&self, term: &Term) -> Option<Chain> {
        let is_time =
            |kind| matches!(kind, TimeType::Date | TimeType::Timestamp | TimeType::Timestamptz);
        chain(term, self.plan).filter(|chain| {
            is_time(chain.kind)
                && is_time(chain.root_kind)
                && !chain.steps.contains(&TimeStep::Edges)
        })
    }
}

/// The most seconds by which the root of `less` can be later than that of `more`.
fn most_ahead([less, more]: &[Chain; 2]) -> i64 {
    let kinds = [less.kind, less.root_kind, more.kind, more.root_kind];
    let slack = if kinds.contains(&TimeType::Timestamptz) { 2 * DAY } else { 0 };
    offsets(&more.steps).1 - offsets(&less.steps).0 + slack
}
