//! Carries the live table's rows outside the range into the shadow, and notices when they change.

use super::history::{Digest, Event, Run, Side};
use super::session::Session;
use super::site::Outcome;
use super::writer::Writer;
use crate::sql::time::TimeColumn;
use crate::sql::{Relation, quote};
use crate::warehouse::{Column, Connection, SqlResult, find};
use crate::window::Window;

pub(super) fn digest(
    session: &mut Session,
    table: &Relation,
    columns: &[Column],
    condition: &str,
) -> SqlResult<Digest> {
    let checksum = session.engine.checksum(columns);
    let rows = session
        .query(&format!("select count(*), {checksum} from {} where {condition}", table.sql()))?;
    let row = rows.texts().next().unwrap_or_default();
    let rows = row.first().and_then(|count| count.parse().ok()).unwrap_or(0);
    Ok(if rows == 0 { Digest::default() } else { Digest { rows, checksum: row[1].clone() } })
}

pub(super) fn condition(time: &TimeColumn, range: Window, side: Side) -> String {
    match side {
        Side::Earlier => time.before_or_null(range.from),
        Side::Later => time.since(range.until),
    }
}

pub(super) struct Keeper<'a> {
    pub live: &'a Relation,
    pub live_columns: &'a [Column],
    /// None if the live table has no such column, when all of its rows count as earlier.
    pub live_time: Option<&'a TimeColumn>,
    pub writer: &'a Writer,
    pub range: Window,
}

impl Keeper<'_> {
    fn live_condition(&self, side: Side) -> String {
        self.live_time
            .map_or((side == Side::Earlier).to_string(), |time| condition(time, self.range, side))
    }

    pub fn digest(&self, session: &mut Session, side: Side) -> SqlResult<Digest> {
        digest(session, self.live, self.live_columns, &self.live_condition(side))
    }

    /// Makes the shadow's rows on `side` the live table's, whose digest was just taken, or none if
    /// that is empty. Returns the ledger's event, if anything was done.
    pub fn copy(
        &self,
        session: &mut Session,
        run: &Run,
        side: Side,
        digest: Digest,
    ) -> Outcome<Option<Event>> {
        if *run.kept(side).unwrap_or(&Digest::default()) == digest {
            return Ok(None);
        }
        let Writer { target: shadow, columns, key, time, .. } = self.writer;
        session.delete_any(shadow, &condition(time, self.range, side))?;
        if digest.rows > 0 {
            let value = |column: &Column| {
                let old = find(self.live_columns, &column.name)
                    .map_or("null".into(), |old| quote(&old.name));
                format!("cast({old} as {}) as {}", column.data_type, quote(&column.name))
            };
            let values = columns.iter().map(value).collect::<Vec<_>>().join(", ");
            let rows = format!(
                "(select {values} from {} where {})",
                self.live.sql(),
                self.live_condition(side)
            );
            let mut select = format!("select * from {rows} as kept");
            // Of two rows with one key, the later stays.
            match side {
                _ if key.is_empty() => {}
                Side::Earlier => {
                    select += &format!(
                        " where not {}",
                        self.writer.shares_key(session.engine, "kept", &shadow.sql())
                    )
                }
                Side::Later => {
                    let replaced =
                        self.writer.shares_key(session.engine, &quote(&shadow.name), &rows);
                    session.execute(&format!("delete from {} where {replaced}", shadow.sql()))?;
                }
            }
            session.execute(&self.writer.insert(&select))?;
        }
        Ok(Some(Event::Kept { side, digest }))
    }
}
