//! Hooks that write what a model's later runs read, such as a watermark in a control table.

use std::collections::HashSet;

use super::on_run::of_the_run;
use super::statement::{self, Statement, When};
use super::survey::{Surveyor, first_run, later_run};
use crate::analysis::effect::{Effect, Target};
use crate::backfill::error::RunResult;
use crate::backfill::model::{Model, Renderers};
use crate::backfill::session::Session;
use crate::error::Result;
use crate::project::Node;
use crate::render::Request;
use crate::sql::scan;

/// The start of a statement, of the model's hooks or the project's, that may write what its later runs read.
pub fn keeps_state<'a>(
    session: &mut Session,
    renderers: &Renderers<'a>,
    node: &'a Node,
) -> RunResult<Option<String>> {
    let (env, selected) = (renderers.env, [node]);
    let surveyor = Surveyor { renderers, selected: &selected, model: None };
    let request = first_run(Request::default());
    let mut statements = statement::of_model(env, &renderers.at(env.clock), node, &request)?;
    statements.extend(of_the_run(session, surveyor)?.0);
    among(session, surveyor, (node, &request), &statements)
}

/// The statements of pre-hooks that change, or may change, the model's rows before each of its later runs.
pub fn changes_before_later_runs(model: &Model) -> Result<Vec<String>> {
    let (request, own) = (later_run(Request::default()), model.node.relation());
    let changes_rows = |statement: &Statement| match statement.effect {
        Effect::OwnRows => true,
        Effect::Unknown => !scan::mentions(&statement.sql, &own).is_empty(),
        _ => false,
    };
    let statements = statement::of_model(model.env, &model.renderer, model.node, &request)?;
    let before = statements.into_iter().filter(|it| it.when == When::Pre && changes_rows(it));
    Ok(before.map(|statement| statement.sql).collect())
}

/// `statements` are those of a full refresh of `node`, which `request` asks for. A later run may have others.
pub(super) fn among(
    session: &mut Session,
    surveyor: Surveyor,
    (node, request): (&Node, &Request),
    statements: &[Statement],
) -> RunResult<Option<String>> {
    let env = surveyor.env();
    let later = match node.materialized() {
        "table" => Vec::new(),
        _ => {
            let renderer = surveyor.renderers.at(env.clock);
            statement::of_model(env, &renderer, node, &later_run(request.clone()))?
        }
    };
    for statement in statements.iter().chain(&later) {
        if may_keep_state(session, surveyor, statement)? {
            return Ok(Some(statement.shown()));
        }
    }
    Ok(None)
}

fn may_keep_state(
    session: &mut Session,
    surveyor: Surveyor,
    statement: &Statement,
) -> RunResult<bool> {
    if !matches!(statement.effect, Effect::Writes(_) | Effect::Unknown) {
        return Ok(false);
    }
    let (survey, owner) = (surveyor.survey(session)?, statement.owner);
    let is_of_a_model = matches!(statement.when, When::Pre | When::Post);
    let applies_to = |models: &HashSet<String>| match is_of_a_model {
        true => models.contains(&owner.label()),
        false => !models.is_empty(),
    };
    let own = Target::of(&owner.relation());
    let is_another = |(table, _): &(_, String)| !own.may_be(table);
    let written = surveyor.written(session, statement)?;
    let is_unknown = statement.effect == Effect::Unknown || written.runs_code;
    let may_write_a_read = applies_to(&survey.with_control_table)
        || survey.later_runs.named(&statement.words()).any(is_another);
    let writes_a_read =
        survey.later_runs.find(&written.targets).any(is_another) || is_unknown && may_write_a_read;
    Ok(writes_a_read || applies_to(&survey.opaque))
}
