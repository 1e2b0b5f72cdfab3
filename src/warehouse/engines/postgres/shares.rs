//! Whether threads should share a query, by the planner's own costs.

use serde::Deserialize;

use crate::sql::subquery;
use crate::warehouse::{Connection, SqlResult};

/// The scans that sharing adds may cost this much of the query.
const MOST_EXTRA_COST: f64 = 0.15;

#[derive(Deserialize)]
struct Explained {
    #[serde(rename = "Plan")]
    root: PlanNode,
}

#[derive(Deserialize)]
struct PlanNode {
    #[serde(rename = "Total Cost")]
    cost: f64,
    #[serde(rename = "Workers Planned")]
    workers: Option<u32>,
    #[serde(rename = "Plans", default)]
    inputs: Vec<PlanNode>,
}

impl PlanNode {
    fn is_parallel(&self) -> bool {
        self.workers.is_some() || self.inputs.iter().any(PlanNode::is_parallel)
    }

    fn cost_of_scans(&self) -> f64 {
        match self.inputs.is_empty() {
            true => self.cost,
            false => self.inputs.iter().map(PlanNode::cost_of_scans).sum(),
        }
    }
}

pub fn cheap(connection: &mut dyn Connection, query: &str) -> SqlResult<Option<usize>> {
    let explained = connection.query(&format!("explain (format json) {}", subquery(query)))?;
    let plan =
        explained.scalar().and_then(|json| serde_json::from_str::<[Explained; 1]>(json).ok());
    let serial = plan.map(|[plan]| plan.root).filter(|root| !root.is_parallel());
    Ok(serial
        .map(|root| 1 + (MOST_EXTRA_COST * root.cost / root.cost_of_scans().max(1.0)) as usize))
}
