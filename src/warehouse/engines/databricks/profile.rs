//! dbt 2's keys for Databricks, as dbt-databricks takes them.

use crate::error::Result;
use crate::warehouse::engines::profile::Profile;

/// The adapter logs in by token when it is given no `auth_type`.
pub fn from_dbt_2(profile: &mut Profile) -> Result<()> {
    profile.retain(|key, value| key != "auth_type" || value != "token");
    Ok(())
}
