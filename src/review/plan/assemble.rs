//! Making a plan: gathers both projects and the catalog, and has each node judged.

use std::collections::{BTreeMap, HashMap};

use super::catalog::LiveCatalog;
use super::compare::NodeComparer;
use super::draft::PlanDraft;
use super::follow::Follower;
use super::nodes::{self, buildable, relation_key};
use super::side::{Pair, ProjectVersion};
use super::trace::{Builds, Tracer};
use super::{Plan, Remembered, VERSION, blame, built, reopen, stale};
use crate::error::{Error, Result};
use crate::project::{Node, Project};
use crate::render::introspect::Recording;
use crate::render::{Mode, Renderer};
use crate::review::stamp::is_builtin;
use crate::review::state::State;
use crate::sync::in_parallel;
use crate::warehouse::{Dialect, Warehouse};
use crate::window::Clock;

/// Reads what the ledgers say of some tables.
pub type ReadLedgers<'a> = &'a dyn Fn(&[&Node]) -> Result<Builds>;

#[derive(Clone, Copy, Default)]
pub struct PlanOptions {
    pub offline: bool,
    /// List as pending the plain tables that earlier plans left to `dbt run`.
    pub with_outdated: bool,
}

pub fn make(
    project: &Project,
    warehouse: &Warehouse,
    state: &State,
    clock: Clock,
    PlanOptions { offline, with_outdated }: PlanOptions,
    read_ledgers: ReadLedgers,
) -> Result<Plan> {
    let before = state.project(project)?;
    let dialect = warehouse.dialect();
    let pairs = pair_up(dialect, &before, project);
    refuse_another_target(&pairs, &before, project)?;

    let notes = state.notes.as_ref();
    let (mut earlier, Remembered { mut outdated, mut backfilled }) =
        notes.map(|it| (it.pending.clone(), it.remembered.clone())).unwrap_or_default();
    if with_outdated {
        earlier.append(&mut outdated);
    }
    let earlier = &earlier[..];
    let catalog = if offline {
        LiveCatalog::unknown(dialect)
    } else {
        let nodes = buildable(&before.manifest).chain(buildable(&project.manifest));
        let former = earlier.iter().filter_map(|change| change.former.clone());
        LiveCatalog::read(warehouse, nodes.filter_map(nodes::relation).chain(former))
            .map_err(|error| error.note("--offline plans without the warehouse"))?
    };
    let live = (!offline).then_some(warehouse);
    let (old, new) = (renderer(&before, live, clock), renderer(project, live, clock));
    let inputs = state.notes.as_ref().map(|notes| &notes.inputs);
    let comparer = NodeComparer::new(
        ProjectVersion::new(&before, &old),
        ProjectVersion::new(project, &new),
        inputs,
    );
    let mut verdicts = in_parallel(&pairs, |(old, new)| comparer.verdict((*old)?, new));
    blame::clear_innocent_macros(&comparer, &pairs, &mut verdicts, |project, look| {
        look(&ProjectVersion::new(project, &renderer(project, live, clock)));
    });

    let mut draft = PlanDraft::new(&comparer.new, &catalog, state.time(&before));
    for ((old, new), verdict) in pairs.iter().zip(verdicts) {
        draft.add_own_change(*old, new, verdict);
    }
    draft.add_affected();
    let mut starts = draft.starts(earlier, &pairs, &before);
    backfilled.retain(|id, _| project.manifest.nodes.contains_key(id));
    let tables = project.manifest.models().filter(|node| !offline && nodes::is_sql_table(node));
    let mut builds = read_ledgers(&tables.collect::<Vec<_>>())?;
    let follower = Follower { now: &comparer.new, catalog: &catalog };
    reopen::after_rollbacks(&mut backfilled, &builds, &mut starts);
    reopen::after_other_code(&follower, (&before, state.time(&before)), &builds, &mut starts);
    draft.recall_outdated(&outdated, &pairs, &mut starts);
    let reached = nodes::with_descendants(&project.manifest, starts.keys());
    let mut run_by_dbt = reached.clone();
    run_by_dbt.retain(|node| !draft.is_changed_by_vars(node));
    built::add_the_last_run(&comparer.new, &run_by_dbt, &mut builds);
    let tracer = Tracer { follower, builds };
    let traces = tracer.trace(&reached, starts);

    draft.add_pending(earlier, &traces, &pairs);
    draft.add_missing();
    draft.add_stale(&reached, &traces);
    draft.add_removed(&before, earlier);
    let outdated = draft.still_outdated(&outdated, &pairs, &traces);
    reopen::remember(&mut backfilled, &traces, &tracer.builds);
    let changes = draft.finish();
    let words = stale::all_words(&tracer.follower, &reached, &traces, &changes);
    let is_spared = |node: &&&Node| {
        nodes::is_sql_table(node) && traces.get(&*node.unique_id).is_some_and(|it| it.is_spared)
    };
    let mut spared: Vec<_> = reached.iter().filter(is_spared).map(|node| node.label()).collect();
    spared.sort();

    let built = changes.iter().filter(|change| change.builds());
    let built = built.filter_map(|change| project.manifest.node_or_function(&change.id));
    let dir = fs_err::canonicalize(&state.dir)?;
    Ok(Plan {
        version: VERSION,
        target: project.target.name.clone(),
        state_dir: dir.strip_prefix(&project.file.root).unwrap_or(&dir).to_owned(),
        state_checksum: state.checksum.clone(),
        project_checksum: nodes::checksum(project),
        checked_catalog: !offline,
        select: nodes::select(&project.manifest, built),
        backfill: (!words.is_empty()).then(|| stale::command(&words)),
        backfill_arguments: words,
        spared,
        changes,
        remembered: Remembered { outdated, backfilled },
    })
}

fn renderer<'a>(
    project: &'a Project,
    live: Option<&'a Warehouse<'a>>,
    clock: Clock,
) -> Renderer<'a> {
    match live {
        Some(warehouse) => Renderer::new(project, warehouse, clock, Mode::Native),
        None => Renderer::offline(project, Recording::default(), clock),
    }
}

/// Each node with its former self, which is whatever had its relation, or else its id.
fn pair_up<'a>(dialect: &dyn Dialect, before: &'a Project, now: &'a Project) -> Vec<Pair<'a>> {
    let key = |node: &Node| Some(relation_key(dialect, &nodes::relation(node)?));
    let had: HashMap<_, _> =
        buildable(&before.manifest).filter_map(|node| Some((key(node)?, node))).collect();
    let former_self = |node: &Node| {
        let by_relation = key(node).and_then(|key| had.get(&key).copied());
        by_relation.or(before.manifest.node_or_function(&node.unique_id))
    };
    buildable(&now.manifest).map(|node| (former_self(node), node)).collect()
}

/// Against another target's state, every relation there would look abandoned and be dropped.
fn refuse_another_target(pairs: &[Pair], before: &Project, now: &Project) -> Result<()> {
    let naming = |project: &Project| -> BTreeMap<String, String> {
        let macros = project.manifest.macros.iter().filter(|(_, found)| {
            found.name.contains("generate_") && !is_builtin(now, &found.package_name)
        });
        macros.map(|(id, found)| (id.clone(), found.macro_sql.clone())).collect()
    };
    let place = |node: &Node| Some(nodes::relation(node)?.sibling(""));
    let moved_by_itself = pairs.iter().find_map(|(old, new)| {
        let (old, was, is) = ((*old)?, place((*old)?)?, place(new)?);
        let keys = ["schema", "database", "target_schema", "target_database"];
        let is_asked = keys.iter().any(|key| old.setting(key) != new.setting(key));
        (old.unique_id == new.unique_id && was != is && !is_asked).then_some((old, new))
    });
    match moved_by_itself {
        Some((old, new)) if naming(before) == naming(now) => {
            let [was, is] =
                [old, new].map(|node| node.relation().parts().collect::<Vec<_>>().join("."));
            Err(Error::refused(format!("the state is not of the target {}", now.target.name))
                .note(format!("{} is {was} in the state, but {is} here", new.name))
                .hint("pass --target with the one that the state was made for"))
        }
        _ => Ok(()),
    }
}
