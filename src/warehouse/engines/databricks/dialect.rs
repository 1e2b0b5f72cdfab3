//! Databricks's SQL: Spark's, with names that Unity Catalog keeps in lower case.

use jiff::civil::DateTime;

use super::engine_type::Databricks;
use super::{fault, privileges};
use crate::sql::scan::Lexicon;
use crate::sql::time::TimeType;
use crate::warehouse::dialect::standard_time_literal;
use crate::warehouse::engines::spark::Spark;
use crate::warehouse::{
    Connection, Dialect, Driver, DriverError, Fault, Habits, Reason, Spelling, SqlError,
};
use crate::words::is_listed;

impl Dialect for Databricks {}

impl Spelling for Databricks {
    fn name(&self) -> &'static str {
        "Databricks"
    }

    fn stored_name(&self, name: &str) -> String {
        name.to_lowercase()
    }

    fn stored_column_name(&self, name: &str, _: bool) -> Option<String> {
        Some(name.into())
    }

    fn reserved_words(&self) -> &'static str {
        "anti semi minus"
    }

    fn quote(&self, name: &str) -> String {
        Spark.quote(name)
    }

    /// Two quotes would end one string and start the next, and `${name}` would be a variable's value.
    fn literal(&self, text: &str) -> String {
        let text = text.replace('\\', r"\\").replace('\'', r"\u0027").replace("${", r"\u0024{");
        format!("'{text}'")
    }

    fn time_literal(&self, value: DateTime, kind: TimeType) -> String {
        match kind {
            TimeType::Timestamp | TimeType::LocalTimestamp => {
                value.strftime("timestamp_ntz '%F %T%.f'").to_string()
            }
            TimeType::Timestamptz => value.strftime("timestamp '%F %T%.f+00:00'").to_string(),
            _ => standard_time_literal(value, kind),
        }
    }

    fn text_type(&self) -> &'static str {
        "string"
    }

    fn retyping(&self, column: &str, data_type: &str) -> String {
        format!("alter column {} type {data_type}", self.quote(column))
    }

    fn as_text(&self, value: &str, data_type: &str) -> String {
        match data_type {
            // A cast would leave the session's zone out.
            "timestamp_ltz" => format!("date_format({value}, 'yyyy-MM-dd HH:mm:ss.SSSSSSxxx')"),
            "binary" => format!("hex({value})"),
            // The first tells NULL from 'null', and the second has all of a time's digits.
            _ if is_nested(data_type) => {
                format!("concat(to_json({value}), cast({value} as string))")
            }
            _ => format!("cast({value} as string)"),
        }
    }

    fn can_group(&self, data_type: &str) -> bool {
        !is_nested(data_type)
    }

    fn respelled(&self, sql: String) -> String {
        Lexicon::Databricks.respell(sql)
    }
}

fn is_nested(data_type: &str) -> bool {
    data_type.ends_with('>') || data_type == "variant"
}

impl Driver for Databricks {
    fn driver(&self) -> Option<&'static str> {
        Some(include_str!("driver.py"))
    }

    fn fault(&self, error: &DriverError) -> Fault {
        fault::of(error)
    }

    fn reason(&self, error: &DriverError) -> Option<Reason> {
        fault::reason(error)
    }

    fn missing_grant(
        &self,
        connection: &mut dyn Connection,
        _: &str,
        error: &SqlError,
    ) -> Option<String> {
        privileges::missing_grant(connection, error)
    }
}

impl Habits for Databricks {
    fn default_strategy(&self) -> &'static str {
        "merge"
    }

    fn matches_null_keys(&self) -> bool {
        true
    }

    fn filters_new_rows(&self) -> bool {
        true
    }

    fn scaffold_strategy(&self) -> &'static str {
        "merge"
    }

    fn reported_type(&self, written: &str) -> Option<String> {
        const PLAIN: &str = "tinyint smallint int bigint float double boolean date string binary timestamp timestamp_ntz";
        match written {
            "integer" => Some("int".into()),
            "timestamp_ltz" => Some("timestamp".into()),
            _ => is_listed(PLAIN, written).then(|| written.into()),
        }
    }
}
