//! Answers a model's look-up of columns without a warehouse, where the project shows them.

mod catalog;

use std::collections::HashMap;
use std::sync::Mutex;

pub use self::catalog::ColumnCatalog;
use self::catalog::KnownColumn;
use crate::analysis::{TableName, output_names};
use crate::error::Result;
use crate::project::{Node, Project};
use crate::render::introspect::{Answer, Introspect, Question};
use crate::render::{Renderer, Request};
use crate::sql::Relation;
use crate::sync::lock;
use crate::warehouse::Rows;
use crate::warehouse::dialect::of_adapter;
use crate::window::Clock;

const LONGEST_CHAIN: usize = 64;

pub struct Columns<'a> {
    project: &'a Project,
    clock: Clock,
    pub catalog: ColumnCatalog,
    /// By schema and name, in lower case.
    nodes: HashMap<[String; 2], Vec<&'a Node>>,
    known: Mutex<HashMap<&'a str, Option<Vec<KnownColumn>>>>,
}

impl<'a> Columns<'a> {
    pub fn new(project: &'a Project, clock: Clock, catalog: ColumnCatalog) -> Self {
        let manifest = &project.manifest;
        let is_table = |node: &&Node| {
            ["model", "seed", "snapshot", "source"].contains(&node.resource_type.as_str())
                && node.materialized() != "ephemeral"
        };
        let mut nodes = HashMap::<_, Vec<_>>::new();
        for node in manifest.nodes.values().chain(manifest.sources.values()).filter(is_table) {
            let key = [&node.schema, &node.alias].map(|name| name.to_lowercase());
            nodes.entry(key).or_default().push(node);
        }
        Columns { project, clock, catalog, nodes, known: Mutex::default() }
    }

    /// What a renderer should ask: this for columns, and `rest` for all else.
    pub fn or<'s>(&'s self, rest: &'s (dyn Introspect + 's)) -> ColumnLookup<'s, 'a> {
        ColumnLookup { columns: self, rest, chain: Vec::new() }
    }

    /// The node that has the table. A model comes before a source of the same table.
    fn node_at(&self, database: Option<&str>, schema: &str, name: &str) -> Option<&'a Node> {
        let namesakes = self.nodes.get(&[schema, name].map(str::to_lowercase))?;
        let is_there = |node: &&Node| match (database, &node.database) {
            (Some(asked), Some(own)) => asked.eq_ignore_ascii_case(own),
            _ => namesakes.iter().all(|other| other.database == node.database),
        };
        namesakes.iter().copied().find(is_there)
    }
}

#[derive(Clone)]
pub struct ColumnLookup<'s, 'a> {
    columns: &'s Columns<'a>,
    rest: &'s (dyn Introspect + 's),
    /// The models whose columns are being worked out, each for the one before.
    chain: Vec<&'a str>,
}

impl<'a> ColumnLookup<'_, 'a> {
    fn columns_of(&self, node: &'a Node) -> Option<Vec<KnownColumn>> {
        let (id, Columns { project, catalog, known, .. }) = (&*node.unique_id, self.columns);
        if let Some(known) = lock(known).get(id) {
            return known.clone();
        }
        if self.chain.contains(&id) || self.chain.len() > LONGEST_CHAIN {
            return None;
        }
        let deeper = ColumnLookup { chain: [&self.chain[..], &[id]].concat(), ..self.clone() };
        let from_code = || by_contract(project, node).or_else(|| deeper.by_sql(node));
        let from_code = if code_decides_columns(node) { from_code() } else { None };
        // The catalog also has the types, so it is the better answer where the two agree.
        let found = catalog.columns(project, node, from_code.as_deref()).or(from_code);
        lock(known).insert(id, found.clone());
        found
    }

    fn by_sql(&self, model: &Node) -> Option<Vec<KnownColumn>> {
        let Columns { project, clock, .. } = self.columns;
        let first_run = Request { table_exists: Some(false), ..Request::default() };
        let render = || {
            let renderer = Renderer::offline(project, self.clone(), *clock);
            renderer.render(model, &first_run).ok().map(|rendered| rendered.sql)
        };
        // A thread renders one model at a time, and this one's is waiting for the answer.
        let sql = std::thread::scope(|scope| scope.spawn(render).join()).ok()??;
        column_names(&sql, &project.target.adapter, &|table| {
            let node = match &table.parts[..] {
                [schema, name] => self.columns.node_at(None, schema, name),
                [database, schema, name] => self.columns.node_at(Some(database), schema, name),
                _ => None,
            };
            Some(self.columns_of(node?)?.into_iter().map(|column| column.name).collect())
        })
        .map(|names| names.into_iter().map(|name| KnownColumn { name, data_type: None }).collect())
    }
}

impl Introspect for ColumnLookup<'_, '_> {
    fn answer(&self, question: &Question) -> Result<Option<Answer>> {
        let Question::Columns(Relation { database, schema, name }) = question else {
            return self.rest.answer(question);
        };
        let node = self.columns.node_at(database.as_deref(), schema, name);
        let dialect = of_adapter(&self.columns.project.target.adapter);
        let row = |KnownColumn { name, data_type }| {
            let reported =
                data_type.and_then(|written| dialect.reported_type(&written.to_lowercase()));
            vec![Some(name), reported]
        };
        let rows = node.and_then(|node| self.columns_of(node)).map(|all| all.into_iter().map(row));
        Ok(rows.map(|rows| Ok(Rows { rows: rows.collect(), ..Rows::default() })))
    }
}

/// The columns of a table that is made from `sql`, as the engine would store their names.
fn column_names(
    sql: &str,
    adapter: &str,
    columns_of: &dyn Fn(&TableName) -> Option<Vec<String>>,
) -> Option<Vec<String>> {
    let (names, dialect) = (output_names(sql, adapter, columns_of)?, of_adapter(adapter));
    names.iter().map(|name| dialect.stored_column_name(&name.text, name.is_quoted)).collect()
}

/// Whether dbt's own code, or ours, makes the table from the model's SQL and leaves it so.
fn code_decides_columns(node: &Node) -> bool {
    let kinds = ["table", "view", "materialized_view", "incremental", "append_diff"];
    node.resource_type == "model"
        && kinds.contains(&node.materialized())
        && !node.hooks().any(|(_, sql)| sql.to_lowercase().contains("alter "))
}

/// dbt makes a table's columns in the contract's order, but not a view's.
fn by_contract(project: &Project, model: &Node) -> Option<Vec<KnownColumn>> {
    if model.setting("contract")["enforced"] != true || model.materialized().ends_with("view") {
        return None;
    }
    let json = model.json();
    let column = |column: &serde_json::Value| {
        let name = column["name"].as_str()?;
        let name = of_adapter(&project.target.adapter)
            .stored_column_name(name, column["quote"] == true)?;
        let data_type = column["data_type"].as_str().map(str::to_owned);
        // `a.b` is a field of a struct.
        (!name.contains('.')).then_some(KnownColumn { name, data_type })
    };
    let columns: Vec<_> =
        json["columns"].as_object()?.values().map(column).collect::<Option<_>>()?;
    (!columns.is_empty()).then_some(columns)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_given_only_where_they_are_certain() {
        let tables = |table: &super::TableName| {
            (table.parts == ["s", "known"]).then(|| vec!["Id".into(), "n".into()])
        };
        for (adapter, sql, expected) in [
            ("postgres", r#"select A, t.b, 1 as "C", 2 D from s.other t"#, "a b C d"),
            ("snowflake", r#"select a, 1 as "c" from s.other"#, "A c"),
            ("duckdb", "select ID, x from s.known, s.other", "Id x"),
            ("duckdb", "select * exclude (id), 1 as 注文 from s.known", "n 注文"),
            ("bigquery", "select * except (n) from s.known", "Id"),
            (
                "trino",
                "with a as (select x, y from s.other), b (p) as (select * from a) select * from b",
                "p y",
            ),
            (
                "postgres",
                "select k.*, o.x from s.known k join s.other o on true union all select 1, 2, 3",
                "Id n x",
            ),
            (
                "postgres",
                "with known as (select 1 as a) select * from (select * from known) t",
                "a",
            ),
            ("postgres", "select * from s.other", ""),
            ("postgres", "select * from known", ""),
            ("postgres", "select count(*) from s.known", ""),
            ("postgres", "select * from s.known a join (select 1 as m) b using (n)", ""),
            ("postgres", "select *, n from s.known", ""),
            ("duckdb", "select ID from s.other", ""),
            ("duckdb", "select 1 as a union all by name select 2 as b", ""),
            ("snowflake", "select * rename (\"n\" as m) from s.known", "Id M"),
            ("duckdb", "from s.known", "Id n"),
            ("duckdb", "select * from (select ID from s.other) t", ""),
            ("duckdb", "select ID as id from (select ID from s.other) t", "id"),
            ("databricks", "select * from s.known lateral view explode(n) t as m", ""),
            ("clickhouse", "select 1 as a", ""),
            ("postgres", "select from where", ""),
        ] {
            let names = super::column_names(sql, adapter, &tables);
            assert_eq!(names.is_none(), expected.is_empty(), "{sql}");
            assert_eq!(names.unwrap_or_default().join(" "), expected, "{sql}");
        }
    }
}
