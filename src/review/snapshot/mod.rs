//! `snapshot`: each model's SQL in a file, and how the files differ from the project.

mod answers;
mod columns;
mod file;
mod machine;
mod modes;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use jiff::civil::{Date, date};
use serde::Serialize;

use self::answers::Answers;
use self::columns::{ColumnCatalog, Columns};
use self::machine::Scrubber;
pub use self::modes::Gap;
use self::modes::Modes;
use super::selector::Selection;
use crate::error::{Error, Result};
use crate::project::{Node, Project};
use crate::render::Renderer;
use crate::render::introspect::Live;
use crate::sync::in_parallel;
use crate::warehouse::{Access, Warehouse};
use crate::window::Clock;

/// Every user's files hold this day, so it must never change. It is later than any model's `begin`.
const PINNED_DAY: Date = date(2035, 7, 1);
/// How many models' SQL is in memory at once.
const BATCH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SnapshotStatus {
    Changed,
    Missing,
    /// Its model is gone, or no longer covered.
    Orphaned,
}

/// A file that differs from what the project gives.
#[derive(Serialize)]
pub struct SnapshotChange {
    /// From the project's root.
    pub path: String,
    pub model: String,
    pub state: SnapshotStatus,
    #[serde(skip)]
    pub before: String,
    #[serde(skip)]
    pub after: String,
}

impl SnapshotChange {
    pub fn apply(&self, root: &Path) -> Result<()> {
        let path = root.join(&self.path);
        if self.state == SnapshotStatus::Orphaned {
            return Ok(fs_err::remove_file(path)?);
        }
        if !self.before.trim().is_empty() && !file::is_ours(&self.path, &self.before)? {
            return Err(Error::failed(format!("{} is not one of our snapshots", self.path))
                .hint("move it away, then run the command again"));
        }
        path.parent().map(fs_err::create_dir_all).transpose()?;
        Ok(fs_err::write(path, &self.after)?)
    }
}

#[derive(Serialize)]
pub struct NotCovered {
    pub model: String,
    #[serde(flatten)]
    pub gap: Gap,
    /// Its other modes are covered.
    #[serde(skip)]
    pub is_partial: bool,
}

/// All that a comparison found, but for the changes.
#[derive(Default, Serialize)]
pub struct Tally {
    pub folder: String,
    pub unchanged: u64,
    pub not_covered: Vec<NotCovered>,
    /// One for each model that is broken. Its file is left as it is.
    pub errors: Vec<Error>,
}

pub struct SnapshotOptions {
    pub selection: Selection,
    pub clock: Clock,
    /// Ask the warehouse what models want to know, and save its answers.
    pub record: bool,
    /// Write nothing.
    pub check: bool,
}

/// Compares the selected models with their files, and hands each difference to `on_change`, in order.
pub fn compare(
    mut project: Project,
    SnapshotOptions { selection, clock, record, check }: SnapshotOptions,
    mut on_change: impl FnMut(SnapshotChange) -> Result<()>,
) -> Result<Tally> {
    Arc::get_mut(&mut project.manifest).map(modes::spare_own_columns);
    let (root, folder) = (&project.file.root, file::folder(&project.target.name));
    let (warehouse, scrubber) = (Warehouse::new(&project, Access::Read), Scrubber::new(&project));
    let answers_path = root.join(&folder).join(answers::FILE_NAME);
    let answers = Answers::load(&answers_path, record.then(|| Live::new(&warehouse)), &scrubber)?;
    if record && selection.is_everything() {
        answers.forget();
    }
    let anonymous = machine::anonymous(&project);
    let clock = Clock { pinned: clock.pinned.or(Some(PINNED_DAY)), ..clock };
    let columns =
        Columns::new(&anonymous, clock, ColumnCatalog::load(&project, &root.join(&folder))?);
    let renderer = Renderer::offline(&anonymous, columns.or(&answers), clock);
    let folder = Folder { path: folder, renderer: &renderer, scrubber: &scrubber };

    let orphans = folder.orphans()?;
    let gone: Vec<&Node> = orphans.iter().map(|(_, model)| model).collect();
    let mut models = selection.models(&project.manifest, &gone)?;
    models.retain(|model| has_sql(model));
    models.sort_by_cached_key(|model| folder.path_of(model));

    for (path, model) in orphans.into_iter().filter(|(_, model)| selection.surely_holds(model)) {
        let (before, after) = (file::read(&root.join(&path))?.unwrap_or_default(), String::new());
        on_change(SnapshotChange {
            path,
            model: model.unique_id,
            state: SnapshotStatus::Orphaned,
            before,
            after,
        })?;
    }
    let mut tally = Tally { folder: folder.path.clone(), ..Tally::default() };
    for batch in models.chunks(BATCH) {
        for outcome in in_parallel(batch, |model| folder.compare(model)) {
            let (change, not_covered) = match outcome {
                Ok(found) => found,
                Err(error) => {
                    tally.errors.push(error);
                    continue;
                }
            };
            let has_file = not_covered.as_ref().is_none_or(|model| model.is_partial);
            tally.unchanged += u64::from(has_file && change.is_none());
            tally.not_covered.extend(not_covered);
            change.map(&mut on_change).transpose()?;
        }
    }
    if record {
        // A model that failed keeps its file, so it keeps its answers too.
        if !tally.errors.is_empty() {
            answers.keep_unasked(Answers::load(&answers_path, None, &scrubber)?);
        }
        answers.save(&answers_path)?;
    }
    if !check {
        columns.catalog.save(selection.is_everything() && tally.errors.is_empty())?;
    }
    Ok(tally)
}

fn has_sql(model: &Node) -> bool {
    !model.is_python()
}

/// One target's snapshots.
struct Folder<'a> {
    path: String,
    renderer: &'a Renderer<'a>,
    scrubber: &'a Scrubber,
}

impl Folder<'_> {
    fn path_of(&self, model: &Node) -> String {
        format!("{}/{}", self.path, file::name(model, &self.renderer.project.file.name))
    }

    /// Our files that belong to no model, with the model that each was made from.
    fn orphans(&self) -> Result<Vec<(String, Node)>> {
        let Project { file, manifest, .. } = self.renderer.project;
        let models = manifest.models().filter(|model| has_sql(model));
        let taken: HashSet<String> = models.map(|model| self.path_of(model)).collect();
        let mut orphans = Vec::new();
        let walk = walkdir::WalkDir::new(file.root.join(&self.path)).max_depth(2);
        for entry in walk.sort_by_file_name().into_iter().flatten() {
            let path = entry.path().strip_prefix(&file.root).unwrap_or(entry.path());
            let is_snapshot = path.extension().is_some_and(|end| end == file::EXTENSION);
            let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            if entry.file_type().is_file() && is_snapshot && !taken.contains(&path) {
                let text = file::read(entry.path())?.unwrap_or_default();
                if file::is_ours(&path, &text)? {
                    orphans.push((path, file::model_of(&text)));
                }
            }
        }
        Ok(orphans)
    }

    fn compare(&self, model: &Node) -> Result<(Option<SnapshotChange>, Option<NotCovered>)> {
        let (path, id) = (self.path_of(model), &model.unique_id);
        let before = file::read(&self.renderer.project.file.root.join(&path))?;
        let is_ours = file::is_ours(&path, before.as_deref().unwrap_or_default())?;
        let Modes { mut sql, gap } = Modes::of(self.renderer, model)?;
        sql.iter_mut().for_each(|(_, sql)| *sql = self.scrubber.scrub(sql, Some(model)));
        let after = (!sql.is_empty()).then(|| file::text(model, &sql));
        let not_covered =
            gap.map(|gap| NotCovered { model: id.clone(), gap, is_partial: after.is_some() });
        let state = match (&before, &after) {
            (_, None) => is_ours.then_some(SnapshotStatus::Orphaned),
            (None, _) => Some(SnapshotStatus::Missing),
            _ => (before != after).then_some(SnapshotStatus::Changed),
        };
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        let change =
            state.map(|state| SnapshotChange { path, model: id.clone(), state, before, after });
        Ok((change, not_covered))
    }
}
