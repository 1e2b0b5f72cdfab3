//! `check`: each live table against the table that a backfill would give. It sends no write.
//!
//! For one model: [`subject`] renders it, [`expected`] gives its right rows, [`compare`](crate::compare)
//! finds the days that differ, and [`horizon`] and [`next_run`] take out those that are no drift.

mod checker;
mod drift;
mod expected;
mod finding;
mod horizon;
mod next_run;
mod reader;
mod repair;
mod subject;

use std::collections::BTreeSet;

pub use self::checker::CheckOptions;
use self::checker::Checker;
pub use self::finding::{CheckFinding, CheckVerdict};
pub use self::repair::Repair;
use self::subject::CheckedModel;
pub(super) use self::subject::{has_hook_pair, keeps_history};
use super::env::Env;
use super::error::RunResult;
use super::model::{Renderers, require_table_model};
use super::selected::Selected;
use super::session::Session;
use crate::compare::{TableDiff, Tracer};
use crate::error::{Error, ErrorKind, Result};
use crate::project::Node;
use crate::warehouse::Fault;

/// For a table whose inputs are rebuilt while it is compared.
const MOST_TRIES: u32 = 3;

/// One finding for each model, parents first.
pub fn check<'a>(
    env: &'a Env<'a>,
    selected: &Selected<'a>,
    options: &CheckOptions,
) -> Result<Vec<CheckFinding>> {
    let mut session = Session::open(env)?;
    if let Some(limit) = &options.max_bytes {
        if !session.engine.tells_bytes_read() {
            let engine = session.engine.name();
            return Err(Error::failed(format!(
                "--max-bytes needs BigQuery or Snowflake, and this target is {engine}"
            )));
        }
        env.scan_limit.get_or_init(|| limit.clone());
    }
    let renderers = Renderers::new(env, options.renderer);
    let nodes = models(&renderers, selected)?;
    let tracer = Tracer::new(env.project, env.warehouse, env.clock, []);
    let checker = Checker { env, options, renderers, tracer, nodes };
    checker.verify_renders();

    let (mut findings, mut planned_bytes) = (Vec::new(), 0);
    for node in &checker.nodes {
        env.info(&format!("Checking {}", node.label()));
        let finding = checker.finding(&mut session, node)?;
        planned_bytes = finding.bytes_read.unwrap_or(0).saturating_add(planned_bytes);
        if let Some(limit) = env.scan_limit.get() {
            let hint = "raise it, or compare fewer days, as with --last 30d";
            limit.require_room(planned_bytes).map_err(|error| error.hint(hint))?;
        }
        findings.push(finding);
    }
    // A table that was not compared may have any column.
    let diffs: Option<Vec<_>> = findings.iter().map(|finding| finding.diff.as_ref()).collect();
    if let Some(diffs) = diffs.filter(|diffs| !diffs.is_empty()) {
        options.compare.require_columns(diffs.into_iter().flat_map(TableDiff::column_names))?;
    }
    if !options.dry_run {
        lower_descendants(env, &mut findings);
    }
    Ok(findings)
}

/// The selected models that have a table or, with no selector, those that keep history.
fn models<'a>(renderers: &Renderers<'a>, selected: &Selected<'a>) -> Result<Vec<&'a Node>> {
    selected.tables()?;
    let has_table = |node: &&Node| {
        node.resource_type == "model" && (node.is_python() || require_table_model(node).is_ok())
    };
    let has_no_selector = selected.words.first().is_none_or(|word| word == "--exclude");
    let is_wanted = |node: &&Node| !has_no_selector || subject::keeps_history(renderers, node);
    Ok(selected.nodes.iter().copied().filter(has_table).filter(is_wanted).collect())
}

impl<'a> Checker<'_, 'a> {
    /// Has dbt confirm all the renders in one call. A model that fails here fails again in its turn.
    fn verify_renders(&self) {
        let requests = self.nodes.iter().flat_map(|node| subject::to_verify(self, node));
        let requests: Vec<_> = requests.flatten().collect();
        let _ = self.renderers.at(self.env.clock).verify_all(&requests);
    }

    /// What stops one model's check is in its finding, and does not stop the others'.
    fn finding(&self, session: &mut Session<'a>, node: &'a Node) -> Result<CheckFinding> {
        let mut tries = 0;
        loop {
            let mut finding = CheckFinding::new(node);
            let outcome = self.check(session, node, &mut finding);
            self.env.interrupt.check()?;
            let is_lost = outcome.as_ref().is_err_and(|failure| failure.is(Fault::Lost));
            // What a header has set must not reach the next model.
            if is_lost || session.has_header() {
                *session = Session::open(self.env)?;
            }
            tries += 1;
            match outcome {
                Ok(()) => return Ok(finding),
                Err(_) if is_lost && tries < MOST_TRIES => {}
                Err(failure) => return Ok(CheckFinding::new(node).stopped_by(failure.into())),
            }
        }
    }

    fn check(
        &self,
        session: &mut Session<'a>,
        node: &'a Node,
        finding: &mut CheckFinding,
    ) -> RunResult<()> {
        let subject = CheckedModel::of(self, session, node)?;
        match self.options.dry_run {
            true => drift::preview(session, &subject, finding),
            false => drift::find(self, session, subject, finding),
        }
    }
}

/// A table that agrees with its parents is only as right as they are.
fn lower_descendants(env: &Env, findings: &mut [CheckFinding]) {
    for at in 0..findings.len() {
        let (earlier, rest) = findings.split_at_mut(at);
        let finding = &mut rest[0];
        let id = finding.id.clone();
        let ancestors: BTreeSet<&str> = env.project.manifest.ancestors([id.as_str()]);
        let with = |verdict: CheckVerdict| {
            earlier.iter().find(|it| it.result == verdict && ancestors.contains(it.id.as_str()))
        };
        if finding.result != CheckVerdict::Same {
            continue;
        }
        if let Some(parent) = with(CheckVerdict::NotCompared) {
            finding.lower(format!(
                "it agrees with its inputs, but descends from {}, which was not compared in full",
                parent.model
            ));
        } else if let Some(parent) = with(CheckVerdict::Different) {
            let remark = format!("it agrees with its inputs, but {} has drifted", parent.model);
            finding.remarks.push(remark);
        }
    }
}

/// An error if the findings should fail the job.
pub fn verdict(env: &Env, selected: &Selected, findings: &[CheckFinding]) -> Result<()> {
    let names = |test: fn(&CheckFinding) -> bool| {
        let names = findings.iter().filter(|it| test(it)).map(|it| it.model.as_str());
        names.collect::<Vec<_>>().join(", ")
    };
    let drifted = names(CheckFinding::needs_repair);
    if !drifted.is_empty() {
        let error = Error::refused(format!("these tables have drifted: {drifted}"));
        let can_repair = findings.iter().any(|it| it.needs_repair() && it.unrepairable.is_none());
        let words =
            |command| [command].into_iter().chain(selected.words.iter().map(String::as_str));
        return Err(error.hint(match can_repair {
            true => "with --repair, this command fixes those days".into(),
            false if selected.is_everything() => "`backstitch backfill` rebuilds a table".into(),
            false => format!("`{}` rebuilds all rows", env.command(words("backfill"))),
        }));
    }
    let has_failed =
        |it: &&CheckFinding| it.error.as_ref().is_some_and(|it| it.kind == ErrorKind::Failed);
    match findings.iter().find(has_failed).and_then(|it| Some((it, it.error.clone()?))) {
        Some((finding, error)) => Err(error.during(format!("could not check {}", finding.model))),
        None => Ok(()),
    }
}
