//! Trino and Presto: no transactions and no locks, so a swap is two renames and a run holds a lease.

use std::time::Duration;

use super::design::comment;
use super::{Activity, Design, Exclusion, Rebuild, column_list};
use crate::sql::time::TimeType;
use crate::sql::{Relation, literal, quote, subquery};
use crate::warehouse::{Column, Connection, Fault, Rows, SqlResult};

pub struct Trino {
    /// Treasure Data has no `system` catalog for its users, and no comments or grants.
    pub has_metadata: bool,
}

impl Trino {
    /// Asks for metadata that a catalog or its access rules may withhold.
    fn ask(&self, connection: &mut dyn Connection, sql: &str) -> SqlResult<Rows> {
        match self.has_metadata.then(|| connection.query(sql)) {
            Some(Err(error)) if error.fault == Fault::User => Ok(Rows::default()),
            answer => answer.unwrap_or(Ok(Rows::default())),
        }
    }
}

impl Rebuild for Trino {
    fn exclusion(&self) -> Exclusion {
        Exclusion::Lease
    }

    fn activity(&self, connection: &mut dyn Connection, tag: &str) -> SqlResult<Option<Activity>> {
        let queries = format!(
            "select max_by(query_id, created), date_diff('millisecond', max(created), now()), \
             array_join(array_agg(case when state not in ('FINISHED', 'FAILED') then query_id end), ' ') \
             from system.runtime.queries where source = {}",
            literal(&format!("backstitch {tag}"))
        );
        let row = self.ask(connection, &queries)?.texts().find(|row| !row[0].is_empty());
        Ok(row.map(|row| Activity {
            silent_for: Duration::from_millis(row[1].parse().unwrap_or(0)),
            running: row[2].split_whitespace().map(str::to_owned).collect(),
            latest_query: row[0].clone(),
        }))
    }

    fn end_query(&self, connection: &mut dyn Connection, id: &str) {
        // If we may not, the engine abandons the query by itself, and the caller waits for that.
        let _ = connection
            .query(&format!("call system.runtime.kill_query({}, 'its run has died')", literal(id)));
    }

    fn epoch_now(&self) -> &'static str {
        "cast(floor(to_unixtime(now())) as bigint)"
    }

    fn local_date(&self, instant: &str, kind: TimeType, zone: &str) -> String {
        let seconds = match kind {
            // A timestamp without zone would otherwise be read in the session's zone.
            TimeType::Timestamp => format!(
                "date_diff('second', timestamp '1970-01-01 00:00:00', date_trunc('second', {instant}))"
            ),
            TimeType::Epoch => format!("floor({instant})"),
            _ => format!("to_unixtime(date_trunc('second', {instant}))"),
        };
        format!("cast(from_unixtime({seconds}, {}) as date)", literal(zone))
    }

    fn checksum(&self, columns: &[Column]) -> String {
        format!("to_hex(checksum(row({})))", column_list(columns))
    }

    fn create_empty(&self, table: &Relation, query: &str, design: &Design) -> Vec<String> {
        let properties: Vec<String> =
            design.properties.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        let with = if properties.is_empty() {
            String::new()
        } else {
            format!(" with ({})", properties.join(", "))
        };
        let create = match &design.contract {
            Some(contract) => {
                format!("create table {} ({}){with}", table.sql(), contract.definitions(false))
            }
            None => format!(
                "create table {}{with} as select * from {} as model limit 0",
                table.sql(),
                subquery(query)
            ),
        };
        [create].into_iter().chain(design.grants(table)).collect()
    }

    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        incoming: &Relation,
    ) -> SqlResult<Vec<String>> {
        let catalog = live.database.as_deref().unwrap_or_default();
        let [catalog_name, schema, old, new] = [catalog, &live.schema, &live.name, &incoming.name]
            .map(|name| literal(&name.to_lowercase()));
        let views = format!("{}.information_schema", quote(catalog));
        let of = |table: &str| format!("table_schema = {schema} and table_name = {table}");
        let belongings = |table: &str| {
            format!(
                "select {table}, 'table', '', comment from system.metadata.table_comments \
                 where catalog_name = {catalog_name} and schema_name = {schema} and table_name = {table} \
                 union all select {table}, 'column', column_name, comment from {views}.columns where {of} \
                 union all select {table}, 'grant', privilege_type, concat(grantee_type, ' \"', replace(grantee, '\"', '\"\"'), '\"', \
                 if(is_grantable = 'YES', ' with grant option', '')) from {views}.table_privileges where {of}",
                of = of(table)
            )
        };
        let rows =
            self.ask(connection, &format!("{} union all {}", belongings(&old), belongings(&new)))?;
        let (had, has): (Vec<_>, Vec<_>) = rows.texts().partition(|row| literal(&row[0]) == old);
        for row in had
            .iter()
            .filter(|row| !row[3].is_empty() && has.iter().all(|new| new[1..] != row[1..]))
        {
            let is_blank_there = has.iter().any(|new| new[1..3] == row[1..3] && new[3].is_empty());
            let statement = match row[1].as_str() {
                "grant" => format!("grant {} on {} to {}", row[2], incoming.sql(), row[3]),
                "column" if is_blank_there => comment(incoming, Some(&row[2]), &row[3]),
                "table" if is_blank_there => comment(incoming, None, &row[3]),
                _ => continue,
            };
            connection.execute(&statement)?;
        }
        Ok(Vec::new())
    }

    fn rename(&self, from: &Relation, to: &Relation) -> String {
        format!("alter table {} rename to {}", from.sql(), to.sql())
    }
}
