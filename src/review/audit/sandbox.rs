//! The schema that an audit builds in.
//!
//! A marker table in it lists what the audit makes, and nothing else is ever replaced or dropped.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::subjects::{AuditedModel, Subjects};
use crate::error::{Error, Result};
use crate::hash;
use crate::log::Log;
use crate::project::Project;
use crate::review::plan::Plan;
use crate::sql::Relation;
use crate::warehouse::{Connection, Dialect, Warehouse, drop_empty_schema};

const MARKER: &str = "backstitch_sandbox";
const CHOOSE_ANOTHER: &str = "pass --sandbox with a name that nothing else uses, or leave it out";

/// Without a name, no two audits share a sandbox.
pub fn name(
    project: &Project,
    plan: &Plan,
    asked: Option<&str>,
    dialect: &dyn Dialect,
) -> Result<String> {
    let Some(name) = asked else {
        let here = (gethostname::gethostname(), std::process::id(), jiff::Timestamp::now());
        return Ok(format!("backstitch_audit_{}", &hash::of(format!("{here:?}"))[..10]));
    };
    let planned =
        plan.changes.iter().flat_map(|change| change.relation.iter().chain(&change.former));
    checked_name(project, name, planned, dialect)
}

/// Refuses the name of a schema that the project uses, or that holds one of the `planned` tables.
pub fn checked_name<'r>(
    project: &Project,
    name: &str,
    planned: impl IntoIterator<Item = &'r Relation>,
    dialect: &dyn Dialect,
) -> Result<String> {
    let name = name.to_lowercase();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if name.is_empty() || name.len() > 63 || !name.chars().all(is_plain) {
        return Err(Error::failed(format!("`{name}` cannot be a sandbox's name"))
            .hint("use up to 63 letters, digits, hyphens and underscores, such as pr_123"));
    }
    let nodes = project.manifest.nodes.values().chain(project.manifest.sources.values());
    let mut real = (nodes.map(|node| node.schema.clone()))
        .chain(planned.into_iter().map(|relation| relation.schema.clone()))
        .chain(project.target.text(&["schema", "dataset"]))
        .chain(["main", "public", "default", "information_schema"].map(str::to_owned));
    if real.any(|schema| dialect.stored_name(&schema).to_lowercase() == name) {
        return Err(Error::refused(format!(
            "{name} is a real schema, so it cannot be the sandbox"
        ))
        .hint(CHOOSE_ANOTHER));
    }
    Ok(name)
}

/// What a marker holds.
#[derive(Default, Clone, Serialize, Deserialize)]
struct Marker {
    /// False for an empty schema that someone made for audits to use.
    schema: bool,
    tables: BTreeSet<String>,
    /// The types of each function's arguments, by its name.
    #[serde(default)]
    functions: BTreeMap<String, String>,
}

impl Marker {
    /// dbt's temporary tables go with the table that they are named after.
    fn has(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let base = name.split("__dbt_").next().unwrap_or_default();
        self.tables.contains(&name) || self.tables.contains(base)
    }
}

pub struct Sandbox<'a> {
    warehouse: &'a Warehouse<'a>,
    /// By the marker of each schema: there is one in each database.
    schemas: BTreeMap<Relation, Schema>,
}

struct Schema {
    ours: Marker,
    /// What an earlier audit left there.
    leftovers: Option<Marker>,
}

impl<'a> Sandbox<'a> {
    /// Only looks. A schema that holds something of someone else's is refused.
    pub fn inspect(warehouse: &'a Warehouse<'a>, subjects: &Subjects) -> Result<Self> {
        let mut made =
            by_marker(warehouse.dialect(), subjects.list.iter().flat_map(AuditedModel::tables));
        for (node, function) in &subjects.functions {
            let json = node.json();
            let arguments = json["arguments"].as_array().into_iter().flatten();
            let types: Vec<_> = arguments.filter_map(|it| it["data_type"].as_str()).collect();
            let functions = &mut made.entry(function.sibling(MARKER)).or_default().functions;
            functions.insert(function.name.clone(), types.join(", "));
        }
        Sandbox::for_all(warehouse, made)
    }

    /// As `inspect`, for other work than an audit's.
    pub fn for_tables(
        warehouse: &'a Warehouse<'a>,
        tables: impl IntoIterator<Item = Relation>,
    ) -> Result<Self> {
        Sandbox::for_all(warehouse, by_marker(warehouse.dialect(), tables))
    }

    fn for_all(warehouse: &'a Warehouse<'a>, made: BTreeMap<Relation, Marker>) -> Result<Self> {
        let (dialect, mut session) = (warehouse.dialect(), warehouse.connect()?);
        let mut schemas = BTreeMap::new();
        for (marker, mut ours) in made {
            let exists = dialect.has_schema(&mut *session, &marker)?;
            let found =
                if exists { dialect.relations(&mut *session, &marker)? } else { Vec::new() };
            let (markers, names): (Vec<_>, Vec<_>) =
                found.into_iter().map(|(name, _)| name).partition(|name| is_marker(name));
            let leftovers = match markers.is_empty() {
                true => None,
                false => Some(read_marker(dialect, &mut *session, &marker, &ours)?),
            };
            let is_in_the_way = |name: &&String| match &leftovers {
                Some(leftovers) => ours.has(name) && !leftovers.has(name),
                None => true,
            };
            if let Some(name) = names.iter().filter(is_in_the_way).min() {
                let schema = &marker.schema;
                return Err(Error::refused(format!(
                    "{schema} holds {name}, which no audit made, so it cannot be the sandbox"
                ))
                .note("Nothing was changed.")
                .hint(CHOOSE_ANOTHER));
            }
            ours.schema = leftovers.as_ref().map_or(!exists, |leftovers| leftovers.schema);
            schemas.insert(marker, Schema { ours, leftovers });
        }
        Ok(Sandbox { warehouse, schemas })
    }

    pub fn prepare(&self) -> Result<()> {
        let (dialect, mut session) = (self.warehouse.dialect(), self.warehouse.connect()?);
        for (marker, Schema { ours, leftovers }) in &self.schemas {
            if let Some(leftovers) = leftovers {
                self.clear(&mut *session, marker, leftovers)?;
                session.execute(&format!("drop table {}", dialect.table_in_ddl(marker)))?;
            }
            dialect.create_schema(&mut *session, marker).map_err(|error| {
                Error::from(error)
                    .during(format!("could not create the sandbox {}", marker.schema))
                    .hint("allow this user to create schemas, or pass --sandbox with an empty one")
            })?;
            let made = dialect.literal(&serde_json::json!(ours).to_string());
            let made = format!("cast({made} as {})", dialect.text_type());
            let row = format!("select 2 as version, {made} as made");
            dialect.create_table_as(&mut *session, marker, &row)?;
        }
        Ok(())
    }

    pub fn drop_tables_of<'s>(
        &self,
        session: &mut dyn Connection,
        subjects: impl Iterator<Item = &'s AuditedModel<'s>>,
    ) -> Result<()> {
        for (marker, made) in
            by_marker(self.warehouse.dialect(), subjects.flat_map(AuditedModel::tables))
        {
            self.clear(session, &marker, &made)?;
        }
        Ok(())
    }

    /// Drops what `made` lists. Returns whether only the marker is left.
    fn clear(
        &self,
        session: &mut dyn Connection,
        marker: &Relation,
        made: &Marker,
    ) -> Result<bool> {
        let dialect = self.warehouse.dialect();
        let found = dialect.relations(session, marker)?.into_iter();
        let (mut ours, others): (Vec<_>, Vec<_>) =
            found.filter(|(name, _)| !is_marker(name)).partition(|(name, _)| made.has(name));
        // Without `cascade`, a view must go before what it reads.
        while !ours.is_empty() {
            let (count, mut refusal) = (ours.len(), None);
            ours.retain(|(name, kind)| {
                let outcome = dialect.drop_relation(session, &marker.sibling(name), *kind);
                outcome.map_err(|error| refusal = Some(error)).is_err()
            });
            if let Some(error) = refusal.filter(|_| ours.len() == count) {
                return Err(error.into());
            }
        }
        for (name, types) in &made.functions {
            let drop =
                format!("drop function if exists {}", dialect.relation_sql(&marker.sibling(name)));
            // Some engines know a function by its name alone, and others only with its arguments.
            session.execute(&drop).or_else(|_| session.execute(&format!("{drop}({types})")))?;
        }
        Ok(others.is_empty())
    }

    /// Returns whether all that the audit made is gone. If not, its result still stands.
    pub fn remove(&self, log: &dyn Log) -> bool {
        let dialect = self.warehouse.dialect();
        let remove = |marker: &Relation, ours: &Marker| -> Result<()> {
            let mut session = self.warehouse.connect()?;
            if !self.clear(&mut *session, marker, ours)? {
                return Err(Error::refused("it holds relations that no audit made"));
            }
            session.execute(&format!("drop table if exists {}", dialect.table_in_ddl(marker)))?;
            if ours.schema {
                session.execute(&drop_empty_schema(dialect, marker))?;
            }
            Ok(())
        };
        let failures = self.schemas.iter().filter_map(|(marker, schema)| {
            let error = remove(marker, &schema.ours).err()?;
            log.warn(&format!("the sandbox {} was not removed: {error}", marker.schema));
            Some(())
        });
        failures.count() == 0
    }
}

fn is_marker(name: &str) -> bool {
    name.eq_ignore_ascii_case(MARKER)
}

fn by_marker(
    dialect: &dyn Dialect,
    tables: impl IntoIterator<Item = Relation>,
) -> BTreeMap<Relation, Marker> {
    let mut made = BTreeMap::<_, Marker>::new();
    for table in tables {
        let name = dialect.stored_name(&table.name).to_lowercase();
        made.entry(table.sibling(MARKER)).or_default().tables.insert(name);
    }
    made
}

/// A marker of version 1 lists nothing. There, the names that are to be built count as ours.
fn read_marker(
    dialect: &dyn Dialect,
    session: &mut dyn Connection,
    marker: &Relation,
    ours: &Marker,
) -> Result<Marker> {
    let found = session.query(&format!("select * from {}", dialect.relation_sql(marker)))?;
    let listed = found.texts().flatten().find_map(|text| serde_json::from_str(&text).ok());
    Ok(listed.unwrap_or_else(|| Marker { schema: true, ..ours.clone() }))
}
