//! Runs the models' dbt tests on their shadows: natively where they render, else by deferring to a
//! manifest in which each model is its shadow.

use serde_json::{Value as Json, json};

use super::failing_rows::{self, Failures};
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::model::StandIn;
use crate::backfill::plan::Options;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::project::{Node, Project, RunResults, Vars, read_text};
use crate::render::{Renderer, Request};

/// The tests of severity error that are declared on one of `models`, and the singular ones that read one.
pub fn of<'p>(project: &'p Project, models: &[&Node], skipped: &[String]) -> Result<Vec<&'p Node>> {
    let ids: std::collections::HashSet<&str> =
        models.iter().map(|model| model.unique_id.as_str()).collect();
    let tests = project.manifest.nodes.values().filter(|node| node.resource_type == "test");
    if let Some(name) = skipped.iter().find(|name| tests.clone().all(|test| test.name != **name)) {
        let near = crate::error::nearest(name, tests.map(|test| test.name.as_str()));
        return Err(Error::failed(format!("the project has no test `{name}`")).hint(match near {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`dbt ls --resource-type test` lists the tests".into(),
        }));
    }
    let is_wanted = |test: &&Node| {
        test.depends_on.nodes.iter().any(|id| ids.contains(id.as_str()))
            && !skipped.contains(&test.name)
            && test
                .setting("severity")
                .as_str()
                .is_none_or(|severity| severity.eq_ignore_ascii_case("error"))
            && test.json()["attached_node"].as_str().is_none_or(|attached| ids.contains(attached))
    };
    Ok(tests.filter(is_wanted).collect())
}

#[derive(Default)]
struct Verdicts {
    failed: Vec<(String, String)>,
    broken: Vec<(String, String)>,
}

/// A test that fails on the live tables too holds up a repair only if that brings a new failing row.
pub fn run(
    session: &mut Session,
    renderer: &Renderer,
    tests: &[&Node],
    shadows: &[StandIn],
    options: &Options,
) -> RunResult<()> {
    let env = session.env;
    let parents = shadows.iter().map(|table| (table.id.clone(), table.shadow.clone())).collect();
    let request = Request { parents, ..Request::default() };
    let (mut verdicts, mut for_dbt) = (Verdicts::default(), Vec::new());
    let mut rendered = Vec::new();
    for test in tests {
        match renderer.render_test(test, &request) {
            Ok(Some(sql)) => {
                rendered.push((test, StandIn::apply(env, shadows, env.dialect().respelled(sql))));
            }
            _ => for_dbt.push(*test),
        }
    }
    let answers = session.query_each(rendered.iter().map(|(_, sql)| sql.as_str()).collect())?;
    for ((test, _), answer) in rendered.iter().zip(answers) {
        match answer.and_then(|rows| rows.texts().next()) {
            Some(row) if row.len() == 3 && row[2] == "true" => {
                let failures = match options.is_repair() {
                    true => failing_rows::compare(session, renderer, test, shadows)?,
                    false => Failures::New,
                };
                let remark = match failures {
                    Failures::Old => {
                        env.warn(&format!(
                            "the test {} fails, but only on rows that fail on the live table too",
                            test.name
                        ));
                        continue;
                    }
                    Failures::New => String::new(),
                    Failures::MoreRows(rows) => {
                        format!("; it fails on the live table too, but not on {rows} of these rows")
                    }
                    Failures::Unknown => {
                        "; its rows cannot be compared with the live table's".into()
                    }
                };
                verdicts
                    .failed
                    .push((test.name.clone(), format!("got {} results{remark}", row[0])));
            }
            Some(row) if row.len() == 3 && row[2] == "false" => {}
            // dbt has the last word on a test that does not simply pass or fail.
            _ => for_dbt.push(*test),
        }
    }
    if !for_dbt.is_empty() && verdicts.failed.is_empty() {
        run_by_dbt(env, &for_dbt, shadows, &mut verdicts)?;
    }
    let listed = |tests: &[(String, String)]| {
        tests
            .iter()
            .map(|(name, message)| format!("{name}: {message}"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let skip = |tests: &[(String, String)]| {
        let flag =
            |(name, _): &(String, String)| format!("--skip-test {}", crate::sql::shell_word(name));
        tests.iter().map(flag).collect::<Vec<_>>().join(" ")
    };
    // Under `--last` the next run starts over by itself, and takes over this one's days.
    let restart = if options.last_days.is_some() { "" } else { " with --restart" };
    match (&verdicts.failed[..], &verdicts.broken[..]) {
        ([], []) => Ok(()),
        ([], broken) => Err(Error::failed("dbt tests could not run on the new rows")
            .note(listed(broken))
            .hint(format!("a test must read the table through ref() alone, and its other tables must exist; {} or --no-tests swaps without it", skip(broken)))
            .into()),
        (failed, _) => Err(Error::refused("dbt tests fail on the new rows")
            .note(listed(failed))
            .hint(format!("fix the model or its input and run this again{restart}, or add {} or --no-tests to publish anyway", skip(failed)))
            .into()),
    }
}

fn run_by_dbt(
    env: &Env,
    tests: &[&Node],
    shadows: &[StandIn],
    verdicts: &mut Verdicts,
) -> Result<()> {
    let project = env.project;
    let dir = project.scratch_target()?;
    let (state, target) = (dir.path().join("state"), dir.path());
    fs_err::create_dir(&state)?;
    let manifest = read_text(&project.work_dir().join("manifest.json"))?;
    let mut manifest: Json = serde_json::from_str(&manifest).map_err(std::io::Error::from)?;
    for StandIn { id, shadow, .. } in shadows {
        let schema = json!(project.manifest.get(id).map(|model| &model.schema));
        let node = manifest["nodes"].get_mut(id).filter(|node| node["schema"] == schema);
        let node = node.ok_or_else(|| {
            Error::failed("the project was parsed anew, for another target, during this run")
        })?;
        (node["alias"], node["relation_name"]) =
            (json!(shadow.name), json!(env.dialect().relation_sql(shadow)));
    }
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
    let outcome = env
        .warehouse
        .with_connections_closed(|| project.run_dbt(&arguments, &Vars::new(), target))?;
    env.interrupt.check()?;

    let results = RunResults::read(target).unwrap_or_default().results;
    for test in tests {
        let Some(result) = results.iter().find(|result| result.unique_id == test.unique_id) else {
            outcome.or_fail("dbt could not run the tests")?;
            return Err(Error::failed("dbt did not run all of the tests")
                .hint("add --no-tests to swap without them"));
        };
        let verdict =
            (test.name.clone(), result.message.as_deref().unwrap_or_default().trim().to_owned());
        match result.status.as_str() {
            "fail" => verdicts.failed.push(verdict),
            "error" | "skipped" => verdicts.broken.push(verdict),
            _ => {}
        }
    }
    Ok(())
}
