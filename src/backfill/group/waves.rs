//! Prepares the shadows of a run, parents first, each reading the new rows of those before it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::pool::Pool;
use super::prepared::{Failure, Prepared, Ready};
use super::request::BackfillRequest;
use super::shadows::Shadows;
use super::tries::Tries;
use crate::backfill::error::{Remedy, RunError, RunResult};
use crate::backfill::fill::scratch_views;
use crate::backfill::lock::TableLock;
use crate::backfill::model::{Form, HookChoice, MethodConstraints, StandIn};
use crate::backfill::moment::{MomentContext, Moments, SharedClock};
use crate::backfill::plan::{PlanContext, Remarks, Role, TablePlan};
use crate::backfill::publish::replace_rows::Replacement;
use crate::backfill::session::Session;
use crate::error::Error;
use crate::render::Request;
use crate::sync::lock;
use crate::warehouse::Fault;

/// Carries out the plan of one table, up to its tests.
pub type Prepare<'a> = fn(
    &mut Session<'a>,
    &mut TableLock,
    &TablePlan<'a>,
    MomentContext<'_, 'a>,
) -> RunResult<Prepared>;

/// One try at all the shadows.
pub struct Waves<'p, 'a> {
    request: &'p BackfillRequest<'a>,
    leader: usize,
    tries: &'p Tries,
    /// The plans that were shown. One that still fits is used as it is.
    shown: Mutex<BTreeMap<usize, TablePlan<'a>>>,
    /// What the user has been told of each table.
    told: &'p Mutex<BTreeMap<usize, Remarks>>,
    prepare: Prepare<'a>,
    clock: SharedClock,
    has_unfilled_table: bool,
    /// By their indexes in the graph.
    ready: BTreeMap<usize, Ready<'a>>,
    stand_ins: BTreeMap<usize, StandIn>,
}

impl<'p, 'a> Waves<'p, 'a> {
    pub fn new(
        (request, leader): (&'p BackfillRequest<'a>, usize),
        tries: &'p Tries,
        (shown, told): (BTreeMap<usize, TablePlan<'a>>, &'p Mutex<BTreeMap<usize, Remarks>>),
        prepare: Prepare<'a>,
    ) -> Self {
        let (clock, ready, stand_ins) = Default::default();
        let shown = Mutex::new(shown);
        Waves {
            request,
            leader,
            tries,
            shown,
            told,
            prepare,
            clock,
            has_unfilled_table: false,
            ready,
            stand_ins,
        }
    }

    /// `locks` are those of the request's tables, in its order.
    pub fn run(
        mut self,
        session: &mut Session<'a>,
        locks: &mut [TableLock],
    ) -> Result<Shadows<'p, 'a>, Failure> {
        let (request, leader) = (self.request, self.leader);
        self.has_unfilled_table = request.has_unfilled_table(locks.iter().map(|lock| &lock.table));
        let pool = Pool::new(request.graph.is_one_table());
        for wave in &request.waves {
            for &at in wave {
                let table = self.lock_of(locks, at).map(|lock| &lock.table);
                let followed =
                    request.follow_columns(session, (at, table), Some((&self.read_by(at), leader)));
                followed.map_err(|failure| (Some(at), failure))?;
            }
            // The leader runs `on-run-start`, which may fill what the others read.
            let goes_first =
                |at: &usize| *at == leader && request.options.hooks == Some(HookChoice::Run);
            let (first, rest): (Vec<usize>, Vec<usize>) =
                wave.iter().copied().partition(goes_first);
            for part in [first, rest].iter().filter(|part| !part.is_empty()) {
                let ready = self.tables((session, &pool), locks, part)?;
                self.ready.extend(ready);
            }
            for &at in wave {
                let stand_in =
                    self.stand_in(session, locks, at).map_err(|failure| (Some(at), failure))?;
                self.stand_ins.extend(stand_in.map(|stand_in| (at, stand_in)));
            }
        }
        if !self.ready.is_empty() && !self.ready.contains_key(&leader) {
            let error =
                Error::refused("the days that are missing have changed since the plan was shown");
            return Err((None, error.retryable().into()));
        }
        let by_lock = request.tables.iter().enumerate();
        let mut ready: Vec<(usize, Ready)> =
            by_lock.filter_map(|(nth, at)| Some((nth, self.ready.remove(at)?))).collect();
        ready.sort_by_key(|(nth, _)| request.tables[*nth] != leader);
        Ok(Shadows::new(request, ready, self.stand_ins.into_values().collect(), self.tries.clock))
    }

    fn tables(
        &self,
        (session, pool): (&mut Session<'a>, &Pool<'a>),
        locks: &mut [TableLock],
        wave: &[usize],
    ) -> Result<Vec<(usize, Ready<'a>)>, Failure> {
        let (request, mut jobs) = (self.request, Vec::new());
        let contexts: RunResult<Vec<_>> = request
            .tables
            .iter()
            .zip(locks.iter())
            .map(|(at, own)| wave.contains(at).then(|| self.context(locks, *at, own)).transpose())
            .collect();
        for ((at, own), context) in request
            .tables
            .iter()
            .zip(locks.iter_mut())
            .zip(contexts.map_err(|failure| (None, failure))?)
        {
            jobs.extend(context.map(|context| (*at, own, context)));
        }
        let indexes: Vec<usize> = jobs.iter().map(|(at, ..)| *at).collect();
        let results = pool.run(session, (jobs, request.side_by_side(wave)), |session, job| {
            let (at, own, context) = job;
            if !request.graph.is_one_table() {
                own.admit(session)?;
            }
            self.table(session, at, own, &context)
        });
        let mut results: Vec<_> = indexes.into_iter().zip(results).collect();
        let urgency = |failure: &RunError| (!failure.is_interruption(), !failure.is(Fault::Lost));
        results.sort_by_key(|(at, result)| (result.as_ref().err().map(urgency), *at));
        let found = results.into_iter().map(|(at, result)| {
            result.map(|ready| Some((at, ready?))).map_err(|failure| (Some(at), failure))
        });
        found.filter_map(Result::transpose).collect()
    }

    fn context(
        &self,
        locks: &[TableLock],
        at: usize,
        own: &TableLock,
    ) -> RunResult<PlanContext<'_, 'a>> {
        let member = self.request.member(at);
        let parents = member
            .parents
            .iter()
            .filter_map(|parent| Some((self.ready.get(parent)?, self.lock_of(locks, *parent)?)));
        let parents = parents
            .map(|(ready, lock)| Ok(ready.plan.as_parent(lock.run()?)))
            .collect::<RunResult<_>>()?;
        let retry = self.tries.of(at, own, self.has_unfilled_table);
        Ok(self.request.context(
            (at, self.leader),
            parents,
            self.read_by(at),
            (retry, self.tries.clock),
        ))
    }

    fn lock_of<'l>(&self, locks: &'l [TableLock], at: usize) -> Option<&'l TableLock> {
        locks.get(self.request.tables.iter().position(|table| *table == at)?)
    }

    /// The stand-ins for what the member at `at` is built from.
    fn read_by(&self, at: usize) -> Vec<StandIn> {
        let member = self.request.member(at);
        let mut inputs = member.parents.clone();
        inputs.extend(&member.reads);
        inputs.iter().filter_map(|input| self.stand_ins.get(input)).cloned().collect()
    }

    fn table(
        &self,
        session: &mut Session<'a>,
        at: usize,
        own: &mut TableLock,
        context: &PlanContext<'_, 'a>,
    ) -> RunResult<Option<Ready<'a>>> {
        let node = self.request.member(at).node;
        let shown = lock(&self.shown).remove(&at);
        let plan = match shown.filter(|plan| own.table.unchanged_since(&plan.table)) {
            Some(plan) if context.stand_ins.is_empty() => Some(plan),
            Some(plan) => plan.again(session, &own.table, context)?,
            None => TablePlan::make(session, &own.table, node, context)?,
        };
        let Some(plan) = plan else { return Ok(None) };
        // As under dbt, a child's moment follows its parents' at once.
        let keeps_its_moment =
            |ready: &Ready| ready.plan.work.moments == Moments::One && !ready.plan.takes_a_moment();
        let mut parents =
            self.request.member(at).parents.iter().filter_map(|parent| self.ready.get(parent));
        if plan.takes_a_moment() && parents.any(keeps_its_moment) {
            return Err(RunError::new_moment(format!(
                "{} needs a new moment, and so do its parents",
                node.name
            )));
        }
        self.tell(at, &plan);
        let hooks = &plan.work.hooks;
        let moment_context = MomentContext {
            renderers: &self.request.renderers,
            clock: &self.clock,
            shares_the_clock: !self.request.graph.is_one_table()
                || !hooks.after.is_empty()
                || !hooks.to_run.is_empty(),
            copies: self.tries.copies(at),
        };
        let is_pinned = context
            .options
            .method
            .or(MethodConstraints::pinned_method(&plan.work.model)?)
            .is_some()
            || context.options.no_probe;
        let has_other_cut = plan.work.choice.by_own_window()
            && plan.work.model.form == Form::Windowed
            && !is_pinned;
        let prepared =
            (self.prepare)(session, own, &plan, moment_context).map_err(|failure| match failure
                .remedy
            {
                Some(Remedy::OtherCut) if !has_other_cut => RunError { remedy: None, ..failure },
                _ => failure,
            })?;
        Ok(Some(Ready { plan, prepared }))
    }

    /// Prints the plan's remarks that the user has not seen yet.
    fn tell(&self, at: usize, plan: &TablePlan) {
        let (env, name) = (self.request.env, plan.work.model.node.label());
        let mut told = lock(self.told);
        let told = told.entry(at).or_default();
        for note in plan.remarks.notes.iter().filter(|note| !told.notes.contains(note)) {
            env.info(&format!("{name}: {note}"));
        }
        plan.remarks
            .warnings
            .iter()
            .filter(|warning| !told.warnings.contains(warning))
            .for_each(|warning| env.warn(warning));
        *told = plan.remarks.clone();
    }

    /// What children and tests read in place of the member at `at`. None if it will be as it is.
    fn stand_in(
        &self,
        session: &mut Session<'a>,
        locks: &[TableLock],
        at: usize,
    ) -> RunResult<Option<StandIn>> {
        let (request, member) = (self.request, self.request.member(at));
        let (id, live) = (member.node.unique_id.clone(), member.node.relation());
        let query = match (member.role, self.ready.get(&at).zip(self.lock_of(locks, at))) {
            (Role::Table, None) => return Ok(None),
            (Role::Table, Some((ready, lock))) => {
                let (run, shadow) = (lock.run()?, ready.plan.work.model.shadow.clone());
                let is_read = request.has_tests(member.node)
                    || request.graph.members.iter().any(|other| other.reads.contains(&at));
                match (run.replaces_rows(), is_read) {
                    (false, _) => return Ok(Some(StandIn { id, live, shadow })),
                    (true, false) => return Ok(None),
                    (true, true) => {
                        Replacement::of(session, lock.live(), &shadow, &run)?.result(session)
                    }
                }
            }
            (role, _) => {
                let inputs = self.read_by(at);
                if inputs.is_empty() && role == Role::ViewBetween {
                    return Ok(None);
                }
                let parents =
                    inputs.iter().map(|input| (input.id.clone(), input.shadow.clone())).collect();
                let rendered = request
                    .renderers
                    .at(self.tries.clock)
                    .render(member.node, &Request { parents, ..Request::default() })?;
                StandIn::require_replaceable(&inputs, member.node, &rendered.sql)?;
                StandIn::apply(request.env, &inputs, rendered.sql)
            }
        };
        // It is recorded for each table that it depends on, so that aborting any of them drops it first.
        let rests_on = |index: usize| {
            index == at || member.parents.contains(&index) || index == request.tables[0]
        };
        let keepers: Vec<&TableLock> = request
            .tables
            .iter()
            .zip(locks)
            .filter(|(index, _)| rests_on(**index))
            .map(|(_, lock)| lock)
            .collect();
        let shadow = scratch_views::make(session, &keepers, &live, &query)?;
        Ok(Some(StandIn { id, live, shadow }))
    }
}
