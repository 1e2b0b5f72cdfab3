//! The dbt adapters whose Jinja objects differ.

/// The adapters whose Python classes we imitate. Others get relations and dispatch alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AdapterKind {
    Athena,
    BigQuery,
    Databricks,
    DuckDb,
    Postgres,
    Redshift,
    Snowflake,
    Trino,
    Other,
}

impl AdapterKind {
    /// Whether a macro looks up a table's columns. The rest ask their service's API, in Python.
    pub fn lists_columns_by_macro(self) -> bool {
        matches!(
            self,
            Self::DuckDb | Self::Postgres | Self::Redshift | Self::Snowflake | Self::Trino
        )
    }
}
