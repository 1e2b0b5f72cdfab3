//! Whether a view that finds its table by name would outlive a change of that table's columns.

use super::{Column, Connection, Dialect, Fault, SqlResult};
use crate::sql::{Relation, scan, subquery};

pub struct ColumnChange<'a> {
    pub dialect: &'a dyn Dialect,
    pub table: &'a Relation,
    pub before: &'a [Column],
    pub after: &'a [Column],
    /// Views that get new SQL along with the change.
    pub replaced_views: &'a [Relation],
}

impl ColumnChange<'_> {
    pub fn only_adds(&self) -> bool {
        self.before.iter().all(|column| self.after.contains(column))
    }

    /// Names the views that `engine` knows to read the table, and that the change would break.
    pub fn broken_views(
        &self,
        engine: &dyn super::Engine,
        connection: &mut dyn Connection,
    ) -> SqlResult<Vec<String>> {
        let mut broken = Vec::new();
        if !self.only_adds() {
            for view in engine.dependants(connection, self.table)? {
                let query = engine.view_sql(connection, &view)?.unwrap_or_default();
                broken.extend(self.breakage(connection, &view, &query)?);
            }
        }
        Ok(broken)
    }

    /// Says so if `view`, whose SQL is `query`, works now and would not after the change.
    pub fn breakage(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
        query: &str,
    ) -> SqlResult<Option<String>> {
        let query = &self.dialect.respelled(query.into());
        let key = |view: &Relation| self.dialect.name_key(&view.to_string());
        let is_replaced = self.replaced_views.iter().any(|other| key(other) == key(view));
        if is_replaced || scan::mentions(query, self.table).is_empty() {
            return Ok(None);
        }
        let Some(cause) = self.objection(connection, query, self.after)? else { return Ok(None) };
        let works_now = self.objection(connection, query, self.before)?.is_none();
        Ok(works_now.then(|| format!("the view {view} would break on the new columns: {cause}")))
    }

    /// What the engine says to `query` when a CTE with `columns` stands in for the table.
    fn objection(
        &self,
        connection: &mut dyn Connection,
        query: &str,
        columns: &[Column],
    ) -> SqlResult<Option<String>> {
        let null = |Column { name, data_type }: &Column| {
            format!("cast(null as {data_type}) as {}", self.dialect.quote(name))
        };
        let nulls = columns.iter().map(null).collect::<Vec<_>>().join(", ");
        let name = self.dialect.quote_part(&self.table.name);
        let query = subquery(&scan::replace_relation(query, self.table, &name));
        let probe = format!("with {name} as (select {nulls}) select * from {query} as probed");
        match self.dialect.describe(connection, &probe) {
            Err(error) if error.fault == Fault::User => {
                Ok(error.message.lines().next().map(str::to_owned))
            }
            outcome => outcome.map(|_| None),
        }
    }
}
