//! What only the engine's catalog can tell: users' functions, collations and primary keys.

use std::collections::{BTreeSet, HashMap};

use super::adapter::{Adapter, Name};
use super::functions;

#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// The functions that are not the engine's own stable ones, by their names in lower case.
    pub(super) functions: HashMap<String, UserFunction>,
    /// There may be others.
    pub(super) lacks_functions: bool,
    /// Equal text in an input may be spelled in different ways, or that is not known.
    pub(super) has_collation: bool,
    /// By a table's schema and name. On DuckDB the schema starts with its database.
    pub(super) primary_keys: HashMap<[String; 2], Vec<String>>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct UserFunction {
    pub is_stable: bool,
    /// Its type, if its result follows from its arguments alone.
    pub pure_type: Option<String>,
    /// An extension may add to a built-in's argument types, and leaves its meaning alone.
    pub is_of_extension: bool,
    /// The words of its definition.
    pub words: BTreeSet<String>,
    /// Its own definition reads the clock.
    pub reads_clock: bool,
}

impl Facts {
    /// The function of this name, unless that is one of the engine's own.
    pub(super) fn function(&self, name: &str, adapter: Adapter) -> Option<&UserFunction> {
        let found = self.functions.get(name)?;
        (!(found.is_of_extension && functions::is_known(name, adapter))).then_some(found)
    }

    /// The columns of the key that the engine enforces on a table, if its name is written in full.
    pub(super) fn primary_key(&self, table: &[Name], adapter: Adapter) -> Option<&[String]> {
        let parts: Vec<&str> = table.iter().map(|part| &*part.key).collect();
        let (schema, name) = match (adapter, &parts[..]) {
            (Adapter::Postgres, [.., schema, name]) => (schema.to_string(), name),
            (Adapter::DuckDb, [database, schema, name]) => (format!("{database}.{schema}"), name),
            _ => return None,
        };
        let is = |stored: &str, key: &str| *adapter.catalog_name(stored).key == *key;
        let mut keys = self.primary_keys.iter();
        keys.find(|(table, _)| is(&table[0], &schema) && is(&table[1], name))
            .map(|(_, key)| &key[..])
    }

    pub(super) fn lacks_functions(&self) -> bool {
        self.lacks_functions
    }

    /// A function, and all of the users' functions that it may call.
    pub(super) fn with_callees<'f>(&'f self, function: &'f UserFunction) -> Vec<&'f UserFunction> {
        let (mut all, mut seen, mut next) = (vec![function], BTreeSet::new(), 0);
        while let Some(function) = all.get(next).copied() {
            next += 1;
            let new = function.words.iter().filter(|word| seen.insert(*word));
            all.extend(new.filter_map(|word| self.functions.get(word)));
        }
        all
    }
}

impl UserFunction {
    /// Keeps only what holds of both.
    pub(super) fn overload(&mut self, other: &UserFunction) {
        self.is_stable &= other.is_stable;
        self.is_of_extension &= other.is_of_extension;
        self.reads_clock |= other.reads_clock;
        self.pure_type.take_if(|own| Some(&*own) != other.pure_type.as_ref());
        self.words.extend(other.words.iter().cloned());
    }

    pub fn reads_clock(&self) -> bool {
        self.reads_clock
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }
}
