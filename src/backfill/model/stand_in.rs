//! A shadow that a model reads in place of its parent's live table.

use crate::backfill::env::Env;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::sql::{Relation, scan};

/// A relation that children read in place of a parent that is being rebuilt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StandIn {
    pub id: String,
    pub live: Relation,
    pub shadow: Relation,
}

impl StandIn {
    /// Refuses `sql`, which is that of `node`, if it would go on reading a parent's old rows.
    pub fn require_replaceable(stand_ins: &[StandIn], node: &Node, sql: &str) -> Result<()> {
        let Some(parent) = stand_ins.iter().find(|parent| scan::may_hide(sql, &parent.live)) else {
            return Ok(());
        };
        let (name, live) = (&node.name, &parent.live);
        Err(Error::refused(format!(
            "{name} may read {live} where its shadow cannot take its place"
        ))
        .note("its SQL has a query in a string, a computed table name or a wildcard")
        .hint(format!(
            "read it through ref(), or add --exclude {}+ --restart and rebuild that afterwards",
            node.label()
        )))
    }

    /// `sql` with each parent's shadow in the place of its table, even where that is named without `ref`.
    pub fn apply(env: &Env, stand_ins: &[StandIn], sql: String) -> String {
        let (dialect, text) = (env.dialect(), sql.to_lowercase());
        let may_be_named = |parent: &&StandIn| {
            [&parent.live, &parent.shadow]
                .iter()
                .any(|table| text.contains(&table.name.to_lowercase()))
        };
        stand_ins.iter().filter(may_be_named).fold(sql, |sql, StandIn { live, shadow, .. }| {
            let sql = scan::replace_relation(&sql, shadow, &dialect.relation_sql(live));
            scan::replace_table(
                &sql,
                live,
                &dialect.relation_sql(shadow),
                &dialect.quote_part(&live.name),
            )
        })
    }
}
