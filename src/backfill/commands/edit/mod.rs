//! `edit`: replaces a table with a query over itself, which a backfill runs in the place of the model's.

mod file;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

pub use self::file::FOLDER;
use self::file::{fingerprint, retire};
use super::rebuild::Backfill;
use super::unplanned;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Run, RunKind, Table};
use crate::backfill::model::{Renderers, checksum_of, require_table_model};
use crate::backfill::plan::columns::{EditQuery, Treatment, require_declared_drops};
use crate::backfill::plan::{Options, Sizing, require_swappable, require_visible, resume};
use crate::backfill::report::RunFigures;
use crate::backfill::selected::Selected;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::{Mode, Renderer, Request};
use crate::sql::scan;
use crate::warehouse::{Column, TimeChoice, find};

#[derive(Debug, Clone, Default)]
pub struct EditOptions {
    /// Only the edits of these models. Empty means all.
    pub models: Vec<String>,
    pub period: Option<Sizing>,
    pub time_column: Option<String>,
    pub allow_drop: Vec<String>,
}

/// One edit file, and what it does to its table.
#[derive(Debug, Clone, Serialize)]
pub struct EditOutline {
    pub file: String,
    pub model: String,
    pub table: String,
    pub already_applied: bool,
    pub added: Vec<String>,
    pub dropped: Vec<String>,
    pub sql: String,
    pub old_table: Option<String>,
    pub moved_to: Option<String>,
    /// Of the run that has applied it.
    #[serde(flatten)]
    pub figures: RunFigures,
}

pub struct Edit<'a> {
    env: &'a Env<'a>,
    model: &'a Node,
    options: &'a EditOptions,
    fingerprint: String,
    /// A checksum of the SQL that the file renders to.
    rendered: String,
    /// Known if the edit is to be cut by it.
    time_column: Option<String>,
    pub outline: EditOutline,
}

impl<'a> Edit<'a> {
    /// The project's edits, in name order, each rendered and checked. Sends no write.
    pub fn plan_all(env: &'a Env<'a>, options: &'a EditOptions) -> Result<Vec<Self>> {
        let project = env.project;
        let is_edit = |node: &&Node| {
            let in_folder = Path::new(&node.original_file_path)
                .parent()
                .is_some_and(|folder| folder.ends_with(FOLDER));
            node.resource_type == "analysis" && node.package_name == project.file.name && in_folder
        };
        let mut files: Vec<&Node> = project.manifest.nodes.values().filter(is_edit).collect();
        files.sort_by_key(|file| &file.name);
        let wanted: Vec<&Node> = options
            .models
            .iter()
            .map(|name| project.manifest.model(name))
            .collect::<Result<_>>()?;
        if let Some(model) =
            wanted.iter().find(|model| files.iter().all(|file| file.name != model.name))
        {
            return Err(Error::failed(format!("{} has no edit", model.name)).hint(format!(
                "write a select over ref('{0}') in analyses/{FOLDER}/{0}.sql",
                model.name
            )));
        }
        files
            .retain(|file| wanted.is_empty() || wanted.iter().any(|model| model.name == file.name));
        let renderer = Renderer::new(project, env.warehouse, env.clock, Mode::Auto);
        let plan = |file: &Node| {
            Edit::plan(env, &renderer, file, options).map_err(|failure| {
                match failure.error.location {
                    Some(_) => failure.error,
                    None => failure.error.note(format!("in {}", file.original_file_path)),
                }
            })
        };
        files.into_iter().map(plan).collect()
    }

    fn plan(
        env: &'a Env<'a>,
        renderer: &Renderer,
        file: &Node,
        options: &'a EditOptions,
    ) -> RunResult<Self> {
        let model = env
            .project
            .manifest
            .model(&file.name)
            .map_err(|error| error.note("an edit's file is named after its model"))?;
        require_table_model(model)?;
        let mut session = Session::open(env)?;
        let table = Table::look(&mut session, &model.relation())?;
        let fingerprint = fingerprint(&file.raw_code);
        let outline = EditOutline {
            file: file.original_file_path.clone(),
            model: model.label(),
            table: table.live.to_string(),
            already_applied: false,
            added: Vec::new(),
            dropped: Vec::new(),
            sql: String::new(),
            old_table: None,
            moved_to: None,
            figures: RunFigures::default(),
        };
        let mut edit = Edit {
            env,
            model,
            options,
            fingerprint,
            rendered: String::new(),
            time_column: None,
            outline,
        };
        edit.outline.already_applied = applied_in(&table, &edit.fingerprint)?.is_some();
        if !edit.outline.already_applied {
            let rendered = renderer.render(file, &Request::default())?;
            edit.rendered = checksum_of(env.project, file, &rendered);
            // dbt leaves a file's byte order mark in its SQL.
            edit.outline.sql = env.dialect().respelled(rendered.sql).replacen(
                '\u{feff}',
                "",
                usize::from(file.raw_code.starts_with('\u{feff}')),
            );
            let (before, after) = edit.check(&mut session, &table)?;
            if options.period.is_some() || options.time_column.is_some() {
                let time = edit.time_choice(&mut session)?;
                time.among(&before, &table.live.to_string())?;
                edit.time_column = Some(time.among(&after, "the edit")?.name);
            }
            let lacking = |these: &[Column], those: &[Column]| {
                these
                    .iter()
                    .filter(|column| find(those, &column.name).is_none())
                    .map(|column| column.name.clone())
                    .collect()
            };
            (edit.outline.added, edit.outline.dropped) =
                (lacking(&after, &before), lacking(&before, &after));
        }
        Ok(edit)
    }

    fn time_choice(&self, session: &mut Session) -> Result<TimeChoice> {
        let renderers = Renderers::new(self.env, Mode::Native);
        let (asked, zone) =
            (self.options.time_column.as_deref(), self.env.project.zone(self.model)?);
        unplanned::time_choice(Some(session), &renderers, self.model, (asked, zone))
    }

    /// Returns the table's columns before and after.
    fn check(&self, session: &mut Session, table: &Table) -> RunResult<(Vec<Column>, Vec<Column>)> {
        let (live, model) = (&table.live, &self.model.name);
        if let Some(run) = table
            .history
            .unfinished()
            .filter(|run| run.spec.kind != RunKind::Edit || table.has_begun_swap(run))
        {
            return Err(resume::in_the_way(self.env, model, live, run).into());
        }
        if !table.exists() {
            return Err(Error::failed(format!(
                "{live} does not exist, so there is nothing to edit"
            ))
            .hint("build the model first")
            .into());
        }
        if scan::mentions(&self.outline.sql, live).is_empty() {
            return Err(Error::refused(format!("the edit does not read {live}"))
                .hint(format!("select from {{{{ ref('{model}') }}}}"))
                .into());
        }
        require_visible(session, table)?;
        let (before, after) = (session.columns(live)?, session.describe(&self.outline.sql)?);
        require_swappable(session, table, Some(&after), &[])?;
        require_declared_drops(live, (&before, &after), &self.options.allow_drop)?;
        Ok((before, after))
    }

    /// Applies the edit unless it has been, and on the target `prod` moves its file away.
    pub fn run(mut self) -> Result<EditOutline> {
        let live = self.model.relation();
        let edit = EditQuery {
            sql: self.outline.sql.clone(),
            fingerprint: self.fingerprint.clone(),
            rendered: self.rendered.clone(),
            may_drop: self.options.allow_drop.clone(),
            is_applied: |table, fingerprint| Ok(applied_in(table, fingerprint)?.is_some()),
        };
        let (period, time_column) = (self.options.period, self.time_column.clone());
        let options = Options { period, time_column, no_tests: true, ..Options::default() };
        let (selected, treatment) = (Selected::one(self.model), Treatment::Edit(Arc::new(edit)));
        Backfill::plan_with(self.env, &selected, options, treatment)?.run()?;
        let table = Table::look(&mut Session::open(self.env)?, &live)?;
        if let Some(run) = applied_in(&table, &self.fingerprint)? {
            self.outline.old_table =
                run.old.as_ref().map(|old| live.sibling(&old.name).to_string());
            self.outline.figures = RunFigures::of(run);
        }
        if self.env.project.target.name == "prod" {
            let moved =
                retire(self.env.project, Path::new(&self.outline.file)).map_err(|error| {
                    error
                        .during(format!(
                            "{live} is edited, but {} could not be moved",
                            self.outline.file
                        ))
                        .hint(
                            "run this again: it moves the file, and does not apply the edit twice",
                        )
                })?;
            self.outline.moved_to = Some(moved.display().to_string());
        }
        Ok(self.outline)
    }
}

/// The run that applied an edit, or is in the middle of its swap, unless a backfill has since replaced its rows.
fn applied_in<'t>(table: &'t Table, fingerprint: &str) -> Result<Option<&'t Run>> {
    let swapping = table.history.unfinished().filter(|run| table.has_begun_swap(run));
    let is_this = |run: &&Run| {
        run.spec.kind == RunKind::Edit && run.fingerprint.as_deref() == Some(fingerprint)
    };
    let Some(applied) = table.history.standing().chain(swapping).rfind(is_this) else {
        return Ok(None);
    };
    let mut backfills = table
        .history
        .standing()
        .filter(|run| run.number > applied.number && run.spec.kind != RunKind::Edit)
        .filter(|run| run.changed_columns().is_none())
        .peekable();
    let Some(first) = backfills.peek().map(|run| run.number) else { return Ok(Some(applied)) };
    if backfills.any(Run::rebuilt_all_history) {
        return Ok(None);
    }
    Err(Error::refused(format!("this edit was applied to {}, and then run {first} rebuilt some of its rows from the model", table.live))
            .note("applying it again would change the other rows a second time")
            .hint("if the model gives the edited values, remove the file; otherwise limit the edit to the rebuilt days"))
}
