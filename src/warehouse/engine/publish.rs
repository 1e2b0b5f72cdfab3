//! Putting new tables and views in the place of the live ones.

use crate::project::Node;
use crate::sql::Relation;
use crate::warehouse::{Connection, Dialect, RowWrites, SqlResult, TableConfig};

/// How new tables take the place of the live ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Swap {
    /// DDL is transactional, so one transaction publishes everything.
    Transaction,
    /// Each statement commits by itself, and a resume finishes what is left.
    Stepwise,
}

/// `live` takes the name `old`, and `incoming` takes its place.
#[derive(Debug, Clone)]
pub struct Exchange {
    pub live: Relation,
    pub incoming: Relation,
    /// None if there is no live table yet.
    pub old: Option<Relation>,
}

/// A view to make or replace. Its columns may change; its grants, its comments and the views
/// over it survive.
#[derive(Debug, Clone)]
pub struct ViewChange {
    pub view: Relation,
    /// It names the live tables.
    pub query: String,
}

/// All that goes live together.
#[derive(Debug, Clone, Default)]
pub struct Publication {
    pub exchanges: Vec<Exchange>,
    /// Parents first.
    pub views: Vec<ViewChange>,
}

pub trait Publish: Dialect {
    fn swap(&self) -> Swap;

    /// Whether a reader may find no table in the middle of a swap.
    fn swap_leaves_a_gap(&self) -> bool {
        self.swap() == Swap::Stepwise
    }

    /// Gives `incoming` its indexes, and what it can have of `live`'s metadata before the swap.
    /// It runs outside a transaction, and may be called again. Returns a remark for each thing
    /// that had to be left behind.
    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: Option<&Relation>,
        incoming: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Vec<String>>;

    /// Lets the readers of `live`, and only them, read `shadow`, under the same row policies.
    fn share_grants(
        &self,
        _: &mut dyn Connection,
        _live: &Relation,
        _shadow: &Relation,
    ) -> SqlResult<()> {
        Ok(())
    }

    /// Sent first in the swap's transaction, with a bounded wait: keeps writers off `live`, and the
    /// engine's own upkeep off those and off `own`, the other tables that the swap moves.
    fn hold_off_writers(&self, live: &[Relation], own: &[Relation]) -> Option<String>;

    fn rename(&self, from: &Relation, to: &Relation) -> String {
        format!("alter table {} rename to {}", self.relation_sql(from), self.quote_part(&to.name))
    }

    /// Gives a table another name in its schema.
    fn rename_table(
        &self,
        connection: &mut dyn Connection,
        from: &Relation,
        to: &Relation,
    ) -> SqlResult<()> {
        connection.execute(&self.rename(from, to)).map(drop)
    }

    /// The `ViewChange::query` of the model `view`, whose SQL is `query`.
    fn view_definition(&self, query: String, _view: &Node) -> String {
        query
    }

    /// Under `Swap::Transaction` it runs in the caller's transaction, and `Fault::Locked` means
    /// "roll back and try again". Under `Swap::Stepwise` the caller passes one item at a time.
    fn publish(&self, connection: &mut dyn Connection, publication: &Publication) -> SqlResult<()>;

    /// Copies the live table to `aside` if `finish_exchange` would overwrite rows that are nowhere
    /// else, and says whether it did.
    fn keep_late_writes(
        &self,
        connection: &mut dyn Connection,
        exchange: &Exchange,
        aside: &Relation,
    ) -> SqlResult<bool>;

    /// Under `Swap::Stepwise`, when `old` exists and `incoming` still does: makes `incoming` live.
    fn finish_exchange(
        &self,
        connection: &mut dyn Connection,
        exchange: &Exchange,
    ) -> SqlResult<()> {
        self.rename_table(connection, &exchange.incoming, &exchange.live)
    }

    /// None if its rows do not tell which transaction wrote them.
    fn row_writes(&self) -> Option<&dyn RowWrites> {
        None
    }
}

/// The one or two renames of an exchange.
pub fn renames(engine: &(impl Publish + ?Sized), exchange: &Exchange) -> Vec<String> {
    let Exchange { live, incoming, old } = exchange;
    let retire = old.iter().map(|old| engine.rename(live, old));
    retire.chain([engine.rename(incoming, live)]).collect()
}
