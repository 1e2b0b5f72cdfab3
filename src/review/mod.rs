//! Reviewing a change before it reaches the warehouse.

pub mod apply;
pub mod audit;
pub mod plan;
mod run_results;
pub mod selector;
pub mod snapshot;
pub mod state;

use crate::error::Result;
use crate::project::Project;

/// A target folder for one call of dbt, with the last parse in it so that dbt need not repeat that.
fn scratch_target(project: &Project) -> Result<tempfile::TempDir> {
    const PARSE: &str = "partial_parse.msgpack";
    let dir = tempfile::Builder::new().prefix("run").tempdir_in(project.work_dir())?;
    let _ = fs_err::copy(project.work_dir().join(PARSE), dir.path().join(PARSE));
    Ok(dir)
}
