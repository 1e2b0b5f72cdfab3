//! A snapshot covers all that Postgres stores itself.

use super::snippets::oid;
use super::{Postgres, snapshots};
use crate::sql::{Relation, literal, quote};
use crate::warehouse::{Column, Connection, Pinning, Pins, SqlResult, TablePin};

const HAS_FOREIGN_DATA: &str = "(exists (select from pg_catalog.pg_foreign_table) \
     or exists (select from pg_catalog.pg_extension where extname = 'dblink'))";

impl Pins for Postgres {
    fn pinning(&self) -> Pinning {
        Pinning::Snapshot(&snapshots::SNAPSHOTS)
    }

    fn pin(
        &self,
        connection: &mut dyn Connection,
        tables: &[Relation],
    ) -> SqlResult<Vec<TablePin>> {
        let mut pin = |table| {
            let is_covered = connection.query(&format!(
                "select bool_and(relkind in ('r', 'p', 'm') or (relkind = 'v' and not {HAS_FOREIGN_DATA})) \
                 from pg_catalog.pg_class where oid in {}",
                with_descendants(table)
            ))?;
            Ok(match is_covered.scalar() {
                Some("true") => TablePin::BySession,
                _ => TablePin::Unpinned,
            })
        };
        tables.iter().map(&mut pin).collect()
    }

    fn has_unpinned_data(&self, connection: &mut dyn Connection) -> SqlResult<bool> {
        Ok(connection.query(&format!("select {HAS_FOREIGN_DATA}"))?.scalar() != Some("false"))
    }

    fn version(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// A truncation gives a table a new file. A partitioned one has none, so its first partition's counts.
    fn identity(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        let identity = connection.query(&format!(
            "select {} || ':' || relfilenode from pg_catalog.pg_class \
             where oid in {} and relkind in ('r', 'p', 'm') order by relfilenode = 0, oid limit 1",
            oid(table),
            with_descendants(table)
        ))?;
        Ok(identity.scalar().map(str::to_owned))
    }

    fn last_commit(&self, connection: &mut dyn Connection) -> SqlResult<Option<String>> {
        Ok(connection.query("select txid_current_snapshot()::text")?.scalar().map(str::to_owned))
    }

    /// Of the extensions' functions, those count that are known to run a query given as text.
    fn user_functions(&self, connection: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        let names = connection.query(
            "select distinct lower(proname) from pg_catalog.pg_proc p \
             where p.oid >= 16384 and provolatile <> 'i' \
             and (proname ~ '^(dblink|crosstab|connectby)' or not exists (select from pg_catalog.pg_depend \
             where classid = 'pg_proc'::regclass and objid = p.oid and deptype = 'e')) order by 1",
        )?;
        Ok(Some(names.texts().flatten().collect()))
    }

    /// A write goes down to partitions and along cascading keys, and shows in the tables above those.
    fn reach_of_a_write(
        &self,
        connection: &mut dyn Connection,
        name: &str,
    ) -> SqlResult<Option<Vec<Relation>>> {
        let tables = connection.query(&format!(
            "with recursive written (member) as (select to_regclass({})::oid union \
             select next from written join (select inhparent, inhrelid from pg_catalog.pg_inherits union all \
             select confrelid, conrelid from pg_catalog.pg_constraint where contype = 'f' \
             and (confdeltype not in ('a', 'r') or confupdtype not in ('a', 'r'))) as steps (last, next) on last = member), \
             changed (member) as (select member from written union \
             select inhparent from pg_catalog.pg_inherits join changed on inhrelid = member) \
             select nspname, relname, (exists (select from pg_catalog.pg_trigger where tgrelid = member and not tgisinternal) \
             or exists (select from pg_catalog.pg_rewrite where ev_class = member and ev_type <> '1'))::text \
             from changed join pg_catalog.pg_class c on c.oid = member join pg_catalog.pg_namespace n on n.oid = relnamespace",
            literal(name)
        ))?;
        let unless_it_runs_code = |row: Vec<String>| {
            let table = Relation { database: None, schema: row[0].clone(), name: row[1].clone() };
            (row[2] == "false").then_some(table)
        };
        Ok(tables.texts().map(unless_it_runs_code).collect())
    }

    /// The outer hash mixes the columns' hashes, so that two rows cannot trade values unseen. They go
    /// in as its seed, which keeps all 64 bits.
    fn digest(&self, columns: &[Column]) -> String {
        let hashes: String = columns
            .iter()
            .zip(1..)
            .map(|(column, nth)| format!(" # {}", hash(column, nth)))
            .collect();
        format!("sum(hashint4extended(0, 0{hashes}))::text")
    }
}

/// A subquery for the oids of `table`, its partitions and its children, to any depth.
pub fn with_descendants(table: &Relation) -> String {
    format!(
        "(with recursive family (member) as (select {} union \
         select inhrelid from pg_catalog.pg_inherits join family on inhparent = member) \
         select member from family)",
        oid(table)
    )
}

/// A hash of the `nth` column, never NULL. Text is slow to make, and that of a time depends on the session.
fn hash(column: &Column, nth: i32) -> String {
    let (name, data_type) = (quote(&column.name), column.data_type.as_str());
    let is_time = data_type.starts_with("timestamp") && data_type.ends_with(" time zone");
    let hash = match data_type {
        "smallint" | "integer" | "bigint" => format!("hashint4extended({nth}, {name})"),
        "real" | "double precision" => format!("hashfloat8extended({name}, {nth})"),
        _ if is_time || data_type == "date" => format!("hash_array_extended(array[{name}], {nth})"),
        _ => format!("hashtextextended({name}::text collate \"C\", {nth})"),
    };
    format!("coalesce({hash}, {nth})")
}
