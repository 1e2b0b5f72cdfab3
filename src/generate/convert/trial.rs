//! A copy of the project, in which dbt parses the new model before the user's own file is touched.

use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};
use crate::generate::vendor::{Set, VendorPlan};
use crate::generate::write;
use crate::project::{Node, Project, ProjectFile, ProjectOptions};

pub struct Trial<'p> {
    original: &'p Project,
    /// They name the copy.
    options: ProjectOptions,
    file: ProjectFile,
    model: PathBuf,
    _folder: tempfile::TempDir,
}

impl<'p> Trial<'p> {
    pub fn copy(original: &'p Project, options: &ProjectOptions, node: &Node) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("convert").tempdir_in(original.work_dir())?;
        let own = &original.file;
        let packages = || [own].into_iter().chain(&original.packages);
        let mut folders = Vec::new();
        for package in packages() {
            let inside = package.root.strip_prefix(&own.root).unwrap_or(&package.root);
            folders.push((inside.to_owned(), 1));
            folders
                .extend(package.source_paths().iter().map(|path| (inside.join(path), usize::MAX)));
        }
        if let Some(path) = own.source_paths().into_iter().find(|path| path.has_root()) {
            return Err(Error::failed(format!(
                "the project cannot be copied, as it names {}",
                path.display()
            ))
            .hint("in dbt_project.yml, write that path from the project's folder"));
        }
        // A path may climb out of the project, and must not climb out of the copy.
        let climbs =
            |path: &Path| path.components().filter(|part| *part == Component::ParentDir).count();
        let depth = folders.iter().map(|(path, _)| climbs(path)).max().unwrap_or_default();
        let root =
            folder.path().join(std::iter::repeat_n("project", depth + 1).collect::<PathBuf>());
        fs_err::create_dir_all(&root)?;
        for (path, depth) in folders.iter().filter(|(path, _)| !path.has_root()) {
            copy_files(&own.root.join(path), &root.join(path), *depth, &original.work_dir())?;
        }
        let options = ProjectOptions {
            project_dir: Some(root.clone()),
            profiles_dir: Some(original.target.profiles_dir.clone()),
            ..options.clone()
        };
        let model = root.join(&node.original_file_path);
        Ok(Trial {
            original,
            options,
            model,
            file: ProjectFile { root, ..own.clone() },
            _folder: folder,
        })
    }

    /// Gives the copy the macros that the project itself will get.
    pub fn vendor(&self) -> Result<()> {
        VendorPlan::if_safe(&self.file, Set::AppendDiff).map_or(Ok(()), |plan| plan.apply(false))
    }

    /// The project, with this text in the model's file.
    pub fn load(&self, text: &str) -> Result<Project> {
        write(&self.model, text)?;
        Project::load(&self.options, self.original.log.clone()).map_err(|error| {
            Error::refused("dbt does not take the converted model, so nothing was written")
                .note(error.to_string())
                .hint("`backstitch vendor --check` shows whether the project's macros were edited")
        })
    }
}

/// At a `depth` of 1 it takes the settings alone, and not a database that lies beside them.
fn copy_files(from: &Path, to: &Path, depth: usize, work_dir: &Path) -> Result<()> {
    let walk = walkdir::WalkDir::new(from).max_depth(depth).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| entry.path() != work_dir).flatten() {
        let name = entry.file_name().to_string_lossy();
        let is_setting = [".yml", ".lock", ".dbtignore"].iter().any(|end| name.ends_with(end));
        let is_wanted = depth > 1 || (is_setting && name != "profiles.yml");
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.file_name().as_ref()));
        if entry.file_type().is_file() && is_wanted {
            copy.parent().map(fs_err::create_dir_all).transpose()?;
            fs_err::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
