//! Looks at the warehouse and the model, and gathers the facts that `decide` needs. It sends no write.

mod cut;
mod hidden_rows;
mod live;
mod model;
mod moment;
mod refusals;
mod rewrite;
mod wanted;

pub use self::refusals::require_swappable;
use super::work::Work;

pub use self::hidden_rows::require_visible;
use super::chunking::Chunking;
use super::columns::Treatment;
use super::decide::{Decision, Facts, decide};
use super::extent::Keep;
use super::old_tables::BackupNames;
use super::options::{Options, Outside};
use super::remarks::{self, Remarks};
use super::resume::{self};
use super::scope::Parent;
use super::{Step, old_tables};
use crate::backfill::env::Safeguard;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{
    Days, Group, Job, KeptTable, Method, OutsideRows, Run, RunKind, Spec, Table,
};
use crate::backfill::model::{
    HeaderEffect, HookScope, Hooks, Model, Proof, Renderers, StandIn, Strategy, fingerprint,
};
use crate::backfill::moment::Moments;
use crate::backfill::session::Session;
use crate::error::Result;
use crate::project::Node;
use crate::sql::Relation;
use crate::window::{Clock, Moment, Span};

/// What one table's plan takes from the command and from the rest of its group.
#[derive(Clone)]
pub struct PlanContext<'c, 'a> {
    pub renderers: &'c Renderers<'a>,
    pub options: &'c Options,
    /// What `run_started_at` is in this try.
    pub clock: Clock,
    /// The arguments that resume the command.
    pub words: &'c [String],
    pub group: Option<Group>,
    pub parents: Vec<Parent>,
    /// It was selected as a child of a view, so the range is that view's.
    pub follows_views: bool,
    pub stand_ins: Vec<StandIn>,
    /// The views of the run, children first.
    pub views: &'c [&'a Node],
    /// Those that get new SQL.
    pub replaced_views: &'c [Relation],
    pub hooks: HookScope<'c, 'a>,
    pub tests: Vec<String>,
    /// This table's share of `--threads`.
    pub threads: usize,
    pub retry: Retry,
    pub treatment: Treatment,
}

/// What an earlier try in this same command has shown.
#[derive(Debug, Clone, Default)]
pub struct Retry {
    pub restart: bool,
    pub own_window_failed: bool,
    pub failed_methods: Vec<Method>,
    /// Why it must be one query.
    pub one_query: Option<String>,
    /// Even a finished shadow takes a new moment.
    pub new_moment: bool,
}

pub struct TablePlan<'a> {
    pub table: Table,
    /// As it will be when the fill begins.
    pub run: Run,
    pub steps: Vec<Step>,
    pub remarks: Remarks,
    pub work: Work<'a>,
}

/// The range that one table of a run is asked for.
struct Wanted {
    kind: RunKind,
    from: Option<Moment>,
    until: Option<Moment>,
    only: Option<Vec<Span>>,
    has_undated_rows: bool,
    outside: Option<Outside>,
}

impl<'a> TablePlan<'a> {
    /// None if there is nothing to do: `--missing` finds no hole, or the parents' changes do not reach the table.
    pub fn make(
        session: &mut Session<'a>,
        table: &Table,
        node: &'a Node,
        context: &PlanContext<'_, 'a>,
    ) -> RunResult<Option<Self>> {
        TablePlan::after(None, session, table, node, context)
    }

    /// Plans the same table for other inputs. The live table is not read again, since the last look
    /// before the publish finds any write to it.
    pub fn again(
        &self,
        session: &mut Session<'a>,
        table: &Table,
        context: &PlanContext<'_, 'a>,
    ) -> RunResult<Option<Self>> {
        TablePlan::after(Some(self), session, table, self.work.model.node, context)
    }

    fn after(
        earlier: Option<&Self>,
        session: &mut Session<'a>,
        table: &Table,
        node: &'a Node,
        context: &PlanContext<'_, 'a>,
    ) -> RunResult<Option<Self>> {
        let is_idle = match &context.treatment {
            Treatment::Spared(_) => true,
            Treatment::Edit(edit) => (edit.is_applied)(table, &edit.fingerprint)?,
            _ => false,
        };
        if is_idle {
            return Ok(None);
        }
        let resumed = resumable(session, table, node, context)?;
        let observer = Observer { table, node, context, resumed, earlier };
        let reason = match observer.plan(session)? {
            Ok(plan) => return Ok(plan),
            Err(reason) => reason,
        };
        let plan = Observer { resumed: None, ..observer }.plan(session)?.ok().flatten();
        Ok(plan.map(|mut plan| {
            plan.remarks.notes.insert(0, format!("The unfinished run starts over, as {reason}"));
            plan
        }))
    }

    /// The renders that dbt must confirm before the model is planned.
    pub fn to_verify(
        session: &Session,
        table: &Table,
        node: &'a Node,
        context: &PlanContext<'_, 'a>,
    ) -> Result<Vec<(&'a Node, crate::render::Request)>> {
        let observer = Observer { table, node, context, resumed: None, earlier: None };
        let setting = observer.setting(session, &observer.new_spec(session, table))?;
        Ok(Model::new(context.renderers, node, setting.clone())?.to_verify(setting.days))
    }

    /// Whether it reads its inputs, and is not just the rest of a finished shadow's run.
    pub fn takes_a_moment(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Fill { .. }))
    }

    /// What children must know of this table.
    pub fn as_parent(&self, run: Run) -> Parent {
        let stays =
            |side| self.work.reach.as_ref().is_some_and(|reach| reach.keeps(side) == Keep::Kept);
        let is_bounded =
            OutsideRows::BOTH.into_iter().all(|side| stays(side) && run.is_closed(side));
        // A merge also takes rows out of other days.
        let is_bounded = is_bounded && !run.spans().contains(&Span::UNDATED);
        let changed = (is_bounded && self.work.strategy == Strategy::Append).then(|| run.spans());
        Parent {
            id: self.work.model.node.unique_id.clone(),
            live: self.table.live.clone(),
            run,
            changed,
        }
    }
}

/// The unfinished run, if this command may go on with it.
fn resumable<'t>(
    session: &Session,
    table: &'t Table,
    node: &Node,
    context: &PlanContext,
) -> Result<Option<&'t Run>> {
    let Some(run) = table.history.unfinished().filter(|_| !context.retry.restart) else {
        return Ok(None);
    };
    let (env, label) = (session.env, node.label());
    if !context.treatment.can_take_over(run) {
        return Err(resume::in_the_way(env, &label, &table.live, run));
    }
    let id = |group: &Option<Group>| group.as_ref().map(|group| group.id.clone());
    if run.has_work() && id(&run.spec.group) != id(&context.group) {
        return Err(resume::differs(env, &label, &table.live, run, "selection of models"));
    }
    Ok(Some(run).filter(|run| run.has_work()))
}

#[derive(Clone, Copy)]
struct Observer<'o, 'a> {
    table: &'o Table,
    node: &'a Node,
    context: &'o PlanContext<'o, 'a>,
    resumed: Option<&'o Run>,
    /// A plan of this same table, for other inputs.
    earlier: Option<&'o TablePlan<'a>>,
}

impl<'a> Observer<'_, 'a> {
    /// The inner error is the reason why the unfinished run must start over.
    fn plan(&self, session: &mut Session<'a>) -> RunResult<Result<Option<TablePlan<'a>>, String>> {
        let Observer { table, context, .. } = *self;
        table.require_no_view()?;
        if self.earlier.is_none() {
            require_visible(session, table)?;
        }
        let goes_on = self.resumed.filter(|run| !run.needs_a_successor);
        let discarded = table.history.unfinished().filter(|_| goes_on.is_none());
        let cleared = table.without(&discarded.map(|run| table.made_by(run)).unwrap_or_default());
        let spec = goes_on.map_or_else(|| self.new_spec(session, &cleared), |run| run.spec.clone());

        session.expect(|session| drop(self.rehearse_live(session)));
        let mut work = self.look_at_model(session, &spec)?;
        let Some(wanted) = self.wanted(session, &work)? else { return Ok(Ok(None)) };
        if let Some(run) = self.resumed
            && let Some(reason) = self.require_same_job(session, &work, &wanted, run)?
        {
            return Ok(Err(reason));
        }
        work.asks_for_undated_rows = wanted.has_undated_rows;
        self.settle(session, &mut work, &wanted, goes_on)?;
        if goes_on
            .is_some_and(|run| run.spec.job.as_ref().is_some_and(|job| !is_cut_alike(job, &work)))
        {
            return Ok(Err("the model is now cut by another method".into()));
        }
        let later_runs = self.settle_moments(session, &mut work)?;
        let chunking = self.chunking(&work)?;
        let mut run = match goes_on {
            Some(run) => run.clone(),
            None => {
                let spec = self.complete_spec(spec, &work, &wanted, chunking);
                if work.rewrite.is_none() {
                    work.fingerprint = fingerprint(&work.model, &spec, Some(session))?;
                }
                Run::new(table.history.next_number(), spec)
            }
        };
        if work.rewrite.is_none() {
            work.hooks =
                Hooks::of(session, &work.model, &work.query, &context.hooks, table.exists())?;
        }
        self.require_possible(session, &work, &run)?;
        work.joining = self.joining(session, &work, &run, later_runs)?;
        let mut notes = Vec::new();
        if goes_on.is_none() {
            notes.extend(self.join_waiting_days(session, &work, &mut run)?);
        }
        self.look_at_range(session, &mut work, &run)?;

        let alike = self.earlier.filter(|earlier| earlier.run.spec.kind == run.spec.kind);
        let backup = match alike.and_then(|earlier| earlier.steps.iter().find_map(Step::backup)) {
            Some(backup) => backup.clone(),
            None => old_tables::backup_names(session, &cleared, &run)?,
        };
        let (window, discards) = (run.extent().window, discarded.map(|run| run.number));
        let facts = self.facts(session, &work, run, (chunking, backup))?;
        let Decision { run, steps, remarks } =
            decide(&Facts { is_resumed: goes_on.is_some(), discards, ..facts })?;
        if run.extent().window != window {
            self.query_again(session, &mut work, run.extent().window, goes_on)?;
        }
        // A shadow that keeps its moment is published with the hooks of that moment.
        if !work.hooks.after.is_empty()
            && work.rewrite.is_none()
            && !steps.iter().any(|step| matches!(step, Step::Fill { .. }))
        {
            let then = work.model.at(context.renderers, run.moment_clock());
            let after =
                Hooks::of(session, &then, &work.query, &context.hooks, table.exists())?.after;
            drop(then);
            work.hooks.after = after;
        }
        notes.extend(remarks);
        notes.extend(self.copy_note(session, &work, &steps, &run)?);
        let mut remarks = remarks::of(&work, &run, context.options);
        remarks.notes.splice(..0, notes);
        Ok(Ok(Some(TablePlan { table: table.clone(), run, steps, remarks, work })))
    }

    /// Asks what the plan will ask about the live table, and about the old one that must make room.
    fn rehearse_live(&self, session: &mut Session) -> RunResult<()> {
        let (engine, table) = (session.engine, self.table);
        if table.exists() {
            engine.version(session, &table.live)?;
            session.columns(&table.live)?;
        }
        let is_in_the_way = |kept: &KeptTable| kept.old.name.ends_with("_replaced");
        let kept = table.kept_tables().into_iter().find(is_in_the_way);
        if let Some(kept) = kept.filter(|_| !self.context.options.is_repair()) {
            let old = table.live.sibling(&kept.old.name);
            engine.is_needed(session, &old)?;
            session.count(&old, "true")?;
        }
        Ok(())
    }

    /// As for a new run that gives up no other.
    fn facts<'f>(
        &'f self,
        session: &mut Session<'a>,
        work: &'f Work<'a>,
        run: Run,
        (chunking, backup): (Chunking, BackupNames),
    ) -> RunResult<Facts<'f>> {
        let (context, has_one_moment) = (self.context, work.moments == Moments::One);
        let revision = |parent: &Parent| (parent.id.clone(), parent.run.revision());
        let has_unrepeatable_header = work.query.header_effect() == HeaderEffect::Unrepeatable;
        Ok(Facts {
            table: &self.table.live,
            live: &work.live,
            is_resumed: false,
            discards: None,
            reach: work.reach.as_ref(),
            can_extend: run.is_cut_by_time() && self.can_extend(work),
            moments: work.moments,
            follows_the_group: context.retry.new_moment,
            is_in_order: work.is_in_order(),
            redoes_all_chunks: work.redoes_all_chunks(),
            chunks_do_not_mix: has_unrepeatable_header
                .then_some("its sql_header would not give again what the earlier chunks read"),
            parents: context.parents.iter().map(revision).collect(),
            changed_by_parents: match has_one_moment || run.shadow.chunks == 0 {
                true => Some(Vec::new()),
                false => self.changed_by_parents(session, work, &run)?,
            },
            chunking,
            threads: self.threads(session, work),
            is_probed: work.choice.proof == Proof::Checked,
            hooks: &work.hooks,
            hooks_spoil_chunks: (has_one_moment || !work.hooks.can_repeat())
                && session.env.applies(Safeguard::Hooks),
            max_shrink: context.options.max_shrink,
            tests: context.tests.clone(),
            no_swap: context.options.no_swap,
            backup,
            run,
        })
    }

    fn new_spec(&self, session: &Session, cleared: &Table) -> Spec {
        let env = session.env;
        // A resumed run counts its windows from the time at which it first started.
        let clock = self.resumed.map_or(self.context.clock, |run| run.spec.clock());
        let is_edit = matches!(self.context.treatment, Treatment::Edit(_));
        let suffix = if is_edit { "_replace" } else { "_refresh" };
        Spec {
            started: clock.started,
            pinned_day: clock.pinned,
            shadow: cleared.free_name(env.project, suffix),
            stage: cleared.free_name(env.project, &format!("{suffix}_chunk")),
            ..Spec::new(env, RunKind::Rebuild)
        }
    }

    fn complete_spec(&self, spec: Spec, work: &Work, wanted: &Wanted, chunking: Chunking) -> Spec {
        let days = work.reach.as_ref().zip(work.time.as_ref()).map(|(reach, time)| Days {
            range: reach.range,
            asked_until: wanted.until,
            unit: chunking.unit(),
            zone: time.zone.name().into(),
            time_column: time.name.clone(),
        });
        let mut extent = work.reach.as_ref().map(|reach| reach.extent.clone()).unwrap_or_default();
        if days.is_none() {
            extent.window = self.window_with_no_time(work, wanted);
        }
        if let Some(predecessor) = self.resumed {
            extent.skips = predecessor.extent().skips;
        }
        extent.joined.extend(wanted.has_undated_rows.then_some(Span::UNDATED));
        let job = Job {
            method: work.choice.method,
            by_own_window: work.choice.by_own_window(),
            key: [work.choice.key(), work.strategy.key().to_vec()].concat(),
            time_type: work.time.as_ref().map(|time| time.kind),
            asked_from: self.asked_from(work, wanted),
            extent,
            code: crate::review::code_stamp(work.model.env.project, self.node),
            columns: work.rewrite.as_ref().map(|rewrite| rewrite.columns.clone()),
        };
        let (flags, group) = (self.context.words.to_vec(), self.context.group.clone());
        Spec { kind: wanted.kind, days, flags, job: Some(job), group, ..spec }
    }
}

fn is_cut_alike(job: &Job, work: &Work) -> bool {
    let key = [work.choice.key(), work.strategy.key().to_vec()].concat();
    // Slices and proved chunks of time hold the same rows.
    (job.method == Method::Key, job.by_own_window, &job.key)
        == (work.choice.method == Method::Key, work.choice.by_own_window(), &key)
}
