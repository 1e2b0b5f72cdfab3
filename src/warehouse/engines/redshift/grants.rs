//! Who may use a relation.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::lookup::{OWNER, classes, names_it, rows};
use super::{Redshift, lookup};
use crate::sql::Relation;
use crate::warehouse::statements::execute_each;
use crate::warehouse::{Connection, Spelling, SqlResult, TableConfig};
use crate::words::is_listed;

/// The letters of an access list that the manual explains.
const LETTERS: [(char, &str); 5] =
    [('r', "select"), ('a', "insert"), ('w', "update"), ('d', "delete"), ('x', "references")];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub privilege: String,
    pub column: Option<String>,
    /// As SQL.
    grantee: String,
    is_grantable: bool,
}

pub type Grants = BTreeSet<Grant>;

impl Grant {
    fn new(privilege: &str, kind: &str, name: &str, is_grantable: bool) -> Self {
        let grantee = match kind {
            "public" => kind.into(),
            "user" => Redshift.quote(name),
            _ => format!("{kind} {}", Redshift.quote(name)),
        };
        Grant { privilege: privilege.to_lowercase(), column: None, grantee, is_grantable }
    }

    fn on(&self, relation: &Relation) -> String {
        let column = self.column.as_ref().map(|name| format!(" ({})", Redshift.quote(name)));
        format!("{}{} on {}", self.privilege, column.unwrap_or_default(), relation.sql())
    }
}

/// What `relation` grants to others than its owner, as far as this user is shown. Its access list is
/// open to all, and lacks roles and columns.
pub fn of(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Grants> {
    let query = format!(
        "select {OWNER}, array_to_string(c.relacl, chr(10)) from {}",
        classes(relation, Some(&relation.name))
    );
    let [owner, list] = rows(connection, &query)?.pop().unwrap_or_default();
    let mut grants: Grants = list.lines().flat_map(of_list_entry).collect();

    let is_it = names_it(["namespace_name", "relation_name"], relation);
    let mut shown = Vec::new();
    for source in [
        "admin_option, '' from svv_relation_privileges",
        "false, column_name from svv_column_privileges",
    ] {
        let query =
            format!("select privilege_type, identity_type, identity_name, {source} where {is_it}");
        shown.extend(rows(connection, &query)?);
    }
    for [privilege, kind, name, is_grantable, column] in shown {
        let grant = Grant::new(&privilege, &kind, &name, is_grantable == "true");
        // A datashare has a role of its own, which no statement can name.
        if !name.starts_with("ds:") {
            grants.insert(Grant { column: Some(column).filter(|it| !it.is_empty()), ..grant });
        }
    }
    // `grant all` gives these two, which allow nothing and which `grant` does not take.
    grants.retain(|grant| {
        grant.grantee != Redshift.quote(&owner) && !is_listed("rule trigger", &grant.privilege)
    });
    Ok(grants)
}

/// An entry is as `group bi=ar/dbt`. A `*` follows what may be passed on.
fn of_list_entry(entry: &str) -> Vec<Grant> {
    let mut is_quoted = false;
    let ends_the_name = |letter: char| {
        is_quoted ^= letter == '"';
        letter == '=' && !is_quoted
    };
    let Some((grantee, rest)) = entry.split_once(ends_the_name) else { return Vec::new() };
    let (kind, name) = match grantee.strip_prefix("group ") {
        _ if grantee.is_empty() => ("public", grantee),
        Some(name) => ("group", name),
        None => ("user", grantee),
    };
    let unquoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    let name = unquoted.unwrap_or(name).replace("\"\"", "\"");
    let letters = rest.split('/').next().unwrap_or_default();
    let given = LETTERS.iter().filter(|(letter, _)| letters.contains(*letter));
    let is_grantable = |letter| letters.contains(&format!("{letter}*"));
    given.map(|(letter, what)| Grant::new(what, kind, &name, is_grantable(letter))).collect()
}

/// dbt writes a grantee as it is, but for the prefixes `user:`, `group:` and `role:`.
pub fn of_config(config: &TableConfig) -> Grants {
    let grantee = |written: &str| match written.split_once(':') {
        Some(("user", name)) => name.to_owned(),
        Some((kind @ ("group" | "role"), name)) => format!("{kind} {name}"),
        _ => written.to_owned(),
    };
    let grants = config.grants.iter().map(|grant| Grant {
        privilege: grant.privilege.clone(),
        column: None,
        grantee: grantee(&grant.grantee),
        is_grantable: false,
    });
    grants.collect()
}

/// Leaves `relation` with just these grants.
pub fn set(connection: &mut dyn Connection, relation: &Relation, wanted: &Grants) -> SqlResult<()> {
    let present = of(connection, relation)?;
    // To revoke a privilege on a table revokes it on its columns too, so all are given anew.
    let revoke = |grant: &Grant| format!("revoke {} from {}", grant.on(relation), grant.grantee);
    let give = |grant: &Grant| {
        let option = if grant.is_grantable { " with grant option" } else { "" };
        format!("grant {} to {}{option}", grant.on(relation), grant.grantee)
    };
    execute_each(connection, present.difference(wanted).map(revoke).chain(wanted.iter().map(give)))
}

/// Takes away what default privileges have given a new relation.
pub fn close(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<()> {
    set(connection, relation, &Grants::new())
}

/// What default privileges give a new table in the schema of `beside`. It must run in a transaction.
pub fn by_default(connection: &mut dyn Connection, beside: &Relation) -> SqlResult<Grants> {
    let trial = lookup::trial_beside(beside);
    connection.execute(&format!("create table {} (n integer)", trial.sql()))?;
    let grants = of(connection, &trial)?;
    connection.execute(&format!("drop table {}", trial.sql())).map(|_| grants)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_access_list_names_users_groups_and_everyone() {
        let read = |entry| of_list_entry(entry).pop().unwrap();
        assert_eq!(read("=r/dbt"), Grant::new("select", "public", "", false));
        assert_eq!(read("group bi=a/dbt"), Grant::new("insert", "group", "bi", false));
        assert_eq!(read(r#""IAM:a=b"=w*/"x=d""#), Grant::new("update", "user", "IAM:a=b", true));
    }
}
