//! Ordinary tables are pinned by time travel, all at one time.

use jiff::Timestamp;
use serde_json::Value as Json;

use super::session::AS_OF;
use super::{BigQuery, session, table};
use crate::sql::Relation;
use crate::warehouse::api::text;
use crate::warehouse::connection::unless_rejected;
use crate::warehouse::{Column, Connection, Pinning, Pins, Spelling, SqlResult, TablePin};

impl Pins for BigQuery {
    fn pinning(&self) -> Pinning {
        Pinning::ByTable
    }

    fn pin(
        &self,
        connection: &mut dyn Connection,
        tables: &[Relation],
    ) -> SqlResult<Vec<TablePin>> {
        let now = connection.query("select unix_micros(current_timestamp())")?;
        let now = now.scalar().and_then(|it| Timestamp::from_microsecond(it.parse().ok()?).ok());
        let Some(now) = now else { return Ok(vec![TablePin::Unpinned; tables.len()]) };
        let pin = |table| {
            Ok(unless_rejected(pin_at(connection, table, now))?.unwrap_or(TablePin::Unpinned))
        };
        tables.iter().map(pin).collect()
    }

    fn has_unpinned_data(&self, _: &mut dyn Connection) -> SqlResult<bool> {
        Ok(true)
    }

    fn version(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        Ok(written_at(&table::find(connection, table)?).map(|time| time.to_string()))
    }

    /// A truncation, a load and a copy job, our own swap included, all leave the time of creation as it was.
    fn identity(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn reach_of_a_write(
        &self,
        _: &mut dyn Connection,
        _: &str,
    ) -> SqlResult<Option<Vec<Relation>>> {
        Ok(Some(Vec::new()))
    }

    fn last_commit(&self, _: &mut dyn Connection) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// A routine may be in any dataset of any project.
    fn user_functions(&self, _: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        Ok(None)
    }

    fn digest(&self, columns: &[Column]) -> String {
        let field = |(column, nth): (&Column, usize)| match self.quote(&column.name) {
            name if self.can_group(&column.data_type) => format!(", {name} as c{nth}"),
            name => format!(", {} as c{nth}", self.as_text(&name, &column.data_type)),
        };
        let fields: String = columns.iter().zip(1..).map(field).collect();
        let hash = format!("farm_fingerprint(to_json_string(struct(0 as c0{fields})))");
        format!("cast(sum(cast({hash} as numeric)) as string)")
    }
}

fn pin_at(
    connection: &mut dyn Connection,
    table: &Relation,
    now: Timestamp,
) -> SqlResult<TablePin> {
    // A wildcard is no table, so it is not found.
    let Some(written_at) = written_at(&table::find(connection, table)?) else {
        return Ok(TablePin::Unpinned);
    };
    // With no offset, the clause would take the time for that of Los Angeles.
    let time = now.strftime("timestamp '%F %T%.6f+00:00'");
    let sql = format!("(select * from {}{AS_OF}{time})", BigQuery.relation_sql(table));
    session::dry_run(connection, &format!("select * from {sql} as pinned"))?;
    // The table was asked after the time was, so it may tell of a later write.
    let version = (written_at < now.as_millisecond()).then(|| written_at.to_string());
    Ok(TablePin::At { sql, version })
}

/// Milliseconds since 1970. None if that says nothing of the rows: for a view, for external data,
/// and while streamed rows wait in their buffer, which time travel is not known to see either.
fn written_at(table: &Json) -> Option<i64> {
    let is_stored = table["type"] == "TABLE"
        && table["biglakeConfiguration"].is_null()
        && table["streamingBuffer"].is_null();
    text(&table["lastModifiedTime"]).parse().ok().filter(|_| is_stored)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_a_stored_table_has_a_version() {
        let written_at = |mut table: serde_json::Value| {
            table["lastModifiedTime"] = "7".into();
            super::written_at(&table)
        };
        assert_eq!(written_at(json!({"type": "TABLE"})), Some(7));
        assert_eq!(written_at(json!({"type": "TABLE", "streamingBuffer": {}})), None);
        assert_eq!(written_at(json!({"type": "EXTERNAL"})), None);
        assert_eq!(written_at(json!({"type": "VIEW"})), None);
    }
}
