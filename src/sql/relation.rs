//! The full name of a table or a view.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::quoting::quote;

/// A table or view, by the names that the engine's catalog holds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Relation {
    pub database: Option<String>,
    pub schema: String,
    pub name: String,
}

impl Relation {
    /// Another relation in the same schema.
    pub fn sibling(&self, name: impl Into<String>) -> Relation {
        Relation { name: name.into(), ..self.clone() }
    }

    /// The full name for SQL, each part in double quotes.
    pub fn sql(&self) -> String {
        self.parts().map(quote).collect::<Vec<_>>().join(".")
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.database.as_deref().into_iter().chain([self.schema.as_str(), self.name.as_str()])
    }
}

/// The short name, for people.
impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}
