//! GoogleSQL: backticks, backslash escapes, and a catalog in each dataset.

use jiff::civil::DateTime;

use super::engine_type::BigQuery;
use super::{denied, fault, session, table};
use crate::sql::scan::Lexicon;
use crate::sql::time::TimeType;
use crate::sql::{Relation, subquery};
use crate::warehouse::dialect::standard_time_literal;
use crate::warehouse::{
    Catalog, CatalogQueries, Column, Connection, Dialect, Driver, DriverError, Fault, Habits,
    Reason, Rows, Spelling, SqlError, SqlResult,
};

fn escaped(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace('\\', "\\\\").replace(quote, &format!("\\{quote}")))
}

/// A table stores a NULL array as an empty one, so the two must give one text.
fn json_as_stored(value: &str, data_type: &str) -> String {
    let data_type = data_type.to_lowercase();
    let text = match data_type.starts_with("array") {
        true => format!("to_json_string(ifnull({value}, []))"),
        false => format!("to_json_string({value})"),
    };
    // A quote after a letter ends a field's name, as one inside a string follows a backslash.
    match data_type.contains(" array<") {
        true => format!(r#"regexp_replace({text}, r'(\w":)\[\]', r'\1null')"#),
        false => text,
    }
}

impl BigQuery {
    fn catalog(&self, view: &str, beside: &Relation, name: Option<&str>) -> String {
        let named = name.map(|name| format!(" where table_name = {}", escaped(name, '\'')));
        format!(
            "{}.INFORMATION_SCHEMA.{view}{}",
            self.schema_sql(beside),
            named.unwrap_or_default()
        )
    }
}

impl Dialect for BigQuery {}

impl Spelling for BigQuery {
    fn name(&self) -> &'static str {
        "BigQuery"
    }

    fn stored_column_name(&self, name: &str, _: bool) -> Option<String> {
        Some(name.into())
    }

    fn reserved_words(&self) -> &'static str {
        "assert_rows_modified contains current define enum exclude following groups hash if ignore interval \
         lookup merge new no nulls of over partition preceding proto range respect rows set struct treat \
         unbounded within"
    }

    fn quote(&self, name: &str) -> String {
        escaped(name, '`')
    }

    fn literal(&self, text: &str) -> String {
        escaped(text, '\'').replace('\n', "\\n").replace('\r', "\\r")
    }

    /// Plain text suits both DATETIME and TIMESTAMP, which cannot be compared with each other.
    fn time_literal(&self, value: DateTime, kind: TimeType) -> String {
        match kind {
            TimeType::Timestamp | TimeType::LocalTimestamp => {
                value.strftime("'%F %T%.f'").to_string()
            }
            TimeType::Timestamptz => value.strftime("timestamp '%F %T%.f+00:00'").to_string(),
            _ => standard_time_literal(value, kind),
        }
    }

    fn text_type(&self) -> &'static str {
        "string"
    }

    fn integer_type(&self) -> &'static str {
        "int64"
    }

    fn type_alias(&self, name: &str) -> Option<&'static str> {
        match name {
            "TEXT" => Some("string"),
            "FLOAT" => Some("float64"),
            _ => None,
        }
    }

    fn as_text(&self, value: &str, data_type: &str) -> String {
        if data_type.eq_ignore_ascii_case("bytes") {
            format!("to_hex({value})")
        } else if self.can_group(data_type) {
            format!("cast({value} as string)")
        } else {
            json_as_stored(value, data_type)
        }
    }

    fn as_float(&self, value: &str) -> String {
        format!("cast({value} as float64)")
    }

    fn can_group(&self, data_type: &str) -> bool {
        let data_type = data_type.to_lowercase();
        !["json", "array", "struct", "geography"].iter().any(|kind| data_type.starts_with(kind))
    }

    fn float_key(&self, value: &str) -> String {
        format!("cast({value} as string)")
    }

    fn respelled(&self, sql: String) -> String {
        Lexicon::BigQuery.respell(sql)
    }
}

impl CatalogQueries for BigQuery {
    fn relations_sql(&self, beside: &Relation, name: Option<&str>) -> String {
        format!("select table_name, table_type from {}", self.catalog("TABLES", beside, name))
    }

    fn schema_exists_sql(&self, beside: &Relation) -> String {
        format!("select count(*) from {}", self.catalog("TABLES", beside, None))
    }

    fn views_sql(&self, relation: &Relation) -> String {
        let views = self.catalog("VIEWS", relation, None);
        format!("select table_schema, table_name, view_definition from {views}")
    }

    /// Each dataset has a catalog of its own, which is missing when the dataset is.
    fn look_up(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Rows> {
        match connection.query(query) {
            Err(error) if error.is_not_found() => Ok(Rows::default()),
            outcome => outcome,
        }
    }
}

impl Catalog for BigQuery {
    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>> {
        Ok(table::columns(&table::find(connection, relation)?))
    }

    fn describe(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Column>> {
        let query = format!("select * from {} as described", subquery(query));
        Ok(table::columns(&session::dry_run(connection, &query)?))
    }
}

impl Driver for BigQuery {
    fn driver(&self) -> Option<&'static str> {
        Some(include_str!("driver.py"))
    }

    fn reason(&self, error: &DriverError) -> Option<Reason> {
        fault::reason(error)
    }

    fn fault(&self, error: &DriverError) -> Fault {
        fault::of(error)
    }

    fn missing_grant(&self, _: &mut dyn Connection, _: &str, error: &SqlError) -> Option<String> {
        error.is_denied().then(|| denied::grant(&error.message))
    }
}

impl Habits for BigQuery {
    fn default_strategy(&self) -> &'static str {
        "merge"
    }

    fn scaffold_strategy(&self) -> &'static str {
        "merge"
    }

    fn reported_type(&self, written: &str) -> Option<String> {
        let plain = "string bytes int64 float64 numeric bignumeric date datetime time timestamp json geography";
        match written {
            "bool" | "boolean" => Some("BOOLEAN".into()),
            _ => crate::words::is_listed(plain, written).then(|| written.to_uppercase()),
        }
    }

    fn catalog_lists_fields(&self) -> bool {
        true
    }
}
