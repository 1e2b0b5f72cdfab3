//! `edit`: replaces a table with a query over itself, by the same shadow, ledger and swap as a backfill.

mod apply;
mod file;

use std::path::Path;

use serde::Serialize;

pub use self::file::FOLDER;
use self::file::{fingerprint, retire};
use super::history::{Event, Kind, Run};
use super::hold::with_hold;
use super::job::in_the_way;
use super::queue::Sizing;
use super::rebuild::require_table_model;
use super::session::Session;
use super::site::{Outcome, Site};
use super::swap;
use super::table::Table;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::{Mode, Renderer, Request};
use crate::sql::scan;
use crate::warehouse::{Column, find};

#[derive(Debug, Clone, Default)]
pub struct EditOptions {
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
}

pub struct Edit<'a> {
    site: &'a Site<'a>,
    model: &'a Node,
    options: &'a EditOptions,
    fingerprint: String,
    pub outline: EditOutline,
}

impl<'a> Edit<'a> {
    /// The project's edits, in name order, each rendered and checked. Sends no write.
    pub fn plan_all(site: &'a Site<'a>, options: &'a EditOptions) -> Result<Vec<Self>> {
        let project = site.project;
        let is_edit = |node: &&Node| {
            let in_folder = Path::new(&node.original_file_path)
                .parent()
                .is_some_and(|folder| folder.ends_with(FOLDER));
            node.resource_type == "analysis" && node.package_name == project.file.name && in_folder
        };
        let mut files: Vec<&Node> = project.manifest.nodes.values().filter(is_edit).collect();
        files.sort_by_key(|file| &file.name);
        let renderer = Renderer::new(project, site.warehouse, site.clock, Mode::Auto);
        let plan = |file: &Node| {
            Edit::plan(site, &renderer, file, options).map_err(|halt| match halt.error.location {
                Some(_) => halt.error,
                None => halt.error.note(format!("in {}", file.original_file_path)),
            })
        };
        files.into_iter().map(plan).collect()
    }

    fn plan(
        site: &'a Site<'a>,
        renderer: &Renderer,
        file: &Node,
        options: &'a EditOptions,
    ) -> Outcome<Self> {
        let model = site
            .project
            .manifest
            .model(&file.name)
            .map_err(|error| error.note("an edit's file is named after its model"))?;
        require_table_model(model)?;
        let mut session = Session::open(site)?;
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
        };
        let mut edit = Edit { site, model, options, fingerprint, outline };
        edit.outline.already_applied = edit.applied_in(&table).is_some();
        if !edit.outline.already_applied {
            edit.outline.sql = renderer.render(file, &Request::default())?.sql;
            let (before, after) = edit.check(&mut session, &table)?;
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

    /// The run that applied this edit, or is in the middle of its swap.
    fn applied_in<'t>(&self, table: &'t Table) -> Option<&'t Run> {
        table.history.runs.iter().rfind(|run| {
            let stands = (run.has_swapped() && !run.was_rolled_back)
                || (!run.is_over() && swap::has_begun(table, run));
            run.spec.kind == Kind::Edit
                && run.fingerprint.as_ref() == Some(&self.fingerprint)
                && stands
        })
    }

    /// Returns the table's columns before and after.
    fn check(&self, session: &mut Session, table: &Table) -> Outcome<(Vec<Column>, Vec<Column>)> {
        let (live, model) = (&table.live, &self.model.name);
        if let Some(run) = table
            .history
            .unfinished()
            .filter(|run| run.spec.kind != Kind::Edit || swap::has_begun(table, run))
        {
            return Err(in_the_way(model, live, run).into());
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
        swap::require_swappable(session, table)?;
        let (before, after) = (session.columns(live)?, session.describe(&self.outline.sql)?);
        let is_declared = |column: &Column| {
            self.options.allow_drop.iter().any(|name| name.eq_ignore_ascii_case(&column.name))
        };
        if let Some(lost) = before
            .iter()
            .find(|column| find(&after, &column.name).is_none() && !is_declared(column))
        {
            return Err(Error::refused(format!(
                "the edit would drop the column `{}` from {live}",
                lost.name
            ))
            .hint(format!(
                "select it too, or add --allow-drop {}",
                crate::sql::shell_word(&lost.name)
            ))
            .into());
        }
        Ok((before, after))
    }

    /// Applies the edit unless it has been, and on the target `prod` moves its file away.
    pub fn run(mut self) -> Result<EditOutline> {
        let live = self.model.relation();
        let old = with_hold(Session::open(self.site)?, &live, |hold| {
            match self.applied_in(&hold.table).cloned() {
                Some(run) if run.is_over() => return Ok(run.old),
                Some(_) => swap::finish(hold)?,
                None => self.apply(hold)?,
            }
            hold.end_with(Event::Finished);
            Ok(hold.ledger.run()?.old)
        })?;
        self.outline.old_table = old.map(|old| live.sibling(old.name).to_string());
        if self.site.project.target.name == "prod" {
            let moved =
                retire(self.site.project, Path::new(&self.outline.file)).map_err(|error| {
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
