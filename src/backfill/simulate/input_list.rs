//! The tables and views that a simulated model reads.

use std::collections::{BTreeMap, HashMap};

use super::arrival::Arrival;
use crate::project::Node;
use crate::sql::Relation;
use crate::sql::scan::NamePart;
use crate::warehouse::Column;

/// A table or a view that the model reads, itself or through others.
pub struct SimulatedInput<'a> {
    pub relation: Relation,
    pub node: Option<&'a Node>,
    pub rows: RowSource<'a>,
    pub columns: Vec<Column>,
    /// The indexes of the inputs that its query names.
    pub reads: Vec<usize>,
    /// With none, it is there whole from the start.
    pub arrival: Option<Arrival>,
    /// A table of the sandbox that is read in its place.
    pub copy: Option<Relation>,
}

#[derive(Clone)]
pub enum RowSource<'a> {
    /// Its name, as SQL.
    Table(String),
    /// The path or the call by which DuckDB reads it.
    File(String),
    /// A view of the warehouse, written out.
    View(String),
    /// A model that the daily job builds anew first, so its SQL is rendered for each run.
    Model(&'a Node),
}

#[derive(Default)]
pub struct SimulatedInputs<'a> {
    pub all: Vec<SimulatedInput<'a>>,
    /// What each name stands for. None for a name that stays as it is.
    pub(super) indexes: HashMap<Vec<NamePart>, Option<usize>>,
    /// What else is read, each as a clause.
    pub gaps: Vec<String>,
    /// By the id of a parent: an empty table with the columns of its present SQL.
    pub stand_ins: BTreeMap<String, Relation>,
    /// Once they have been asked for: the users' functions that may read or write tables.
    pub(super) functions: Option<Vec<String>>,
    pub(super) depth: usize,
}

impl SimulatedInput<'_> {
    pub fn is_stored(&self) -> bool {
        matches!(self.rows, RowSource::Table(_) | RowSource::File(_))
    }

    /// A table, or a view that makes its rows from no table, as from a file.
    pub fn is_at_the_bottom(&self) -> bool {
        self.reads.is_empty()
    }

    pub fn label(&self) -> String {
        match self.node {
            Some(Node { source_name: Some(source), name, .. }) => format!("{source}.{name}"),
            Some(node) => node.label(),
            None => self.relation.to_string(),
        }
    }

    /// By its name in the project, or in the warehouse.
    pub fn is_called(&self, name: &str) -> bool {
        let Relation { name: table, .. } = &self.relation;
        let in_full = self.relation.parts().collect::<Vec<_>>().join(".");
        let names = [self.label(), self.relation.to_string(), table.clone(), in_full];
        let mut names = names.into_iter().chain(self.node.map(|node| node.name.clone()));
        names.any(|own| own.to_lowercase() == name.to_lowercase())
    }
}

impl SimulatedInputs<'_> {
    /// Whether a view above this input already lets its rows arrive.
    pub fn is_timed_above(&self, at: usize) -> bool {
        let mut above = self.all.iter().enumerate().filter(|(_, view)| view.reads.contains(&at));
        above.any(|(index, view)| view.arrival.is_some() || self.is_timed_above(index))
    }
}
