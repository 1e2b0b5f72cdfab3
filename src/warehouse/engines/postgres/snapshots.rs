//! Exported snapshots, with which several sessions share the work of one query.

use crate::sql::{literal, subquery};
use crate::warehouse::{Connection, Snapshots, SqlResult};

/// The snapshot shows the catalog as it was. So a table that was since truncated, rewritten or renamed has a
/// row that was replaced, as has a child that left its parent, and a new table has none.
/// Oids below 16384 are the system's own.
const CHANGED_TABLE: &str = "select relation::regclass::text from pg_locks \
     left join pg_class on pg_class.oid = relation \
     where pid = pg_backend_pid() and locktype = 'relation' and relation >= 16384 \
     and (pg_class.oid is null or pg_class.xmax::text <> '0' \
     or relation in (select inhparent from pg_inherits where pg_inherits.xmax::text <> '0')) limit 1";

/// None if Postgres would spread `query` over its cores by itself.
pub fn for_query(connection: &mut dyn Connection, query: &str) -> SqlResult<Option<Snapshots>> {
    let plan = connection.query(&format!("explain {}", subquery(query)))?;
    let is_parallel = plan.texts().any(|line| line[0].contains("Workers Planned"));
    Ok((!is_parallel).then_some(Snapshots {
        // The first to finish may have to wait for the others.
        begin: "begin isolation level repeatable read; set local idle_in_transaction_session_timeout = 0",
        export: "select pg_export_snapshot()",
        import: |name| format!("set transaction snapshot {}", literal(name)),
        changed_table: CHANGED_TABLE,
    }))
}
