//! Finds why runs over short windows would not add up to the table of the whole range.

use std::collections::HashSet;

use jiff::civil::{Date, DateTime};

use super::Obstacle;
use super::bounds::{Bounds, DAY};
use super::parse::{Text, parse, shorten};
use super::plan::{OperatorKind, QueryPlan, Select, WindowFilter};
use super::push::{Blocked, Demand, Placement};
use super::term::Term;
use super::time_functions::{Operation, operation};
use super::uses::NodeId;

/// The obstacles that come from an operator, and not from a gap in what we understand.
const OPERATORS: &[&str] = &[
    "aggregate",
    "window",
    "group by",
    "rollup",
    "distinct on",
    "limit",
    "recursion",
    "shared CTE",
    "join",
];

/// The tokens that differ when the query is rendered for another window.
pub fn window_tokens(text: &Text, other_sql: &str, adapter: super::adapter::Adapter) -> Vec<usize> {
    let Ok((_, other)) = parse(other_sql, adapter) else { return Vec::new() };
    if other.len() == text.len() {
        return (0..text.len()).filter(|at| text.token(*at) != other.token(*at)).collect();
    }
    // A list of days is longer for one window, so positions cannot be compared.
    let theirs: HashSet<&str> = (0..other.len()).map(|at| other.token(at)).collect();
    (0..text.len()).filter(|at| !theirs.contains(text.token(*at))).collect()
}

fn selects<'p>(plan: &'p QueryPlan) -> impl Iterator<Item = (NodeId, &'p Select)> {
    plan.nodes.iter().enumerate().filter_map(|(id, node)| match &node.kind {
        OperatorKind::Select(select) => Some((id, &**select)),
        _ => None,
    })
}

/// The names of the columns that the window limits, in lower case.
pub fn windowed_names(plan: &QueryPlan) -> HashSet<String> {
    let names = selects(plan).flat_map(|(_, select)| {
        let columns = select.window_filters.iter().flat_map(|filter| &filter.columns);
        columns.filter_map(|column| select.sources[column.source].shape.name(&column.slot))
    });
    names.map(|name| name.text.to_lowercase()).collect()
}

/// An operator that mixes times drifts if the window limits what it reads.
pub fn of_blocked(plan: &QueryPlan, blocked: &Blocked) -> Option<Obstacle> {
    let mut is_windowed = vec![false; plan.nodes.len()];
    for (id, node) in plan.nodes.iter().enumerate() {
        let has_filter =
            matches!(&node.kind, OperatorKind::Select(select) if !select.window_filters.is_empty());
        is_windowed[id] = has_filter
            || node.inputs().iter().chain(&node.side_reads).any(|read| is_windowed[*read]);
    }
    (is_windowed[blocked.node] && OPERATORS.contains(&blocked.obstacle.kind))
        .then(|| Obstacle::clone(&blocked.obstacle))
}

/// A query that can be cut drifts if its window limits an input more than the cut would.
pub fn of_placement(plan: &QueryPlan, placement: &Placement) -> Option<Obstacle> {
    let filters = || {
        selects(plan).flat_map(|(_, select)| {
            select.window_filters.iter().map(move |filter| (select, filter))
        })
    };
    let from = filters().filter_map(|(_, filter)| moment(filter.lower.as_ref()?, plan)).max();
    let until = filters().filter_map(|(_, filter)| moment(filter.upper.as_ref()?, plan)).min();
    let window = Bounds { from, until };
    let mut is_whole = vec![false; plan.nodes.len()];
    placement.whole.iter().for_each(|id| is_whole[*id] = true);
    filters().find_map(|(select, filter)| {
        let column = filter.columns.first()?;
        let source = &select.sources[column.source];
        let name = shorten(&source.shape.name(&column.slot)?.text);
        let is_filtered = |id| placement.filters.iter().any(|placed| placed.source.node == id);
        if is_whole[source.node] && !is_filtered(source.node) && plan.nodes[source.node].reads_table
        {
            let quote = plan.text.quote(filter.token, filter.token);
            let reason = format!(
                "the window limits `{name}` (at {quote}), but rows of any time can matter there"
            );
            return Some(Obstacle::new("window on a whole input", reason));
        }
        let placed = placement.filters.iter().find(|placed| placed.source.node == source.node)?;
        let is_too_narrow =
            placed.demands.iter().any(|demand| falls_short(filter, demand, window, plan));
        let reason =
            format!("its window functions read further than the window on `{name}` reaches");
        is_too_narrow.then(|| Obstacle::new("margin", reason))
    })
}

fn falls_short(filter: &WindowFilter, demand: &Demand, window: Bounds, plan: &QueryPlan) -> bool {
    let Demand::Time { margin: Some(margin), .. } = demand else { return false };
    let needed = window.down(&margin.steps);
    let given = |bound: &Option<Term>| bound.as_ref().map(|bound| moment(bound, plan));
    // Slack for an unknown zone is ours, and no fault of the model.
    let slack = if margin.kind == crate::sql::time::TimeType::Timestamptz { 3 * DAY } else { 1 };
    let exceeds = |later: Option<DateTime>, earlier: Option<DateTime>| {
        later
            .zip(earlier)
            .is_none_or(|(later, earlier)| later.duration_since(earlier).as_secs() > slack)
    };
    match (given(&filter.lower), given(&filter.upper)) {
        (None, None) => true,
        (from, until) => {
            from.is_some_and(|from| exceeds(from, needed.from))
                || until.is_some_and(|until| exceeds(needed.until, until))
        }
    }
}

/// The value of a constant such as `date '2024-06-01' - 30`.
fn moment(term: &Term, plan: &QueryPlan) -> Option<DateTime> {
    if let Term::Constant(constant) = term {
        let text = constant.sql.split('\'').nth(1)?;
        return text.get(..19).and_then(|full| full.parse().ok()).or(text
            .get(..10)?
            .parse::<Date>()
            .ok()
            .map(DateTime::from));
    }
    let (operation, inner) = operation(term, plan.adapter)?;
    let seconds = match operation {
        Operation::ToDate | Operation::ToTimestamp | Operation::ToInstant => 0,
        Operation::AddDays(days) => days * DAY,
        Operation::Shift(length) => length.least,
        _ => return None,
    };
    moment(inner, plan)?.checked_add(jiff::SignedDuration::from_secs(seconds)).ok()
}
