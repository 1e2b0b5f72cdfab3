//! `new`: a model that can be backfilled, and its YAML.

mod input;
mod request;
mod text;

use std::path::{Component, Path, PathBuf};

use jiff::civil::Date;

pub use self::input::ScaffoldInput;
pub use self::request::{Scaffold, ScaffoldKind, Style};
use super::vendor::{Set, VendorPlan};
use super::{create, names, slashed};
use crate::error::{Error, Result};
use crate::project::{Node, Project, ProjectFile};
use crate::sql::time::{TimeColumn, TimeType};

impl Scaffold {
    /// The input's first day, if the warehouse can tell.
    pub fn first_day(&self, project: &Project) -> Result<Option<Date>> {
        let column = self.input.column(&self.time_column)?;
        let mut model = Node::default();
        model.package_name.clone_from(&project.file.name);
        let (kind, zone) =
            (TimeType::named(text::time_type(self, &column)?)?, project.zone(&model)?);
        Ok(self.input.first_day(project, &TimeColumn { name: column.name, kind, zone }))
    }

    /// Checks the names, and returns the paths of the SQL and the YAML, which must both be free.
    pub fn paths(&self, project: &ProjectFile) -> Result<[String; 2]> {
        names::check_model(&self.name, self.style == Style::TreasureData)?;
        names::check("the time column", &self.time_column)?;
        self.keys.iter().try_for_each(|key| names::check("a key", key))?;
        let folder = folder(project, self.dir.as_deref())?;
        let paths =
            ["sql", "yml"].map(|ending| slashed(&folder.join(format!("{}.{ending}", self.name))));
        let in_place = paths.iter().find(|path| project.root.join(path).symlink_metadata().is_ok());
        match in_place.cloned().or_else(|| namesake(project, &self.name)) {
            Some(path) => Err(Error::refused(format!("{path} exists, so nothing was written"))
                .hint("choose another name, or remove that file")),
            None => Ok(paths),
        }
    }

    /// Writes the model, its YAML, and the macros that it calls if they are missing or outdated.
    /// Returns the paths that it wrote.
    pub fn write(&self, project: &ProjectFile) -> Result<Vec<String>> {
        let mut written = Vec::new();
        for (path, text) in self.paths(project)?.into_iter().zip(text::render(self)?) {
            create(&project.root.join(&path), &text)?;
            written.push(path);
        }
        let set = if self.uses_hooks() { Set::Hooks } else { Set::AppendDiff };
        if let Some(plan) = VendorPlan::if_safe(project, set) {
            plan.apply(false)?;
            written.extend(plan.pending().map(|file| file.path.clone()));
        }
        Ok(written)
    }
}

/// The folder for a model, from the project's root. `marts` and `models/marts` are the same.
fn folder(project: &ProjectFile, asked: Option<&Path>) -> Result<PathBuf> {
    let roots: Vec<PathBuf> =
        project.paths("model-paths").iter().map(|root| slashed(root).into()).collect();
    let first = roots.first().ok_or_else(|| {
        Error::failed("`model-paths` in dbt_project.yml is empty").hint("set it to [models]")
    })?;
    let asked = asked.unwrap_or(first);
    let inside = PathBuf::from(slashed(asked.strip_prefix(&project.root).unwrap_or(asked)));
    let rest = roots.iter().find_map(|root| inside.strip_prefix(root).ok());
    if !rest.unwrap_or(&inside).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Error::failed(format!(
            "`{}` is outside the project's models",
            asked.display()
        ))
        .hint(format!("give --dir a folder under {}", first.display())));
    }
    Ok(if rest.is_some() { inside } else { first.join(inside) })
}

/// A file anywhere in the project that dbt would take for a node of this name.
fn namesake(project: &ProjectFile, name: &str) -> Option<String> {
    let files = ["sql", "py", "csv"].map(|ending| format!("{name}.{ending}"));
    let folders = ["model-paths", "seed-paths"].into_iter().flat_map(|key| project.paths(key));
    let found = folders
        .flat_map(|folder| walkdir::WalkDir::new(project.root.join(folder)))
        .flatten()
        .find(|entry| files.iter().any(|file| entry.file_name().eq_ignore_ascii_case(file)))?;
    Some(slashed(found.path().strip_prefix(&project.root).unwrap_or(found.path())))
}
