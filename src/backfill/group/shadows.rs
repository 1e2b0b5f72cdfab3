//! The checked shadows of one try: their tests, and the publish that makes them live together.

use super::prepared::Ready;
use super::request::BackfillRequest;
use super::views::{view_query, view_records};
use crate::backfill::checks::dbt_tests;
use crate::backfill::env::Safeguard;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::fill::scratch_views;
use crate::backfill::ledger::{Event, Phase, Run};
use crate::backfill::live::{DayCounts, LiveTable};
use crate::backfill::lock::TableLock;
use crate::backfill::model::{LaterRuns, StandIn, Strategy};
use crate::backfill::moment::Moments;
use crate::backfill::plan::Step;
use crate::backfill::publish::{self, PublishEntry};
use crate::backfill::report::{Cut, Summary, Totals};
use crate::backfill::session::Session;
use crate::error::Result;
use crate::project::Node;
use crate::window::Clock;

pub struct Shadows<'s, 'a> {
    request: &'s BackfillRequest<'a>,
    /// Each with its index among the locks. The leader is first.
    ready: Vec<(usize, Ready<'a>)>,
    stand_ins: Vec<StandIn>,
    clock: Clock,
    /// Of the selected views, once the tests have run.
    view_queries: Vec<String>,
}

impl<'s, 'a> Shadows<'s, 'a> {
    pub(super) fn new(
        request: &'s BackfillRequest<'a>,
        ready: Vec<(usize, Ready<'a>)>,
        stand_ins: Vec<StandIn>,
        clock: Clock,
    ) -> Self {
        Shadows { request, ready, stand_ins, clock, view_queries: Vec::new() }
    }

    /// Their indexes among the locks.
    pub fn indexes(&self) -> impl Iterator<Item = usize> {
        self.ready.iter().map(|(nth, _)| *nth)
    }

    /// The models of which this try has written chunks.
    pub fn with_new_chunks(&self) -> Vec<String> {
        let new = self.ready.iter().filter(|(_, ready)| ready.prepared.has_new_chunks);
        new.map(|(_, ready)| ready.plan.work.model.node.label()).collect()
    }

    /// Runs the dbt tests on all of them together, unless they have passed as they are.
    pub fn test(&mut self, session: &mut Session<'a>, locks: &[TableLock]) -> RunResult<()> {
        let (request, stand_ins) = (self.request, &self.stand_ins);
        let is_waiting = |nth: usize| locks[nth].run().is_ok_and(|run| run.phase == Phase::Waiting);
        if !self.indexes().all(is_waiting) {
            let reads_new_rows = |test: &&Node| {
                stand_ins.iter().any(|stand_in| test.depends_on.nodes.contains(&stand_in.id))
            };
            let tests: Vec<&Node> = request.tests.iter().copied().filter(reads_new_rows).collect();
            let renderer = request.renderers.at(self.clock);
            dbt_tests::run(session, &renderer, &tests, stand_ins, &request.options)?;
        }
        let queries = request.selected_views().map(|view| view_query(request, view, stand_ins));
        self.view_queries = queries.collect::<Result<_>>()?;
        scratch_views::drop_all(session, locks).map(drop)
    }

    /// Opens each shadow to its table's readers, and leaves it for `swap`.
    pub fn wait(&self, session: &mut Session, locks: &[TableLock]) -> RunResult<()> {
        for lock in self.indexes().map(|nth| &locks[nth]) {
            if lock.table.exists() {
                let shadow = lock.live().sibling(lock.run()?.spec.shadow);
                session.engine.share_grants(session, lock.live(), &shadow)?;
            }
            lock.ledger.record(session, &[Event::Waiting])?;
        }
        Ok(())
    }

    /// Fills in what each table has, and will have. `summaries` are in the order of the locks.
    pub fn count(&self, locks: &[TableLock], summaries: &mut [Summary]) -> RunResult<()> {
        for (nth, ready) in &self.ready {
            sum_up(&mut summaries[*nth], ready, &locks[*nth].run()?, &ready.prepared.after);
        }
        Ok(())
    }

    /// Fails, with a remedy, if a live table has been written since its shadow's moment.
    /// With `tries_are_spent` it goes ahead, if the next `dbt run` makes up for that.
    pub fn publish(
        &self,
        session: &mut Session<'a>,
        locks: &mut [TableLock],
        tries_are_spent: bool,
        summaries: &mut [Summary],
    ) -> RunResult<()> {
        self.ready
            .iter()
            .try_for_each(|(_, ready)| ready.plan.work.require_same_day(session.env))?;
        let quick = self.quick_swap(locks)?.filter(|_| !tries_are_spent);
        session.batched(
            |session| drop(quick.map(|ready| rehearse_last_look(session, ready))),
            |session| self.look_and_publish(session, locks, tries_are_spent, summaries),
        )
    }

    /// The one table, if nothing slow comes between the first question of its publish and the last look.
    fn quick_swap(&self, locks: &[TableLock]) -> RunResult<Option<&Ready<'a>>> {
        const QUICKLY_COUNTED: u64 = 1_000_000;
        let ([(_, ready)], [lock]) = (&self.ready[..], locks) else { return Ok(None) };
        let is_quick = self.view_queries.is_empty()
            && ready.plan.work.hooks.after.is_empty()
            && lock.run()?.shadow.rows <= QUICKLY_COUNTED;
        Ok(is_quick.then_some(ready))
    }

    fn look_and_publish(
        &self,
        session: &mut Session<'a>,
        locks: &mut [TableLock],
        tries_are_spent: bool,
        summaries: &mut [Summary],
    ) -> RunResult<()> {
        TableLock::refresh_all(locks, session)?;
        let views = view_records(session, self.request, self.view_queries.clone())?;
        let (mut tables, no_backup) = (Vec::new(), Default::default());
        for (nth, ready) in &self.ready {
            let (lock, work) = (&locks[*nth], &ready.plan.work);
            let may_be_written =
                tries_are_spent && self.catches_up(session, ready, &lock.run()?)?;
            let hooks = work.on_the_clock(session, &lock.run()?, &work.hooks.after)?;
            tables.push((LastLook { lock, ready, may_be_written }, hooks));
        }
        let may_have_asked = locks.iter().flat_map(TableLock::run).any(|run| run.has_waited);
        let is_counted = locks.len() == 1 && self.request.tests.is_empty() && !may_have_asked;
        let entries: Vec<PublishEntry> = tables
            .iter()
            .map(|(look, hooks)| {
                let backup =
                    look.ready.plan.steps.iter().find_map(Step::backup).unwrap_or(&no_backup);
                PublishEntry { lock: look.lock, backup, hooks, is_counted }
            })
            .collect();

        publish::publish_after_a_look(session, &entries, &views, |session, at| {
            tables[at].0.take(session)
        })?;
        // The tables are live, so Ctrl-C no longer stops anything.
        session.uninterrupted(|session| {
            for (nth, ready) in &self.ready {
                let (run, work) = (locks[*nth].run()?, &ready.plan.work);
                // A merge also deletes live rows outside the range, which the shadow's counts do not show.
                if run.replaces_rows() && work.strategy != Strategy::Append {
                    let only = ready.prepared.live.only.clone();
                    let after =
                        LiveTable::count(session, locks[*nth].live(), work.time.as_ref(), only)?;
                    sum_up(&mut summaries[*nth], ready, &run, &after.counts);
                }
            }
            publish::end(session, &entries.iter().map(|entry| entry.lock).collect::<Vec<_>>())
        })
    }

    /// Whether the next `dbt run` would bring the shadow up to date from its moment.
    fn catches_up(&self, session: &mut Session, ready: &Ready, run: &Run) -> RunResult<bool> {
        let work = &ready.plan.work;
        if !session.env.applies(Safeguard::CatchingUp) {
            return Ok(true);
        }
        Ok(run.is_unbounded()
            && work.rewrite.is_none()
            && work.hooks.keeps_state.is_none()
            && LaterRuns::of(&work.model).catch_up(
                session,
                &self.request.renderers,
                &work.model,
            )?)
    }
}

/// Whether a live table is as it was before its shadow's moment. A publish must not undo the daily job's work.
struct LastLook<'l, 'a> {
    lock: &'l TableLock,
    ready: &'l Ready<'a>,
    may_be_written: bool,
}

impl LastLook<'_, '_> {
    fn take(&self, session: &mut Session) -> RunResult<LiveTable> {
        let (table, work, before) =
            (self.lock.live(), &self.ready.plan.work, &self.ready.prepared.live);
        let now = before.again(session, table, work.time.as_ref())?;
        let mut is_written = now.columns != before.columns || now.watched != before.watched;
        // Of the days that were not watched, only a row that has moved there from the range matters.
        let has_same_version = now.version.is_some() && now.version == before.version;
        if let Some(joining) =
            work.joining.as_ref().filter(|_| !is_written && now.only.is_some() && !has_same_version)
        {
            is_written = !joining.came_from(session, (work.cut(), &self.lock.run()?))?.is_empty();
        }
        let cause = format!("{table} has been written to during the run");
        match (is_written && session.env.applies(Safeguard::LastLook), work.moments) {
            (false, _) => Ok(now),
            _ if self.may_be_written => {
                session.env.info(&format!(
                    "{cause}; it is published as it is, and the next `dbt run` catches up"
                ));
                Ok(now)
            }
            (true, Moments::EachWindow) if work.joining.is_none() => Err(RunError::replan(cause)),
            (true, _) => Err(RunError::new_moment(cause)),
        }
    }
}

fn rehearse_last_look(session: &mut Session, Ready { plan, prepared }: &Ready) -> RunResult<()> {
    let (engine, live, shadow) = (session.engine, &plan.table.live, &plan.work.model.shadow);
    engine.relations(session, live)?;
    if prepared.live.version.is_some() {
        engine.version(session, live)?;
        engine.version(session, shadow)?;
    }
    session.count(shadow, "true").map(drop)
}

/// A repair's summary counts only the days that it repairs.
fn sum_up(summary: &mut Summary, Ready { plan, prepared }: &Ready, run: &Run, after: &DayCounts) {
    let own = |counts: &DayCounts| {
        if run.replaces_rows() { counts.within(&run.times()) } else { counts.clone() }
    };
    let (before, after) = (own(&prepared.live.counts), own(after));
    summary.cut = Some(Cut::of(&plan.work.choice));
    (summary.before, summary.after) =
        (plan.table.exists().then(|| Totals::of(&before)), Some(Totals::of(&after)));
    summary.emptied = before.emptied_in(&after);
}
