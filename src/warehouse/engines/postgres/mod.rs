//! Postgres: renames are transactional, but all that hangs on a table stays with the old one.

pub mod client;
mod connector;
pub(super) mod constants;
mod create;
mod cursor;
mod dialect;
mod engine_type;
mod fault;
mod grants;
mod header;
mod indexes;
mod locks;
mod names;
mod obstacles;
mod pins;
mod privileges;
mod publish;
mod row_writes;
mod snapshots;
mod snippets;
mod table_metadata;
mod views;

pub use self::connector::Client;
pub use self::engine_type::Postgres;
use self::snippets::{execute_all, oid};
use crate::project::{Node, Project};
use crate::sql::{Relation, subquery};
use crate::warehouse::statements::{self, column_list};
use crate::warehouse::{
    Catalog, Column, Commit, Connection, Definitions, Engine, Estimates, Exchange, Exclusion,
    Expressions, Fill, Locks, Obstacles, Publication, Publish, RowWrites, SessionLocks, SqlResult,
    Swap, TableConfig,
};

impl Engine for Postgres {}

impl Expressions for Postgres {
    fn checksum(&self, columns: &[Column]) -> String {
        format!("sum(hashtextextended(row({})::text, 0))::text", column_list(self, columns))
    }

    /// Each write gives a row a new `xmin`, which a vacuum leaves readable.
    fn change_checksum(&self, _: &[Column]) -> String {
        "sum(hashtextextended(xmin::text, 0))::text".into()
    }

    /// Hash partitioning rests on `hashtextextended`, so no release can change it.
    fn key_hash(&self, values: &[String]) -> String {
        let texts: Vec<_> = values.iter().map(|value| key_text(value)).collect();
        format!("(hashtextextended(({}) collate \"C\", 0) & 65535)", texts.join(" || '|' || "))
    }

    /// `is not distinct from` would compare every pair of rows; arrays hash, and match on NULL.
    fn same_key(&self, left: &str, right: &str) -> String {
        format!("array[{left}] = array[{right}]")
    }
}

impl Definitions for Postgres {
    fn view_sql(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
    ) -> SqlResult<Option<String>> {
        let found = connection.query(&format!(
            "select rtrim(pg_get_viewdef(oid), ';') from pg_class where oid = {} and relkind = 'v'",
            oid(view)
        ))?;
        Ok(found.scalar().map(|query| query.trim().to_owned()))
    }

    fn aggregates(&self, connection: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        let names = connection.query(
            "select distinct lower(proname) from pg_proc where prokind = 'a' or proretset",
        )?;
        Ok(Some(names.texts().flatten().collect()))
    }
}

impl Obstacles for Postgres {
    /// A shadow is made with all of the adapter's settings.
    fn config_obstacles(&self, _: &Project, _: &Node) -> Vec<String> {
        Vec::new()
    }

    fn obstacles(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        new_columns: Option<&[Column]>,
        replaced_views: &[Relation],
    ) -> SqlResult<Vec<String>> {
        obstacles::to_a_swap(connection, live, new_columns, replaced_views)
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

    fn repair_obstacle(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        replaced: &str,
        _: &TableConfig,
    ) -> SqlResult<Option<String>> {
        obstacles::to_a_repair(connection, live, replaced)
    }

    fn hidden_rows(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        obstacles::hidden_rows(connection, table)
    }

    fn ledger_grant(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
    ) -> SqlResult<Option<String>> {
        obstacles::ledger_grant(connection, ledger)
    }

    fn is_needed(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        obstacles::forbid_a_drop(connection, table)
    }
}

impl Locks for Postgres {
    fn shows_commits_at_once(&self) -> bool {
        true
    }

    fn exclusion(&self) -> Exclusion {
        Exclusion::SessionLock(SessionLocks {
            try_lock: locks::try_for_run,
            share_lock: locks::share_in_run,
        })
    }
}

impl Fill for Postgres {
    fn commit(&self) -> Commit {
        Commit::WithLedger
    }

    fn takes_sql_header(&self) -> bool {
        true
    }

    fn run_header(&self, connection: &mut dyn Connection, header: &str) -> SqlResult<()> {
        header::run(connection, header)
    }

    fn overwrites_only_its_days(&self, _: &Node, _: Option<&str>, _: &str) -> bool {
        true
    }

    fn has_dbts_own_merge(&self) -> bool {
        true
    }

    fn create_empty(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        config: &TableConfig,
    ) -> SqlResult<()> {
        create::empty(connection, table, query, config)
    }

    fn create_as(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
    ) -> SqlResult<Option<u64>> {
        create::filled(connection, table, query)
    }

    fn create_scratch(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
    ) -> SqlResult<Option<u64>> {
        let create =
            format!("create unlogged table {} as {}", table.sql(), statements::bare(query));
        let rows = connection.execute(&create)?;
        connection.execute(&grants::revoke_all(table)).map(|_| rows)
    }

    fn create_view(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
        query: &str,
    ) -> SqlResult<()> {
        let create = statements::replace_view(self, view, query);
        execute_all(connection, [create, grants::revoke_all(view)])
    }

    /// `if not exists` needs the right to create a table, even if it exists.
    fn create_ledger(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
        columns: &str,
    ) -> SqlResult<()> {
        if self.kind(connection, ledger)?.is_none() {
            connection
                .execute(&format!("create table if not exists {} ({columns})", ledger.sql()))?;
        }
        Ok(())
    }

    /// The swap's own commit waits for the disk, and so for every chunk before it.
    fn begin_chunk(&self) -> &'static str {
        "begin; set local synchronous_commit = off"
    }

    /// The planner takes a range on an expression to keep 1 row in 200, and then sorts and loops.
    fn fenced(&self, query: String) -> String {
        format!("select * from {} as model offset 0", subquery(&query))
    }

    fn gather_in_parallel(
        &self,
        connection: &mut dyn Connection,
        query: &str,
    ) -> SqlResult<Option<(String, String)>> {
        let is_possible = connection.query(
            "select current_setting('max_parallel_workers_per_gather') <> '0' \
             and has_database_privilege(current_database(), 'temporary')",
        )?;
        let table = "pg_temp.backstitch_chunk";
        let gather = format!(
            "drop table if exists {table}; create temporary table {table} on commit drop as {query}"
        );
        Ok((is_possible.scalar() == Some("true"))
            .then(|| (gather, format!("select * from {table}"))))
    }

    fn keeps_to_one_core(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<bool> {
        let plan = connection.query(&format!("explain {}", subquery(query)))?;
        Ok(!plan.texts().any(|line| line[0].contains("Workers Planned")))
    }

    fn fill_empty(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        config: &TableConfig,
    ) -> SqlResult<Option<u64>> {
        create::in_place_of_empty(connection, table, query, config)
    }
}

impl Publish for Postgres {
    fn swap(&self) -> Swap {
        Swap::Transaction
    }

    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: Option<&Relation>,
        incoming: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>> {
        create::plain_indexes(connection, incoming, config)?;
        let mut left_out = Vec::new();
        if let Some(live) = live {
            table_metadata::copy_storage(connection, live, incoming)?;
            left_out = indexes::copy(connection, live, incoming)?;
        }
        // Without statistics, the first queries on the new table would be planned blind.
        connection.execute(&format!("analyze {}", incoming.sql()))?;
        Ok(left_out)
    }

    fn share_grants(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        shadow: &Relation,
    ) -> SqlResult<()> {
        let mut statements = table_metadata::row_policies_for(connection, live, shadow)?;
        statements.extend(grants::readers_for(connection, live, shadow)?);
        execute_all(connection, statements)
    }

    fn hold_off_writers(&self, live: &[Relation], own: &[Relation]) -> Option<String> {
        let all = [live, own].concat();
        let vacuums = (!all.is_empty()).then(|| locks::against_vacuums(&all));
        let writers = (!live.is_empty()).then(|| locks::against_writers(live));
        vacuums.into_iter().chain(writers).reduce(|first, second| format!("{first};\n{second}"))
    }

    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
        publish::all(connection, publication)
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

    fn row_writes(&self) -> Option<&dyn RowWrites> {
        Some(self)
    }
}

impl Estimates for Postgres {
    fn table_bytes(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<u64>> {
        let bytes = connection.query(&format!(
            "select sum(pg_total_relation_size(member)) from {} as family",
            pins::with_descendants(table)
        ))?;
        Ok(bytes.scalar().and_then(|bytes| bytes.parse().ok()))
    }

    fn bills_for_bytes(&self) -> bool {
        false
    }
}

/// Text that is the same for equal values. Those of a type with no such text all give ''.
fn key_text(value: &str) -> String {
    // Beside a NULL, a domain counts as its base type.
    let kind = format!("pg_typeof(coalesce({value}, null))");
    let text = format!("(cast({value} as text) collate \"default\")");
    let is = |types: &str| format!("{kind} = any('{{{types}}}'::regtype[])");
    let is_number = is("numeric,float4,float8");
    // The planner casts a constant even in a branch that is not taken.
    let number = format!("(case when {is_number} then {text} end)::numeric");
    let folded = format!("lower(rtrim({text}))");
    format!(
        "coalesce(case when {} then {text} when {} then {folded} \
         when {is_number} then floor({number})::text \
         when {} then replace({text}, ' 00:00:00', '') \
         when {} then replace(({text}::timestamptz at time zone 'UTC')::text, ' 00:00:00', '') \
         when {kind}::text like '%citext' then {folded} end, '')",
        is("int2,int4,int8,uuid,bool"),
        is("text,varchar,bpchar,name"),
        is("date,timestamp"),
        is("timestamptz"),
    )
}
