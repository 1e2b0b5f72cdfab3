//! The grant or setting behind each privilege, and behind a denial.

use super::Databricks;
use super::catalog::is_in_hive;
use crate::project::Target;
use crate::sql::Relation;
use crate::warehouse::{Connection, Privilege, Privileges, Spelling, SqlError};

impl Privileges for Databricks {
    fn remedy(&self, privilege: Privilege, beside: &Relation, _: &Target) -> String {
        let catalog = self.quote(beside.database.as_deref().unwrap_or_default());
        let schema = self.schema_sql(beside);
        match privilege {
            _ if is_in_hive(beside) => {
                "set `catalog` in profiles.yml to a catalog of Unity Catalog".into()
            }
            Privilege::CreateSchema => {
                format!("grant use catalog, create schema on catalog {catalog} to `<this login>`")
            }
            Privilege::OwnTables => format!(
                "grant use catalog on catalog {catalog} to `<this login>`; \
                 grant use schema, create table on schema {schema} to `<this login>`"
            ),
            Privilege::OwnQueries => "point `http_path` at a SQL warehouse, \
                and log in with a token that has the scopes `sql` and `query-history`"
                .into(),
        }
    }
}

pub fn missing_grant(connection: &mut dyn Connection, error: &SqlError) -> Option<String> {
    let privilege = privilege_in(&error.message).filter(|_| error.is_denied())?;
    let user = connection.query("select current_user()").ok()?;
    let user = Databricks.quote(user.scalar()?);
    Some(format!("have an administrator run `` grant {privilege} to {user} ``"))
}

/// As it follows `grant`, from "User does not have USE SCHEMA on Schema 'main.shop'".
fn privilege_in(message: &str) -> Option<String> {
    let (privileges, object) = message.split_once("does not have ")?.1.split_once(" on ")?;
    let mut pieces = object.split('\'');
    let (kind, name) = (pieces.next()?.trim().to_lowercase(), pieces.next()?);
    let name: Vec<_> = name.split('.').map(|part| Databricks.quote(part)).collect();
    let privileges = privileges.to_lowercase().replace(" and ", ", ");
    Some(format!("{privileges} on {kind} {}", name.join(".")))
}
