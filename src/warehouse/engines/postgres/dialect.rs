//! Postgres is asked through `pg_catalog`: its `information_schema` lacks materialized views.

use super::engine_type::Postgres;
use super::fault;
use crate::sql::{Relation, literal};
use crate::warehouse::dialect::standard_type;
use crate::warehouse::{
    Catalog, CatalogQueries, Connection, Dialect, Driver, DriverError, Fault, Habits, Reason, Rows,
    Spelling, SqlResult,
};

const LONGEST_NAME_IN_BYTES: usize = 63;

impl Postgres {
    pub(super) fn classes(&self, beside: &Relation, name: Option<&str>) -> String {
        let named =
            name.map(|name| format!(" and c.relname = {}", literal(&self.stored_name(name))));
        format!(
            "pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace \
             where c.relkind in ('r', 'p', 'f', 'v', 'm') and n.nspname = {}{}",
            literal(&self.stored_name(&beside.schema)),
            named.unwrap_or_default()
        )
    }
}

impl Dialect for Postgres {}

impl Spelling for Postgres {
    fn name(&self) -> &'static str {
        "Postgres"
    }

    fn stored_name(&self, name: &str) -> String {
        let fits = |(at, c): &(usize, char)| at + c.len_utf8() <= LONGEST_NAME_IN_BYTES;
        name.char_indices().take_while(fits).map(|(_, c)| c).collect()
    }

    fn name_key(&self, name: &str) -> String {
        self.stored_name(name)
    }

    fn respelled(&self, sql: String) -> String {
        crate::sql::scan::Lexicon::Postgres.respell(sql)
    }

    fn stored_column_name(&self, name: &str, is_quoted: bool) -> Option<String> {
        let stored = if is_quoted { name.into() } else { name.to_ascii_lowercase() };
        (name.len() <= LONGEST_NAME_IN_BYTES).then_some(stored)
    }

    fn schema_sql(&self, beside: &Relation) -> String {
        self.quote(&beside.schema)
    }

    fn type_alias(&self, name: &str) -> Option<&'static str> {
        (name == "STRING").then_some("text")
    }

    fn as_float(&self, value: &str) -> String {
        format!("cast({value} as double precision)")
    }

    /// Extensions add types without end, so this lists the ones that are known to sort.
    fn can_group(&self, data_type: &str) -> bool {
        const SORTABLE: [&str; 16] = [
            "smallint",
            "integer",
            "bigint",
            "numeric",
            "real",
            "double",
            "boolean",
            "text",
            "character",
            "date",
            "time",
            "timestamp",
            "interval",
            "uuid",
            "jsonb",
            "bytea",
        ];
        let first_word = data_type.split([' ', '(']).next().unwrap_or_default();
        SORTABLE.contains(&first_word) && !data_type.ends_with(']')
    }
}

impl CatalogQueries for Postgres {
    fn relations_sql(&self, beside: &Relation, name: Option<&str>) -> String {
        format!(
            "select c.relname, case c.relkind when 'v' then 'VIEW' \
             when 'm' then 'MATERIALIZED VIEW' else 'TABLE' end from {}",
            self.classes(beside, name)
        )
    }

    fn columns_sql(&self, relation: &Relation) -> String {
        format!(
            "select attname, format_type(atttypid, atttypmod) from pg_catalog.pg_attribute \
             where attrelid = (select c.oid from {}) and attnum > 0 and not attisdropped \
             order by attnum",
            self.classes(relation, Some(&relation.name))
        )
    }

    fn schema_exists_sql(&self, beside: &Relation) -> String {
        let schema = literal(&self.stored_name(&beside.schema));
        format!("select 1 from pg_catalog.pg_namespace where nspname = {schema}")
    }

    fn views_sql(&self, relation: &Relation) -> String {
        format!(
            "select distinct s.nspname, v.relname, '' from pg_catalog.pg_depend d \
             join pg_catalog.pg_rewrite r on r.oid = d.objid and d.classid = 'pg_rewrite'::regclass \
             join pg_catalog.pg_class v on v.oid = r.ev_class \
             join pg_catalog.pg_namespace s on s.oid = v.relnamespace \
             where d.refclassid = 'pg_class'::regclass and d.refobjid = (select c.oid from {})",
            self.classes(relation, Some(&relation.name))
        )
    }
}

impl Catalog for Postgres {
    fn binds_views(&self) -> bool {
        true
    }
}

impl Driver for Postgres {
    fn fault(&self, error: &DriverError) -> Fault {
        match (&error.code, error.kind.as_str()) {
            (Some(code), _) => fault::of(code, &error.message),
            (None, "OperationalError" | "InterfaceError" | "DatabaseError") => Fault::Lost,
            _ if error.is_about_the_connection() => Fault::Lost,
            _ => Fault::User,
        }
    }

    fn reason(&self, error: &DriverError) -> Option<Reason> {
        fault::reason(error.code.as_deref()?, &error.message)
    }

    /// A `select` can call a function that writes, and a backfill's sessions would let it.
    fn query_read_only(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Rows> {
        connection.execute("begin transaction read only")?;
        let rows = super::cursor::query(connection, query);
        connection.execute("rollback").and(rows)
    }
}

impl Habits for Postgres {
    fn default_strategy(&self) -> &'static str {
        "delete+insert"
    }

    fn microbatch_strategy(&self) -> &'static str {
        "merge"
    }

    fn reported_type(&self, written: &str) -> Option<String> {
        let name = match written {
            "text" | "string" => "text",
            "timestamp" | "timestamp without time zone" => "timestamp without time zone",
            "timestamptz" | "timestamp with time zone" => "timestamp with time zone",
            "double precision" => written,
            _ => standard_type(written)?,
        };
        Some(name.into())
    }
}
