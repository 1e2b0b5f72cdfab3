//! Whether a model's native SQL was found to be dbt's. It is kept until an input of dbt changes.

use std::path::PathBuf;

use crate::error::Result;
use crate::hash;
use crate::project::{Node, Project};

fn path(project: &Project, node: &Node) -> PathBuf {
    project.work_dir().join("verified").join(hash::of(&node.unique_id))
}

/// Another release of ours may render differently.
fn text(project: &Project, is_same: bool) -> String {
    let verdict = if is_same { "same" } else { "differs" };
    format!("{} {} {verdict}\n", env!("CARGO_PKG_VERSION"), project.fingerprint)
}

pub fn read(project: &Project, node: &Node) -> Option<bool> {
    let stored = std::fs::read_to_string(path(project, node)).ok()?;
    [true, false].into_iter().find(|is_same| stored == text(project, *is_same))
}

pub fn write(project: &Project, node: &Node, is_same: bool) -> Result<()> {
    fs_err::create_dir_all(project.work_dir().join("verified"))?;
    Ok(fs_err::write(path(project, node), text(project, is_same))?)
}
