//! Row-level security, masking policies and datashares. They stay with the old table in a swap, and
//! Redshift shows an ordinary user none of them, nor the grants to roles.

use super::Redshift;
use super::lookup::{is_named, names_it, rows};
use crate::sql::Relation;
use crate::warehouse::dialect::all_of;
use crate::warehouse::{Connection, Fault, Reason, Spelling, SqlError, SqlResult};

/// The statements that let `user`, which is SQL, see them all.
pub fn grants_to_see(user: &str) -> String {
    format!(
        "grant role sys:secadmin to {user}; grant role sys:monitor to {user}; \
         alter user {user} syslog access unrestricted"
    )
}

pub struct User {
    pub name: String,
    pub is_superuser: bool,
}

pub fn current_user(connection: &mut dyn Connection) -> SqlResult<User> {
    let query = "select usename, usesuper from pg_catalog.pg_user where usename = current_user";
    let [name, is_superuser] = rows(connection, query)?.pop().unwrap_or_default();
    Ok(User { name, is_superuser: is_superuser == "true" })
}

pub fn are_all_shown(connection: &mut dyn Connection) -> SqlResult<bool> {
    let user = current_user(connection)?;
    let name = Redshift.literal(&user.name);
    let has_roles = format!(
        "select 1 where user_is_member_of({name}, 'sys:secadmin') and user_is_member_of({name}, 'sys:monitor')"
    );
    let reads_logs = format!(
        "select 1 from svv_user_info where user_name = {name} and syslog_access = 'UNRESTRICTED'"
    );
    let mut holds = |query: &str| connection.query(query).map(|found| !found.rows.is_empty());
    Ok(user.is_superuser || (holds(&has_roles)? && holds(&reads_logs)?))
}

fn require_all_shown(connection: &mut dyn Connection) -> SqlResult<()> {
    if are_all_shown(connection)? {
        return Ok(());
    }
    let user = current_user(connection)?.name;
    let message = format!(
        "Redshift hides from {user} the masking policies, datashares and grants to roles that a swap would lose"
    );
    let grants = grants_to_see(&Redshift.quote(&user));
    let hint = Some(format!(
        "have a superuser run `{grants}`, or use --in-place, which keeps the table itself"
    ));
    Err(SqlError { hint, ..SqlError::new(Fault::User, message).because(Some(Reason::Denied)) })
}

/// The masking policies on `relation` that this user is shown, of those that meet `condition`.
fn masks(
    connection: &mut dyn Connection,
    relation: &Relation,
    condition: &str,
) -> SqlResult<Vec<String>> {
    let query = format!(
        "select distinct policy_name from svv_attached_masking_policy where {} and {condition}",
        names_it(["schema_name", "table_name"], relation)
    );
    let describe = |[name]: [String; 1]| format!("{relation} has the masking policy {name}");
    Ok(rows(connection, &query)?.into_iter().map(describe).collect())
}

/// What guards the rows or values of `relation`, if `are_all_shown`.
pub fn policies(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Vec<String>> {
    let is_it = names_it(["relschema", "relname"], relation);
    let mut found = masks(connection, relation, "true")?;
    for source in ["svv_rls_relation where is_rls_on and", "svv_rls_attached_policy where"] {
        if connection.query(&format!("select 1 from {source} {is_it}"))?.scalar().is_some() {
            found.push(format!("{relation} has row-level security"));
            break;
        }
    }
    Ok(found)
}

/// The policies that may look values up in `table`, and would go on reading the old one.
fn look_ups(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<String>> {
    let (name, mut found) = (table.name.to_lowercase(), Vec::new());
    for source in [
        "polname, polqual from svv_rls_policy",
        "policy_name, policy_expression from svv_masking_policy",
    ] {
        for [policy, expression] in rows(connection, &format!("select {source}"))? {
            // A mask's is JSON, in which quotes are escaped.
            let expression = expression.to_lowercase();
            let mut words = expression.split(|letter: char| {
                !letter.is_alphanumeric() && !name.contains(letter) && letter != '_'
            });
            if expression.contains("select") && words.any(|word| word == name) {
                found.push(format!("the policy {policy} may look values up in {table}"));
            }
        }
    }
    Ok(found)
}

/// All that a new relation in the place of `relation` would not have. It fails if some may be hidden.
pub fn of(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Vec<String>> {
    require_all_shown(connection)?;
    let shares = format!(
        "select distinct trim(share_name) from svv_datashare_objects \
         where trim(share_type) = 'OUTBOUND' and {}",
        is_named("trim(object_name)", &relation.to_string())
    );
    let describe = |[name]: [String; 1]| format!("{relation} is in the datashare {name}");
    let shares = rows(connection, &shares)?.into_iter().map(describe);
    Ok(policies(connection, relation)?
        .into_iter()
        .chain(shares)
        .chain(look_ups(connection, relation)?)
        .collect())
}

/// A plan shows any user the row-level security that applies to that user.
pub fn hidden_rows(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Option<String>> {
    let plan = connection.query(&format!("explain {}", all_of(&Redshift, table)))?;
    if plan.texts().flatten().any(|line| line.contains("SecureScan")) {
        return Ok(Some(format!("{table} has row-level security")));
    }
    if masks(connection, table, "true")?.is_empty() {
        return Ok(None);
    }
    // A role may hold others, so any role but Redshift's own may bring any role's mask.
    let user = Redshift.literal(&current_user(connection)?.name);
    let roles = rows(
        connection,
        &format!("select role_name from svv_user_grants where user_name = {user}"),
    )?;
    let roles = if roles.iter().all(|[role]| role.starts_with("sys:")) { "sys:%" } else { "%" };
    let applies = format!(
        "(grantee_type = 'public' or grantee = {user} or (grantee_type = 'role' and grantee like '{roles}'))"
    );
    Ok(masks(connection, table, &applies)?.pop())
}
