//! When a rollback would leave a table that the daily job does not fix, and the backfill that does.

use crate::backfill::commands::unplanned;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Run;
use crate::backfill::model::{LaterRuns, Renderers, keeps_state};
use crate::backfill::publish::seal::{self, Writes, writes_since};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::project::Node;
use crate::sql::Relation;
use crate::warehouse::Fault;
use crate::window::Span;

pub enum Risk {
    /// None, for as long as nothing writes to the table.
    Unwritten,
    /// None, as the next run brings the old table up to date.
    CaughtUp,
    /// With the refusal, which has no hint yet.
    Found(Error),
}

impl Risk {
    /// Of taking back `run`. Until its rows are live, the table has no writes to look for.
    pub fn of<'a>(
        session: &mut Session<'a>,
        renderers: &Renderers<'a>,
        (node, live): (&'a Node, &Relation),
        run: &Run,
    ) -> RunResult<Risk> {
        if let Some(refusal) = of_hooks(session, renderers, node)? {
            return Ok(Risk::Found(refusal));
        }
        if !run.is_published() {
            return Ok(Risk::Unwritten);
        }
        let Some(refusal) = of_writes(session, live, run)? else { return Ok(Risk::Unwritten) };
        let model = unplanned::model(renderers, node).ok().filter(|_| !run.replaces_rows());
        let Some((model, _)) = model else { return Ok(Risk::Found(refusal)) };
        let later_runs = LaterRuns::of(&model);
        if !later_runs.catch_up(session, renderers, &model)? {
            return Ok(Risk::Found(refusal));
        }
        // An incremental run loads again what was inserted or updated, and knows nothing of a delete.
        let is_incremental = !matches!(later_runs, LaterRuns::Rebuild);
        if is_incremental && session.count(live, "true")? < seal::of(run).rows {
            let danger =
                "it has fewer rows than that run left, and those that were deleted would come back";
            return Ok(Risk::Found(refusal.note(danger)));
        }
        Ok(Risk::CaughtUp)
    }
}

/// A refusal if a hook keeps a watermark, which would stay ahead of the old rows.
fn of_hooks<'a>(
    session: &mut Session<'a>,
    renderers: &Renderers<'a>,
    node: &'a Node,
) -> RunResult<Option<Error>> {
    let evidence = match keeps_state(session, renderers, node) {
        Ok(statement) => statement,
        Err(failure) if failure.is(Fault::Lost) || failure.is_interruption() => {
            return Err(failure);
        }
        Err(failure) => Some(failure.error.to_string()),
    };
    let message = format!("a hook of {} may write what its later runs read", node.label());
    let danger = "a rollback would not take that back, so those runs could skip rows";
    Ok(evidence.map(|evidence| Error::refused(message).note(evidence).note(danger)))
}

/// A refusal, unless `live` is known to be as `run` left it.
pub fn of_writes(session: &mut Session, live: &Relation, run: &Run) -> RunResult<Option<Error>> {
    let (verb, evidence) = match writes_since(session, live, run)? {
        Writes::None => return Ok(None),
        Writes::Found(evidence) => ("has been", evidence),
        Writes::Unknown(reason) => ("may have been", reason),
    };
    let message = format!("{live} {verb} written to since its {}", run.spec.kind.label());
    let danger = "a rollback could take away or revert rows that no later `dbt run` writes again";
    Ok(Some(Error::refused(message).note(evidence).note(danger)))
}

/// The backfill that builds again all that the rollback of these runs changes. Each comes with its model.
pub fn fix_command(env: &Env, runs: &[(&Node, &Run)]) -> String {
    let mut words = vec!["backfill".to_owned()];
    words.extend(runs.iter().map(|(node, _)| node.label()));
    let flag = |name: &str| {
        let mut pairs = runs.iter().flat_map(|(_, run)| run.spec.flags.windows(2));
        pairs.find(|pair| pair[0] == name).into_iter().flatten().cloned().collect::<Vec<_>>()
    };
    let repaired: Option<Vec<Span>> = runs.iter().map(|(_, run)| repaired_span(run)).collect();
    // Only `--from` may say where the history of a model that takes a window begins.
    let takes_window = |(_, run): &(&Node, &Run)| {
        run.spec.job.as_ref().is_some_and(|job| job.by_own_window || job.extent.window.is_some())
    };
    match repaired.and_then(|spans| spans.into_iter().reduce(Span::hull)) {
        Some(Span { from, until }) => {
            let (from, until) = (from.to_string(), until.to_string());
            words.extend(["--from", &from, "--until", &until, "--in-place"].map(str::to_owned));
        }
        None if runs.iter().any(takes_window) => {
            words.extend(flag("--from"));
            words.extend(["--outside", "keep"].map(str::to_owned));
        }
        None => {}
    }
    let about_the_model = ["--time-column", "--timezone", "--from-var", "--until-var", "--hooks"];
    words.extend(about_the_model.into_iter().flat_map(flag));
    env.command(words)
}

/// From the first of a repair's times to the last. None for a swap, and where an end is open.
fn repaired_span(run: &Run) -> Option<Span> {
    let times = run.replaces_rows().then(|| run.times())?;
    let spans = times.iter().map(|times| Some(Span { from: times.from?, until: times.until? }));
    spans.collect::<Option<Vec<Span>>>()?.into_iter().reduce(Span::hull)
}
