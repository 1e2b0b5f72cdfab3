//! Runs the model's own dbt tests on the shadow, by deferring to a manifest in which the model is the shadow.

use serde_json::{Value as Json, json};

use super::site::Site;
use crate::error::{Error, Result};
use crate::project::{Node, Project, RunResults, Vars, read_text};
use crate::sql::Relation;

/// The model's tests of severity error: those declared on it, and the singular ones that read it.
pub(super) fn of<'p>(project: &'p Project, model: &Node) -> Vec<&'p Node> {
    let is_its_own = |test: &&Node| {
        test.resource_type == "test"
            && test.depends_on.nodes.contains(&model.unique_id)
            && test
                .setting("severity")
                .as_str()
                .is_none_or(|severity| severity.eq_ignore_ascii_case("error"))
            && test.json()["attached_node"]
                .as_str()
                .is_none_or(|attached| attached == model.unique_id)
    };
    project.manifest.nodes.values().filter(is_its_own).collect()
}

pub(super) fn run(site: &Site, model: &Node, shadow: &Relation) -> Result<()> {
    let project = site.project;
    let tests = of(project, model);
    let dir = project.scratch_target()?;
    let (state, target) = (dir.path().join("state"), dir.path());
    fs_err::create_dir(&state)?;
    let manifest = read_text(&project.work_dir().join("manifest.json"))?;
    let mut manifest: Json = serde_json::from_str(&manifest).map_err(std::io::Error::from)?;
    let node = manifest["nodes"]
        .get_mut(&model.unique_id)
        .filter(|node| node["schema"] == json!(model.schema));
    let node = node.ok_or_else(|| {
        Error::failed("the project was parsed anew, for another target, during this run")
    })?;
    (node["alias"], node["relation_name"]) = (json!(shadow.name), json!(shadow.sql()));
    fs_err::write(state.join("manifest.json"), manifest.to_string())?;
    let state = state.to_string_lossy();
    let mut arguments = [
        "test",
        "--write-json",
        "--defer",
        "--favor-state",
        "--state",
        &state,
        "--defer-state",
        &state,
        "--select",
    ]
    .map(String::from)
    .to_vec();
    arguments.extend(tests.iter().map(|test| test.selector()));
    let outcome = site.warehouse.lend(|| project.run_dbt(&arguments, &Vars::new(), target))?;
    site.interrupt.check()?;

    let results = RunResults::read(target).unwrap_or_default().results;
    let result_of = |test: &Node| results.iter().find(|result| result.unique_id == test.unique_id);
    if tests.iter().any(|test| result_of(test).is_none()) {
        outcome.or_fail("dbt could not run the model's tests")?;
        return Err(Error::failed("dbt did not run all of the model's tests")
            .hint("add --no-tests to swap without them"));
    }
    let with_status = |statuses: &[&str]| -> Vec<String> {
        let results = tests.iter().filter_map(|test| Some((test, result_of(test)?)));
        let matching = results.filter(|(_, result)| statuses.contains(&result.status.as_str()));
        matching
            .map(|(test, result)| {
                format!("{}: {}", test.name, result.message.as_deref().unwrap_or_default().trim())
            })
            .collect()
    };
    match (with_status(&["fail"]), with_status(&["error", "skipped"])) {
        (failed, _) if !failed.is_empty() => Err(Error::refused(format!("the tests of {} fail on {shadow}", model.name))
            .note(failed.join("\n"))
            .hint("mend the model or its input and run this again with --restart, or add --no-tests to swap anyway")),
        (_, broken) if !broken.is_empty() => Err(Error::failed(format!("the tests of {} could not run on {shadow}", model.name))
            .note(broken.join("\n"))
            .hint("a test must read the table through ref() alone, and its other tables must exist; --no-tests swaps without them")),
        _ => Ok(()),
    }
}
