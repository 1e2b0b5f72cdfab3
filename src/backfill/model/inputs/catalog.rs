//! Where names are looked up: in the warehouse for a run, and in the project for `explain`.

use crate::backfill::error::RunResult;
use crate::backfill::model::source::Model;
use crate::backfill::session::Session;
use crate::project::Node;
use crate::render::Request;
use crate::sql::scan::{self, NamePart};
use crate::sql::{Relation, subquery};
use crate::warehouse::{
    Column, Dialect, Fault, Location, RelationKind, Splice, SqlResult, WrittenName,
};

pub struct Definition {
    /// As the catalog has it.
    pub printed: String,
    /// The same query, to be read and spliced.
    pub plain: String,
}

pub trait InputCatalog {
    fn dialect(&self) -> &'static dyn Dialect;

    /// What `name` stands for in the SQL of `view`, or in a query of ours.
    fn locate(&mut self, name: &[NamePart], view: Option<&Relation>) -> RunResult<Location>;

    /// None if it cannot be had.
    fn view_sql(&mut self, view: &Relation) -> RunResult<Option<Definition>>;

    /// None if this role cannot read all of `relation`.
    fn readable_columns(&mut self, relation: &Relation) -> RunResult<Option<Vec<Column>>>;

    /// The columns that the catalog lists, which a role may be granted only some of.
    fn listed_columns(&mut self, relation: &Relation) -> RunResult<Vec<Column>>;

    /// Whether this role gets just the view's columns and rows from the query.
    fn can_splice(&mut self, splice: &Splice) -> RunResult<bool>;

    /// Whether `expanded` gives the columns of `written`, if that runs at all.
    fn has_same_columns(&mut self, written: &str, expanded: &str) -> RunResult<bool>;

    /// Whether the dotted name of a call shows that the function is no user's.
    fn is_surely_built_in(&self, function: &str) -> bool;

    /// The lower-case names of users' functions that might read tables. None if they are unknown.
    fn user_functions(&mut self) -> RunResult<Option<Vec<String>>>;
}

pub struct WarehouseCatalog<'c, 'a> {
    session: &'c mut Session<'a>,
    database: Option<String>,
    /// The model whose shadow the SQL may name.
    model: Option<&'c Model<'c>>,
}

impl<'c, 'a> WarehouseCatalog<'c, 'a> {
    pub fn new(session: &'c mut Session<'a>, beside: &Relation, model: Option<&'c Model>) -> Self {
        WarehouseCatalog { session, database: beside.database.clone(), model }
    }

    fn describe(&mut self, sql: &str) -> RunResult<Option<Vec<Column>>> {
        unless_refused(self.session.describe(sql))
    }

    fn describe_model(&mut self, sql: &str) -> RunResult<Option<Vec<Column>>> {
        let Some(model) = self.model else { return self.describe(sql) };
        let live = self.session.name(&model.node.relation());
        self.describe(&model.with_own_table(sql, &live))
    }
}

fn unless_refused<T>(answer: SqlResult<T>) -> RunResult<Option<T>> {
    match answer {
        Err(error) if error.fault == Fault::User => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

impl InputCatalog for WarehouseCatalog<'_, '_> {
    fn dialect(&self) -> &'static dyn Dialect {
        self.session.engine
    }

    fn locate(&mut self, parts: &[NamePart], view: Option<&Relation>) -> RunResult<Location> {
        let name = WrittenName { parts, view, database: self.database.as_deref() };
        let location = unless_refused(self.session.engine.locate(self.session, &name))?;
        Ok(location.unwrap_or(Location::Unknown))
    }

    fn view_sql(&mut self, view: &Relation) -> RunResult<Option<Definition>> {
        let sql = unless_refused(self.session.engine.view_sql(self.session, view))?;
        let engine = self.session.engine;
        let sql = sql.flatten().filter(|sql| scan::code(sql).next().is_some());
        Ok(sql.map(|sql| Definition {
            plain: engine.plain_view_sql(&sql),
            printed: engine.respelled(sql),
        }))
    }

    fn readable_columns(&mut self, relation: &Relation) -> RunResult<Option<Vec<Column>>> {
        self.describe(&format!("select * from {}", self.session.name(relation)))
    }

    fn listed_columns(&mut self, relation: &Relation) -> RunResult<Vec<Column>> {
        Ok(unless_refused(self.session.columns(relation))?.unwrap_or_default())
    }

    fn can_splice(&mut self, splice: &Splice) -> RunResult<bool> {
        let of_view = self.readable_columns(splice.view)?;
        let of_query = format!("select * from {} as spliced", subquery(splice.query));
        if of_view.is_none() || self.describe(&of_query)? != of_view {
            return Ok(false);
        }
        let is_same = unless_refused(self.session.engine.gives_same_rows(self.session, splice))?;
        Ok(is_same == Some(true))
    }

    fn has_same_columns(&mut self, written: &str, expanded: &str) -> RunResult<bool> {
        let of_written = self.describe_model(written)?;
        Ok(of_written.is_none() || self.describe_model(expanded)? == of_written)
    }

    /// A header may have made a temporary function.
    fn is_surely_built_in(&self, function: &str) -> bool {
        !self.session.has_header() && self.session.engine.is_surely_built_in(function)
    }

    fn user_functions(&mut self) -> RunResult<Option<Vec<String>>> {
        Ok(unless_refused(self.session.engine.user_functions(self.session))?.flatten())
    }
}

/// It takes each name that is no view of the project for a table, and every splice on trust.
pub struct ProjectCatalog<'c> {
    pub model: &'c Model<'c>,
}

impl ProjectCatalog<'_> {
    fn view(&self, relation: &Relation) -> Option<&Node> {
        let key = |relation: &Relation| relation.sql().to_lowercase();
        self.model.env.project.manifest.models().find(|node| {
            node.alias.eq_ignore_ascii_case(&relation.name)
                && node.materialized() == "view"
                && key(&node.relation()) == key(relation)
        })
    }
}

impl InputCatalog for ProjectCatalog<'_> {
    fn dialect(&self) -> &'static dyn Dialect {
        self.model.env.dialect()
    }

    fn locate(&mut self, name: &[NamePart], _: Option<&Relation>) -> RunResult<Location> {
        let mut parts = name.iter().rev().map(|part| part.text.clone());
        let Some((name, schema)) = parts.next().zip(parts.next()) else {
            return Ok(Location::Unknown);
        };
        let database = parts.next().or_else(|| self.model.node.database.clone());
        let relation = Relation { database, schema, name };
        let kind = self.view(&relation).map_or(RelationKind::Table, |_| RelationKind::View);
        Ok(Location::Found(relation, kind))
    }

    fn view_sql(&mut self, view: &Relation) -> RunResult<Option<Definition>> {
        let render = |node| self.model.renderer.render(node, &Request::default()).ok();
        Ok(self
            .view(view)
            .and_then(render)
            .map(|rendered| Definition { plain: rendered.sql.clone(), printed: rendered.sql }))
    }

    fn readable_columns(&mut self, _: &Relation) -> RunResult<Option<Vec<Column>>> {
        Ok(None)
    }

    fn listed_columns(&mut self, _: &Relation) -> RunResult<Vec<Column>> {
        Ok(Vec::new())
    }

    fn can_splice(&mut self, _: &Splice) -> RunResult<bool> {
        Ok(true)
    }

    fn has_same_columns(&mut self, _: &str, _: &str) -> RunResult<bool> {
        Ok(true)
    }

    fn is_surely_built_in(&self, _: &str) -> bool {
        false
    }

    fn user_functions(&mut self) -> RunResult<Option<Vec<String>>> {
        Ok(Some(Vec::new()))
    }
}
