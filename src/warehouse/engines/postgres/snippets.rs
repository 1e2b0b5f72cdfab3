//! Pieces of SQL that several jobs share, and sending a list of statements at once.

use super::engine_type::Postgres;
use crate::sql::{Relation, literal};
use crate::warehouse::{Connection, SqlResult};

/// SQL for the oid of `relation`, which is NULL if there is none. It needs no privilege.
pub(super) fn oid(relation: &Relation) -> String {
    format!("(select c.oid from {})", Postgres.classes(relation, Some(&relation.name)))
}

/// An anonymous PL/pgSQL block.
pub(super) fn block(code: &str) -> String {
    format!("do {}", literal(code))
}

/// Sends the statements as one, so that they commit together even outside a transaction.
pub(super) fn execute_all(
    connection: &mut dyn Connection,
    statements: impl IntoIterator<Item = String>,
) -> SqlResult<()> {
    let statements: Vec<String> = statements.into_iter().collect();
    if !statements.is_empty() {
        connection.execute(&statements.join(";\n"))?;
    }
    Ok(())
}
