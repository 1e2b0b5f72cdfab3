//! The `on-run-start` and `on-run-end` hooks of the project and its packages.

use super::statement::{self, Statement};
use super::survey::{self, Surveyor};
use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::project::Node;

/// The statements of the `on-run-*` hooks, and what the plan says of those that are not rendered.
pub(super) fn of_the_run<'a>(
    session: &mut Session,
    surveyor: Surveyor<'_, 'a, '_>,
) -> RunResult<(Vec<Statement<'a>>, Vec<String>)> {
    let (env, mut statements, mut notes) = (surveyor.env(), Vec::new(), Vec::new());
    let renderer =
        surveyor.renderers.at(surveyor.model.map_or(env.clock, |model| model.renderer.clock));
    for (when, operation) in statement::operations(env) {
        let package = &operation.package_name;
        if survey::is_ours(operation) {
            notes.extend(copies_note(surveyor));
        } else if *package == env.project.file.name
            || surveyor.survey(session)?.must_render(env, operation)
        {
            statements.extend(statement::of_operation(
                env,
                &renderer,
                (when, operation),
                surveyor.selected,
            )?);
        } else {
            let (noun, source) = (when.noun(), statement::shown(&operation.raw_code));
            notes.push(format!("This {noun} of the package {package} is skipped: {source}"));
        }
    }
    Ok((statements, notes))
}

/// What the plan says if the staging overrides' hook would have copied a parent.
fn copies_note(surveyor: Surveyor) -> Option<String> {
    let project = surveyor.env().project;
    let staging = project.var(&project.file.name, "stg_target").and_then(|name| name.text());
    let is_copied = |node: &Node| {
        let json = node.json();
        let configs =
            [&json["config"]["meta"], &json["meta"], &json["source_meta"], &json["config"]];
        configs.iter().any(|config| config["stg_relation_strategy"] == "copy")
    };
    let parents = surveyor.selected.iter().flat_map(|node| &node.depends_on.nodes);
    let has_copies = project.target.name == staging.as_deref().unwrap_or("stg")
        && parents.filter_map(|id| project.manifest.get(id)).any(is_copied);
    has_copies.then(|| {
        "No parent is copied to staging: the last copies are read, or prod where there is none"
            .into()
    })
}
