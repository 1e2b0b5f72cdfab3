//! Reading the catalog, and the DDL that every adapter has.

use super::CatalogQueries;
use crate::sql::{self, Relation};
use crate::warehouse::{Column, Connection, Fault, Rows, SqlResult, statements};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RelationKind {
    Table,
    View,
    MaterializedView,
}

impl RelationKind {
    /// The word after `drop` or `alter`.
    pub fn keyword(self) -> &'static str {
        match self {
            RelationKind::Table => "table",
            RelationKind::View => "view",
            RelationKind::MaterializedView => "materialized view",
        }
    }
}

/// No look-up fails for want of a schema or a table, so each is safe inside a transaction.
pub trait Catalog: CatalogQueries {
    /// The tables and views in the schema of `beside`, by their stored names. None if it does not exist.
    fn relations(
        &self,
        connection: &mut dyn Connection,
        beside: &Relation,
    ) -> SqlResult<Vec<(String, RelationKind)>> {
        Ok(kinds(self.list_relations(connection, beside, None)?).collect())
    }

    /// What `relation` is, if it exists.
    fn kind(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Option<RelationKind>> {
        let found = self.list_relations(connection, relation, Some(&relation.name))?;
        Ok(kinds(found).next().map(|(_, kind)| kind))
    }

    /// The columns of a relation in order, with types fit for a `cast`. None if it does not exist.
    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>> {
        Ok(columns(self.look_up(connection, &self.columns_sql(relation))?))
    }

    /// The columns that `query` would give, without running it. Types are spelled as in `columns`.
    fn describe(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Column>> {
        Ok(connection.query(&statements::no_rows_of(query))?.columns)
    }

    /// Whether a view is tied to the relations that it reads, rather than to their names.
    fn binds_views(&self) -> bool {
        false
    }

    /// The views in the same database that read `relation`.
    fn dependants(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Relation>> {
        let views = self.list_views(connection, relation)?.texts();
        let dependants = views.filter_map(|row| {
            let [schema, name, sql] = <[String; 3]>::try_from(row).ok()?;
            let view = Relation { database: relation.database.clone(), schema, name };
            let is_beside = self.name_key(&view.schema) == self.name_key(&relation.schema);
            let is_itself = is_beside && self.name_key(&view.name) == self.name_key(&relation.name);
            let sql = self.respelled(sql);
            // A bare name means a relation in the view's own schema.
            let mut mentions = sql::scan::mentions(&sql, relation).into_iter();
            let reads = self.binds_views() || mentions.any(|at| is_beside || sql[at].contains('.'));
            (reads && !is_itself).then_some(view)
        });
        Ok(dependants.collect())
    }

    /// Those of them that are tied to it, and so are dropped with it by `cascade`.
    fn bound_dependants(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Relation>> {
        if self.binds_views() { self.dependants(connection, relation) } else { Ok(Vec::new()) }
    }

    fn has_schema(&self, connection: &mut dyn Connection, beside: &Relation) -> SqlResult<bool> {
        Ok(!self.look_up(connection, &self.schema_exists_sql(beside))?.rows.is_empty())
    }

    /// Makes the schema of `beside`. It looks first: `if not exists` needs the right to create one.
    fn create_schema(&self, connection: &mut dyn Connection, beside: &Relation) -> SqlResult<()> {
        if self.has_schema(connection, beside)? {
            return Ok(());
        }
        let create = format!("create schema if not exists {}", self.schema_sql(beside));
        match connection.execute(&create) {
            // Another session may have made it meanwhile.
            Err(error) if !self.has_schema(connection, beside).unwrap_or(false) => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes a table with the rows of `query`, of a kind whose rows can be deleted.
    fn create_table_as(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
    ) -> SqlResult<Option<u64>> {
        connection.execute(&statements::create_as(self, table, query))
    }

    /// Never with `cascade`.
    fn drop_relation(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
        kind: RelationKind,
    ) -> SqlResult<()> {
        let name = match kind {
            RelationKind::Table => self.table_in_ddl(relation),
            _ => self.relation_sql(relation),
        };
        connection.execute(&format!("drop {} {name}", kind.keyword())).map(drop)
    }
}

/// The columns of `relation`, for an engine whose catalog is slow to ask. That is asked only if a
/// `select` fails, as when there is no such table, or if its failure would end a transaction.
pub(in crate::warehouse) fn columns_by_select(
    dialect: &impl Catalog,
    connection: &mut dyn Connection,
    relation: &Relation,
) -> SqlResult<Vec<Column>> {
    if connection.is_between_transactions() {
        match dialect.describe(connection, &all_of(dialect, relation)) {
            Err(error) if error.fault == Fault::User => {}
            described => return described,
        }
    }
    Ok(columns(connection.query(&dialect.columns_sql(relation))?))
}

pub(in crate::warehouse) fn all_of(dialect: &impl Catalog, relation: &Relation) -> String {
    format!("select * from {}", dialect.relation_sql(relation))
}

fn pairs(rows: Rows) -> impl Iterator<Item = (String, String)> {
    rows.texts().filter_map(|row| {
        let mut values = row.into_iter();
        values.next().zip(values.next())
    })
}

fn kinds(rows: Rows) -> impl Iterator<Item = (String, RelationKind)> {
    pairs(rows).map(|(name, kind)| match kind.as_str() {
        "VIEW" => (name, RelationKind::View),
        "MATERIALIZED VIEW" => (name, RelationKind::MaterializedView),
        _ => (name, RelationKind::Table),
    })
}

pub(in crate::warehouse) fn columns(rows: Rows) -> Vec<Column> {
    pairs(rows).map(|(name, data_type)| Column { name, data_type }).collect()
}
