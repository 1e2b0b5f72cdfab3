//! What `apply` is about to do, and what it did.

use super::{BOLD, CYAN, count};
use crate::review::apply::Work;
use crate::review::plan::Plan;

pub fn proposal(plan: &Plan, work: &Work) -> String {
    let views = work.views.iter().filter_map(|view| view.relation.as_ref());
    let steps = (views.map(|view| format!("build the view {view}")))
        .chain(work.drops.iter().map(|relation| format!("drop {relation}")))
        .chain(work.pending.iter().map(|change| format!("leave {} pending", change.name)))
        .chain([format!("save the state in {}", plan.state_dir.display())]);
    let steps: String = steps.map(|step| format!("\n  {step}")).collect();
    format!("{BOLD}On the target {}{BOLD:#}:{steps}", plan.target)
}

pub fn summary(done: &Work) -> String {
    let mut text = format!(
        "Built {}, dropped {} and saved the state.\n",
        count(done.views.len() as u64, "view"),
        count(done.drops.len() as u64, "relation")
    );
    if done.pending.is_empty() {
        return text;
    }
    text += &format!("\n{BOLD}Pending{BOLD:#}\n");
    for change in &done.pending {
        let refresh = if change.materialized == "incremental" { " --full-refresh" } else { "" };
        // The views downstream are built too: on Postgres, dbt drops them with their table.
        let build = format!("dbt build --select {}+{refresh}", change.name);
        text += &format!("  {}: {}\n", change.name, change.backfill.as_ref().unwrap_or(&build));
    }
    text + &format!(
        "\n{CYAN}next{CYAN:#}: build them; if a new plan still lists one, apply it with --built MODEL"
    )
}
