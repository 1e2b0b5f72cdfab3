//! What a backfill does with hooks.
//!
//! [`statement`] renders them, `analysis::effect` says what each statement writes, and [`survey`] what the
//! selected models read. From those [`sorter`] decides, and [`state`] finds a watermark.

mod sorter;
mod state;
mod statement;
mod stored_values;
mod survey;

use self::sorter::Sorter;
pub use self::state::{changes_before_later_runs, keeps_state};
use self::statement::{Statement, When, starts_with};
pub use self::statement::{parts as statements_of, shown};
pub use self::stored_values::HookEffects;
use self::survey::{Surveyor, first_run};
use super::clock::PinnedClock;
use super::query::Query;
use super::renderers::Renderers;
use super::source::Model;
use crate::analysis::ClockUse;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::ClockReading;
use crate::backfill::session::Session;
use crate::project::Node;
use crate::render::Request;
use crate::sql::{Relation, scan};
use crate::window::Span;

/// Starts each of the leader's statements that must wait for those of the other tables.
const RUN_END: &str = "/* on-run-end */ ";

/// `--hooks`: what becomes of the hooks that cannot be shown to be harmless.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum HookChoice {
    Run,
    Skip,
}

#[derive(Debug, Clone, Default)]
pub struct Hooks {
    /// Statements that run before the inputs are pinned.
    pub before: Vec<String>,
    /// Statements that run with the publish. [`Hooks::in_order`] joins those of several tables.
    pub after: Vec<String>,
    /// A statement that writes what the model's later runs read, such as a watermark.
    pub keeps_state: Option<String>,
    /// Statements of post-hooks, with the shadow in the place of the table.
    pub to_run: Vec<String>,
    /// What the plan says of the others.
    pub skipped: Vec<String>,
    /// One of `after` updates or inserts rows of the table itself.
    rewrites_live_rows: bool,
}

/// What the command as a whole says of one model's hooks.
#[derive(Clone, Copy)]
pub struct HookScope<'s, 'a> {
    pub renderers: &'s Renderers<'a>,
    pub choice: Option<HookChoice>,
    /// The tables and views of the run, parents first.
    pub selected: &'s [&'a Node],
    /// The model is the run's first table, which answers for the views' hooks and the `on-run-*` ones.
    pub is_leader: bool,
}

impl Hooks {
    pub fn of(
        session: &mut Session,
        model: &Model,
        query: &Query,
        scope: &HookScope,
        has_table: bool,
    ) -> RunResult<Self> {
        Hooks::for_window(session, model, query.window, scope, has_table)
    }

    /// `window` is the one that the model's whole query is rendered for.
    pub fn for_window(
        session: &mut Session,
        model: &Model,
        window: Option<Span>,
        scope: &HookScope,
        has_table: bool,
    ) -> RunResult<Self> {
        let (env, node) = (model.env, model.node);
        let surveyor =
            Surveyor { renderers: scope.renderers, selected: scope.selected, model: Some(model) };
        let parents = model.stand_ins.iter().map(|it| (it.id.clone(), it.live.clone())).collect();
        let request =
            first_run(Request { parents, ..model.whole_request(window, model.pinned_today()) });
        let mut statements = statement::of_model(env, &model.renderer, node, &request)?;
        let mut notes = Vec::new();
        if scope.is_leader {
            for view in scope.selected.iter().filter(|node| node.materialized() == "view") {
                let request = first_run(Request::default());
                statements.extend(statement::of_model(env, &model.renderer, view, &request)?);
            }
            let of_the_run = of_the_run(session, surveyor)?;
            statements.extend(of_the_run.0);
            notes = of_the_run.1;
            statements.sort_by_key(|it| (it.when != When::RunStart, it.when == When::RunEnd));
        }
        let sorter = Sorter { model, surveyor, choice: scope.choice, has_table };
        let mut hooks = sorter.sort(session, &statements)?;
        hooks.skipped.extend(notes);
        hooks.keeps_state = state::among(session, surveyor, (node, &request), &statements)?;
        Ok(hooks)
    }

    /// `statements`, with `now()` and its kin as they were at `reading`.
    pub fn on_the_clock(
        session: &mut Session,
        reading: Option<&ClockReading>,
        statements: &[String],
    ) -> RunResult<Vec<String>> {
        let Some(reading) = reading else { return Ok(statements.to_vec()) };
        let adapter = &session.env.project.target.adapter;
        let pinned = |statement: &String| {
            let usage = ClockUse::of(statement, None, adapter);
            Ok(PinnedClock::at(session, reading, &usage, statement)?.apply(statement))
        };
        statements.iter().map(pinned).collect()
    }

    /// The `after` of each table of a publish, parents first, as one list in dbt's order.
    pub fn in_order<'h>(tables: impl Iterator<Item = &'h [String]>) -> Vec<&'h str> {
        let mut statements: Vec<&str> = tables.flatten().map(String::as_str).collect();
        statements.sort_by_key(|sql| sql.starts_with(RUN_END));
        statements.into_iter().map(|sql| sql.trim_start_matches(RUN_END)).collect()
    }

    /// Whether running them again changes nothing more.
    pub fn can_repeat(&self) -> bool {
        self.to_run.iter().all(|statement| starts_with(statement, "delete"))
    }

    /// Whether they would give other rows on a part of the table.
    pub fn need_all_rows(&self, shadow: &Relation, is_in_order: bool) -> bool {
        self.rewrites_live_rows
            || self.adds_rows()
            || self.reads_the_table(shadow)
            || is_in_order && !self.can_repeat()
    }

    fn reads_the_table(&self, shadow: &Relation) -> bool {
        let reads = |sql: &String| {
            let is_table =
                |span: &std::ops::Range<usize>| !sql[span.end..].trim_start().starts_with('.');
            scan::mentions(sql, shadow).into_iter().filter(is_table).count() > 1
        };
        self.to_run.iter().any(reads)
    }

    fn adds_rows(&self) -> bool {
        self.to_run.iter().any(|sql| !starts_with(sql, "delete") && !starts_with(sql, "update"))
    }
}

/// The statements of the `on-run-*` hooks, and what the plan says of those that are not rendered.
fn of_the_run<'a>(
    session: &mut Session,
    surveyor: Surveyor<'_, 'a, '_>,
) -> RunResult<(Vec<Statement<'a>>, Vec<String>)> {
    let (env, mut statements, mut notes) = (surveyor.env(), Vec::new(), Vec::new());
    let renderer =
        surveyor.renderers.at(surveyor.model.map_or(env.clock, |model| model.renderer.clock));
    for (when, operation) in statement::operations(env) {
        let package = &operation.package_name;
        if survey::is_ours(operation) {
            notes.extend(copies_note(surveyor));
        } else if *package == env.project.file.name
            || surveyor.survey(session)?.must_render(env, operation)
        {
            statements.extend(statement::of_operation(
                env,
                &renderer,
                (when, operation),
                surveyor.selected,
            )?);
        } else {
            let (noun, source) = (when.noun(), statement::shown(&operation.raw_code));
            notes.push(format!("This {noun} of the package {package} is skipped: {source}"));
        }
    }
    Ok((statements, notes))
}

/// What the plan says if the staging overrides' hook would have copied a parent.
fn copies_note(surveyor: Surveyor) -> Option<String> {
    let project = surveyor.env().project;
    let staging = project.var(&project.file.name, "stg_target").and_then(|name| name.text());
    let is_copied = |node: &Node| {
        let json = node.json();
        let configs =
            [&json["config"]["meta"], &json["meta"], &json["source_meta"], &json["config"]];
        configs.iter().any(|config| config["stg_relation_strategy"] == "copy")
    };
    let parents = surveyor.selected.iter().flat_map(|node| &node.depends_on.nodes);
    let has_copies = project.target.name == staging.as_deref().unwrap_or("stg")
        && parents.filter_map(|id| project.manifest.get(id)).any(is_copied);
    has_copies.then(|| {
        "No parent is copied to staging: the last copies are read, or prod where there is none"
            .into()
    })
}
