//! `rollback` and `abort`.

use serde::Serialize;

use super::history::{Event, Kind, Phase, Run, Spec};
use super::hold::{Hold, with_hold};
use super::job::in_the_way;
use super::recover::apply_staged;
use super::session::Session;
use super::site::{Outcome, Site};
use super::swap;
use super::table::Table;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::sql::Relation;

const ROLLED_BACK: &str = "_rolled_back";

/// What `rollback` or `abort` will do, or did.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Undo {
    Nothing { reason: String },
    Rollback { restores: String, keeps_as: String },
    Abort { run: i64, kind: Kind, drops: Vec<String> },
}

pub struct Undoing<'a> {
    session: Session<'a>,
    model: &'a Node,
    pub table: Relation,
    pub plan: Undo,
}

impl<'a> Undoing<'a> {
    pub fn rollback(site: &'a Site<'a>, model: &'a Node) -> Result<Self> {
        Undoing::new(site, model, plan_rollback)
    }

    pub fn abort(site: &'a Site<'a>, model: &'a Node) -> Result<Self> {
        Undoing::new(site, model, |_, table, _| Ok(plan_abort(table)))
    }

    fn new(
        site: &'a Site<'a>,
        model: &'a Node,
        plan: fn(&mut Session, &Table, &Node) -> Outcome<Undo>,
    ) -> Result<Self> {
        let mut session = Session::open(site)?;
        let table = Table::look(&mut session, &model.relation())?;
        Ok(Undoing { plan: plan(&mut session, &table, model)?, session, model, table: table.live })
    }

    pub fn run(self) -> Result<Undo> {
        let Undoing { session, model, table, plan } = self;
        with_hold(session, &table, |hold| match &plan {
            Undo::Nothing { .. } => Ok(()),
            Undo::Rollback { restores, .. } => roll_back(hold, model, restores),
            Undo::Abort { run, .. }
                if hold.table.history.unfinished().is_some_and(|found| found.number == *run) =>
            {
                discard(hold, model)
            }
            Undo::Abort { .. } => Ok(()),
        })?;
        Ok(plan)
    }
}

fn plan_rollback(session: &mut Session, table: &Table, model: &Node) -> Outcome<Undo> {
    let live = &table.live;
    let unfinished = table.history.unfinished();
    if let Some(run) = unfinished.filter(|run| swap::has_begun(table, run)) {
        let old = run.old.as_ref().map(|old| old.name.clone()).unwrap_or_default();
        if run.spec.kind == Kind::Rollback {
            return Ok(Undo::Rollback { restores: run.spec.incoming.clone(), keeps_as: old });
        }
    } else if let Some(run) = unfinished.filter(|run| run.spec.kind != Kind::Rollback) {
        return Err(in_the_way(&model.label(), live, run).into());
    }
    let has_swapped =
        |run: &&Run| run.has_swapped() || (!run.is_over() && swap::has_begun(table, run));
    let nothing = |reason: String| {
        Error::refused(reason).hint("`backstitch status` shows what the ledger knows")
    };
    let last = table.history.runs.iter().rfind(has_swapped);
    let last = last.ok_or_else(|| {
        nothing(format!("no swap has replaced {live}; an in-place repair keeps no old table"))
    })?;
    if last.spec.kind == Kind::Rollback {
        return Ok(Undo::Nothing { reason: format!("{live} is already rolled back") });
    }
    let old = last
        .old
        .as_ref()
        .ok_or_else(|| nothing(format!("{live} had no earlier table to go back to")))?;
    if !table.has(&old.name) {
        return Err(nothing(format!("the old table, {}, has been dropped", old.name)).into());
    }
    Ok(Undo::Rollback {
        restores: old.name.clone(),
        keeps_as: swap::old_name(session, table, ROLLED_BACK)?.0,
    })
}

fn roll_back(hold: &mut Hold, model: &Node, confirmed: &str) -> Outcome<()> {
    match plan_rollback(&mut hold.session, &hold.table, model)? {
        Undo::Rollback { restores, .. } if restores == confirmed => {}
        Undo::Nothing { .. } => return Ok(()),
        _ => {
            return Err(Error::refused("another run has swapped the table meanwhile")
                .hint("run this again")
                .into());
        }
    }
    let mut unfinished = hold.table.history.unfinished().cloned();
    if let Some(run) = unfinished.take_if(|run| swap::has_begun(&hold.table, run)) {
        swap::finish(hold)?;
        hold.record(&[Event::Finished])?;
        if run.spec.kind == Kind::Rollback {
            return Ok(());
        }
    }
    if unfinished.is_none() {
        let spec = Spec { incoming: confirmed.to_owned(), ..hold.site.spec(Kind::Rollback) };
        hold.record(&[Event::Started(spec)])?;
    }
    hold.table.look_around(&mut hold.session)?;
    hold.prepare_incoming()?;
    swap::swap(hold, ROLLED_BACK, |_| Ok(Vec::new()))?;
    hold.end_with(Event::Finished);
    Ok(())
}

fn plan_abort(table: &Table) -> Undo {
    match table.history.unfinished() {
        None => Undo::Nothing { reason: format!("{} has no unfinished run", table.live) },
        Some(run) => {
            Undo::Abort { run: run.number, kind: run.spec.kind, drops: made_by(table, run) }
        }
    }
}

/// The tables that `run` made and that are still there.
pub(super) fn made_by(table: &Table, run: &Run) -> Vec<String> {
    let names = match run.spec.kind {
        Kind::Rebuild | Kind::Edit => vec![&run.spec.incoming, &run.spec.stage],
        Kind::InPlace => vec![&run.spec.stage],
        Kind::Rollback => vec![],
    };
    names
        .into_iter()
        .filter(|name| run.phase != Phase::Swapped && table.has(name))
        .cloned()
        .collect()
}

/// Ends the unfinished run, with the live table whole. A swap that has gone through stands.
pub(super) fn discard(hold: &mut Hold, model: &Node) -> Outcome<()> {
    let run = hold.ledger.run()?;
    let can_be_undone = !hold.table.exists() && run.phase == Phase::Swapping;
    if swap::has_begun(&hold.table, &run) && !can_be_undone {
        swap::finish(hold)?;
        hold.record(&[Event::Finished])?;
    } else {
        swap::put_back(&mut hold.session, &hold.table, &run)?;
        if run.spec.kind == Kind::InPlace {
            apply_staged(hold, model)?;
        }
        // First, as a missing shadow would otherwise pass for one that was swapped in.
        if run.phase == Phase::Swapping {
            hold.record(&[Event::Unswapped])?;
        }
        for name in made_by(&hold.table, &run) {
            hold.session.drop_table(&hold.table.live.sibling(name))?;
        }
        hold.record(&[Event::Aborted])?;
    }
    hold.table.history = hold.ledger.history();
    hold.table.look_around(&mut hold.session)
}
