//! What `apply` is about to do, and what it did.

use super::{BOLD, CYAN, count};
use crate::review::apply::{ApplyWork, Tables};
use crate::review::plan::Plan;

pub fn proposal(plan: &Plan, work: &ApplyWork, tables: Tables) -> String {
    let verb = |name: &str| match tables {
        Tables::LeftToTheUser => format!("leave {name} pending"),
        Tables::AllBuilt => format!("backfill {name}"),
    };
    let views = work.views.iter().filter_map(|view| view.relation.as_ref());
    let steps = (views.map(|view| format!("build the view {view}")))
        .chain(work.others.iter().map(|it| format!("build the {} {}", it.materialized, it.name)))
        .chain(work.drops.iter().map(|relation| format!("drop {relation}")))
        .chain(work.set_aside.iter().map(|relation| format!("set {relation} aside")))
        .chain(work.pending.iter().map(|change| verb(&change.name)))
        .chain([format!("save the state in {}", plan.state_dir.display())]);
    let steps: String = steps.map(|step| format!("\n  {step}")).collect();
    format!("{BOLD}On the target {}{BOLD:#}:{steps}", plan.target)
}

pub fn adoption(plan: &Plan) -> String {
    format!(
        "{BOLD}On the target {}{BOLD:#}:\n  take each relation that exists as built from this code\n  save the state in {}",
        plan.target,
        plan.state_dir.display()
    )
}

pub fn adopted(done: &ApplyWork) -> String {
    let text = format!(
        "Took {} as built, and saved the state.\n",
        count(done.adopted.len() as u64, "relation")
    );
    let missing: Vec<_> = done.pending.iter().map(|change| change.name.as_str()).collect();
    match missing.is_empty() {
        true => text,
        false => format!("{text}Not in the warehouse, and so pending: {}.\n", missing.join(", ")),
    }
}

pub fn summary(plan: &Plan, done: &ApplyWork) -> String {
    let mut text = format!(
        "Built {}, dropped {} and saved the state.\n",
        count(done.views.len() as u64, "view"),
        count(done.drops.len() as u64, "relation")
    );
    for other in &done.others {
        text += &format!("Built the {} {}.\n", other.materialized, other.name);
    }
    for table in &done.set_aside {
        text += &format!("Kept {table}, which holds history.\n");
    }
    if !done.outdated.is_empty() {
        let names = done.outdated.join(", ");
        text += &format!("These tables keep their old rows until the next `dbt run`: {names}.\n");
    }
    if done.pending.is_empty() {
        return text;
    }
    text += &format!("\n{BOLD}Pending{BOLD:#}\n");
    for change in &done.pending {
        let refresh = if change.materialized == "incremental" { " --full-refresh" } else { "" };
        // The views downstream are built too: on Postgres, dbt drops them with their table.
        let build = format!("dbt build --select {}+{refresh}", change.name);
        let how = match () {
            () if change.backfill.is_some() => "its history is stale",
            () if change.feeds_stale_history && !change.comes_before_the_backfill() => {
                "stale history is built from it"
            }
            () => &build,
        };
        text += &format!("  {}: {how}\n", change.name);
    }
    let is_stale = done.pending.iter().any(|change| change.backfill.is_some());
    let own = done.pending.iter().filter_map(|change| change.backfill.clone());
    let next = match plan.backfill.clone() {
        _ if !is_stale => {
            "build them; if a new plan still lists one, apply it with --built MODEL".into()
        }
        Some(command) => command,
        None => own.collect::<Vec<_>>().join("; "),
    };
    let first: Vec<_> = done
        .pending
        .iter()
        .filter(|it| it.comes_before_the_backfill())
        .map(|it| &*it.name)
        .collect();
    let next = if first.is_empty() {
        next
    } else {
        format!("build {}, and then: {next}", first.join(", "))
    };
    text + &format!("\n{CYAN}next{CYAN:#}: {next}")
}
