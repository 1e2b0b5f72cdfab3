//! A row's `xmin` is the transaction that wrote it, and a vacuum leaves that readable.

use super::Postgres;
use super::pins::with_descendants;
use super::snippets::oid;
use crate::sql::{Relation, literal};
use crate::warehouse::{Connection, RowWrites, SqlResult};

/// `xmin` holds the low 32 bits of a transaction's id.
const IDS_IN_AN_EPOCH: u64 = 1 << 32;

impl RowWrites for Postgres {
    /// The id alone would not do: a writer that waits for our lock may have an older one.
    fn mark(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<String> {
        let mark = connection.query(&format!(
            "select concat_ws(' ', {}, txid_current(), txid_current_snapshot())",
            oid(table)
        ))?;
        Ok(mark.scalar().unwrap_or_default().to_owned())
    }

    fn are_any_since(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        mark: &str,
    ) -> SqlResult<bool> {
        let parts: Vec<String> = mark.split(' ').map(literal).collect();
        let [marked_table, own, snapshot] = &parts[..] else { return Ok(true) };
        let oldest = format!("txid_snapshot_xmin({snapshot})");
        // The first id with these low bits from the snapshot on. For an older row, that is in the future.
        let id = format!(
            "{oldest} + (xmin::text::bigint - {oldest} % {IDS_IN_AN_EPOCH} + {IDS_IN_AN_EPOCH}) % {IDS_IN_AN_EPOCH}"
        );
        let is_written = connection.query(&format!(
            "select {} is distinct from {marked_table} or exists (\
             select 1 from (select {id} as id from {}) as writers \
             where id < (select txid_snapshot_xmax(txid_current_snapshot())) \
             and id <> {own} and not txid_visible_in_snapshot(id, {snapshot}))",
            oid(table),
            table.sql()
        ))?;
        Ok(is_written.scalar() != Some("false"))
    }

    /// The oldest transaction that is running, as any from that one on may yet commit, and the table's files.
    fn bookmark(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        let oldest = format!("txid_snapshot_xmin(txid_current_snapshot()) % {IDS_IN_AN_EPOCH}");
        let bookmark = connection.query(&format!("select {oldest} || ' ' || {}", files(table)))?;
        Ok(bookmark.scalar().map(str::to_owned))
    }

    /// A row from an earlier epoch may look new, which only costs the caller a closer look.
    fn count_if_all_older(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        rows: &str,
        bookmark: &str,
    ) -> SqlResult<Option<u64>> {
        let Some((oldest, files_then)) = bookmark.split_once(' ') else { return Ok(None) };
        let count = connection.query(&format!(
            "select case when coalesce(min(age(xmin)) > age({}::xid), true) and {} = {} \
             then count(*) end from {rows}",
            literal(oldest),
            files(table),
            literal(files_then)
        ))?;
        Ok(count.scalar().and_then(|count| count.parse().ok()))
    }

    /// A foreign key works by triggers. A table with children may have those on any of them.
    fn are_plain(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        let is_plain = connection.query(&format!(
            "with recursive family (id) as (select {} union select inhrelid from pg_inherits join family on inhparent = id) \
             select bool_and(relkind in ('r', 'p') and not relhastriggers and not relhasrules) \
             from pg_class join family on oid = id",
            oid(table)
        ))?;
        Ok(is_plain.scalar() == Some("true"))
    }
}

/// A subquery for text that names the files of `table` and of its partitions. It is NULL if one is not stored here.
fn files(table: &Relation) -> String {
    format!(
        "(select md5(string_agg(oid || ':' || relfilenode, ',' order by oid)) from pg_catalog.pg_class \
         where oid in {} having bool_and(relkind in ('r', 'p')))",
        with_descendants(table)
    )
}
