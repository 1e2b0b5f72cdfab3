//! Swapping several tables and views in one transaction, so that a reader sees all old or all new.

use super::table_metadata::{self, TableMetadata};
use super::views::{self, Pending};
use super::{Redshift, grants, guards, keys, layout};
use crate::project::Node;
use crate::sql::Relation;
use crate::warehouse::engine::renames;
use crate::warehouse::statements::execute_each;
use crate::warehouse::{
    Catalog, Connection, Exchange, Fault, Publication, Publish, SqlError, SqlResult, Swap,
    TableConfig, find,
};

/// Readers queue behind a lock that waits, and there is no `lock_timeout`.
const LONGEST_WAIT_IN_MILLISECONDS: u32 = 3000;

impl Publish for Redshift {
    fn swap(&self) -> Swap {
        Swap::Transaction
    }

    /// An old table that comes back stays as it was.
    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: Option<&Relation>,
        incoming: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>> {
        let mut remarks = Vec::new();
        if let Some(live) = live
            && table_metadata::is_shadow(connection, incoming)?
        {
            remarks = keys::carry_over(connection, live, incoming)?;
            remarks.extend(layout::carry_over(connection, live, incoming, config)?);
        }
        // Without statistics, the first queries on the new table would be planned blind.
        connection.execute(&format!("analyze {}", incoming.sql()))?;
        Ok(remarks)
    }

    fn share_grants(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        shadow: &Relation,
    ) -> SqlResult<()> {
        // The table of a repair may have policies, which its shadow lacks.
        if !guards::are_all_shown(connection)? || !guards::policies(connection, live)?.is_empty() {
            return Ok(());
        }
        let (mut readers, columns) =
            (grants::of(connection, live)?, self.columns(connection, shadow)?);
        readers.retain(|grant| {
            let has_column =
                grant.column.as_ref().is_none_or(|name| find(&columns, name).is_some());
            grant.privilege == "select" && has_column
        });
        grants::set(connection, shadow, &readers)
    }

    /// `lock` holds off readers too. It is the one statement that is known to wait for writers
    /// before the transaction takes its snapshot.
    fn hold_off_writers(&self, live: &[Relation], own: &[Relation]) -> Option<String> {
        let tables: Vec<String> = live.iter().chain(own).map(Relation::sql).collect();
        (!tables.is_empty()).then(|| {
            format!(
                "set local statement_timeout to {LONGEST_WAIT_IN_MILLISECONDS};\nlock table {};\n\
                 set local statement_timeout to default",
                tables.join(", ")
            )
        })
    }

    fn view_definition(&self, query: String, view: &Node) -> String {
        if *view.setting("bind") == false { views::late_binding(&query) } else { query }
    }

    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
        let Publication { exchanges, views: changes } = publication;
        let replacing = exchanges.iter().filter(|exchange| exchange.old.is_some());
        let tables: Vec<_> = replacing.map(|exchange| &exchange.live).collect();
        let views = Pending::before_swap(connection, &tables, changes)?;
        exchanges.iter().try_for_each(|one| exchange(connection, one))?;
        views.settle(connection)
    }

    /// Tables only change names, so no row is overwritten.
    fn keep_late_writes(
        &self,
        _: &mut dyn Connection,
        _: &Exchange,
        _: &Relation,
    ) -> SqlResult<bool> {
        Ok(false)
    }
}

fn exchange(connection: &mut dyn Connection, exchange: &Exchange) -> SqlResult<()> {
    let Exchange { live, incoming, old } = exchange;
    let handed_on = match old {
        None => TableMetadata::of_a_new_table(connection, live)?,
        // One may have been attached during the fill.
        Some(_) => match guards::of(connection, live)?.pop() {
            Some(guard) => return Err(SqlError::new(Fault::User, guard)),
            None => TableMetadata::of(connection, live)?,
        },
    };
    handed_on.give(connection, "table", incoming)?;
    execute_each(connection, renames(&Redshift, exchange))
}
