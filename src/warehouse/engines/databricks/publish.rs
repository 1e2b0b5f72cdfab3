//! The swap: the live table is cloned to its old name, and then gets the incoming rows in one
//! commit. It stays the same table, so readers never miss it, and its grants and history stay.
//!
//! While its columns and partitions stay too, only its rows are overwritten. Otherwise it is
//! replaced, which keeps less, so the incoming table has been given the rest to bring along.

use super::pins::History;
use super::table_metadata::{TableMetadata, pass_grants_on};
use super::{Databricks, views};
use crate::sql::Relation;
use crate::warehouse::late_writes::has_late_writes;
use crate::warehouse::{
    Catalog, Connection, Exchange, Fault, Fill, Pins, Publication, Publish, Spelling, SqlError,
    SqlResult, Swap, TableConfig,
};

impl Publish for Databricks {
    fn swap(&self) -> Swap {
        Swap::Stepwise
    }

    fn swap_leaves_a_gap(&self) -> bool {
        false
    }

    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: Option<&Relation>,
        incoming: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>> {
        let Some(live) = live else {
            let mut constraints = config.contract.iter().flat_map(|it| it.all_constraints());
            let has_key = constraints.any(|it| it.starts_with("primary key"));
            let remark = format!("{incoming} gets its primary key only from dbt");
            return Ok(has_key.then_some(remark).into_iter().collect());
        };
        let had = TableMetadata::of(connection, live)?;
        match had.needs_replacing_by(&TableMetadata::of(connection, incoming)?) {
            true => {
                super::obstacles::require_replaceable(connection, live)?;
                had.bequeath(connection, incoming, config)
            }
            false => Ok(Vec::new()),
        }
    }

    /// There are no table locks.
    fn hold_off_writers(&self, _: &[Relation], _: &[Relation]) -> Option<String> {
        None
    }

    /// A bare new name would move the table to the session's schema.
    fn rename(&self, from: &Relation, to: &Relation) -> String {
        format!("alter table {} rename to {}", self.relation_sql(from), self.relation_sql(to))
    }

    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()> {
        for exchange in &publication.exchanges {
            match &exchange.old {
                Some(old) => swap(connection, exchange, old)?,
                None => self.rename_table(connection, &exchange.incoming, &exchange.live)?,
            }
        }
        publication.views.iter().try_for_each(|change| views::replace(connection, change))
    }

    fn keep_late_writes(
        &self,
        connection: &mut dyn Connection,
        exchange: &Exchange,
        aside: &Relation,
    ) -> SqlResult<bool> {
        if !has_late_writes(self, connection, exchange)? {
            return Ok(false);
        }
        clone(connection, &self.relation_sql(&exchange.live), aside).map(|()| true)
    }

    fn finish_exchange(
        &self,
        connection: &mut dyn Connection,
        exchange: &Exchange,
    ) -> SqlResult<()> {
        let Exchange { live, incoming, .. } = exchange;
        if self.kind(connection, live)?.is_none() {
            return self.rename_table(connection, incoming, live);
        }
        let brought = TableMetadata::of(connection, incoming)?;
        let statement = overwrite(connection, exchange, &brought)?;
        connection.execute(&statement)?;
        tidy_up(connection, exchange, &brought)
    }
}

fn swap(connection: &mut dyn Connection, exchange: &Exchange, old: &Relation) -> SqlResult<()> {
    let live = &exchange.live;
    let refusal = |what: &str| SqlError::new(Fault::User, format!("{live} {what}"));
    let brought = TableMetadata::of(connection, &exchange.incoming)?;
    let statement = overwrite(connection, exchange, &brought)?;
    let before = History::of(connection, live)?.ok_or_else(|| refusal("shows no history"))?;
    clone(connection, &before.source(live), old)?;
    let is_unwritten = |connection: &mut dyn Connection| {
        Databricks.version(connection, live).map(|now| now.as_ref() == Some(&before.last_write))
    };
    if !is_unwritten(connection)? {
        Databricks.drop_table(connection, old)?;
        return Err(refusal("was written to as its swap began"));
    }
    match connection.execute(&statement) {
        Ok(_) => tidy_up(connection, exchange, &brought),
        // Without a verdict the commit may yet land, and the clone then holds the old rows.
        Err(error) if matches!(error.fault, Fault::Lost | Fault::Cancelled) => Err(error),
        // If the live table is as it was, its clone must not pass for a swap that is half done.
        Err(error) if error.fault == Fault::Transient || is_unwritten(connection)? => {
            Databricks.drop_table(connection, old).and(Err(error))
        }
        Err(error) => Err(error),
    }
}

/// A shallow clone would share files that a vacuum of its source may remove.
fn clone(connection: &mut dyn Connection, source: &str, copy: &Relation) -> SqlResult<()> {
    let copy = Databricks.relation_sql(copy);
    connection.execute(&format!("create table {copy} deep clone {source}")).map(drop)
}

/// The statement that gives the live table the incoming one's rows.
fn overwrite(
    connection: &mut dyn Connection,
    exchange: &Exchange,
    brought: &TableMetadata,
) -> SqlResult<String> {
    let [live, incoming] =
        [&exchange.live, &exchange.incoming].map(|it| Databricks.relation_sql(it));
    Ok(match TableMetadata::of(connection, &exchange.live)?.needs_replacing_by(brought) {
        true => format!(
            "create or replace table {live} using delta{} as select * from {incoming}",
            brought.clauses()
        ),
        // A session's setting can make `insert overwrite` keep the partitions that get no rows.
        false => format!("insert into {live} replace where true select * from {incoming}"),
    })
}

fn tidy_up(
    connection: &mut dyn Connection,
    exchange: &Exchange,
    brought: &TableMetadata,
) -> SqlResult<()> {
    let Exchange { live, incoming, .. } = exchange;
    let count = |it| format!("(select count(*) from {})", Databricks.relation_sql(it));
    let is_whole = connection.query(&format!("select {} = {}", count(live), count(incoming)))?;
    // Delta lets an append that races with the overwrite through.
    if is_whole.scalar() != Some("true") {
        return Err(SqlError::new(Fault::User, format!("{live} was written to during its swap")));
    }
    brought.put_on(connection, live)?;
    pass_grants_on(connection, incoming, live)?;
    Databricks.drop_table(connection, incoming)
}
