//! Redshift, through dbt-redshift's login. DDL is transactional, so a swap is two renames in one
//! transaction. It has no advisory lock, so a run holds a lease, and no pin, so chunks read a copy.

mod activity;
mod catalog;
mod create;
mod dialect;
mod engine_type;
mod expressions;
mod fault;
mod grants;
mod guards;
mod keys;
mod layout;
mod literals;
mod lookup;
mod names;
mod obstacles;
mod pins;
mod privileges;
mod publish;
mod session;
mod table_metadata;
mod views;

pub use self::engine_type::Redshift;
use super::profile::Profile;
use crate::error::Result;
use crate::sql::Relation;
use crate::warehouse::connection::unless_rejected;
use crate::warehouse::{
    Activity, Connection, Engine, Estimates, Exclusion, Locks, Pins, SqlResult,
};

impl Engine for Redshift {}

/// dbt-redshift has no default port.
pub fn from_dbt_2(profile: &mut Profile) -> Result<()> {
    profile.entry("port").or_insert(5439.into());
    Ok(())
}

impl Locks for Redshift {
    fn exclusion(&self) -> Exclusion {
        Exclusion::Lease
    }

    fn shows_commits_at_once(&self) -> bool {
        true
    }

    fn shows_activity(&self) -> bool {
        true
    }

    fn activity(&self, connection: &mut dyn Connection, tag: &str) -> SqlResult<Option<Activity>> {
        activity::of(connection, tag)
    }

    fn end_query(&self, connection: &mut dyn Connection, id: &str) {
        activity::end(connection, id);
    }
}

impl Estimates for Redshift {
    /// The view lists no empty table, and an ordinary user may not read it.
    fn table_bytes(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<u64>> {
        let Some(id) = self.identity(connection, table)? else { return Ok(None) };
        let query = format!("select size from svv_table_info where table_id = {id}");
        let found = unless_rejected(connection.query(&query))?.unwrap_or_default();
        Ok(found.scalar().and_then(|blocks| blocks.parse::<u64>().ok()).map(|blocks| blocks << 20))
    }

    fn bills_for_bytes(&self) -> bool {
        false
    }
}
