//! Whether a view's SQL may be written into a query, as far as the policies on it go.

use super::names::Splice;
use super::{Connection, Engine, SqlResult};

/// Whether no row policy or mask is on the view, or on what it reads.
pub(super) fn has_no_policy(
    engine: &dyn Engine,
    connection: &mut dyn Connection,
    splice: &Splice,
) -> SqlResult<bool> {
    for relation in splice.beneath.iter().chain([splice.view]) {
        if engine.hidden_rows(connection, relation)?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}
