//! Copies a table with a copy job, which reads no rows.

use serde_json::{Value as Json, json};

use super::expiry;
use super::table::{get, reference};
use crate::sql::Relation;
use crate::warehouse::{Connection, SqlResult, api};

/// Makes `target`, with the rows of `source`, to last as long as those.
pub fn copy(
    connection: &mut dyn Connection,
    source: &Relation,
    target: &Relation,
) -> SqlResult<()> {
    let original = get(connection, source)?;
    run_copy_job(connection, (source, target), "WRITE_EMPTY", &original)?;
    // If the dataset's default has been put on the copy, its oldest partitions are gone.
    if expiry::make_like(connection, target, &original)? {
        overwrite(connection, source, target)?;
    }
    Ok(())
}

/// `target` keeps its encryption key.
pub fn overwrite(
    connection: &mut dyn Connection,
    source: &Relation,
    target: &Relation,
) -> SqlResult<()> {
    let keyed = get(connection, target)?;
    run_copy_job(connection, (source, target), "WRITE_TRUNCATE", &keyed)
}

/// It is atomic and free.
fn run_copy_job(
    connection: &mut dyn Connection,
    (source, target): (&Relation, &Relation),
    disposition: &str,
    keyed: &Json,
) -> SqlResult<()> {
    let job = json!({
        "source": reference(source),
        "target": reference(target),
        "disposition": disposition,
        "location": keyed["location"],
        "key": keyed["encryptionConfiguration"],
    });
    api::write(connection, "copy", job)
}
