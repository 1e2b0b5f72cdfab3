//! What one `backfill` command asks for: its tables and views in order, its options and its tests.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use crate::backfill::checks::dbt_tests;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Run, RunKind, Table};
use crate::backfill::model::{HookScope, Renderers, StandIn};
use crate::backfill::plan::columns::{Forecast, ForecastContext, Treatment};
use crate::backfill::plan::{GroupGraph, Member, Options, Parent, PlanContext, Retry, Role};
use crate::backfill::report::{Outline, Report};
use crate::backfill::selected::Selected;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::sql::Relation;
use crate::sync::lock;
use crate::warehouse::Exclusion;
use crate::window::Clock;

pub struct BackfillRequest<'a> {
    pub env: &'a Env<'a>,
    pub graph: GroupGraph<'a>,
    /// The indexes of the graph's members; each wave reads only earlier ones.
    pub waves: Vec<Vec<usize>>,
    /// The indexes of the tables, wave by wave. Locks and outlines are in this order.
    pub tables: Vec<usize>,
    pub options: Options,
    pub renderers: Renderers<'a>,
    pub tests: Vec<&'a Node>,
    /// That of every table, unless there is a forecast.
    pub treatment: Treatment,
    /// For `--columns`.
    forecast: Option<Mutex<Forecast>>,
    for_children: Options,
    words: Vec<String>,
    /// The selected tables and views, parents first.
    built: Vec<&'a Node>,
    /// Children first.
    views: Vec<&'a Node>,
    replaced_views: Vec<Relation>,
    /// The ids of the tests that read each model.
    tests_of: HashMap<&'a str, Vec<String>>,
    threads: usize,
    /// dbt may need a DuckDB file to itself at any moment.
    is_serial: bool,
}

impl<'a> BackfillRequest<'a> {
    pub fn new(
        session: &Session<'a>,
        selected: &Selected<'a>,
        mut options: Options,
    ) -> Result<Self> {
        let (env, project) = (session.env, session.env.project);
        selected.tables()?;
        let graph = GroupGraph::new(&project.manifest, &selected.nodes, |node| {
            selected.names_outright(node)
        });
        let waves = graph.waves();
        let tables: Vec<usize> = waves
            .iter()
            .flatten()
            .copied()
            .filter(|at| graph.members[*at].role == Role::Table)
            .collect();
        if tables.is_empty() {
            let reasons = graph
                .left_alone
                .iter()
                .map(|left| format!("{} is left alone: {}", left.model, left.reason));
            return Err(reasons.fold(selected.has_no_table(), Error::note));
        }
        let with_role = |wanted: &[Role]| -> Vec<&'a Node> {
            graph
                .members
                .iter()
                .filter(|member| wanted.contains(&member.role))
                .map(|member| member.node)
                .collect()
        };
        let built = with_role(&[Role::Table, Role::View]);
        let is_serial = session.engine.exclusion() == Exclusion::FileLock;
        if is_serial
            && built.iter().map(|node| node.relation().database).collect::<BTreeSet<_>>().len() > 1
        {
            return Err(Error::refused("the selected models are in several DuckDB databases, which one transaction cannot write")
                .hint("backfill the models of each database by themselves, parents first"));
        }
        let mut tests = dbt_tests::of(project, &built, &options.skip_tests)?;
        tests.retain(|_| !options.no_tests);
        let mut tests_of = HashMap::<&str, Vec<String>>::new();
        for test in &tests {
            test.depends_on
                .nodes
                .iter()
                .for_each(|id| tests_of.entry(id).or_default().push(test.unique_id.clone()));
        }
        let words = [selected.words.clone(), options.words()].concat();
        let forecast = (!options.columns.is_empty()).then(|| {
            let key = std::mem::take(&mut options.key);
            Forecast::new(&project.manifest, selected, &options.columns, key).map(Mutex::new)
        });
        Ok(BackfillRequest {
            env,
            treatment: Treatment::AsAsked,
            forecast: forecast.transpose()?,
            renderers: Renderers::new(env, options.renderer).selecting(&built),
            for_children: options.for_child(),
            words,
            views: with_role(&[Role::View, Role::ViewBetween]).into_iter().rev().collect(),
            replaced_views: with_role(&[Role::View]).into_iter().map(Node::relation).collect(),
            threads: options
                .threads
                .unwrap_or_else(|| session.engine.default_threads(&project.target))
                .max(1),
            built,
            graph,
            waves,
            tables,
            options,
            tests,
            tests_of,
            is_serial,
        })
    }

    pub fn member(&self, at: usize) -> &Member<'a> {
        &self.graph.members[at]
    }

    pub fn treatment(&self, at: usize) -> Treatment {
        let by_forecast = self.forecast.as_ref().map(|forecast| lock(forecast).treatment(at));
        by_forecast.unwrap_or_else(|| self.treatment.clone())
    }

    /// Decides what `--columns` does to a member whose parents have had their turn. `table` is None
    /// for a view. `in_run` has what it reads in the run, and the index of the leader.
    pub fn follow_columns(
        &self,
        session: &mut Session<'a>,
        (at, table): (usize, Option<&Table>),
        in_run: Option<(&[StandIn], usize)>,
    ) -> RunResult<()> {
        let Some(forecast) = &self.forecast else { return Ok(()) };
        let options =
            if self.member(at).parents.is_empty() { &self.options } else { &self.for_children };
        let (stand_ins, leader) = in_run.unzip();
        let leads_others = leader == Some(at) && self.tables.len() > 1;
        let around = ForecastContext {
            renderers: &self.renderers,
            graph: &self.graph,
            options,
            stand_ins,
            leads_others,
        };
        lock(forecast).settle(session, around, (at, table))
    }

    /// The models of `tables`.
    pub fn nodes(&self) -> impl Iterator<Item = &'a Node> {
        self.tables.iter().map(|at| self.member(*at).node)
    }

    /// The selected views, parents first.
    pub fn selected_views(&self) -> impl Iterator<Item = &'a Node> {
        self.graph
            .members
            .iter()
            .filter(|member| member.role == Role::View)
            .map(|member| member.node)
    }

    fn follows_views(&self, at: usize) -> bool {
        !self.member(at).is_named && self.graph.reads_a_selected_view(at)
    }

    pub fn has_tests(&self, node: &Node) -> bool {
        self.tests_of.contains_key(node.unique_id.as_str())
    }

    /// How many tables of `wave` are filled at the same time.
    pub fn side_by_side(&self, wave: &[usize]) -> usize {
        let tables = wave.iter().filter(|at| self.member(**at).role == Role::Table).count();
        if self.is_serial { 1 } else { tables.clamp(1, self.threads) }
    }

    /// How many tables are planned at the same time. Ask once dbt has confirmed their SQL.
    pub fn planning_threads(&self) -> usize {
        let renderer = self.renderers.at(self.env.clock);
        let calls_dbt = |member: &Member| renderer.calls_dbt_each_time(member.node);
        if self.is_serial && self.graph.members.iter().any(calls_dbt) {
            return 1;
        }
        let threads = self.options.threads.unwrap_or_else(|| self.env.project.target.threads());
        threads.clamp(1, self.tables.len())
    }

    /// For the table at `at`, in a group whose ledger rows the table at `leader` commits.
    pub fn context(
        &self,
        (at, leader): (usize, usize),
        parents: Vec<Parent>,
        stand_ins: Vec<StandIn>,
        (retry, clock): (Retry, Clock),
    ) -> PlanContext<'_, 'a> {
        let member = self.member(at);
        let wave = self.waves.iter().find(|wave| wave.binary_search(&at).is_ok());
        PlanContext {
            renderers: &self.renderers,
            options: if member.parents.is_empty() { &self.options } else { &self.for_children },
            clock,
            words: &self.words,
            group: self.graph.group(at, leader),
            parents,
            follows_views: self.follows_views(at),
            stand_ins,
            views: &self.views,
            replaced_views: &self.replaced_views,
            hooks: HookScope {
                renderers: &self.renderers,
                choice: self.options.hooks,
                selected: &self.built,
                is_leader: at == leader,
            },
            tests: self.tests_of.get(member.node.unique_id.as_str()).cloned().unwrap_or_default(),
            threads: self.threads / wave.map_or(1, |wave| self.side_by_side(wave)),
            retry,
            treatment: self.treatment(at),
        }
    }

    /// Whether the publish that `run` is part of is all that this command asks for. `tables` are this command's.
    pub fn is_done_by(&self, run: &Run, tables: &[Table]) -> bool {
        let options = &self.options;
        let is_the_same_command = self.forecast.is_some() && run.spec.flags == self.words;
        let is_as_asked = |(at, table): (&usize, &Table)| {
            let member = self.member(*at);
            let own = table
                .history
                .runs
                .last()
                .filter(|own| own.published == run.published && own.is_with(run));
            let Some((own, job)) = own.and_then(|own| Some((own, own.spec.job.as_ref()?))) else {
                return own.is_some() || options.missing || is_the_same_command;
            };
            let has_its_range =
                own.spec.days.as_ref().is_none_or(|days| days.asked_until == options.until)
                    && (options.from.is_none()
                        || own.range().is_none()
                        || job.asked_from == options.from)
                    && (own.spec.kind == RunKind::InPlace)
                        == (options.is_repair() && own.old.is_some());
            crate::review::is_stamp_of(self.env.project, member.node, &job.code)
                && (job.columns.is_none() || is_the_same_command)
                && (has_its_range
                    || options.missing
                    || !member.parents.is_empty()
                    || self.follows_views(*at))
        };
        !options.restart
            && run.spec.kind != RunKind::Edit
            && self.tables.iter().zip(tables).all(is_as_asked)
    }

    /// Whether some table of an unfinished run has chunks to fill, so that all take a new moment.
    /// A repair's other tables, and those that are spared, may rightly have no run.
    pub fn has_unfilled_table<'t>(&self, tables: impl Iterator<Item = &'t Table>) -> bool {
        let is_unfilled = |(table, at): (&Table, &usize)| match table.history.unfinished() {
            Some(run) => !run.left().is_empty(),
            None => !self.options.is_repair() && self.treatment(*at).needs_a_run(),
        };
        tables.zip(&self.tables).any(is_unfilled)
    }

    /// With no steps.
    pub fn outline(&self, node: &Node) -> Outline {
        let kind = if self.options.is_repair() { RunKind::InPlace } else { RunKind::Rebuild };
        Outline::new(self.env, node, self.env.dialect().name(), kind)
    }

    pub fn report<T>(&self, models: Vec<T>) -> Report<T> {
        Report {
            models,
            views: self.selected_views().map(Node::label).collect(),
            left_alone: self.graph.left_alone.clone(),
            stale: self.graph.stale(&self.env.project.manifest),
        }
    }
}
