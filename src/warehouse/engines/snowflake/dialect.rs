//! Snowflake's SQL: bare names fold upwards, and a backslash escapes.

use jiff::civil::DateTime;

use super::engine_type::Snowflake;
use super::{denied, fault, show};
use crate::sql::scan::Lexicon;
use crate::sql::time::TimeType;
use crate::sql::{self, Relation};
use crate::warehouse::dialect::standard_time_literal;
use crate::warehouse::{
    Catalog, CatalogQueries, Column, Connection, Dialect, Driver, DriverError, Fault, Habits,
    Reason, RelationKind, Spelling, SqlError, SqlResult,
};

impl Dialect for Snowflake {}

impl Spelling for Snowflake {
    fn name(&self) -> &'static str {
        "Snowflake"
    }

    /// A relation holds in lower case the names that dbt writes bare.
    fn stored_name(&self, name: &str) -> String {
        let is_bare =
            name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_$".contains(c));
        if is_bare { name.to_uppercase() } else { name.to_owned() }
    }

    fn stored_column_name(&self, name: &str, is_quoted: bool) -> Option<String> {
        Some(if is_quoted { name.into() } else { name.to_uppercase() })
    }

    fn quote_part(&self, name: &str) -> String {
        self.quote(&self.stored_name(name))
    }

    fn literal(&self, text: &str) -> String {
        sql::literal(&text.replace('\\', "\\\\"))
    }

    /// What a plain `timestamp` is depends on a parameter.
    fn time_literal(&self, value: DateTime, kind: TimeType) -> String {
        match kind {
            TimeType::Timestamp | TimeType::LocalTimestamp => {
                value.strftime("cast('%F %T%.f' as timestamp_ntz)").to_string()
            }
            TimeType::Timestamptz => {
                value.strftime("cast('%F %T%.f+00:00' as timestamp_tz)").to_string()
            }
            _ => standard_time_literal(value, kind),
        }
    }

    fn type_alias(&self, _: &str) -> Option<&'static str> {
        None
    }

    /// A cast would write a time in the session's format, which may put the day first or drop the fraction.
    fn as_text(&self, value: &str, data_type: &str) -> String {
        let in_format = |value: &str, format: &str| format!("to_varchar({value}, '{format}')");
        match data_type.to_uppercase().as_str() {
            "GEOGRAPHY" | "GEOMETRY" => format!("st_aswkt({value})"),
            // Callers also say this of a day that is a number or text.
            "DATE" => format!(
                "coalesce({}, cast({value} as varchar))",
                in_format(&format!("as_date(to_variant({value}))"), "YYYY-MM-DD")
            ),
            "TIME" => in_format(value, "HH24:MI:SS.FF9"),
            "TIMESTAMP_NTZ" => in_format(value, "YYYY-MM-DD HH24:MI:SS.FF9"),
            "TIMESTAMP_TZ" | "TIMESTAMP_LTZ" => {
                in_format(value, "YYYY-MM-DD HH24:MI:SS.FF9 TZHTZM")
            }
            // Neither a vector nor a structured value can be cast to text.
            kind if kind.starts_with("VECTOR") => format!("to_json(cast({value} as array))"),
            kind if ["ARRAY(", "OBJECT(", "MAP("].iter().any(|it| kind.starts_with(it)) => {
                format!("to_json(cast({value} as variant))")
            }
            _ => format!("cast({value} as varchar)"),
        }
    }

    fn can_group(&self, data_type: &str) -> bool {
        !["GEOGRAPHY", "GEOMETRY"].contains(&data_type.to_uppercase().as_str())
    }

    fn respelled(&self, sql: String) -> String {
        Lexicon::Snowflake.respell(sql)
    }
}

impl CatalogQueries for Snowflake {
    fn catalog_filter(&self, beside: &Relation, name: Option<&str>) -> String {
        let is = |column, name| format!("{column} = {}", self.literal(&self.stored_name(name)));
        let table = name.map(|name| format!(" and {}", is("table_name", name)));
        is("table_schema", &beside.schema) + &table.unwrap_or_default()
    }
}

impl Catalog for Snowflake {
    fn relations(
        &self,
        connection: &mut dyn Connection,
        beside: &Relation,
    ) -> SqlResult<Vec<(String, RelationKind)>> {
        let command = format!("show objects in schema {}", self.schema_sql(beside));
        let found = match show::if_exists(connection, &command) {
            // There are too many to show. This query has no limit, but needs a running warehouse.
            Err(error) if error.fault == Fault::User => {
                let query = self.relations_sql(beside, None);
                let listed = connection.query(&query)?.texts();
                listed.filter_map(|row| <[String; 2]>::try_from(row).ok()).collect()
            }
            shown => {
                let pair = |object: &show::Object| ["name", "kind"].map(|it| object.get(it).into());
                shown?.iter().map(pair).collect::<Vec<_>>()
            }
        };
        // One that is stored in lower case would pass for its namesake in upper case.
        let found = found.into_iter().filter(|[name, _]| self.stored_name(name) == *name);
        Ok(found.map(|[name, kind]| (name, kind_of(&kind))).collect())
    }

    fn kind(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Option<RelationKind>> {
        Ok(show::one(connection, "objects", relation)?.map(|object| kind_of(object.get("kind"))))
    }

    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>> {
        match connection.query(&format!("select * from {} limit 0", self.relation_sql(relation))) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            outcome => Ok(outcome?.columns),
        }
    }
}

impl Driver for Snowflake {
    fn driver(&self) -> Option<&'static str> {
        Some(include_str!("driver.py"))
    }

    fn reason(&self, error: &DriverError) -> Option<Reason> {
        fault::reason(error)
    }

    fn fault(&self, error: &DriverError) -> Fault {
        fault::of(error)
    }

    fn missing_grant(
        &self,
        connection: &mut dyn Connection,
        statement: &str,
        error: &SqlError,
    ) -> Option<String> {
        denied::grant(connection, statement, error)
    }
}

impl Habits for Snowflake {
    fn default_strategy(&self) -> &'static str {
        "merge"
    }
}

fn kind_of(kind: &str) -> RelationKind {
    match kind {
        "VIEW" => RelationKind::View,
        "MATERIALIZED_VIEW" | "MATERIALIZED VIEW" => RelationKind::MaterializedView,
        _ => RelationKind::Table,
    }
}
