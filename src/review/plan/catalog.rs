//! Which relations exist, asking once for each schema, and the columns of those that a change reaches.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use super::nodes::{RelationKey, relation_key};
use crate::error::Result;
use crate::sql::Relation;
use crate::sync::lock;
use crate::warehouse::{Column, Connection, Dialect, RelationKind, Warehouse};

pub struct LiveCatalog {
    dialect: &'static dyn Dialect,
    /// None when the warehouse was not asked.
    found: Option<HashMap<RelationKey, RelationKind>>,
    session: Option<Mutex<Box<dyn Connection>>>,
    columns: Mutex<BTreeMap<Relation, Option<Vec<Column>>>>,
}

impl LiveCatalog {
    pub fn unknown(dialect: &'static dyn Dialect) -> Self {
        LiveCatalog { dialect, found: None, session: None, columns: Mutex::default() }
    }

    pub fn read(warehouse: &Warehouse, among: impl Iterator<Item = Relation>) -> Result<Self> {
        let dialect = warehouse.dialect();
        let mut session = warehouse.connect()?;
        let schemas: BTreeMap<_, _> =
            among.map(|one| (relation_key(dialect, &one.sibling("")), one)).collect();
        let mut found = HashMap::new();
        for beside in schemas.values() {
            let names = dialect.relations(&mut *session, beside)?.into_iter();
            found.extend(
                names.map(|(name, kind)| (relation_key(dialect, &beside.sibling(name)), kind)),
            );
        }
        Ok(LiveCatalog {
            found: Some(found),
            session: Some(session.into()),
            ..LiveCatalog::unknown(dialect)
        })
    }

    pub fn has(&self, relation: &Relation) -> Option<bool> {
        Some(self.found.as_ref()?.contains_key(&relation_key(self.dialect, relation)))
    }

    pub fn is_a_view(&self, relation: &Relation) -> bool {
        let kind =
            self.found.as_ref().and_then(|all| all.get(&relation_key(self.dialect, relation)));
        kind.is_some_and(|kind| *kind != RelationKind::Table)
    }

    /// None if they are not known.
    pub fn columns(&self, relation: &Relation) -> Option<Vec<Column>> {
        let ask = || {
            let columns = self.dialect.columns(&mut **lock(self.session.as_ref()?), relation);
            columns.ok().filter(|columns| !columns.is_empty())
        };
        lock(&self.columns).entry(relation.clone()).or_insert_with(ask).clone()
    }
}
