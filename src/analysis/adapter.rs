//! How each engine reads names.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use sqlparser::ast::Ident;
use sqlparser::dialect::{
    BigQueryDialect, DatabricksDialect, Dialect, DuckDbDialect, GenericDialect, PostgreSqlDialect,
    RedshiftSqlDialect, SnowflakeDialect,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Adapter {
    Postgres,
    DuckDb,
    /// Athena too.
    Trino,
    BigQuery,
    Databricks,
    Snowflake,
    Redshift,
    /// Nothing is assumed about it beyond standard SQL.
    Other,
}

impl Adapter {
    pub fn named(name: &str) -> Self {
        match name {
            "postgres" => Adapter::Postgres,
            "duckdb" => Adapter::DuckDb,
            "trino" | "athena" => Adapter::Trino,
            "bigquery" => Adapter::BigQuery,
            "databricks" => Adapter::Databricks,
            "snowflake" => Adapter::Snowflake,
            "redshift" => Adapter::Redshift,
            _ => Adapter::Other,
        }
    }

    pub fn dialect(self) -> &'static dyn Dialect {
        match self {
            Adapter::Postgres => &PostgreSqlDialect {},
            Adapter::DuckDb => &DuckDbDialect {},
            Adapter::BigQuery => &BigQueryDialect {},
            Adapter::Databricks => &DatabricksDialect {},
            Adapter::Snowflake => &SnowflakeDialect {},
            Adapter::Redshift => &RedshiftSqlDialect {},
            Adapter::Trino | Adapter::Other => &GenericDialect {},
        }
    }

    /// Whether a select list, and the `where` under it, can use the list's own aliases.
    pub fn has_lateral_aliases(self) -> bool {
        matches!(
            self,
            Adapter::Databricks
                | Adapter::DuckDb
                | Adapter::Redshift
                | Adapter::Snowflake
                | Adapter::Other
        )
    }

    /// Whether each instant has a zone of its own, so that equal instants can have different dates.
    pub fn keeps_zones(self) -> bool {
        matches!(self, Adapter::Trino | Adapter::Snowflake | Adapter::Other)
    }

    pub fn name(self, ident: &Ident) -> Name {
        let key = self.fold(&ident.value, ident.quote_style.is_some());
        let (text, quote) = (ident.value.as_str().into(), ident.quote_style);
        Name { key: key.into(), text, quote, has_sure_case: true }
    }

    /// A name exactly as the engine's catalog holds it.
    pub fn catalog_name(self, text: &str) -> Name {
        let quote = match self {
            Adapter::BigQuery | Adapter::Databricks => Some('`'),
            Adapter::Other if is_plain(text) => None,
            _ => Some('"'),
        };
        Name { key: self.fold(text, true).into(), text: text.into(), quote, has_sure_case: true }
    }

    /// A name from a config or a flag.
    pub fn typed_name(self, text: &str) -> Name {
        match is_plain(text) {
            true => self.name(&Ident::new(text)),
            false => self.catalog_name(text.trim_matches(['"', '`'])),
        }
    }

    fn fold(self, text: &str, quoted: bool) -> String {
        match self {
            Adapter::Postgres | Adapter::Snowflake if quoted => text.to_owned(),
            Adapter::Snowflake => text.to_ascii_uppercase(),
            Adapter::Postgres | Adapter::DuckDb | Adapter::Redshift => text.to_ascii_lowercase(),
            _ => text.to_lowercase(),
        }
    }
}

pub fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Two names are equal if the engine takes them for the same.
#[derive(Debug, Clone)]
pub struct Name {
    pub key: Rc<str>,
    pub text: Rc<str>,
    quote: Option<char>,
    /// If not, the engine may give the column other capitals.
    pub has_sure_case: bool,
}

impl Name {
    /// DuckDB spells a column as its input does, whatever the query's capitals. One that is written
    /// in lower case is taken to be so in an input that is not known.
    pub fn spelled_as(self, input: Option<&Name>) -> Name {
        match input.filter(|input| **input == self) {
            Some(input) => Name { quote: self.quote, ..input.clone() },
            None => Name { has_sure_case: *self.text == self.text.to_lowercase(), ..self },
        }
    }

    pub fn is_quoted(&self) -> bool {
        self.quote.is_some()
    }

    pub fn sql(&self) -> String {
        match self.quote {
            None => self.text.to_string(),
            Some('`') => format!("`{}`", self.text.replace('\\', r"\\").replace('`', r"\`")),
            Some(_) => crate::sql::quote(&self.text),
        }
    }

    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}
