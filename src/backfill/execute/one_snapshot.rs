//! One query's rows, computed in parts by several sessions. All read one snapshot, so no row can move
//! between the parts, and the inputs need no counts. The parts meet in the stage, and count as one chunk.

use super::write_chunk::{Chunk, ChunkWriter};
use crate::backfill::conditions::names;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::Part;
use crate::backfill::lock::TableLock;
use crate::backfill::session::Session;
use crate::error::Error;
use crate::warehouse::{Connection, Fault, Snapshots};

pub struct OneSnapshot<'s> {
    pub lock: &'s TableLock,
    pub writer: &'s ChunkWriter<'s>,
    pub snapshots: &'s Snapshots,
    /// A part's rows. It readies the session for them.
    pub chunk_of: &'s (dyn Fn(&mut Session, Part) -> RunResult<Chunk> + Sync),
}

impl OneSnapshot<'_> {
    /// Writes `whole`, which `parts` make up, and returns how many rows it had.
    pub fn write(&self, session: &mut Session, whole: Part, parts: &[Part]) -> RunResult<u64> {
        let ChunkWriter { shadow, stage, columns, .. } = self.writer;
        let names = names(session.engine, &columns.stored);
        let rows_of = |table| format!("select {names} from {}", session.name(table));
        let (empty, select) = (format!("{} where false", rows_of(shadow)), rows_of(stage));
        session.create_as(stage, &empty)?;
        let written = self.stage(session, parts).and_then(|()| {
            self.writer.write(session, &Chunk { part: whole, select, rows_of: None }, None)
        });
        let dropped = session.uninterrupted(|session| session.drop_table(stage));
        written.and_then(|rows| Ok(dropped.map(|()| rows)?))
    }

    /// `session` holds the snapshot for as long as the others need it.
    fn stage(&self, session: &mut Session, parts: &[Part]) -> RunResult<()> {
        let mut helpers = Vec::new();
        for part in parts {
            let mut helper = self.lock.fork(session)?;
            let chunk = (self.chunk_of)(&mut helper, *part)?;
            helpers.push((helper, chunk));
        }
        session.transaction_if(true, self.snapshots.begin, |session| {
            let name = session.value(self.snapshots.export)?.unwrap_or_default();
            // An earlier try may have left some parts.
            session.execute(&format!("delete from {}", session.name(&self.writer.stage)))?;
            let import = &(self.snapshots.import)(&name);
            let results: Vec<RunResult<()>> = std::thread::scope(|scope| {
                let threads: Vec<_> = helpers
                    .iter_mut()
                    .map(|(helper, chunk)| scope.spawn(|| self.stage_part(helper, import, chunk)))
                    .collect();
                let stopped = || Err(Error::failed("a thread has stopped").into());
                threads
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|_| stopped()))
                    .collect()
            });
            let failures = results.into_iter().filter_map(Result::err);
            let urgency =
                |failure: &RunError| (!failure.is_interruption(), failure.is(Fault::TooBig));
            failures.min_by_key(urgency).map_or(Ok(()), Err)
        })
    }

    fn stage_part(&self, session: &mut Session, import: &str, chunk: &Chunk) -> RunResult<()> {
        let insert = format!("insert into {} {}", session.name(&self.writer.stage), chunk.select);
        session.within(session.env.pace.longest_query, |session| {
            session.transaction_if(true, self.snapshots.begin, |session| {
                session.execute(import)?;
                let written = session.execute(&insert).map(drop);
                written.map_err(|error| self.writer.columns.explain(error, &chunk.part.to_string()))
            })
        })
    }
}
