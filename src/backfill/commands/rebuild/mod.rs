//! `backfill` and `swap` from end to end: a plan to show, and then the run.

mod draft;
mod estimate;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use self::draft::{Draft, Drafts, previews};
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::group::{BackfillRequest, Tries};
use crate::backfill::ledger::{Phase, Run, RunKind, Schemas, Table};
use crate::backfill::lock::with_locks;
use crate::backfill::model::rehearse_names;
use crate::backfill::plan::columns::Treatment;
use crate::backfill::plan::{Options, Step, last_days, resume};
use crate::backfill::publish;
use crate::backfill::report::{Estimate, Outline, Preview, Report, Summary};
use crate::backfill::run::Running;
use crate::backfill::selected::Selected;
use crate::backfill::session::{QueryCache, Session};
use crate::error::{Error, Result};
use crate::project::Node;
use crate::sql::Relation;

pub struct Backfill<'a> {
    session: Session<'a>,
    request: BackfillRequest<'a>,
    start: DraftResult<'a>,
}

enum DraftResult<'a> {
    Drafted(Drafts<'a>),
    /// A publish of these tables has begun, and nothing can be planned before it is finished.
    Finishing {
        tables: Vec<Table>,
        is_all: bool,
    },
}

impl<'a> Backfill<'a> {
    /// Sends no write.
    pub fn plan(env: &'a Env<'a>, selected: &Selected<'a>, options: Options) -> Result<Self> {
        Backfill::plan_with(env, selected, options, Treatment::AsAsked)
    }

    /// As `plan`, with one `treatment` for all tables.
    pub(super) fn plan_with(
        env: &'a Env<'a>,
        selected: &Selected<'a>,
        options: Options,
        treatment: Treatment,
    ) -> Result<Self> {
        let mut session = Session::open(env)?;
        if options.max_bytes.is_some() && !session.engine.tells_bytes_read() {
            let engine = session.engine.name();
            return Err(Error::failed(format!(
                "--max-bytes needs BigQuery or Snowflake, and this target is {engine}"
            )));
        }
        let limit = options.max_bytes.clone().map(|limit| env.scan_limit.get_or_init(|| limit));
        let options = last_days::resolve(&mut session, selected, options)?;
        let mut request = BackfillRequest::new(&session, selected, options)?;
        request.treatment = treatment;
        let start = DraftResult::find(&mut session, &request)
            .map_err(|failure| prefer_limit_error(env, failure.into()))?;
        if let (Some(limit), DraftResult::Drafted(drafts)) = (limit, &start) {
            let mut all = 0_u64;
            for plan in drafts.each().filter_map(|(_, draft)| draft.plan()) {
                all = all.saturating_add(estimate::bytes_read(&mut session, plan)?.unwrap_or(0));
            }
            limit.require_room(all)?;
        }
        Ok(Backfill { session, request, start })
    }

    pub fn outline(&self) -> Report<Outline> {
        let request = &self.request;
        request.report(match &self.start {
            DraftResult::Drafted(drafts) => {
                drafts.each().map(|(at, draft)| draft.outline(request, at)).collect()
            }
            DraftResult::Finishing { tables, is_all } => {
                request.nodes().map(|node| finishing(request, node, tables, *is_all)).collect()
            }
        })
    }

    /// As `outline`, with what each table's run is likely to take.
    pub fn estimated(&mut self) -> Result<Report<Outline>> {
        let mut report = self.outline();
        if let DraftResult::Drafted(drafts) = &self.start {
            for (outline, (_, draft)) in report.models.iter_mut().zip(drafts.each()) {
                outline.estimate = Some(match draft.plan() {
                    Some(plan) => estimate::of(&mut self.session, plan)?,
                    None => Estimate::default(),
                });
            }
        }
        Ok(report)
    }

    /// Each chunk that is left of the `nth` table of the outline, with its SQL.
    pub fn previews(&self, nth: usize) -> impl Iterator<Item = Result<Preview>> {
        let draft = match &self.start {
            DraftResult::Drafted(drafts) => drafts.each().nth(nth).map(|(_, draft)| draft),
            DraftResult::Finishing { .. } => None,
        };
        draft.and_then(Draft::plan).into_iter().flat_map(|plan| previews(self.session.engine, plan))
    }

    /// Whether running it would change nothing.
    pub fn is_idle(&self) -> bool {
        matches!(&self.start, DraftResult::Drafted(drafts) if drafts.each().all(|(_, draft)| matches!(draft, Draft::Nothing)))
    }

    pub fn run(self) -> Result<Report<Summary>> {
        self.run_asking(&|_| Ok(()))
    }

    /// As `run`. If shadows that waited for their swap have had to change, `confirm` gets their models before they go live.
    pub fn run_asking(self, confirm: &dyn Fn(&[String]) -> Result<()>) -> Result<Report<Summary>> {
        let (outlines, is_idle) = (self.outline().models, self.is_idle());
        let Backfill { session, request, start } = self;
        let summaries = match start {
            DraftResult::Drafted(_) if is_idle => {
                if !request.options.columns.is_empty() && request.selected_views().next().is_some()
                {
                    request.env.info("No table changes, so the views are left to `dbt run`");
                }
                let report = request.report(outlines.iter().map(Summary::unchanged).collect());
                return Ok(Report { views: Vec::new(), stale: Vec::new(), ..report });
            }
            DraftResult::Drafted(Drafts { drafts, leader, last_runs, .. }) => {
                let shown: BTreeMap<_, _> = drafts
                    .into_iter()
                    .filter_map(|(at, draft)| Some((at, draft.into_plan()?)))
                    .collect();
                let running = Running {
                    request: &request,
                    leader,
                    told: Mutex::new(
                        shown.iter().map(|(at, plan)| (*at, plan.remarks.clone())).collect(),
                    ),
                    shown,
                    tries: Tries::new(
                        request.env.clock,
                        if request.options.restart { last_runs } else { BTreeMap::new() },
                    ),
                    confirm,
                    summaries: outlines.iter().map(Summary::unchanged).collect(),
                    ending: BTreeMap::new(),
                };
                running
                    .until_published(session)
                    .map_err(|error| prefer_limit_error(request.env, error))?
            }
            DraftResult::Finishing { tables, is_all } => {
                let live_tables: Vec<Relation> =
                    tables.iter().map(|table| table.live.clone()).collect();
                let finished = with_locks(session, &live_tables, |session, locks| {
                    publish::finish_begun(session, locks)?;
                    locks
                        .iter()
                        .map(|lock| Ok((lock.table.clone(), lock.run()?)))
                        .collect::<RunResult<Vec<_>>>()
                })?;
                if !is_all {
                    let mut session = Session::open(request.env)?;
                    let start = DraftResult::find(&mut session, &request)?;
                    return Backfill { session, request, start }.run_asking(confirm);
                }
                let summary = |outline: &Outline| match finished
                    .iter()
                    .find(|(table, _)| table.label == outline.table)
                {
                    Some((table, run)) => Summary::unchanged(outline).of_run(table, run),
                    None => Summary::unchanged(outline),
                };
                outlines.iter().map(summary).collect()
            }
        };
        Ok(request.report(summaries))
    }
}

/// Once `--max-bytes` is passed every statement fails, and the user should see the limit, not that failure.
fn prefer_limit_error(env: &Env, error: Error) -> Error {
    env.scan_limit.get().and_then(|limit| limit.require_room(0).err()).unwrap_or(error)
}

impl<'a> DraftResult<'a> {
    /// The session remembers its answers from here until the tables are locked.
    fn find(session: &mut Session<'a>, request: &BackfillRequest<'a>) -> RunResult<Self> {
        session.answers = Some(QueryCache::default());
        session.expect(|session| request.nodes().for_each(|node| rehearse_names(session, node)));
        let mut schemas = Schemas::default();
        let look = |node: &Node| match request.tables.len() {
            1 => Table::look(session, &node.relation()),
            _ => schemas.table(session, &node.relation()),
        };
        let tables: Vec<Table> = request.nodes().map(look).collect::<RunResult<_>>()?;
        for (node, table) in request.nodes().zip(&tables) {
            let Some((publishing, run)) =
                resume::unfinished_publish(session, table)?.zip(table.history.unfinished())
            else {
                continue;
            };
            if !request.treatment.can_take_over(run) {
                return Err(resume::in_the_way(request.env, &node.label(), &table.live, run).into());
            }
            return Ok(DraftResult::Finishing {
                is_all: request.is_done_by(run, &tables),
                tables: publishing,
            });
        }
        Ok(DraftResult::Drafted(Drafts::make(session, request, tables)?))
    }
}

fn finishing(request: &BackfillRequest, node: &Node, tables: &[Table], is_all: bool) -> Outline {
    let (mut outline, dialect) = (request.outline(node), request.env.dialect());
    let live = node.relation().sibling(dialect.stored_name(&node.alias));
    let table = tables.iter().find(|table| table.live == live);
    if let Some((table, run)) = table.and_then(|table| Some((table, table.history.unfinished()?))) {
        outline =
            Outline { resumed: true, steps: vec![Step::FinishSwap], ..outline.of_run(table, run) };
    }
    outline.remarks.extend((!is_all).then(|| {
        "The unfinished swap is of another run, so a new run is planned once it is finished".into()
    }));
    outline
}

/// For `swap`: the words after `backstitch backfill` of each waiting run that holds a selected table.
pub fn waiting_commands(env: &Env, selected: &Selected) -> Result<BTreeSet<Vec<String>>> {
    let (mut session, mut schemas) = (Session::open(env)?, Schemas::default());
    let mut commands = BTreeSet::new();
    for node in selected.tables()? {
        let table = schemas.table(&mut session, &node.relation())?;
        let Some(run) = table.history.unfinished() else { continue };
        if !has_waited(run) {
            return Err(resume::in_the_way(env, &node.label(), &table.live, run)
                .note("it has not passed its checks yet"));
        }
        commands
            .insert(run.spec.flags.iter().filter(|word| *word != "--no-swap").cloned().collect());
    }
    if commands.is_empty() {
        let command = env.command(
            ["backfill"]
                .into_iter()
                .chain(selected.words.iter().map(String::as_str))
                .chain(["--no-swap"]),
        );
        return Err(Error::refused(format!(
            "no shadow of {} waits for its swap",
            selected.words.join(" ")
        ))
        .hint(format!("`{command}` builds one")));
    }
    Ok(commands)
}

/// A `swap` that was cut short while it caught up may be run again.
fn has_waited(run: &Run) -> bool {
    let is_a_backfill =
        matches!(run.spec.kind, RunKind::Rebuild | RunKind::InPlace) && run.spec.job.is_some();
    is_a_backfill && (run.has_waited || run.phase != Phase::Filling)
}
