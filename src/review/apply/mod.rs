//! Carrying out a plan: build the views, drop what was removed, save the state.
//!
//! The state is saved last, and each step before it can be run twice, so a failed apply is fixed
//! by running it again.

mod work;

use std::collections::BTreeSet;

use jiff::Timestamp;

use self::work::views_over;
pub use self::work::{ApplyWork, Tables};
use super::plan::{Action, ModelChange, Plan, Reason, Status, relation_key, relations_in_use};
use crate::error::{Error, Result};
use crate::project::{Node, Project, RunResults, Vars};
use crate::sql::Relation;
use crate::warehouse::{RelationKind, Warehouse};

/// Renames a table out of the way, and records it for `clean`. Returns its new name.
pub type SetAside<'a> = &'a dyn Fn(&Relation) -> Result<Relation>;

/// Returns the work as it was done: a view that has to wait for a table has joined the pending.
pub fn run(
    project: &Project,
    warehouse: &Warehouse,
    plan: &Plan,
    mut work: ApplyWork,
    set_aside: SetAside,
) -> Result<ApplyWork> {
    let manifest = read_manifest(project)?;
    let unsaved = |error: Error| error.note("The state was not saved.");
    if !plan.checked_catalog {
        look_for_new_tables(warehouse, &mut work.pending).map_err(unsaved)?;
    }
    refuse_to_take_others_views(project, warehouse, &work).map_err(unsaved)?;
    let replaced = make_way_for_views(warehouse, &work, set_aside).map_err(unsaved)?;
    build_with_dbt(project, warehouse, plan, &mut work).map_err(unsaved)?;
    remove_relations(project, warehouse, &mut work, set_aside).map_err(unsaved)?;
    work.set_aside.extend(replaced);
    let newly_outdated = plan.changes.iter().filter(|change| work.outdated.contains(&change.name));
    let mut remembered = plan.remembered.clone();
    remembered.outdated.extend(newly_outdated.cloned());
    let (followers, now) = (must_follow(project, plan, &work), Timestamp::now());
    let waiting = work.pending.iter_mut().chain(&mut remembered.outdated);
    for change in waiting.filter(|change| followers.contains(change.id.as_str())) {
        change.outstanding.iter_mut().for_each(|outstanding| outstanding.since = now);
    }
    plan.current_state(project)?.save(project, &manifest, work.pending.clone(), remembered)?;
    Ok(work)
}

/// Saves the state, and takes each relation that exists as built. It writes nothing to the warehouse.
pub fn adopt(project: &Project, warehouse: &Warehouse, plan: &Plan) -> Result<ApplyWork> {
    let (manifest, mut work) = (read_manifest(project)?, ApplyWork::default());
    let mut session = (!plan.checked_catalog).then(|| warehouse.connect()).transpose()?;
    for change in plan.changes.iter().filter(|change| change.builds()) {
        let exists = match (&change.relation, &mut session) {
            (None, _) => true,
            (Some(_), None) => change.action == Action::Replace,
            (Some(table), Some(session)) => {
                warehouse.dialect().kind(&mut **session, table)?.is_some()
            }
        };
        match exists {
            true => work.adopted.push(change.name.clone()),
            false => work.pending.push(change.clone()),
        }
    }
    plan.current_state(project)?.save(
        project,
        &manifest,
        work.pending.clone(),
        Default::default(),
    )?;
    Ok(work)
}

fn read_manifest(project: &Project) -> Result<Vec<u8>> {
    Ok(fs_err::read(project.work_dir().join("manifest.json"))?)
}

/// The ids of all that reads what `work` has changed. An earlier build of one of them no longer counts.
fn must_follow<'p>(project: &'p Project, plan: &'p Plan, work: &ApplyWork) -> BTreeSet<&'p str> {
    let is_built = |change: &&ModelChange| {
        work.adopted.contains(&change.name)
            || work.views.iter().chain(&work.others).any(|it| it.id == change.id)
    };
    let has_changed = |change: &&ModelChange| {
        change.status != Status::Affected
            && change.outstanding.as_ref().is_some_and(|it| !it.impact.is_nothing())
    };
    let changed = plan.changes.iter().filter(has_changed).filter(is_built);
    project.manifest.descendants(changed.map(|change| change.id.as_str()))
}

/// What dbt is to build. Where views are bound to their tables, it drops those over a table that it makes anew.
fn nodes_for_dbt<'p>(
    project: &'p Project,
    warehouse: &Warehouse,
    work: &'p ApplyWork,
) -> Vec<&'p Node> {
    let changes = work.views.iter().chain(&work.others);
    let nodes = changes.filter_map(|change| project.manifest.node_or_function(&change.id));
    let tables =
        work.others.iter().filter(|it| it.relation.is_some() && warehouse.dialect().binds_views());
    nodes.chain(views_over(&project.manifest, tables.map(|change| change.id.as_str()))).collect()
}

/// A new model counts as built once its table appears, so one that is there already is noted.
fn look_for_new_tables(warehouse: &Warehouse, pending: &mut [ModelChange]) -> Result<()> {
    let is_new = |change: &&mut ModelChange| {
        change.status == Status::Added && change.reasons.contains(&Reason::New)
    };
    let mut new = pending.iter_mut().filter(is_new).peekable();
    let Some(mut session) = new.peek().map(|_| warehouse.connect()).transpose()? else {
        return Ok(());
    };
    for change in new {
        let Some(relation) = &change.relation else { continue };
        if warehouse.dialect().kind(&mut *session, relation)?.is_some() {
            change.action = Action::Replace;
            change.outstanding.iter_mut().for_each(|it| it.impact = crate::analysis::Change::Rows);
        }
    }
    Ok(())
}

/// Sets aside each table with history whose name a view is to take. Returns their new names.
fn make_way_for_views(
    warehouse: &Warehouse,
    work: &ApplyWork,
    set_aside: SetAside,
) -> Result<Vec<Relation>> {
    let names = work.views.iter().filter_map(|view| view.relation.as_ref());
    let mut kept = Vec::new();
    for name in names.filter(|name| work.set_aside.contains(name)) {
        if warehouse.dialect().kind(&mut *warehouse.connect()?, name)? == Some(RelationKind::Table)
        {
            kept.push(set_aside(name)?);
        }
    }
    Ok(kept)
}

fn build_with_dbt(
    project: &Project,
    warehouse: &Warehouse,
    plan: &Plan,
    work: &mut ApplyWork,
) -> Result<()> {
    let selectors: Vec<_> =
        nodes_for_dbt(project, warehouse, work).into_iter().map(Node::selector).collect();
    if selectors.is_empty() {
        return Ok(());
    }
    let (command, what) = match work.others.is_empty() {
        true => ("run", "the views".to_owned()),
        false => {
            let names: Vec<_> = work.others.iter().map(|change| change.name.as_str()).collect();
            let command = "build --full-refresh --exclude-resource-type test --exclude-resource-type unit_test";
            (command, format!("{} and the views", names.join(", ")))
        }
    };
    let arguments = command.split(' ').chain(["--no-defer", "--write-json", "--select"]);
    let arguments: Vec<_> = arguments.map(str::to_owned).chain(selectors).collect();
    let dir = project.scratch_target()?;
    project.log.info(&format!("Building {what} with dbt"));
    let outcome = warehouse
        .with_connections_closed(|| project.run_dbt(&arguments, &Vars::new(), dir.path()))?;
    let results = RunResults::read(dir.path()).unwrap_or_default();

    let is_unbuilt = |change: &mut ModelChange| !results.built(&change.id);
    let mut unbuilt: Vec<_> = work.views.extract_if(.., is_unbuilt).collect();
    unbuilt.extend(work.others.extract_if(.., is_unbuilt));
    let tables: Vec<String> = work.pending.iter().map(|change| change.id.clone()).collect();
    let waiting = project.manifest.descendants(tables.iter().map(String::as_str));
    let again = "fix what dbt reports, and run the same command again";
    let is_excused = |id: &String| waiting.contains(id.as_str());
    if results.results.is_empty()
        || !unbuilt.iter().all(|view| is_excused(&view.id))
        || !results.failures().all(|failure| is_excused(&failure.unique_id))
    {
        let failed = crate::project::DbtOutcome { succeeded: false, ..outcome };
        failed.or_fail(format!("dbt could not build {what}")).map_err(|error| error.hint(again))?;
    }
    for view in unbuilt {
        if let (Action::Replace, true, Some(relation)) =
            (view.action, plan.checked_catalog, &view.relation)
            && warehouse.dialect().kind(&mut *warehouse.connect()?, relation)?.is_none()
        {
            return Err(Error::failed(format!("the view {relation} is gone"))
                .note(
                    "dbt dropped it with its parent, and it cannot be built before a pending table",
                )
                .hint(format!(
                    "run `dbt build --select {}`, then this command again",
                    plan.select
                )));
        }
        project.log.warn(&format!(
            "the {} {} cannot be built before the tables it reads",
            view.materialized, view.name
        ));
        for list in [&mut work.drops, &mut work.set_aside] {
            list.retain(|relation| Some(relation) != view.former.as_ref());
        }
        work.pending.push(view);
    }
    Ok(())
}

/// On Postgres, dbt replaces a view with `drop … cascade`.
fn refuse_to_take_others_views(
    project: &Project,
    warehouse: &Warehouse,
    work: &ApplyWork,
) -> Result<()> {
    let dialect = warehouse.dialect();
    let is_replaced = |node: &&Node| !matches!(&*node.resource_type, "function" | "snapshot");
    let nodes = nodes_for_dbt(project, warehouse, work).into_iter().filter(is_replaced);
    let views: Vec<Relation> = nodes.map(Node::relation).collect();
    if !dialect.binds_views() || views.is_empty() {
        return Ok(());
    }
    let mut session = warehouse.connect()?;
    let ours: Vec<_> = views.iter().chain(&work.drops).collect();
    let is_ours = |found: &Relation| {
        ours.iter().any(|one| relation_key(dialect, one) == relation_key(dialect, found))
    };
    let mut waiting: Vec<Relation> = views.clone();
    let mut seen = BTreeSet::new();
    while let Some(view) = waiting.pop() {
        for dependant in dialect.bound_dependants(&mut *session, &view)? {
            if !is_ours(&dependant) {
                return Err(Error::refused(format!(
                    "dbt would drop the view {dependant} as it replaces {view}, so nothing was changed"
                ))
                .hint(format!("make {dependant} a model or drop it, and run this again")));
            }
            waiting.extend(seen.insert(dependant.clone()).then_some(dependant));
        }
    }
    Ok(())
}

/// Removes each relation that nothing depends on, until no more can go. Leaves in `work` what it did.
fn remove_relations(
    project: &Project,
    warehouse: &Warehouse,
    work: &mut ApplyWork,
    set_aside: SetAside,
) -> Result<()> {
    let dialect = warehouse.dialect();
    let in_use = relations_in_use(dialect, &project.manifest);
    let (drops, kept) = (std::mem::take(&mut work.drops), std::mem::take(&mut work.set_aside));
    let is_free = |one: &&Relation| !in_use.contains_key(&relation_key(dialect, one));
    let mut left: Vec<_> = drops.iter().chain(&kept).filter(is_free).collect();
    if left.is_empty() {
        return Ok(());
    }
    let mut session = warehouse.connect()?;
    loop {
        let mut blocked = Vec::new();
        for relation in &left {
            let Some(kind) = dialect.kind(&mut *session, relation)? else { continue };
            let dependants = dialect.dependants(&mut *session, relation)?;
            let again = "fix the cause, and run the same command again";
            if !dependants.is_empty() {
                blocked.push((*relation, dependants));
            } else if kind == RelationKind::Table && kept.contains(relation) {
                let aside = set_aside(relation);
                let failed = |error: Error| error.during(format!("could not set {relation} aside"));
                work.set_aside.push(aside.map_err(failed)?);
            } else {
                dialect.drop_relation(&mut *session, relation, kind).map_err(|error| {
                    Error::from(error).during(format!("could not drop {relation}")).hint(again)
                })?;
                work.drops.push((*relation).clone());
            }
        }
        if blocked.is_empty() {
            return Ok(());
        }
        if blocked.len() == left.len() {
            let error = Error::refused("some relations have dependants, and were not dropped")
                .hint("drop those views or point them elsewhere, and run the same command again");
            return Err(blocked.into_iter().fold(error, |error, (relation, dependants)| {
                let names: Vec<_> = dependants.iter().map(Relation::to_string).collect();
                error.note(format!("{relation} is read by {}", names.join(", ")))
            }));
        }
        left = blocked.into_iter().map(|(relation, _)| relation).collect();
    }
}
