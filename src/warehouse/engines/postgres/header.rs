//! A model's `sql_header`. dbt sends it inside its one transaction, and what it sets must outlast many of ours.

use crate::sql::{literal, scan};
use crate::warehouse::{Connection, Fault, SqlError, SqlResult};

const FILLED_TEMPORARY_TABLES: &str = "(select count(*)::text from pg_class \
     where relnamespace = pg_my_temp_schema() and relkind = 'r' and pg_relation_size(oid) > 0)";

pub fn run(connection: &mut dyn Connection, header: &str) -> SqlResult<()> {
    let mut statements: Vec<String> = scan::statements(header).into_iter().map(lasting).collect();
    statements.push(keep_settings(header));
    statements.push(format!(
        "select set_config('backstitch.temporary_tables', {FILLED_TEMPORARY_TABLES}, false)"
    ));
    // Sent as one, they share a transaction. The line break ends a comment.
    connection.execute(&statements.join("\n;"))?;
    require_usable(connection)
}

/// `statement` with no word that ends its effect at the commit.
fn lasting(statement: &str) -> String {
    let code: Vec<_> = scan::code(statement).collect();
    let spells = |at: usize, phrase: &str| {
        let mut words = phrase.split(' ').zip(at..);
        words.all(|(word, at)| code.get(at).is_some_and(|token| token.is_word(word)))
    };
    let with = |at: usize, word: &str| {
        let span = code[at].span();
        format!("{}{word}{}", &statement[..span.start], &statement[span.end..])
    };
    match (0..code.len()).find(|at| spells(*at, "on commit")) {
        _ if spells(0, "set local") => with(1, "session"),
        Some(at) if spells(at + 2, "drop") => with(at + 2, "preserve rows"),
        Some(at) if spells(at + 2, "delete") => with(at + 2, "preserve"),
        _ => statement.to_owned(),
    }
}

/// Gives the session each setting as it stands, also one that a function has made for the transaction alone.
/// Postgres lists no setting with a name of the user's own, so those are sought in the text that may set them.
fn keep_settings(header: &str) -> String {
    format!(
        "select set_config(name, current_setting(name), false) from (
    select name from pg_settings where source = 'session' and context = 'user' and name not like 'transaction%'
    union select 'role'
    union select (regexp_matches(code, '\\w+(?:\\.\\w+)+', 'g'))[1] from (
        select {} union all select prosrc from pg_proc where prosrc ~* 'set_config|set\\s+local'
    ) as texts (code)
    except select name from pg_settings where context <> 'user'
) as names where current_setting(name, true) is not null",
        literal(header)
    )
}

fn require_usable(connection: &mut dyn Connection) -> SqlResult<()> {
    let fault = connection.query(&format!(
        "select case when current_setting('backstitch.temporary_tables') <> {FILLED_TEMPORARY_TABLES} \
         then 'fills a temporary table that a commit empties; leave out its `on commit`' \
         when current_setting('datestyle') not like 'ISO%' \
         then 'sets a DateStyle other than ISO, in which dates cannot be checked; use ISO, and to_char() in the model' end"
    ))?;
    match fault.scalar() {
        Some(fault) => Err(SqlError::new(Fault::User, format!("the model's `sql_header` {fault}"))),
        None => Ok(()),
    }
}
