//! A model's query as a run cuts it, which decides what is pinned and digested.

use super::pin::{self, Pin};
use crate::backfill::error::RunResult;
use crate::backfill::model::{Cutter, Model, Query};
use crate::backfill::session::Session;
use crate::sql::Relation;
use crate::sql::time::TimeColumn;
use crate::warehouse::Pinning;

/// How the chunks of one table relate in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moments {
    /// All read their inputs at the same moment, as a full refresh does.
    One,
    /// The model is cut by its own windows, and its later runs choose theirs without reading its
    /// table. So each window may have its own moment, as under dbt.
    EachWindow,
}

/// A model's query, and how it is cut.
#[derive(Clone, Copy)]
pub struct CutQuery<'c> {
    pub model: &'c Model<'c>,
    pub query: &'c Query,
    pub cutter: &'c Cutter,
    pub time: Option<&'c TimeColumn>,
}

impl CutQuery<'_> {
    /// The inputs that its chunks would read from a copy.
    pub fn copied_inputs(&self, session: &mut Session) -> RunResult<Vec<Relation>> {
        let (inputs, own) = (&self.query.reads, self.own_tables());
        match self.cannot_use_a_pin(session) {
            true => Ok(Pin::of_nothing(inputs, &own).unpinned().to_vec()),
            false => pin::unpinned(session, inputs, &own),
        }
    }

    /// A snapshot would hide the earlier chunks from one that builds on them.
    pub(super) fn cannot_use_a_pin(&self, session: &Session) -> bool {
        let reads_its_chunks = self.model.reads_itself && matches!(self.cutter, Cutter::OwnWindow);
        reads_its_chunks && matches!(session.engine.pinning(), Pinning::Snapshot(_))
    }

    /// The tables that only this run writes.
    pub(super) fn own_tables(&self) -> Vec<Relation> {
        let parents = self.model.stand_ins.iter().map(|parent| parent.shadow.clone());
        parents.chain([self.model.shadow.clone()]).collect()
    }
}
