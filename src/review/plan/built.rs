//! The builds that the files of the last dbt command in the project's folder show.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::history::{Build, Written};
use super::side::ProjectVersion;
use super::trace::Builds;
use super::{nodes, sql_text};
use crate::project::{Manifest, Node, Project, RunResults};
use crate::review::code_stamp;

pub fn add_the_last_run(now: &ProjectVersion, nodes: &[&Node], builds: &mut Builds) {
    for (id, build) in by_the_last_run(now, nodes).unwrap_or_default() {
        let own = builds.entry(id).or_default();
        own.insert(own.partition_point(|it| it.published < build.published), build);
    }
}

/// Those of `nodes` that it built whole from today's code, with their ids.
fn by_the_last_run(now: &ProjectVersion, nodes: &[&Node]) -> Option<Vec<(String, Build)>> {
    let project = now.project;
    let dir = project.work_dir().parent()?.to_owned();
    let run =
        RunResults::read(&dir).filter(|run| nodes.iter().any(|it| run.built(&it.unique_id)))?;
    let is_set = |flag| !run.args[flag].is_null() && run.args[flag] != false;
    let is_for_real = ["run", "build", "seed", "snapshot"].iter().any(|w| run.args["which"] == *w)
        && !["empty", "sample", "defer"].into_iter().any(is_set)
        && run.args["target"].as_str().is_none_or(|target| target == project.target.name);
    let manifest =
        is_for_real.then(|| Manifest::load(&dir.join("manifest.json")).ok()).flatten()?;
    let ran = Project { manifest: Arc::new(manifest), ..project.clone() };
    let published: Timestamp = run.metadata["generated_at"].as_str()?.parse().ok()?;
    let moment =
        published.checked_sub(SignedDuration::try_from_secs_f64(run.elapsed_time).ok()?).ok()?;

    let build = |is: &&Node| {
        let was =
            ran.manifest.node_or_function(&is.unique_id).filter(|_| run.built(&is.unique_id))?;
        let keeps_old_rows = nodes::holds_history(is) && is.resource_type != "snapshot";
        // A manifest holds no vars, but one that a run wrote has the SQL that they gave.
        let had_same_vars = || match (was.json()["compiled_code"].as_str(), now.renders(is)) {
            (None, _) => is.resource_type == "seed",
            (Some(_), None) => true,
            (Some(compiled), Some(renders)) => renders
                .iter()
                .any(|one| sql_text::means_the_same(now.dialect(), compiled, &one.sql)),
        };
        // The config has the last word over the flag.
        let is_full_refresh =
            is.setting("full_refresh").as_bool().unwrap_or(is_set("full_refresh"))
                && !(is.is_microbatch() && is_set("event_time_start"));
        let stamp = code_stamp(project, is);
        let is_built = (!keeps_old_rows || (is_full_refresh && nodes::history_hook(is).is_none()))
            && was.relation_name == is.relation_name
            && code_stamp(&ran, was) == stamp
            && nodes::changed_settings((&ran.manifest, was), (&project.manifest, is)).is_empty()
            && had_same_vars();
        let build = Build {
            stamp,
            moment,
            published,
            wrote: Written::AllRows,
            views: Vec::new(),
            was_rolled_back: false,
        };
        is_built.then(|| (is.unique_id.clone(), build))
    };
    Some(nodes.iter().filter_map(build).collect())
}
