//! A connection's settings, from the profile or else from libpq's environment variables.

use std::path::PathBuf;

use crate::project::Project;

/// A key of the profile, or else libpq's variable for it.
pub fn setting(project: &Project, keys: &[&str], variable: &str) -> Option<String> {
    let own = project.target.text(keys).filter(|text| !text.is_empty());
    own.or(project.env.get(variable).filter(|text| !text.is_empty()).cloned())
}

pub fn in_home(project: &Project, path: &str) -> Option<PathBuf> {
    Some(PathBuf::from(project.env.get("HOME")?).join(path)).filter(|path| path.is_file())
}
