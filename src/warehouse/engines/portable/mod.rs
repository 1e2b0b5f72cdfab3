//! Any other adapter, reached through the bridge with portable SQL.

use crate::warehouse::{Catalog, CatalogQueries, Dialect, Driver, Habits, Spelling};

pub struct Portable;

impl Dialect for Portable {}

impl Spelling for Portable {
    fn name(&self) -> &'static str {
        "this engine"
    }

    /// Plain names stay bare: Snowflake folds them upwards, and Athena's DDL takes no double quotes.
    fn quote_part(&self, name: &str) -> String {
        let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        if is_plain { name.to_owned() } else { self.quote(name) }
    }
}

impl CatalogQueries for Portable {}

impl Catalog for Portable {}

impl Driver for Portable {}

impl Habits for Portable {
    fn default_strategy(&self) -> &'static str {
        "append"
    }
}
