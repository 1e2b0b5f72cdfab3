//! The part of a plan that `apply` takes on, and the part that it leaves. No I/O.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::error::{Error, Result, nearest};
use crate::graph::reachable;
use crate::project::{Manifest, Node, Project};
use crate::review::plan::{
    Action, ModelChange, Plan, Status, UNKNOWN_START, follows_its_parents, is_sql_table,
};
use crate::sql::Relation;
use crate::warehouse::dialect;

#[derive(Debug, Default, Serialize)]
pub struct ApplyWork {
    pub views: Vec<ModelChange>,
    /// What else dbt builds with the views: functions, and what a backfill cannot build.
    pub others: Vec<ModelChange>,
    pub drops: Vec<Relation>,
    /// Tables that hold history. Once the work is done, these are their new names.
    pub set_aside: Vec<Relation>,
    pub pending: Vec<ModelChange>,
    /// The names of the affected tables that the next `dbt run` fixes.
    pub outdated: Vec<String>,
    /// The names of the relations that are taken as built.
    pub adopted: Vec<String>,
}

/// Which tables the caller sees to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tables {
    LeftToTheUser,
    /// Backfills will follow, so no table waits for the next `dbt run`.
    AllBuilt,
}

impl ApplyWork {
    /// `built` names pending tables that the user has built by other means.
    pub fn of(project: &Project, plan: &Plan, built: &[String], tables: Tables) -> Result<Self> {
        let names = || plan.changes.iter().filter(|c| c.builds()).map(|c| c.name.as_str());
        if let Some(unknown) = built.iter().find(|name| !names().any(|known| known == *name)) {
            return Err(Error::failed(format!("the plan has no `{unknown}` to build")).hint(
                nearest(unknown, names())
                    .map_or("`backstitch plan` lists what is pending".into(), |near| {
                        format!("did you mean `{near}`?")
                    }),
            ));
        }
        let binds_views = dialect::of_adapter(&project.target.adapter).binds_views();
        let views = views_to_build(plan, binds_views);
        let mut work = ApplyWork::default();
        for change in &plan.changes {
            if change.action == Action::Drop {
                work.give_up(change, change.relation.clone());
            } else if views.contains(change.id.as_str()) {
                // dbt would drop a table that becomes a view.
                let takes_history = change.action == Action::Replace && change.sets_aside();
                work.set_aside.extend(change.relation.clone().filter(|_| takes_history));
                work.views.push(change.clone());
            } else if built.contains(&change.name) {
                work.adopted.push(change.name.clone());
            } else if change.materialized == "function" && must_be_built(change, tables) {
                work.others.push(change.clone());
            } else if must_be_built(change, tables) {
                work.pending.push(change.clone());
            } else if change.builds() && !change.up_to_date && change.materialized == "table" {
                work.outdated.push(change.name.clone());
            }
        }
        if tables == Tables::AllBuilt {
            work.leave_to_dbt(&project.manifest);
        }
        let waiting: BTreeSet<String> = work.pending.iter().map(|it| it.id.clone()).collect();
        for change in plan.changes.iter().filter(|change| !waiting.contains(&change.id)) {
            work.give_up(change, change.former.clone());
        }
        Ok(work)
    }

    fn give_up(&mut self, change: &ModelChange, relation: Option<Relation>) {
        let list = if change.sets_aside() { &mut self.set_aside } else { &mut self.drops };
        list.extend(relation);
    }

    /// Takes on what only dbt can build, if that loses no history and waits for no other table.
    fn leave_to_dbt(&mut self, manifest: &Manifest) {
        let is_for_dbt = |change: &ModelChange| {
            let Some(node) = manifest.nodes.get(&change.id) else { return false };
            match is_sql_table(node) {
                true => change.needs_dbt || (change.is_new() && change.lacks_a_start),
                false => {
                    change.action == Action::Create
                        || !change.sets_aside()
                        || node.resource_type == "snapshot"
                }
            }
        };
        let others = self.pending.iter().filter(|change| !is_for_dbt(change));
        let later = manifest.descendants(others.map(|change| change.id.as_str()));
        let is_ready =
            |change: &ModelChange| is_for_dbt(change) && !later.contains(change.id.as_str());
        let (ready, pending): (Vec<_>, _) = self.pending.iter().cloned().partition(is_ready);
        // A first run may build only the latest window of a table that was a view.
        self.pending = pending;
        for mut table in ready.iter().filter(|change| change.backfill.is_some()).cloned() {
            table.needs_dbt = false;
            self.pending.push(table);
        }
        self.others.extend(ready);
    }

    /// Adds what a later round of the same command did.
    pub fn add(&mut self, later: ApplyWork) {
        self.views.extend(later.views);
        self.others.extend(later.others);
        self.drops.extend(later.drops);
        self.set_aside.extend(later.set_aside);
        (self.pending, self.outdated) = (later.pending, later.outdated);
    }

    /// The words of the next backfill: that of the plan, and then one of the other pending tables.
    /// `plan` was made after this work was done.
    pub fn next_backfill(&self, manifest: &Manifest, plan: &Plan) -> Result<Option<Vec<String>>> {
        let (mut ours, mut dbts) = (Vec::new(), Vec::new());
        for change in &self.pending {
            let Some(node) = manifest.node_or_function(&change.id) else { continue };
            let is_ours =
                !change.needs_dbt && (is_sql_table(node) || node.materialized() == "view");
            if is_ours { ours.push(node) } else { dbts.push(node) }
        }
        let blocked = manifest.with_descendants(dbts.iter().map(|node| &*node.unique_id));
        let is_free = |id: &String| !blocked.contains(id.as_str());

        let is_due = |change: &ModelChange| change.backfill.is_some() || change.feeds_stale_history;
        let mut due = plan.changes.iter().filter(|change| is_due(change) && is_free(&change.id));
        if due
            .any(|change| ours.iter().any(|node| node.unique_id == change.id && is_sql_table(node)))
            && plan.backfill.is_some()
        {
            if plan.backfill_arguments.ends_with(&UNKNOWN_START.map(String::from)) {
                let names =
                    plan.changes.iter().filter(|it| it.lacks_a_start && it.backfill.is_some());
                let names: Vec<_> = names.map(|change| change.name.as_str()).collect();
                return Err(Error::refused(format!(
                    "nothing says where the history of {} begins",
                    names.join(", ")
                ))
                .hint("set `begin` in its config, or run the plan's command with a date"));
            }
            let excluded =
                dbts.iter().flat_map(|node| ["--exclude".into(), format!("{}+", node.label())]);
            let labels: BTreeSet<_> =
                blocked.iter().filter_map(|id| manifest.nodes.get(*id)).map(Node::label).collect();
            return Ok(Some(
                without_columns_of(&labels, &plan.backfill_arguments)
                    .into_iter()
                    .chain(excluded)
                    .collect(),
            ));
        }
        let tables: Vec<&Node> = ours
            .into_iter()
            .filter(|node| is_sql_table(node) && is_free(&node.unique_id))
            .collect();
        let views = views_over(manifest, tables.iter().map(|node| &*node.unique_id));
        let views = views
            .into_iter()
            .filter(|node| node.materialized() == "view" && is_free(&node.unique_id));
        let words: Vec<String> = tables.into_iter().chain(views).map(Node::label).collect();
        Ok(Some(words).filter(|words| !words.is_empty()))
    }
}

/// `--columns` may name no model that is excluded.
fn without_columns_of(models: &BTreeSet<String>, words: &[String]) -> Vec<String> {
    let (selectors, flags) =
        words.split_at(words.iter().position(|it| it == "--columns").unwrap_or(words.len()));
    let is_kept =
        |name: &&str| name.rsplit_once('.').is_some_and(|(model, _)| !models.contains(model));
    let lists =
        flags.iter().map(|list| list.split(',').filter(is_kept).collect::<Vec<_>>().join(","));
    let flags = lists.filter(|list| !list.is_empty()).flat_map(|list| ["--columns".into(), list]);
    selectors.iter().cloned().chain(flags).collect()
}

fn must_be_built(change: &ModelChange, tables: Tables) -> bool {
    let is_due = match change.status {
        Status::Added | Status::Changed | Status::Pending => true,
        Status::Missing => tables == Tables::AllBuilt,
        // The next `dbt run` fixes an affected table, unless it holds history.
        _ if follows_its_parents(&change.materialized) => false,
        _ => {
            change.backfill.is_some()
                || change.feeds_stale_history
                || (tables == Tables::AllBuilt && !change.sets_aside())
        }
    };
    change.builds() && !change.up_to_date && is_due
}

/// The views that read the nodes `ids` with no table between.
pub fn views_over<'m>(manifest: &'m Manifest, ids: impl Iterator<Item = &'m str>) -> Vec<&'m Node> {
    let is_unstored =
        |node: &&Node| ["view", "materialized_view", "ephemeral"].contains(&node.materialized());
    let unstored: Vec<&Node> = manifest.models().filter(is_unstored).collect();
    let readers = |id: &'m str| {
        let readers =
            unstored.iter().filter(move |node| node.depends_on.nodes.iter().any(|it| it == id));
        readers.map(|node| node.unique_id.as_str())
    };
    let views = reachable(ids, readers).into_iter().filter_map(|id| manifest.nodes.get(id));
    views.filter(|node| node.materialized() != "ephemeral").collect()
}

/// The changed views, and the views over them, whose columns may have changed with them.
fn views_to_build(plan: &Plan, rebuilds_take_views: bool) -> BTreeSet<&str> {
    let is_view = |change: &&ModelChange| change.materialized == "view" && change.builds();
    let own = plan.changes.iter().filter(is_view).filter(|c| c.status != Status::Affected);
    let mut reached: BTreeSet<&str> = own.map(|change| change.id.as_str()).collect();
    let follows = |change: &&ModelChange| match change.materialized.as_str() {
        "view" | "ephemeral" => change.status <= Status::Pending,
        "materialized_view" => rebuilds_take_views && change.builds(),
        _ => false,
    };
    let mut count = 0;
    while count != reached.len() {
        count = reached.len();
        for change in plan.changes.iter().filter(follows) {
            if change.parents.iter().any(|parent| reached.contains(parent.as_str())) {
                reached.insert(&change.id);
            }
        }
    }
    let built = plan.changes.iter().filter(|c| c.builds() && reached.contains(c.id.as_str()));
    built.map(|change| change.id.as_str()).collect()
}
