//! `adapter`, and the results that `statement` stores.

use std::sync::Arc;

use super::adapter_kind::AdapterKind;
use super::relation::{self, Relation};
use super::table::AgateTable;
use super::{NodeScope, column};
use crate::project::Yaml;
use crate::render::fault::{Fault, FaultCause};
use crate::render::python::{
    Args, Py, Res, Value, as_str, flag, given, invalid, module, none, object, ops, record, to_str,
    tuple, unsupported,
};
use crate::render::writes::WRITING_METHODS;
use crate::sync::lock;
use crate::words::is_listed;

const OF_A_SQL_WAREHOUSE: &str = "insert_by_name insert_by_name_replace_where replace_on";

pub(super) struct AdapterObject(pub Arc<NodeScope>);

pub fn now(adapter: AdapterKind) -> Res<&'static str> {
    match adapter {
        AdapterKind::DuckDb | AdapterKind::Postgres => Ok("now()"),
        AdapterKind::Redshift => Ok("getdate()"),
        AdapterKind::Trino => Ok("datenow()"),
        _ => Err(unsupported("`sql_now` on this adapter")),
    }
}

/// The behaviour flags that are off unless the project turns them on.
fn behavior(flags: Yaml) -> Value {
    module("adapter.behavior", move |name| {
        let is_known = is_listed("enable_truthy_nulls_equals_macro duckdb_float_as_double", name);
        is_known.then(|| object(Behavior(*flags.get(name) == Yaml::Bool(true))))
    })
}

struct Behavior(bool);

impl Py for Behavior {
    fn kind(&self) -> &'static str {
        "behavior flag"
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        if is_listed("no_warn setting", name) {
            Ok(Some(self.0.into()))
        } else {
            Err(self.lacks(name))
        }
    }

    fn is_true(&self) -> bool {
        self.0
    }
}

impl Py for AdapterObject {
    fn kind(&self) -> &'static str {
        "adapter"
    }

    fn methods(&self) -> &'static str {
        "dispatch type quote get_relation get_columns_in_relation execute add_query commit \
        quote_as_configured check_schema_exists get_missing_columns verify_database \
        list_relations_without_caching table_format is_ducklake has_dbr_capability use_show_apis \
        create_schema drop_schema drop_relation rename_relation truncate_relation \
        expand_target_column_types alter_column_type"
    }

    fn invoke(&self, name: &str, mut args: Args) -> Res {
        let scope = &self.0;
        let blank = || Relation::new(scope.setup(), Default::default());
        let quote =
            |name: &Value| Ok(Value::from(format!("{0}{1}{0}", blank().quote_mark, to_str(name)?)));
        match name {
            "dispatch" => scope.dispatch(args),
            "type" => args.give(scope.setup().target.adapter.as_str()),
            "quote" => {
                let [name] = args.exactly(["identifier"])?;
                // Whether a quote inside is doubled depends on the adapter's version.
                if to_str(&name)?.contains(blank().quote_mark) {
                    return Err(unsupported("quoting a name that holds a quote"));
                }
                quote(&name)
            }
            "quote_as_configured" => {
                let [name, part] = args.exactly(["identifier", "quote_key"])?;
                let at = relation::PARTS.iter().position(|own| Some(*own) == part.as_str());
                if at.is_some_and(|at| scope.setup().quoting[at]) {
                    self.invoke("quote", Args::of([name]))
                } else {
                    Ok(name)
                }
            }
            "get_relation" => scope.get_relation(args),
            "get_columns_in_relation" => scope.columns_of(&args.exactly(["relation"])?[0]),
            "get_missing_columns" => scope.missing_columns(args),
            "list_relations_without_caching" => scope.list_relations(args),
            "check_schema_exists" => scope.has_schema(args),
            "execute" | "add_query" => {
                let sql = args.take("sql").or(args.positional.first().cloned()).unwrap_or_default();
                let rows = scope.query(as_str(&sql)?)?;
                if name == "add_query" {
                    return Err(self.lacks(name));
                }
                let fetch = flag(args.take("fetch").or(args.positional.get(2).cloned()));
                let table = AgateTable::of(
                    if fetch { rows } else { Default::default() },
                    scope.setup().adapter,
                );
                Ok(tuple([module("response", |_| None), object(table)]))
            }
            "verify_database"
                if matches!(
                    scope.setup().adapter,
                    AdapterKind::Postgres | AdapterKind::Redshift
                ) =>
            {
                Ok("".into())
            }
            // Redshift's look-ups ask this.
            "use_show_apis" if scope.setup().adapter == AdapterKind::Redshift => {
                args.give(*scope.setup().target.config.get("datasharing") == Yaml::Bool(true))
            }
            // dbt 2's look-up of columns asks this.
            "table_format"
                if scope.setup().adapter == AdapterKind::DuckDb
                    && !scope.setup().has_other_catalogs =>
            {
                Ok("default".into())
            }
            // The macro of DuckDB's merge asks this.
            "is_ducklake"
                if scope.setup().adapter == AdapterKind::DuckDb
                    && !scope
                        .setup()
                        .target
                        .config
                        .to_string()
                        .to_lowercase()
                        .contains("ducklake") =>
            {
                Ok(false.into())
            }
            // The macros of Databricks's strategies ask this. Only a cluster can lack these.
            "has_dbr_capability"
                if args
                    .positional
                    .first()
                    .and_then(Value::as_str)
                    .is_some_and(|it| is_listed(OF_A_SQL_WAREHOUSE, it))
                    && scope
                        .setup()
                        .target
                        .text(&["http_path"])
                        .is_some_and(|it| it.contains("/warehouses/")) =>
            {
                Ok(true.into())
            }
            "commit" => args.give(none()),
            _ if is_listed(WRITING_METHODS, name) => {
                Err(Fault::new(FaultCause::Writes, format!("adapter.{name}")))
            }
            _ => Err(self.lacks(name)),
        }
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        match name {
            "Relation" => Ok(Some(relation::class(&self.0.run.setup))),
            "behavior" => Ok(Some(behavior(self.0.setup().flags.clone()))),
            "Column" => Ok(Some(column::class(self.0.setup().adapter))),
            _ => Err(self.lacks(name)),
        }
    }
}

impl NodeScope {
    pub(super) fn store_result(self: &Arc<Self>, args: Args) -> Res {
        let ([name, response], [table]) = args.bind(["name", "response"], ["agate_table"])?;
        let table = given(table)
            .unwrap_or_else(|| object(AgateTable::of(Default::default(), self.setup().adapter)));
        let data = ops::call_method(&table, "as_matrix", Args::default())?;
        let result = record([("response", response), ("data", data), ("table", table)]);
        lock(&self.state).results.insert(as_str(&name)?.into(), Some(result));
        Ok("".into())
    }

    pub(super) fn load_result(self: &Arc<Self>, args: Args) -> Res {
        let [name] = args.exactly(["name"])?;
        let name = as_str(&name)?;
        match lock(&self.state).results.get_mut(name) {
            Some(result) => result
                .take()
                .ok_or_else(|| invalid(format!("the result `{name}` was loaded already"))),
            None => Ok(none()),
        }
    }
}
