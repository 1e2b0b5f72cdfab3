//! Any other adapter, reached through the bridge with portable SQL.

use super::Profile;
use crate::error::Result;
use crate::warehouse::{Catalog, CatalogQueries, Dialect, Driver, Habits, Spelling};

pub struct Portable {
    default_strategy: &'static str,
}

pub const ANY: Portable = Portable { default_strategy: "append" };
pub const DATABRICKS: Portable = Portable { default_strategy: "merge" };

/// dbt-databricks logs in by token when it is given no `auth_type`.
pub fn databricks_from_dbt_2(profile: &mut Profile) -> Result<()> {
    profile.retain(|key, value| key != "auth_type" || value != "token");
    Ok(())
}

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
        self.default_strategy
    }
}
