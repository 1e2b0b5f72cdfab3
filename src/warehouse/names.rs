//! What a name in a query stands for, and whether a view's SQL can take the place of its name.

use super::{Connection, Dialect, Fault, RelationKind, SqlResult};
use crate::sql::Relation;
use crate::sql::scan::NamePart;

/// A name as a query has it.
pub struct WrittenName<'n> {
    /// One to three.
    pub parts: &'n [NamePart],
    /// The view in whose SQL it stands, if any.
    pub view: Option<&'n Relation>,
    /// The database of the profile.
    pub database: Option<&'n str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    Found(Relation, RelationKind),
    /// The engine does not tell where the view looks for this name, and this is the usual place.
    Likely(Relation, RelationKind),
    /// It belongs to one session.
    Temporary(RelationKind),
    /// The catalog has nothing there.
    Missing(Relation),
    Unknown,
}

/// A view's SQL, to be read in the place of the view.
pub struct Splice<'s> {
    pub view: &'s Relation,
    /// Its names are in full.
    pub query: &'s str,
    /// The tables and views that the view's own SQL names.
    pub beneath: &'s [Relation],
}

pub trait Names {
    fn locate(&self, connection: &mut dyn Connection, name: &WrittenName) -> SqlResult<Location>;

    /// A view's SQL as the engine prints it, in spellings that the analysis knows.
    fn plain_view_sql(&self, printed: &str) -> String {
        printed.to_owned()
    }

    /// Whether the name by which a function is called shows that it is the engine's own, whatever
    /// users have stored. The name is dotted, and in lower case.
    fn is_surely_built_in(&self, _function: &str) -> bool {
        false
    }

    /// Whether this role is sure to get just the view's rows from the query, once it is known to
    /// run and to give the view's columns.
    fn gives_same_rows(&self, connection: &mut dyn Connection, splice: &Splice) -> SqlResult<bool>;
}

impl WrittenName<'_> {
    /// The relation, with the parts that the name lacks taken from `home`.
    pub(super) fn completed(
        &self,
        home: &Relation,
        fold: impl Fn(&NamePart) -> String,
    ) -> Relation {
        let mut parts = self.parts.iter().rev().map(fold);
        Relation {
            name: parts.next().unwrap_or_default(),
            schema: parts.next().unwrap_or_else(|| home.schema.clone()),
            database: parts.next().or_else(|| home.database.clone()),
        }
    }

    /// For an engine in which a short name means the schema of its view, or else that of the
    /// session, whose database and schema `session_sql` selects.
    pub(super) fn locate_at_home(
        &self,
        dialect: &dyn Dialect,
        connection: &mut dyn Connection,
        session_sql: &str,
        fold: impl Fn(&NamePart) -> String,
    ) -> SqlResult<Location> {
        let mut home = self.view.cloned().unwrap_or_else(|| self.profile_home());
        if self.view.is_none() && self.parts.len() < 3 {
            let session = match connection.query(session_sql) {
                Err(error) if error.fault == Fault::User => return Ok(Location::Unknown),
                rows => rows?.texts().next().unwrap_or_default(),
            };
            let Ok([database, schema]) = <[String; 2]>::try_from(session) else {
                return Ok(Location::Unknown);
            };
            home = Relation { database: Some(database), schema, ..home };
        }
        look_up(dialect, connection, self.completed(&home, fold))
    }

    /// The profile's database, with no schema.
    pub(super) fn profile_home(&self) -> Relation {
        let database = self.database.map(str::to_owned);
        Relation { database, schema: String::new(), name: String::new() }
    }
}

pub(super) fn look_up(
    dialect: &dyn Dialect,
    connection: &mut dyn Connection,
    relation: Relation,
) -> SqlResult<Location> {
    if relation.parts().any(str::is_empty) {
        return Ok(Location::Unknown);
    }
    match dialect.kind(connection, &relation) {
        Ok(Some(kind)) => Ok(Location::Found(relation, kind)),
        Ok(None) => Ok(Location::Missing(relation)),
        Err(error) if error.fault == Fault::User => Ok(Location::Unknown),
        Err(error) => Err(error),
    }
}
