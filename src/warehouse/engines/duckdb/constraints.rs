//! Constraints, which the table that takes another's place must have too.

use super::dialect::is_relation;
use super::{DuckDb, dialect};
use crate::sql::{Relation, quote, scan};
use crate::warehouse::statements::comment;
use crate::warehouse::{Connection, Fault, SqlError, SqlResult};

/// Gives `incoming` the constraints of `live`, and returns a remark for each that it cannot have.
/// Rows that break one are an error, unless a contract now says which constraints there are.
pub fn copy(
    connection: &mut dyn Connection,
    live: &Relation,
    incoming: &Relation,
    has_contract: bool,
) -> SqlResult<Vec<String>> {
    let (old, new) = (is_relation("table_name", live), is_relation("table_name", incoming));
    let of = |table: &str| {
        format!(
            "select constraint_text, if(constraint_type = 'NOT NULL', constraint_column_names[1], ''), \
             (select bool_and(lower(used) in (select lower(column_name) from duckdb_columns() where {new})) \
                 from unnest(constraint_column_names) as names (used)) is not false \
             from duckdb_constraints() where {table}"
        )
    };
    let lacking = connection.query(&format!("{} except {} order by all", of(&old), of(&new)))?;
    let mut remarks = Vec::new();
    for row in lacking.texts() {
        let (text, not_null_column, fits) = (&row[0], &row[1], row[2] == "true");
        let (what, outcome) = match (not_null_column.as_str(), fits) {
            ("", false) => {
                let cause = "the new table lacks one of its columns";
                remarks.push(format!("the constraint {text} is left out: {cause}"));
                continue;
            }
            (_, false) => continue,
            ("", true) => (format!("the constraint {text}"), add(connection, incoming, text)),
            (column, true) => {
                let change = format!("alter column {} set not null", quote(column));
                (format!("`not null` on {column}"), alter(connection, incoming, &change))
            }
        };
        match outcome {
            Err(error) if error.fault == Fault::User => {
                let cause = error.message.lines().next().unwrap_or_default();
                if !has_contract {
                    return Err(broken(&what, live, cause));
                }
                remarks.push(format!("{what} is left out: {cause}"));
            }
            outcome => outcome?,
        }
    }
    Ok(remarks)
}

fn broken(what: &str, live: &Relation, cause: &str) -> SqlError {
    let name = live.sql();
    let way_out = format!("`create or replace table {name} as from {name}` drops its constraints");
    SqlError::new(Fault::User, format!("{live} has {what}, which fails here: {cause}\n{way_out}"))
}

fn alter(connection: &mut dyn Connection, table: &Relation, change: &str) -> SqlResult<()> {
    connection.execute(&format!("alter table {} {change}", table.sql())).map(drop)
}

/// Which constraints `alter table` can add depends on the release, so we try.
fn add(connection: &mut dyn Connection, table: &Relation, constraint: &str) -> SqlResult<()> {
    match alter(connection, table, &format!("add {constraint}")) {
        Err(error) if error.is_unsupported() => remake_with(connection, table, constraint),
        outcome => outcome,
    }
}

/// Makes `table` anew in one transaction, with its rows, its comments and one more constraint.
fn remake_with(connection: &mut dyn Connection, table: &Relation, more: &str) -> SqlResult<()> {
    let it = is_relation("table_name", table);
    let definition = connection.query(&format!("select sql from duckdb_tables() where {it}"))?;
    let items = definition.scalar().and_then(in_parentheses).ok_or_else(|| {
        SqlError::new(Fault::User, format!("the definition of {table} cannot be read"))
    })?;
    let comments = connection.query(&format!(
        "select '', comment from duckdb_tables() where {it} and comment <> '' \
         union all select column_name, comment from duckdb_columns() where {it} and comment <> ''"
    ))?;
    let (name, twin) = (table.sql(), table.sibling("backstitch_constrained").sql());
    let mut statements = vec![
        format!("create table {twin} ({items}, {more})"),
        format!("insert into {twin} from {name}"),
        format!("drop table {name}"),
        format!("alter table {twin} rename to {}", quote(&table.name)),
    ];
    statements.extend(comments.texts().map(|row| {
        let column = Some(row[0].as_str()).filter(|column| !column.is_empty());
        comment(&DuckDb, "table", table, column, &row[1])
    }));
    let outcome = connection.execute(&format!("begin;\n{};\ncommit", statements.join(";\n")));
    if outcome.is_err() {
        // This fails only when the transaction is over already.
        let _ = connection.execute("rollback");
    }
    outcome.map(drop)
}

/// The columns and constraints in a `create table` statement.
fn in_parentheses(statement: &str) -> Option<&str> {
    let open = scan::code(statement).find(|token| token.text == "(")?;
    let close = scan::code(statement).filter(|token| token.text == ")").last()?;
    statement.get(open.start + 1..close.start)
}

/// Each foreign key in the schema: its table, the table that it points at, and its text.
fn foreign_keys(connection: &mut dyn Connection, beside: &Relation) -> SqlResult<Vec<Vec<String>>> {
    let found = connection.query(&format!(
        "select distinct table_name, referenced_table, constraint_text from duckdb_constraints() \
         where {} and constraint_type = 'FOREIGN KEY' order by all",
        dialect::in_schema(beside)
    ))?;
    Ok(found.texts().collect())
}

/// DuckDB neither renames nor drops a table that a foreign key points at.
pub fn keys_to(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<String>> {
    let keys = foreign_keys(connection, table)?.into_iter();
    let own = keys.filter(|key| key[1].eq_ignore_ascii_case(&table.name));
    Ok(own.map(|key| format!("a foreign key of {} refers to it", key[0])).collect())
}

/// After a rename of `table`, the tables that it points at would go on guarding its old name.
pub fn keys_from(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<String>> {
    let keys = foreign_keys(connection, table)?.into_iter();
    let own = keys.filter(|key| key[0].eq_ignore_ascii_case(&table.name));
    Ok(own.map(|key| format!("DuckDB cannot move its {} to another table", key[2])).collect())
}
