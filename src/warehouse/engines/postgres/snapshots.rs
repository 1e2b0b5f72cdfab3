//! Exported snapshots, with which several sessions read the database at one moment.

use crate::sql::literal;
use crate::warehouse::Snapshots;

pub static SNAPSHOTS: Snapshots = Snapshots {
    // The exporter is idle for as long as the chunks run. The swap's own commit waits for the disk.
    begin: "begin isolation level repeatable read; \
            set local idle_in_transaction_session_timeout = 0; set local synchronous_commit = off",
    export: "select pg_export_snapshot()",
    import: |name| format!("set transaction snapshot {}", literal(name)),
    changed_table: CHANGED_TABLE,
};

/// The catalog's tables show it as the snapshot had it, and its functions as it is now. A relation has
/// changed if its name or its file differs between the two, or if a transaction has since committed a
/// change to its columns, its children or its query. Oids below 16384 are the system's own.
const CHANGED_TABLE: &str = "\
with was_read as (
  select relation from pg_catalog.pg_locks
  where pid = pg_backend_pid() and locktype = 'relation' and relation >= 16384
  group by relation having bool_and(mode in ('AccessShareLock', 'RowShareLock'))
)
select relation::regclass::text
from was_read
cross join pg_identify_object_as_address('pg_class'::regclass, relation, 0) as present
cross join txid_snapshot_xmin(txid_current_snapshot()) as oldest
left join pg_catalog.pg_class c on c.oid = relation
left join pg_catalog.pg_namespace n on n.oid = c.relnamespace
where present.type in ('table', 'view', 'materialized view', 'foreign table') and (
  c.oid is null
  or c.relfilenode <> coalesce(pg_relation_filenode(relation), 0)
  or (c.relpersistence <> 't' and present.object_names <> array[n.nspname, c.relname]::text[])
  or exists (
    select from (
      select xmax as writer from pg_catalog.pg_attribute where attrelid = relation and attnum > 0
      union all select xmax from pg_catalog.pg_inherits where inhparent = relation
      union all select xmax from pg_catalog.pg_rewrite where ev_class = relation
    ) as definitions
    cross join lateral (select (writer::text::bigint - oldest) & 4294967295 as later) as distance
    where case when writer::text <> '0' and later < 2147483648
      then txid_status(oldest + later) = 'committed' end
  )
)
limit 1";
