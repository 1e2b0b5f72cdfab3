//! Which relations exist, asking once for each schema.

use std::collections::{BTreeMap, HashSet};

use super::nodes::{RelationKey, relation_key};
use crate::error::Result;
use crate::sql::Relation;
use crate::warehouse::{Dialect, Warehouse};

pub struct Catalog {
    dialect: &'static dyn Dialect,
    /// None when the warehouse was not asked.
    found: Option<HashSet<RelationKey>>,
}

impl Catalog {
    pub fn unknown(dialect: &'static dyn Dialect) -> Self {
        Catalog { dialect, found: None }
    }

    pub fn read(warehouse: &Warehouse, among: impl Iterator<Item = Relation>) -> Result<Self> {
        let dialect = warehouse.dialect();
        let mut session = warehouse.connect()?;
        let schemas: BTreeMap<_, _> =
            among.map(|one| (relation_key(dialect, &one.sibling("")), one)).collect();
        let mut found = HashSet::new();
        for beside in schemas.values() {
            let names = dialect.relations(&mut *session, beside)?.into_iter();
            found.extend(names.map(|(name, _)| relation_key(dialect, &beside.sibling(name))));
        }
        Ok(Catalog { dialect, found: Some(found) })
    }

    pub fn has(&self, relation: &Relation) -> Option<bool> {
        Some(self.found.as_ref()?.contains(&relation_key(self.dialect, relation)))
    }
}
