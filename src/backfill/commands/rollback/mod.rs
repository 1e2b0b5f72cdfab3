//! `rollback`: puts back what the last publish replaced, for one table or for all that went live together.

mod candidate;
mod groups;
mod risk;
mod run;
mod undone;

use std::collections::BTreeSet;

use self::candidate::RollbackCandidate;
use self::risk::Risk;
use self::undone::{Undone, UndoneRun};
use super::undo::{TableUndo, Undo, Undoing};
use crate::backfill::env::{Env, Safeguard};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Run, RunKind, Schemas};
use crate::backfill::lock::TableLock;
use crate::backfill::model::Renderers;
use crate::backfill::plan::resume;
use crate::backfill::selected::Selected;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::render::Mode;
use crate::sql::Relation;

/// A table that is to be rolled back, with the run that is taken back.
type RollbackTarget<'c, 'a> = (&'c RollbackCandidate<'a>, &'c Run);

impl<'a> Undoing<'a> {
    /// Refuses if a table would be left wrong for good. Sends no write.
    pub fn rollback(env: &'a Env<'a>, selected: &Selected<'a>) -> Result<Self> {
        Undoing::plan_rollback(env, selected, false)
    }

    /// As `rollback`, but the plan of such a table names the backfill that fixes it.
    pub fn forced_rollback(env: &'a Env<'a>, selected: &Selected<'a>) -> Result<Self> {
        Undoing::plan_rollback(env, selected, true)
    }

    fn plan_rollback(env: &'a Env<'a>, selected: &Selected<'a>, is_forced: bool) -> Result<Self> {
        let mut session = Session::open(env)?;
        let (tables, swapping) = candidates(&mut session, selected)?;
        let (mut plan, chosen) = choose(&mut session, &tables)?;
        let (runs, risks) = weigh(&mut session, &chosen, is_forced)?;
        let mut words = selected.words.clone();
        words.extend(is_forced.then(|| "--force".to_owned()));

        let to_fix = with_descendants(env, &chosen, &risks);
        let models: Vec<_> = to_fix.iter().map(|(table, run)| (table.node, *run)).collect();
        let fix_command = risk::fix_command(env, &models);
        if let Some((_, refusal)) = risks.into_iter().next().filter(|_| !is_forced) {
            let words = ["rollback"].into_iter().chain(words.iter().map(String::as_str));
            let forced = env.command(words.chain(["--force"]));
            return Err(refusal.hint(format!(
                "go back to the code that you want, and build from it with `{fix_command}`; \
                 to have the old rows until then, first run `{forced}`"
            )));
        }
        for table in &mut plan {
            let needs_a_fix = to_fix.iter().any(|(other, _)| other.table.live == table.live);
            table.fix_command = needs_a_fix.then(|| fix_command.clone());
        }

        let mut undone = Undone { runs, views: Vec::new(), words };
        let warnings = groups::look_at_groups(&mut session, &tables, &mut undone)?;
        let mut locked: Vec<Relation> = undone.runs.iter().map(|run| run.live.clone()).collect();
        let others: Vec<Relation> =
            swapping.into_iter().filter(|live| !locked.contains(live)).collect();
        locked.extend(others);
        let action = Box::new(move |session: &mut Session<'a>, locks: &mut [TableLock]| {
            run::roll_back(session, locks, &undone)
        });
        Ok(Undoing { plan, warnings, session, locked, action })
    }
}

/// The selected tables, and all those of the unfinished publishes that they are in.
fn candidates<'a>(
    session: &mut Session,
    selected: &Selected<'a>,
) -> RunResult<(Vec<RollbackCandidate<'a>>, BTreeSet<Relation>)> {
    let (mut schemas, mut tables, mut swapping) = (Schemas::default(), Vec::new(), BTreeSet::new());
    for node in if selected.is_one_name { selected.nodes.clone() } else { selected.tables()? } {
        let table = schemas.table(session, &node.relation())?;
        let publishing = resume::unfinished_publish(session, &table)?;
        let (is_named, is_swapping) = (selected.names_alone(node), publishing.is_some());
        swapping.extend(publishing.into_iter().flatten().map(|member| member.live));
        tables.push(RollbackCandidate { model: node.label(), node, is_named, is_swapping, table });
    }
    Ok((tables, swapping))
}

/// What becomes of each table, and those of them that are rolled back.
fn choose<'c, 'a>(
    session: &mut Session,
    tables: &'c [RollbackCandidate<'a>],
) -> RunResult<(Vec<TableUndo>, Vec<RollbackTarget<'c, 'a>>)> {
    // A selector such as `orders+` means the tables that went live last, not each one's own last run.
    let newest =
        tables.iter().filter_map(RollbackCandidate::last_published).map(Run::published_at).max();
    let (mut plan, mut chosen) = (Vec::new(), Vec::new());
    for candidate in tables {
        let last = candidate
            .last_published()
            .filter(|run| candidate.is_named || Some(run.published_at()) == newest);
        let undo = match last {
            Some(run) => candidate.undo(session, run, tables.len() == 1)?,
            None if newest.is_none() => return Err(candidate.nothing_to_undo(session.env).into()),
            None => Undo::Nothing {
                reason: format!(
                    "{} was not among the tables that went live last",
                    candidate.table.live
                ),
            },
        };
        let is_rolled_back = matches!(undo, Undo::Rollback { .. });
        chosen.extend(last.filter(|_| is_rolled_back).map(|run| (candidate, run)));
        plan.push(TableUndo::new(candidate.model.clone(), &candidate.table, undo));
    }
    Ok((plan, chosen))
}

/// The refusals that some of the chosen tables call for, each with its model's id.
type Risks<'a> = Vec<(&'a str, Error)>;

fn weigh<'a>(
    session: &mut Session<'a>,
    chosen: &[RollbackTarget<'_, 'a>],
    is_forced: bool,
) -> RunResult<(Vec<UndoneRun>, Risks<'a>)> {
    let (env, mut runs, mut risks) = (session.env, Vec::new(), Vec::new());
    let renderers = Renderers::new(env, Mode::Auto);
    for (RollbackCandidate { node, table, is_swapping, .. }, run) in chosen {
        let unfinished = table.history.unfinished().filter(|_| *is_swapping);
        let has_begun = unfinished.is_some_and(|own| own.spec.kind == RunKind::Rollback);
        let live = &table.live;
        let risk = match () {
            // The table is between two states, so there is nothing to look at yet.
            () if is_forced && (has_begun || !run.is_published()) => {
                Risk::Found(Error::refused(format!("{live} may have been written to")))
            }
            () if has_begun || (run.is_published() && !table.exists()) => Risk::Unwritten,
            () if !env.applies(Safeguard::Rollback) => Risk::Unwritten,
            () => Risk::of(session, &renderers, (node, live), run)?,
        };
        let must_be_unwritten = matches!(risk, Risk::Unwritten) && env.applies(Safeguard::Rollback);
        runs.push(UndoneRun { live: live.clone(), number: run.number, must_be_unwritten });
        if let Risk::Found(refusal) = risk {
            risks.push((node.unique_id.as_str(), refusal));
        }
    }
    Ok((runs, risks))
}

/// The chosen tables that are at risk, or built from one that is.
fn with_descendants<'c, 'a>(
    env: &Env<'a>,
    chosen: &[RollbackTarget<'c, 'a>],
    risks: &Risks<'a>,
) -> Vec<RollbackTarget<'c, 'a>> {
    let ids = env.project.manifest.with_descendants(risks.iter().map(|(id, _)| *id));
    chosen
        .iter()
        .copied()
        .filter(|(table, _)| ids.contains(table.node.unique_id.as_str()))
        .collect()
}
