//! The grant behind each privilege, and behind each denial.

use super::{Redshift, guards};
use crate::project::Target;
use crate::sql::{Relation, scan};
use crate::warehouse::{Connection, Privilege, Privileges, Spelling, SqlError};

const SOME_USER: &str = "<the profile's user>";

impl Privileges for Redshift {
    fn remedy(&self, privilege: Privilege, beside: &Relation, target: &Target) -> String {
        let user = target.text(&["user"]).map_or(SOME_USER.into(), |name| self.quote(&name));
        let database = self.quote(beside.database.as_deref().unwrap_or_default());
        match privilege {
            Privilege::CreateSchema => format!("grant create on database {database} to {user}"),
            Privilege::OwnTables => format!(
                "grant usage, create on schema {} to {user}; {}",
                self.schema_sql(beside),
                guards::grants_to_see(&user)
            ),
            Privilege::OwnQueries => {
                format!("grant select on sys_query_history, svv_transactions to {user}")
            }
        }
    }
}

pub fn missing(
    connection: &mut dyn Connection,
    statement: &str,
    error: &SqlError,
) -> Option<String> {
    let privilege = privilege(statement, &error.message).filter(|_| error.is_denied())?;
    // A transaction that has failed answers nothing.
    let user = guards::current_user(connection).map(|user| Redshift.quote(&user.name));
    let user = user.unwrap_or_else(|_| SOME_USER.into());
    Some(format!("have its owner run `grant {privilege} to {user}`"))
}

/// As it follows `grant`. Redshift names the object, as in "permission denied for schema sales", and
/// the statement tells the privilege.
fn privilege(statement: &str, message: &str) -> Option<String> {
    let (kind, name) =
        message.lines().next()?.strip_prefix("permission denied for ")?.split_once(' ')?;
    let tokens: Vec<_> = scan::code(statement).collect();
    match kind {
        "database" => {
            return Some(format!("create, temporary on database {}", Redshift.quote(name)));
        }
        "schema" if tokens.first()?.is_word("create") => {
            return Some(format!("usage, create on schema {}", Redshift.quote(name)));
        }
        "schema" => return Some(format!("usage on schema {}", Redshift.quote(name))),
        _ => {}
    }
    let is_it =
        |token: &scan::Token| token.name().is_some_and(|own| own.eq_ignore_ascii_case(name));
    let end = (2..tokens.len()).find(|at| is_it(&tokens[*at]) && tokens[at - 1].text == ".")?;
    let mut start = end;
    while start >= 2 && tokens[start - 1].text == "." {
        start -= 2;
    }
    // A table that is written is named within the first three words.
    let privilege = match tokens[0].text.to_lowercase() {
        _ if start > 2 => "select".into(),
        verb if ["insert", "update", "delete"].contains(&verb.as_str()) => {
            format!("select, {verb}")
        }
        _ => "all".into(),
    };
    let table: String = tokens[start..=end].iter().map(|token| token.text).collect();
    Some(format!("{privilege} on {table}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_statement_tells_the_privilege() {
        for (statement, object, privilege) in [
            ("create table d.s.t (n int)", "schema s", r#"usage, create on schema "s""#),
            ("select * from d.s.t", "schema s", r#"usage on schema "s""#),
            ("insert into d.s.t (u) select u from d.s.u", "relation t", "select, insert on d.s.t"),
            ("insert into d.s.t (u) select u from d.s.u", "relation u", "select on d.s.u"),
            ("lock table s.t", "relation t", "all on s.t"),
        ] {
            let message = format!("permission denied for {object}");
            assert_eq!(super::privilege(statement, &message).as_deref(), Some(privilege));
        }
    }
}
