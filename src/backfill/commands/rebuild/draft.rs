//! The plans that are shown before the run. A child's is made against its parents' live tables,
//! as their shadows are not there yet, and is made again when they are.

use std::collections::{BTreeMap, BTreeSet};

use crate::backfill::error::RunResult;
use crate::backfill::group::{BackfillRequest, Pool};
use crate::backfill::ledger::{Run, Table};
use crate::backfill::model::PinnedClock;
use crate::backfill::plan::columns::Treatment;
use crate::backfill::plan::{Chunking, Queue, Retry, Role, Step, TablePlan};
use crate::backfill::report::{Cut, Outline, Preview, TableChange};
use crate::backfill::session::Session;
use crate::error::{Error, ErrorKind, Result};
use crate::project::{Node, Yaml};
use crate::render::Request;
use crate::warehouse::{Engine, Fault, RelationKind};

pub enum Draft<'a> {
    Plan(Box<TablePlan<'a>>),
    /// It can only be planned against its parents' shadows.
    Later {
        is_resumed: bool,
    },
    Nothing,
}

pub struct Drafts<'a> {
    /// By their indexes in the graph.
    pub drafts: BTreeMap<usize, Draft<'a>>,
    order: Vec<usize>,
    /// The first table that has anything to do.
    pub leader: usize,
    /// The number of each table's last run.
    pub last_runs: BTreeMap<usize, i64>,
}

impl<'a> Drafts<'a> {
    /// `tables` are those of `order`.
    pub fn make(
        session: &mut Session<'a>,
        request: &BackfillRequest<'a>,
        tables: Vec<Table>,
    ) -> RunResult<Self> {
        let mut retry = Retry { restart: request.options.restart, ..Retry::default() };
        if !request.graph.is_one_table() {
            require_views(session, request)?;
            verify_together(session, request, &tables, &retry)?;
            let is_there =
                |table: &&Table| table.kind(&table.live.name) == Some(RelationKind::Table);
            let lives: Vec<_> =
                tables.iter().filter(is_there).map(|table| table.live.clone()).collect();
            session.survey(&lives)?;
        }
        for at in request.waves.iter().flatten() {
            let table = request.tables.iter().zip(&tables).find(|(index, _)| *index == at);
            request.follow_columns(session, (*at, table.map(|(_, table)| table)), None)?;
        }
        retry.new_moment = request.has_unfilled_table(tables.iter());
        let (warehouse, threads) = (request.env.warehouse, request.planning_threads());
        let loans = warehouse.loans();
        let drafts = Drafts::on_threads(session, request, (&tables, &retry), threads);
        // A loan of DuckDB's file cuts the other threads' queries short, and they share its memory.
        let was_disturbed = warehouse.loans() != loans
            || drafts.as_ref().is_err_and(|failure| failure.is(Fault::TooBig));
        if threads == 1 || !was_disturbed {
            return drafts;
        }
        request.renderers.forget();
        Drafts::on_threads(session, request, (&tables, &retry), 1)
    }

    fn on_threads(
        session: &mut Session<'a>,
        request: &BackfillRequest<'a>,
        (tables, retry): (&[Table], &Retry),
        threads: usize,
    ) -> RunResult<Self> {
        let (mut drafts, mut leader) = (BTreeMap::<usize, Draft>::new(), None);
        let by_index: BTreeMap<usize, &Table> =
            request.tables.iter().copied().zip(tables).collect();
        let pool = Pool::new(request.graph.is_one_table());
        for wave in &request.waves {
            let mut waiting =
                wave.iter().filter_map(|at| Some((*at, *by_index.get(at)?))).peekable();
            while waiting.peek().is_some() {
                // The others must name the leader, so they wait until it is known.
                let next: Vec<_> =
                    waiting.by_ref().take(if leader.is_none() { 1 } else { usize::MAX }).collect();
                let made = pool.run(session, (next, threads), |session, index| {
                    let leader = leader.unwrap_or(index.0);
                    Ok((index.0, draft_of(session, request, index, &drafts, (leader, retry))?))
                });
                for (at, draft) in made.into_iter().collect::<RunResult<Vec<_>>>()? {
                    leader = leader.or((!matches!(draft, Draft::Nothing)).then_some(at));
                    drafts.insert(at, draft);
                }
            }
        }
        let last_runs = request
            .tables
            .iter()
            .zip(tables)
            .map(|(at, table)| (*at, table.history.next_number() - 1));
        Ok(Drafts {
            drafts,
            order: request.tables.clone(),
            leader: leader.unwrap_or(request.tables[0]),
            last_runs: last_runs.collect(),
        })
    }

    /// With their indexes in the graph, in the order of the locks.
    pub fn each(&self) -> impl Iterator<Item = (usize, &Draft<'a>)> {
        self.order.iter().filter_map(|at| Some((*at, self.drafts.get(at)?)))
    }
}

/// `drafts` holds those of the table's parents.
fn draft_of<'a>(
    session: &mut Session<'a>,
    request: &BackfillRequest<'a>,
    (at, table): (usize, &Table),
    drafts: &BTreeMap<usize, Draft<'a>>,
    (leader, retry): (usize, &Retry),
) -> RunResult<Draft<'a>> {
    let member = request.member(at);
    let parents: Vec<&Draft> =
        member.parents.iter().filter_map(|parent| drafts.get(parent)).collect();
    let is_resumed = !retry.restart && table.history.unfinished().is_some_and(Run::has_work);
    let reads_shadows = parents.iter().any(|parent| !matches!(parent, Draft::Nothing))
        || request.graph.reads_a_selected_view(at);
    let must_wait = match request.treatment(at) {
        Treatment::Spared(_) => false,
        Treatment::Undecided => true,
        Treatment::Columns(_) => reads_shadows,
        _ => {
            parents.iter().any(|parent| matches!(parent, Draft::Later { .. }))
                || (is_resumed && reads_shadows)
        }
    };
    let planned = parents
        .iter()
        .filter_map(|parent| parent.plan())
        .map(|plan| plan.as_parent(plan.run.clone()));
    let context = request.context(
        (at, leader),
        planned.collect(),
        Vec::new(),
        (retry.clone(), request.env.clock),
    );
    match (!must_wait).then(|| TablePlan::make(session, table, member.node, &context)).transpose() {
        Ok(Some(Some(plan))) => Ok(Draft::Plan(Box::new(plan))),
        Ok(Some(None)) => Ok(Draft::Nothing),
        Ok(None) => Ok(Draft::Later { is_resumed }),
        Err(failure)
            if inputs_may_differ(request, at, drafts)
                && failure.error.kind == ErrorKind::Failed
                && matches!(failure.fault, None | Some(Fault::User)) =>
        {
            Ok(Draft::Later { is_resumed })
        }
        Err(failure) => Err(failure),
    }
}

/// Whether what the table at `at` reads may get other columns in the run. A `select *` passes them on,
/// which its draft against the live tables does not show.
fn inputs_may_differ(
    request: &BackfillRequest,
    at: usize,
    drafts: &BTreeMap<usize, Draft>,
) -> bool {
    let changes_columns = |plan: &TablePlan| plan.work.live.columns != plan.work.query.columns;
    let mut lineage = BTreeSet::from([at]);
    // A member comes after all that it reads.
    while let Some(next) = lineage.pop_last() {
        let plan = drafts.get(&next).and_then(Draft::plan);
        if plan.is_some_and(changes_columns) || request.graph.reads_a_selected_view(next) {
            return true;
        }
        lineage.extend(&request.member(next).parents);
    }
    false
}

/// A table that has a view's name has rows, which replacing it would lose.
fn require_views(session: &mut Session, request: &BackfillRequest) -> RunResult<()> {
    let mut schemas = crate::backfill::ledger::Schemas::default();
    for view in request.selected_views() {
        let found = schemas.table(session, &view.relation())?;
        if found.kind(&found.live.name).is_some_and(|kind| kind != RelationKind::View) {
            let hint = format!(
                "let `dbt run` turn it into a view first, or add --exclude {}",
                view.label()
            );
            return Err(Error::refused(format!(
                "{} is a view in the project, and {} is not one",
                view.name, found.live
            ))
            .hint(hint)
            .into());
        }
    }
    Ok(())
}

/// Has dbt confirm the SQL of all the models at once, which is far quicker than one by one.
fn verify_together<'a>(
    session: &Session<'a>,
    request: &BackfillRequest<'a>,
    tables: &[Table],
    retry: &Retry,
) -> Result<()> {
    let views = request.graph.members.iter().filter(|member| member.role != Role::Table);
    let mut requests: Vec<(&Node, Request)> =
        views.map(|member| (member.node, Request::default())).collect();
    for (&at, table) in request.tables.iter().zip(tables) {
        let context = request.context(
            (at, request.tables[0]),
            Vec::new(),
            Vec::new(),
            (retry.clone(), request.env.clock),
        );
        // A model that does not render says so when it is planned.
        requests.extend(
            TablePlan::to_verify(session, table, request.member(at).node, &context)
                .unwrap_or_default(),
        );
    }
    request.renderers.at(request.env.clock).verify_all(&requests)
}

impl<'a> Draft<'a> {
    pub fn plan(&self) -> Option<&TablePlan<'a>> {
        match self {
            Draft::Plan(plan) => Some(plan),
            Draft::Later { .. } | Draft::Nothing => None,
        }
    }

    pub fn into_plan(self) -> Option<TablePlan<'a>> {
        match self {
            Draft::Plan(plan) => Some(*plan),
            Draft::Later { .. } | Draft::Nothing => None,
        }
    }

    pub fn outline(&self, request: &BackfillRequest, at: usize) -> Outline {
        let change = TableChange::of(&request.treatment(at));
        let outline = Outline { change, ..request.outline(request.member(at).node) };
        let TablePlan { table, run, steps, remarks, work, .. } = match self {
            Draft::Plan(plan) => plan.as_ref(),
            Draft::Later { is_resumed } => {
                let remark = match request.treatment(at) {
                    Treatment::Undecided => {
                        "Jinja looks at a parent on the way to it, so whether it is spared, gets some columns \
                         or is rebuilt whole is decided when the new rows of its parents are ready"
                    }
                    _ => "Its steps are planned when the new rows of its parents are ready",
                };
                let remarks = vec![remark.into()];
                return Outline { resumed: *is_resumed, remarks, ..outline };
            }
            Draft::Nothing if outline.change.spared.is_some() => return outline,
            Draft::Nothing => {
                return Outline {
                    remarks: vec!["Nothing to do: it lacks no day that could be filled".into()],
                    ..outline
                };
            }
        };
        let fill = steps.iter().find_map(|step| match step {
            Step::Fill { chunking, threads, .. } => Some((*chunking, *threads)),
            _ => None,
        });
        let period = match fill {
            Some((Chunking::Every { period, .. }, _)) => period.to_string(),
            Some((Chunking::Shares(_), _)) | None => {
                request.options.period.map_or("auto".into(), |period| period.to_string())
            }
            Some(_) => "auto".into(),
        };
        Outline {
            all_rows: run.is_unbounded(),
            period,
            threads: fill.map_or(1, |(_, threads)| threads),
            resumed: steps.iter().any(|step| matches!(step, Step::Recover | Step::Empty)),
            cut: Some(Cut::of(&work.choice)),
            steps: steps.iter().filter(|step| !step.is_silent()).cloned().collect(),
            remarks: remarks.notes.clone(),
            warnings: remarks.warnings.clone(),
            ..outline.of_run(table, run)
        }
    }
}

/// Each chunk that `plan` has left, with its SQL.
pub fn previews<'p>(
    engine: &'static dyn Engine,
    TablePlan { run, steps, work, .. }: &'p TablePlan,
) -> impl Iterator<Item = Result<Preview>> + 'p {
    let parts = steps.iter().flat_map(move |step| match step {
        Step::Fill { chunking, .. } => Some(Queue::new(&run.left(), *chunking).forecast()),
        _ => None,
    });
    parts.flatten().map(move |part| {
        let clock = PinnedClock::default();
        let sql = work.chunk_sql(engine, run, &clock).select(part, work.query.today)?.sql;
        let vars = part.span().map(|span| work.model.style.vars(span.days(), work.query.today));
        Ok(Preview { part, vars: Yaml::Map(vars.unwrap_or_default()).to_json(), sql })
    })
}
