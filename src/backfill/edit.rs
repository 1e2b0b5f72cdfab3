//! `edit`: replaces a table with a query over itself, by the same shadow, ledger and swap as a backfill.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::census::{Census, TimeChoice, find};
use super::fill::Fill;
use super::history::{Days, Digest, Event, Kind, Run, Side, Spec};
use super::hold::{Hold, with_hold};
use super::job::in_the_way;
use super::queue::Sizing;
use super::rebuild::require_table_model;
use super::session::Session;
use super::site::{Outcome, Site};
use super::table::Table;
use super::writer::Writer;
use super::{keep, recover, swap, undo};
use crate::error::{Error, Result};
use crate::project::{Node, Project};
use crate::render::{Mode, Renderer, Request};
use crate::sql::{Relation, quote, scan, subquery};
use crate::warehouse::rebuild::Design;
use crate::warehouse::{Column, Connection};

pub const FOLDER: &str = "append_diff_column_edit_queries";
const DONE_FOLDER: &str = "old/append_diff_column_edited_queries";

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
                retire_file(self.site.project, Path::new(&self.outline.file)).map_err(|error| {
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

    fn apply(&self, hold: &mut Hold) -> Outcome<()> {
        let (live, query) = (hold.table.live.clone(), &self.outline.sql);
        let (before, after) = self.check(&mut hold.session, &hold.table)?;
        let source = keep::digest(&mut hold.session, &live, &before, "true")?;
        let choice = TimeChoice::of(
            self.model,
            self.options.time_column.as_deref(),
            self.site.project.zone(self.model)?,
        )?;
        let days = self
            .options
            .period
            .map(|sizing| days_of(&mut hold.session, &live, &choice, &before, sizing))
            .transpose()?
            .flatten();

        let is_this_job = |run: &Run| {
            (run.fingerprint.as_ref(), run.source.as_ref(), &run.spec.days)
                == (Some(&self.fingerprint), Some(&source), &days)
                && hold.table.has(&run.spec.incoming)
        };
        let goes_on = hold.table.history.unfinished().map(is_this_job);
        if goes_on == Some(false) {
            undo::discard(hold, self.model)?;
        }
        if goes_on != Some(true) {
            let [incoming, stage] = ["_replace", "_replace_chunk"]
                .map(|suffix| hold.table.free_name(self.site.project, suffix));
            let spec = Spec { incoming, stage, days: days.clone(), ..self.site.spec(Kind::Edit) };
            // The model's contract may be the one from before the edit, or the one for after it.
            let mut design = Design::of(self.model);
            design.contract = None;
            hold.start_with_shadow(&spec, query, &after, &design)?;
            hold.note(&[Event::Ready {
                fingerprint: self.fingerprint.clone(),
                source: Some(source.clone()),
            }])?;
        }
        let shadow = live.sibling(hold.ledger.run()?.spec.incoming);
        let rest = match days.zip(self.options.period) {
            Some((days, sizing)) => {
                let time = choice.among(&after, "the edit")?;
                let writer = Writer {
                    stage: shadow.clone(),
                    target: shadow.clone(),
                    columns: after.clone(),
                    time,
                    key: Vec::new(),
                    in_place: false,
                    may_round: true,
                };
                if goes_on == Some(true) {
                    recover::sweep(hold, &writer, false)?;
                }
                self.fill(hold, &writer, &days, sizing)?;
                [Side::Earlier, Side::Later]
                    .map(|side| keep::condition(&writer.time, days.range, side))
                    .join(" or ")
            }
            None => "true".into(),
        };
        self.copy_rest(hold, &shadow, &after, &rest)?;

        let rows = hold.session.count(&shadow, "true")?;
        let unchanged = |session: &mut Session| -> Outcome<Vec<Event>> {
            let columns = session.columns(&live)?;
            match keep::digest(session, &live, &columns, "true")? == source {
                true => Ok(Vec::new()),
                false => Err(Error::refused(format!(
                    "{live} was written to during the edit, and the swap would lose that"
                ))
                .hint("run this again, at a time when the daily job is not running")
                .into()),
            }
        };
        if rows != source.rows {
            unchanged(&mut hold.session)?;
            undo::discard(hold, self.model)?;
            return Err(Error::refused(format!("the edit gives {rows} rows, and {live} has {}", source.rows))
                .hint("an edit changes columns alone: take out its filter, or the join that repeats or loses rows")
                .into());
        }
        hold.prepare_incoming()?;
        swap::swap(hold, swap::REPLACED, unchanged)
    }

    /// The filter goes on the edit's output, so a chunk has the same rows as the whole query has for its days.
    fn fill(&self, hold: &mut Hold, writer: &Writer, days: &Days, sizing: Sizing) -> Outcome<()> {
        let (ledger, left) = (&hold.ledger, hold.ledger.run()?.left());
        Fill { site: self.site, range: days.range, left: &left, sizing, in_order: false }.run(
            vec![&mut hold.session],
            |session, window| {
                let select = format!(
                    "select {} from {} as edited where {}",
                    writer.names(),
                    subquery(&self.outline.sql),
                    writer.time.within(window)
                );
                writer.write(session, ledger, (window, &select), |_| Ok(())).map(Some)
            },
        )
    }

    /// The rows that no chunk covers: all of them, when there are no chunks.
    fn copy_rest(
        &self,
        hold: &mut Hold,
        shadow: &Relation,
        columns: &[Column],
        condition: &str,
    ) -> Outcome<()> {
        if hold.ledger.run()?.earlier.is_some() {
            return Ok(());
        }
        let names = columns.iter().map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ");
        let insert = format!(
            "insert into {} ({names}) select {names} from {} as edited where {condition}",
            shadow.sql(),
            subquery(&self.outline.sql)
        );
        let sent = hold.session.transaction("begin", |session| {
            session.delete_any(shadow, condition)?;
            let digest =
                Digest { rows: session.execute(&insert)?.unwrap_or(0), checksum: String::new() };
            Ok(hold.ledger.send(
                session,
                &[Side::Earlier, Side::Later]
                    .map(|side| Event::Kept { side, digest: digest.clone() }),
            )?)
        })?;
        hold.ledger.committed(sent);
        Ok(())
    }
}

fn days_of(
    session: &mut Session,
    live: &Relation,
    choice: &TimeChoice,
    columns: &[Column],
    sizing: Sizing,
) -> Outcome<Option<Days>> {
    let time = choice.among(columns, &live.to_string())?;
    let range = Census::take(session, live, &time)?.span();
    range.map(|range| sizing.check(range)).transpose()?;
    Ok(range.map(|range| Days {
        range,
        asked_until: None,
        unit: sizing.unit(),
        zone: time.zone.name().into(),
        time_column: time.name,
    }))
}

/// What makes two files the same edit. A new comment or layout must not apply it a second time.
fn fingerprint(code: &str) -> String {
    let mut pieces = code.split("{#");
    let first = pieces.next().into_iter();
    let code: String = first
        .chain(pieces.map(|piece| piece.split_once("#}").map_or(piece, |(_, after)| after)))
        .collect();
    let mut hasher = crate::hash::Hasher::default();
    for token in scan::code(&code.replace('\r', ""))
        .filter(|token| token.text != "\u{feff}" && token.text != ";")
    {
        hasher.add(if token.kind == scan::Kind::Word {
            token.text.to_lowercase()
        } else {
            token.text.to_owned()
        });
    }
    hasher.finish()
}

/// Moves an applied edit out of dbt's sight, beside any earlier ones of the same model.
fn retire_file(project: &Project, file: &Path) -> Result<PathBuf> {
    let root = &project.file.root;
    fs_err::create_dir_all(root.join(DONE_FOLDER))?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let names = (1..).map(|nth| {
        Path::new(DONE_FOLDER).join(if nth == 1 {
            format!("{stem}.sql")
        } else {
            format!("{stem}_{nth}.sql")
        })
    });
    let moved = names.into_iter().find(|path| !root.join(path).exists()).unwrap_or_default();
    fs_err::rename(root.join(file), root.join(&moved))?;
    Ok(moved)
}
