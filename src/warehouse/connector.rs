//! How sessions are opened: by a client of our own, or through the dbt adapter.

use super::Connection;
use crate::error::Result;
use crate::project::Project;

/// Whether sessions may write. Where the engine can enforce it, it does; and looking never creates a DuckDB file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct Login<'a> {
    pub project: &'a Project,
    pub access: Access,
    /// Opens a session through the dbt adapter.
    pub bridge: &'a dyn Fn() -> Result<Box<dyn Connection>>,
}

/// It lasts as long as its `Warehouse`, and may remember what the first login has taught it.
pub trait Connector: Send + Sync {
    fn connect(&self, login: &Login) -> Result<Box<dyn Connection>>;

    /// Whether sessions hold a file that one process at a time can open.
    fn holds_a_file(&self) -> bool {
        false
    }
}

/// Sessions through the dbt adapter, as it gives them.
pub struct Bridged {
    pub holds_a_file: bool,
}

impl Connector for Bridged {
    fn connect(&self, login: &Login) -> Result<Box<dyn Connection>> {
        (login.bridge)()
    }

    fn holds_a_file(&self) -> bool {
        self.holds_a_file
    }
}
