//! Asks the engine's catalog for the facts about a query.

use std::collections::BTreeSet;

use super::adapter::Adapter;
use super::clock;
use super::facts::{Facts, UserFunction};
use crate::sql::scan;

/// Each row is a kind, a name in lower case, a result type and a definition. For a column of a
/// primary key they are `key`, the table, its schema and the column, as the catalog spells them.
/// A key does not hold across the tables that inherit from its own.
const POSTGRES_CATALOG: &str = "\
select case when d.objid is not null and p.provolatile <> 'v' then 'extension' \
when p.provolatile = 'i' and p.prokind = 'f' then 'pure' else 'unstable' end, lower(p.proname::text), \
case when not p.proretset then pg_catalog.format_type(p.prorettype, null) end, \
case when p.prokind = 'f' and d.objid is null and p.pronamespace <> 'pg_catalog'::regnamespace \
then pg_catalog.pg_get_functiondef(p.oid) end \
from pg_catalog.pg_proc p left join pg_catalog.pg_depend d \
on d.classid = 'pg_catalog.pg_proc'::regclass and d.objid = p.oid and d.deptype = 'e' \
where (p.pronamespace <> 'pg_catalog'::regnamespace or p.provolatile = 'v') \
and p.proname::text not like 'pg\\_sleep%' \
union all select 'collated', lower(c.relname::text), null, null from pg_catalog.pg_attribute a \
join pg_catalog.pg_class c on c.oid = a.attrelid \
where a.attcollation = any (array(select oid from pg_catalog.pg_collation where not collisdeterministic)) \
union all select 'key', c.relname::text, n.nspname::text, a.attname::text from pg_catalog.pg_constraint k \
join pg_catalog.pg_class c on c.oid = k.conrelid join pg_catalog.pg_namespace n on n.oid = c.relnamespace \
join pg_catalog.pg_attribute a on a.attrelid = c.oid and a.attnum = any (k.conkey) \
where k.contype = 'p' and (c.relkind = 'p' or not c.relhassubclass) and n.nspname <> 'pg_catalog'";

const DUCKDB_CATALOG: &str = "\
select case when macro_definition is null then 'unstable' else 'macro' end, lower(function_name), \
null, macro_definition from duckdb_functions() \
where (not internal and macro_definition is not null) \
or (has_side_effects and function_name not in ('error', 'sleep_ms')) \
union all select 'collated', lower(table_name), null, null from duckdb_tables() where sql ilike '%collate%' \
union all select 'collated', '', null, null where current_setting('default_collation') <> '' \
union all select 'key', table_name, database_name || '.' || schema_name, unnest(constraint_column_names) \
from duckdb_constraints() where constraint_type = 'PRIMARY KEY' \
and database_name in (select database_name from duckdb_databases() where type = 'duckdb')";

const SNOWFLAKE_FUNCTIONS: &str =
    "select 'unstable', lower(function_name), null, null from information_schema.functions";

const REDSHIFT_FUNCTIONS: &str = "\
select case when p.provolatile = 'i' then 'pure' else 'unstable' end, lower(p.proname), null, p.prosrc \
from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = p.pronamespace where n.nspname <> 'pg_catalog'";

const DATABRICKS_FUNCTIONS: &str = "select 'unstable', lower(routine_name), '', '' \
from system.information_schema.routines where routine_catalog = current_catalog()";

/// Runs a query. `None` if the engine refuses it.
pub type RunQuery<'a, E> = &'a mut dyn FnMut(&str) -> Result<Option<Vec<Vec<String>>>, E>;

impl Facts {
    pub fn ask<E>(sql: &str, adapter_name: &str, ask: RunQuery<E>) -> Result<Facts, E> {
        let adapter = Adapter::named(adapter_name);
        let mut facts = Facts::default();
        let tables = super::inputs(sql, adapter_name);
        let names: Vec<String> =
            tables.iter().filter_map(|table| Some(table.parts.last()?.to_lowercase())).collect();
        let has_unknown_call = super::calls_unknown_function(sql, adapter_name);
        match adapter {
            Adapter::Postgres | Adapter::DuckDb => {
                let query =
                    if adapter == Adapter::Postgres { POSTGRES_CATALOG } else { DUCKDB_CATALOG };
                let rows = ask(query)?;
                (facts.lacks_functions, facts.has_collation) = (rows.is_none(), rows.is_none());
                facts.learn(rows.unwrap_or_default(), &names, adapter);
            }
            Adapter::Trino if has_unknown_call => {
                let rows = ask("show functions")?;
                facts.lacks_functions = rows.is_none();
                let is_unstable =
                    |row: &Vec<String>| row.get(4).is_some_and(|flag| flag == "false");
                for row in rows.into_iter().flatten().filter(is_unstable) {
                    facts.functions.insert(row[0].to_lowercase(), UserFunction::default());
                }
            }
            Adapter::Snowflake => {
                if has_unknown_call {
                    let rows = ask(SNOWFLAKE_FUNCTIONS)?;
                    facts.lacks_functions = rows.is_none();
                    facts.learn(rows.unwrap_or_default(), &names, adapter);
                }
                for query in tables.iter().map(snowflake_collations).collect::<BTreeSet<_>>() {
                    let rows = ask(&query)?;
                    facts.has_collation |= rows.is_none();
                    facts.learn(rows.unwrap_or_default(), &names, adapter);
                }
            }
            // It takes text for equal whatever its trailing blanks.
            Adapter::Redshift => {
                let rows =
                    if has_unknown_call { ask(REDSHIFT_FUNCTIONS)? } else { Some(Vec::new()) };
                (facts.lacks_functions, facts.has_collation) = (rows.is_none(), true);
                facts.learn(rows.unwrap_or_default(), &names, adapter);
            }
            Adapter::Databricks if has_unknown_call => {
                let rows = ask(DATABRICKS_FUNCTIONS)?;
                facts.lacks_functions = rows.is_none();
                facts.learn(rows.unwrap_or_default(), &names, adapter);
            }
            // Its types show their collation.
            Adapter::Databricks => {}
            // A function of BigQuery's users is named with its dataset, and its one collation
            // folds case, as the hash of a key does.
            Adapter::Trino | Adapter::BigQuery => {}
            // Spark's types show their collation.
            Adapter::Other => {
                facts.lacks_functions = true;
                facts.has_collation = adapter_name != "spark";
            }
        }
        Ok(facts)
    }

    fn learn(&mut self, rows: Vec<Vec<String>>, tables: &[String], adapter: Adapter) {
        for row in rows {
            let Ok([kind, name, result, definition]) = <[String; 4]>::try_from(row) else {
                continue;
            };
            if kind == "collated" {
                self.has_collation |= name.is_empty() || tables.contains(&name);
                continue;
            }
            if kind == "key" {
                if tables.contains(&name.to_lowercase()) {
                    self.primary_keys.entry([result, name]).or_default().push(definition);
                }
                continue;
            }
            // A body in dollar quotes is read as code too.
            let body = definition.replace('$', " ");
            let new = UserFunction {
                is_stable: match &*kind {
                    "macro" => super::unstable::sign_of_chance(&body).is_none(),
                    kind => kind != "unstable",
                },
                pure_type: Some(result).filter(|result| kind == "pure" && !result.is_empty()),
                is_of_extension: kind == "extension",
                words: scan::code(&body)
                    .filter_map(|token| Some(token.name()?.to_lowercase()))
                    .collect(),
                reads_clock: !clock::readings(&body, adapter).is_empty(),
            };
            self.functions.entry(name).and_modify(|old| old.overload(&new)).or_insert(new);
        }
    }
}

/// A query for the tables with a collation in the database of `table`.
fn snowflake_collations(table: &super::TableName) -> String {
    let database = scan::code(&table.sql).next().filter(|_| table.parts.len() == 3);
    let prefix = database.map_or(String::new(), |database| format!("{}.", database.text));
    format!(
        "select distinct 'collated', lower(table_name), null, null \
         from {prefix}information_schema.columns where collation_name <> ''"
    )
}
