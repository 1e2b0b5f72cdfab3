//! How names, constants and types are written. Standard SQL is the default.

use jiff::civil::DateTime;

use crate::sql::time::TimeType;
use crate::sql::{self, Relation};

pub trait Spelling {
    /// The engine's name, for people.
    fn name(&self) -> &'static str;

    /// The name that the catalog holds for a table created as `name`: cut short, or folded.
    fn stored_name(&self, name: &str) -> String {
        name.to_owned()
    }

    /// What two names have in common if the engine takes them for the same.
    fn name_key(&self, name: &str) -> String {
        name.to_lowercase()
    }

    /// What the catalog holds for a column that a query gives this name. None if that is unknown.
    fn stored_column_name(&self, _name: &str, _is_quoted: bool) -> Option<String> {
        None
    }

    /// The words, set apart by spaces, that this engine reserves and standard SQL does not.
    fn reserved_words(&self) -> &'static str {
        ""
    }

    /// A column's name as an identifier.
    fn quote(&self, name: &str) -> String {
        sql::quote(name)
    }

    /// A database's, schema's or table's name as an identifier.
    fn quote_part(&self, name: &str) -> String {
        self.quote(name)
    }

    fn relation_sql(&self, relation: &Relation) -> String {
        relation.parts().map(|part| self.quote_part(part)).collect::<Vec<_>>().join(".")
    }

    /// A table's name after `drop table` or `alter table`.
    fn table_in_ddl(&self, table: &Relation) -> String {
        self.relation_sql(table)
    }

    /// The schema of `beside`, for `create schema` and `drop schema`.
    fn schema_sql(&self, beside: &Relation) -> String {
        format!("{}{}", database_prefix(self, beside), self.quote_part(&beside.schema))
    }

    /// Text as an SQL string.
    fn literal(&self, text: &str) -> String {
        sql::literal(text)
    }

    /// A constant of a time column's own type, so that partitions are pruned. `value` is as the
    /// column holds it: wall-clock time for `LocalTimestamp`, a midnight for days, else UTC.
    fn time_literal(&self, value: DateTime, kind: TimeType) -> String {
        standard_time_literal(value, kind)
    }

    fn text_type(&self) -> &'static str {
        "varchar"
    }

    /// The most bytes that a value of `text_type` holds, if a ledger row could have more.
    fn longest_text(&self) -> Option<usize> {
        None
    }

    /// The type of a 64-bit integer.
    fn integer_type(&self) -> &'static str {
        "bigint"
    }

    /// The type that dbt's adapter puts for one that a contract names, given in upper case.
    fn type_alias(&self, name: &str) -> Option<&'static str> {
        (name == "STRING").then(|| self.text_type())
    }

    /// What follows `alter table NAME` to change a column's type.
    fn retyping(&self, column: &str, data_type: &str) -> String {
        format!("alter column {} set data type {data_type}", self.quote(column))
    }

    /// `value`, which is of `data_type`, as text.
    fn as_text(&self, value: &str, _data_type: &str) -> String {
        format!("cast({value} as {})", self.text_type())
    }

    /// `value`, which is a number, as a 64-bit float.
    fn as_float(&self, value: &str) -> String {
        format!("cast({value} as double)")
    }

    /// Whether values of this type can be sorted and grouped as they are.
    fn can_group(&self, data_type: &str) -> bool {
        let data_type = data_type.to_lowercase();
        !["json", "array", "map", "row", "struct"].iter().any(|kind| data_type.starts_with(kind))
    }

    /// A float, in a form that `partition by` takes.
    fn float_key(&self, value: &str) -> String {
        value.to_owned()
    }

    /// A condition, never NULL, that holds if two values are equal or both NULL.
    fn is_same(&self, left: &str, right: &str) -> String {
        format!("{left} is not distinct from {right}")
    }

    /// Whether a `merge` or a `delete` takes dbt's alias for its table. If not, the adapter puts the
    /// table's name for that alias in `incremental_predicates`.
    fn aliases_a_written_table(&self) -> bool {
        true
    }

    /// A user's SQL with the same meaning, and with strings and comments that `sql::scan` can read.
    fn respelled(&self, sql: String) -> String {
        sql
    }
}

pub(in crate::warehouse) fn standard_time_literal(value: DateTime, kind: TimeType) -> String {
    let (day, time) = (value.date(), value.strftime("%Y-%m-%d %H:%M:%S%.f"));
    let since_epoch = value.duration_since(jiff::civil::date(1970, 1, 1).into());
    match kind {
        TimeType::Date => format!("date '{day}'"),
        TimeType::Timestamp | TimeType::LocalTimestamp => format!("timestamp '{time}'"),
        TimeType::Timestamptz => format!("cast('{time}+00:00' as timestamp with time zone)"),
        TimeType::Epoch => since_epoch.as_secs().to_string(),
        TimeType::EpochMillis => since_epoch.as_millis().to_string(),
        TimeType::Text => format!("'{day}'"),
        TimeType::DayNumber => day.strftime("%Y%m%d").to_string(),
        TimeType::MonthText => day.strftime("'%Y-%m'").to_string(),
        TimeType::DayText => day.strftime("'%Y%m%d'").to_string(),
    }
}

pub(super) fn database_prefix(dialect: &(impl Spelling + ?Sized), relation: &Relation) -> String {
    relation.database.iter().map(|database| dialect.quote_part(database) + ".").collect()
}
