//! Redshift's SQL: a backslash escapes, text has a length, and not every type can be cast to it.

use super::engine_type::Redshift;
use super::{fault, privileges};
use crate::sql::scan::Lexicon;
use crate::sql::{self, Relation};
use crate::warehouse::dialect::standard_type;
use crate::warehouse::{
    Connection, Dialect, Driver, DriverError, Fault, Habits, Reason, Spelling, SqlError,
};

const LONGEST_NAME_IN_BYTES: usize = 127;

impl Dialect for Redshift {}

impl Spelling for Redshift {
    fn name(&self) -> &'static str {
        "Redshift"
    }

    /// Capitals are left to the engine, which folds them unless `enable_case_sensitive_identifier` is on.
    fn stored_name(&self, name: &str) -> String {
        let fits = |(at, c): &(usize, char)| at + c.len_utf8() <= LONGEST_NAME_IN_BYTES;
        name.char_indices().take_while(fits).map(|(_, c)| c).collect()
    }

    fn name_key(&self, name: &str) -> String {
        self.stored_name(name).to_ascii_lowercase()
    }

    fn stored_column_name(&self, name: &str, _: bool) -> Option<String> {
        Some(self.name_key(name))
    }

    fn reserved_words(&self) -> &'static str {
        "backup credentials delta disable enable encode encrypt encryption explicit freeze identity \
         ignore language minus new off offline offset old open parallel partition percent permissions \
         raw recover respect restore snapshot sysdate system tag timestamp top wallet without"
    }

    fn schema_sql(&self, beside: &Relation) -> String {
        self.quote(&beside.schema)
    }

    fn literal(&self, text: &str) -> String {
        sql::literal(&text.replace('\\', "\\\\"))
    }

    /// A column of plain `varchar` or `text` holds 256 bytes.
    fn text_type(&self) -> &'static str {
        "varchar(65535)"
    }

    fn longest_text(&self) -> Option<usize> {
        Some(65_535)
    }

    fn type_alias(&self, name: &str) -> Option<&'static str> {
        (name == "STRING").then_some("text")
    }

    /// In an expression, a plain `varchar` is as long as the value needs.
    fn as_text(&self, value: &str, data_type: &str) -> String {
        match base_type(data_type) {
            "boolean" => {
                format!("case when {value} then 'true' when not ({value}) then 'false' end")
            }
            "super" => format!("json_serialize({value})"),
            "binary varying" | "varbyte" => format!("to_hex({value})"),
            "geometry" | "geography" => format!("st_asewkt({value})"),
            _ => format!("cast({value} as varchar)"),
        }
    }

    fn as_float(&self, value: &str) -> String {
        format!("cast({value} as double precision)")
    }

    fn can_group(&self, data_type: &str) -> bool {
        !["super", "geometry", "geography", "hllsketch"].contains(&base_type(data_type))
    }

    /// The manual lists `is distinct from` among what Redshift lacks.
    fn is_same(&self, left: &str, right: &str) -> String {
        format!("coalesce({left} = {right}, {left} is null and {right} is null)")
    }

    fn retyping(&self, column: &str, data_type: &str) -> String {
        format!("alter column {} type {data_type}", self.quote(column))
    }

    fn aliases_a_written_table(&self) -> bool {
        false
    }

    fn respelled(&self, sql: String) -> String {
        Lexicon::Redshift.respell(sql)
    }
}

/// A type without its sizes.
fn base_type(data_type: &str) -> &str {
    data_type.split('(').next().unwrap_or_default()
}

impl Driver for Redshift {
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
        statement: &str,
        error: &SqlError,
    ) -> Option<String> {
        privileges::missing(connection, statement, error)
    }
}

impl Habits for Redshift {
    fn default_strategy(&self) -> &'static str {
        "delete+insert"
    }

    fn reported_type(&self, written: &str) -> Option<String> {
        standard_type(written).map(str::to_owned)
    }
}
