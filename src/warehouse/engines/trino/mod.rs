//! Trino and Presto: no transactions and no locks, so a swap is two renames and a run holds a lease.

pub mod client;
mod connector;
mod dialect;
mod digest;
mod engine_type;
pub(super) mod fault;
mod filters;
mod location;
pub(super) mod names;
mod pins;
mod privileges;
mod table_metadata;
pub(super) mod versions;
mod views;

use std::time::Duration;

pub use self::connector::Client;
pub use self::engine_type::{TRINO, Trino, engine_of};
use self::table_metadata::TableMetadata;
use self::versions::Format;
use crate::project::{Node, Project};
use crate::sql::time::TimeType;
use crate::sql::{Relation, literal, quote};
use crate::warehouse::engine::renames;
use crate::warehouse::statements::{column_list, execute_each, no_rows_of};
use crate::warehouse::{
    Activity, Column, Commit, Connection, Definitions, Engine, Estimates, Exchange, Exclusion,
    Expressions, Fault, Fill, Locks, Obstacles, Pins, Publication, Publish, Rows, SqlResult, Swap,
    TableConfig,
};

impl Trino {
    /// `definition` is all that follows the name. Returns the table's rows, if the engine tells them.
    fn create(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        definition: &str,
        config: &TableConfig,
    ) -> SqlResult<Option<u64>> {
        let name = table.sql();
        let rows = connection.execute(&format!("create table {name}{definition}"))?;
        // dbt-trino quotes the grantee, which is often an e-mail address.
        let grants = config.grants.iter().map(|grant| {
            format!("grant {} on {name} to {}", grant.privilege, quote(&grant.grantee))
        });
        execute_each(connection, grants)?;
        config.write_comments(self, connection, table).map(|()| rows)
    }

    /// Asks for metadata that a catalog or its access rules may withhold.
    fn ask(&self, connection: &mut dyn Connection, sql: &str) -> SqlResult<Rows> {
        match self.has_metadata.then(|| connection.query(sql)) {
            Some(Err(error)) if error.fault == Fault::User => Ok(Rows::default()),
            answer => answer.unwrap_or(Ok(Rows::default())),
        }
    }
}

impl Engine for Trino {}

impl Expressions for Trino {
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
            TimeType::EpochMillis => format!("floor({instant} / 1e3)"),
            _ => format!("to_unixtime(date_trunc('second', {instant}))"),
        };
        format!("cast(from_unixtime({seconds}, {}) as date)", literal(zone))
    }

    fn checksum(&self, columns: &[Column]) -> String {
        format!("to_hex(checksum(row({})))", column_list(self, columns))
    }

    /// `checksum` does not see two rows trade values.
    fn change_checksum(&self, columns: &[Column]) -> String {
        Pins::digest(self, columns)
    }

    fn key_hash(&self, values: &[String]) -> String {
        let texts: Vec<_> = values.iter().map(|value| key_text(value)).collect();
        let bytes = format!("to_utf8({})", texts.join(" || '|' || "));
        format!("bitwise_and(from_big_endian_64(xxhash64({bytes})), 65535)")
    }
}

impl Definitions for Trino {
    fn view_sql(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
    ) -> SqlResult<Option<String>> {
        views::query_of(self, connection, view)
    }

    /// Treasure Data answers this too.
    fn aggregates(&self, connection: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        let functions = match connection.query("show functions") {
            Err(error) if error.fault == Fault::User => return Ok(None),
            functions => functions?.texts(),
        };
        let is_aggregate = |row: &Vec<String>| row.get(3).is_some_and(|kind| kind == "aggregate");
        let mut names: Vec<_> =
            functions.filter(is_aggregate).map(|row| row[0].to_lowercase()).collect();
        names.sort();
        names.dedup();
        Ok(Some(names).filter(|names| !names.is_empty()))
    }
}

impl Obstacles for Trino {
    fn config_obstacles(&self, _: &Project, model: &Node) -> Vec<String> {
        location::config_obstacles(model)
    }

    fn obstacles(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        new_columns: Option<&[Column]>,
        replaced_views: &[Relation],
    ) -> SqlResult<Vec<String>> {
        let mut found = Vec::new();
        // Only Hive has external tables.
        if self.has_metadata && versions::version(connection, &[Format::Iceberg], live)?.is_none() {
            let definition = self.ask(connection, &format!("show create table {}", live.sql()))?;
            found.extend(definition.scalar().and_then(location::table_obstacle));
        }
        if let Some(columns) = new_columns.filter(|_| self.has_metadata) {
            found.extend(views::broken_by(self, connection, live, columns, replaced_views)?);
        }
        Ok(found)
    }

    /// The new table brings its own layout.
    fn layout_obstacle(
        &self,
        _: &mut dyn Connection,
        _: &Relation,
        _: &TableConfig,
    ) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// No trigger or foreign key carries a delete to other rows.
    fn repair_obstacle(
        &self,
        _: &mut dyn Connection,
        _: &Relation,
        _: &str,
        _: &TableConfig,
    ) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn hidden_rows(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        if self.has_metadata { filters::on(self, connection, table) } else { Ok(None) }
    }

    /// Trino has no way to ask what a user may do, so this has it analyse a read and a write.
    fn ledger_grant(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
    ) -> SqlResult<Option<String>> {
        let name = ledger.sql();
        let copy = format!("explain (type validate) insert into {name} select * from {name}");
        match connection.query(&copy) {
            Err(error) if error.is_denied() && self.has_metadata => {
                let user = connection.query("select current_user")?;
                let user = quote(user.scalar().unwrap_or_default());
                Ok(Some(format!("grant select, insert on {name} to {user}")))
            }
            Err(error) if error.fault != Fault::User => Err(error),
            _ => Ok(None),
        }
    }

    fn is_needed(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        views::any_reads(self, connection, table)
    }
}

impl Locks for Trino {
    fn exclusion(&self) -> Exclusion {
        Exclusion::Lease
    }

    fn shows_commits_at_once(&self) -> bool {
        true
    }

    fn shows_activity(&self) -> bool {
        self.has_metadata
    }

    /// Each poll of a query, queued or running, is a heartbeat. A dead client's queries have none.
    fn activity(&self, connection: &mut dyn Connection, tag: &str) -> SqlResult<Option<Activity>> {
        let queries = format!(
            "select max_by(query_id, created), \
             date_diff('millisecond', max(coalesce(last_heartbeat, created)), now()), \
             array_join(array_agg(case when state not in ('FINISHED', 'FAILED') then query_id end), ' ') \
             from system.runtime.queries where source = {}",
            literal(&format!("backstitch {tag}"))
        );
        let row = self.ask(connection, &queries)?.texts().find(|row| !row[0].is_empty());
        Ok(row.map(|row| Activity {
            // It is negative if a heartbeat came after our own query began.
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
}

impl Fill for Trino {
    fn commit(&self) -> Commit {
        Commit::Separately
    }

    fn takes_sql_header(&self) -> bool {
        true
    }

    fn overwrites_only_its_days(&self, _: &Node, _: Option<&str>, _: &str) -> bool {
        true
    }

    fn has_dbts_own_merge(&self) -> bool {
        false
    }

    fn create_empty(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        config: &TableConfig,
    ) -> SqlResult<()> {
        let Some(contract) = &config.contract else {
            return self.create_filled(connection, table, &no_rows_of(query), config).map(drop);
        };
        let columns = contract.definitions(self, |constraint| constraint == "not null");
        let with = location::with_clause(config)?;
        self.create(connection, table, &format!(" ({columns}){with}"), config).map(drop)
    }

    fn creates_and_fills(&self, config: &TableConfig) -> bool {
        self.has_metadata && config.contract.is_none()
    }

    fn create_filled(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        config: &TableConfig,
    ) -> SqlResult<Option<u64>> {
        let with = location::with_clause(config)?;
        self.create(connection, table, &format!("{with} as {query}"), config)
    }

    /// Only Iceberg lets others append meanwhile.
    fn compact(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<()> {
        if self.table_bytes(connection, table)?.is_some() {
            connection.execute(&format!("alter table {} execute optimize", table.sql()))?;
        }
        Ok(())
    }
}

impl Publish for Trino {
    fn swap(&self) -> Swap {
        Swap::Stepwise
    }

    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: Option<&Relation>,
        incoming: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>> {
        if let Some(live) = live {
            let [had, has] = TableMetadata::of(self, connection, [live, incoming])?;
            execute_each(connection, had.comments_for(&has, "table"))?;
            execute_each(connection, had.grants_for(&has, &config.grants))?;
        }
        Ok(Vec::new())
    }

    fn share_grants(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        shadow: &Relation,
    ) -> SqlResult<()> {
        let [had, has] = TableMetadata::of(self, connection, [live, shadow])?;
        execute_each(connection, had.readers().grants_for(&has.readers(), &[]))
    }

    /// There are no table locks.
    fn hold_off_writers(&self, _: &[Relation], _: &[Relation]) -> Option<String> {
        None
    }

    fn rename(&self, from: &Relation, to: &Relation) -> String {
        format!("alter table {} rename to {}", from.sql(), to.sql())
    }

    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
        for exchange in &publication.exchanges {
            execute_each(connection, renames(self, exchange))?;
        }
        publication.views.iter().try_for_each(|change| views::replace(self, connection, change))
    }

    /// Tables only change names, so no row is overwritten.
    fn keep_late_writes(
        &self,
        _: &mut dyn Connection,
        _: &Exchange,
        _: &Relation,
    ) -> SqlResult<bool> {
        Ok(false)
    }
}

impl Estimates for Trino {
    /// Only Iceberg lists a table's files.
    fn table_bytes(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<u64>> {
        let files = table.sibling(format!("{}$files", table.name)).sql();
        let bytes =
            self.ask(connection, &format!("select sum(file_size_in_bytes) from {files}"))?;
        Ok(bytes.scalar().and_then(|bytes| bytes.parse().ok()))
    }

    fn takes_batches(&self) -> bool {
        self.has_metadata
    }

    fn bills_for_bytes(&self) -> bool {
        false
    }
}

/// Text that is the same for equal values. Those of a type with no such text all give ''.
fn key_text(value: &str) -> String {
    let (kind, text) = (format!("typeof({value})"), format!("cast({value} as varchar)"));
    // `format` gives the offset, where a cast gives the zone's name, which is ambiguous once a year.
    let instant = format!("from_iso8601_timestamp(split_part(format('%s', {value}), '[', 1))");
    format!(
        "coalesce(case \
         when regexp_like({kind}, '^(tinyint|smallint|integer|bigint|decimal)') \
         then ltrim(split_part({text}, '.', 1), '-0') \
         when {kind} in ('double', 'real') \
         then ltrim(cast(try_cast(truncate(try_cast({text} as double)) as bigint) as varchar), '-0') \
         when {kind} like 'timestamp%with time zone' \
         then replace(substr(cast(try({instant} at time zone 'UTC') as varchar), 1, 19), ' 00:00:00') \
         when regexp_like({kind}, '^(date|timestamp)') then replace(substr({text}, 1, 19), ' 00:00:00') \
         when regexp_like({kind}, '^(varchar|char|uuid|boolean)') then lower(rtrim({text})) end, '')"
    )
}
