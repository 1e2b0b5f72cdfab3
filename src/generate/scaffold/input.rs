//! The model or source that a scaffold reads.

use jiff::civil::Date;

use super::names;
use crate::error::{Error, Result, nearest};
use crate::project::{Node, Project};
use crate::render::{Mode, Renderer, Request};
use crate::sql::subquery;
use crate::sql::time::TimeColumn;
use crate::warehouse::{Access, Column, Warehouse};
use crate::window::Clock;

#[derive(Debug, Clone)]
pub struct ScaffoldInput {
    /// As the user wrote it: `orders` or `raw.orders`.
    pub name: String,
    /// The Jinja that names it: `ref('orders')`.
    pub call: String,
    /// Empty if they are not known.
    pub columns: Vec<Column>,
    /// What can follow `from`, if the warehouse can read it.
    rows: Option<String>,
    /// The target's `type`. Empty if it is not known.
    pub adapter: String,
}

impl ScaffoldInput {
    /// Takes the name on trust, for when the project cannot be read.
    pub fn unchecked(name: &str) -> Result<Self> {
        names::check("an input", name)?;
        let call = match name.split_once('.') {
            Some((source, table)) if !source.is_empty() && !table.is_empty() => {
                source_call(source, table)
            }
            None if !name.contains('/') => format!("ref({})", names::in_jinja(name)),
            _ => {
                return Err(Error::failed(format!("`{name}` cannot be an input"))
                    .hint("give a model's name, or source_name.table"));
            }
        };
        Ok(ScaffoldInput {
            name: name.into(),
            call,
            columns: Vec::new(),
            rows: None,
            adapter: String::new(),
        })
    }

    /// Finds the input in the project, and its columns in the warehouse if that answers.
    pub fn find(project: &Project, name: &str, clock: Clock) -> Result<Self> {
        let manifest = &project.manifest;
        let can_be_read =
            |node: &&Node| ["model", "seed", "snapshot"].contains(&node.resource_type.as_str());
        let nodes = manifest.sources.values().chain(manifest.nodes.values().filter(can_be_read));
        let named: Vec<(String, &Node)> = nodes
            .filter(|node| node.version == node.latest_version)
            .map(|node| match &node.source_name {
                Some(source) => (format!("{source}.{}", node.name), node),
                None => (node.name.clone(), node),
            })
            .collect();
        let found = named.iter().filter(|(known, _)| known == name).map(|(_, node)| node);
        let node =
            found.min_by_key(|node| node.package_name != project.file.name).ok_or_else(|| {
                Error::failed(format!("the project has no model or source `{name}`")).hint(
                    match nearest(name, named.iter().map(|(known, _)| known.as_str())) {
                        Some(near) => format!("did you mean `{near}`?"),
                        None => "give a model's name, or source_name.table".into(),
                    },
                )
            })?;
        let call = match &node.source_name {
            Some(source) => source_call(source, &node.name),
            None => format!("ref({})", names::in_jinja(&node.name)),
        };
        let found = rows_and_columns(project, node, clock).inspect_err(|error| {
            project.log.warn(&format!("the columns of {name} are not known: {error}"));
        });
        let (rows, columns) = found.ok().unzip();
        let adapter = project.target.adapter.clone();
        let columns = (columns.into_iter().flatten())
            .map(|column| Column { name: names::as_written(&adapter, column.name), ..column })
            .collect();
        Ok(ScaffoldInput { name: name.into(), call, columns, rows, adapter })
    }

    pub(super) fn first_day(&self, project: &Project, time: &TimeColumn) -> Option<Date> {
        let warehouse = Warehouse::new(project, Access::Read);
        let (dialect, rows) = (warehouse.dialect(), self.rows.as_ref()?);
        let (column, day) = (dialect.quote(&time.name), warehouse.day_sql(time)?);
        let query = format!(
            "select {} from (select min({column}) as {column} from {rows} as t) as earliest",
            dialect.as_text(&day, "date")
        );
        let found = warehouse.connect().ok()?.query(&query).ok()?;
        found.texts().flatten().next()?.parse().ok()
    }

    /// The greatest value of `column`, as text, if the warehouse can tell.
    pub(super) fn latest(&self, project: &Project, column: &Column) -> Option<String> {
        let warehouse = Warehouse::new(project, Access::Read);
        let (name, rows) = (warehouse.dialect().quote(&column.name), self.rows.as_ref()?);
        let query = format!("select max({name}) from {rows} as t");
        warehouse.connect().ok()?.query(&query).ok()?.scalar().map(str::to_owned)
    }

    /// The column that the user means by `name`, spelled as the warehouse has it.
    pub fn column(&self, name: &str) -> Result<Column> {
        if self.columns.is_empty() {
            return Ok(Column { name: name.into(), data_type: String::new() });
        }
        let exact = self.columns.iter().find(|column| column.name == name);
        let folded = || self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        exact.or_else(folded).cloned().ok_or_else(|| {
            let known: Vec<&str> = self.columns.iter().map(|column| column.name.as_str()).collect();
            Error::failed(format!("{} has no column `{name}`", self.name)).hint(
                match nearest(name, known.iter().copied()) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => format!("it has: {}", known.join(", ")),
                },
            )
        })
    }
}

fn source_call(source: &str, table: &str) -> String {
    format!("source({}, {})", names::in_jinja(source), names::in_jinja(table))
}

fn rows_and_columns(project: &Project, node: &Node, clock: Clock) -> Result<(String, Vec<Column>)> {
    let warehouse = Warehouse::new(project, Access::Read);
    let mut connection = warehouse.connect()?;
    let mut describe = |rows: String| {
        let query = format!("select * from {rows} as t");
        Ok((rows, warehouse.dialect().describe(connection.as_mut(), &query)?))
    };
    match node.relation_name.clone().map(&mut describe) {
        Some(found) if found.is_ok() || node.resource_type != "model" => found,
        // A model with no table can still be asked what its query would give.
        _ => {
            let renderer = Renderer::new(project, &warehouse, clock, Mode::Native);
            describe(subquery(&renderer.render(node, &Request::default())?.sql))
        }
    }
}
