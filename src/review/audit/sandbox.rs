//! The schema that an audit builds in.
//!
//! One that we made holds a marker table, and all in it is ours to drop. In any other we drop only
//! the names that we build.

use std::collections::BTreeMap;

use super::subjects::Subject;
use crate::error::{Error, Result};
use crate::hash;
use crate::log::Log;
use crate::project::Project;
use crate::review::plan::Plan;
use crate::sql::Relation;
use crate::warehouse::{Connection, Dialect, Warehouse};

const MARKER: &str = "backstitch_sandbox";
/// Holds the rows that differ while they are counted and sampled.
pub const SCRATCH: &str = "backstitch_unmatched";

/// P4: without a name, no two audits share a sandbox.
pub fn name(
    project: &Project,
    plan: &Plan,
    asked: Option<&str>,
    dialect: &dyn Dialect,
) -> Result<String> {
    let Some(name) = asked.map(str::to_lowercase) else {
        let here = (gethostname::gethostname(), std::process::id(), jiff::Timestamp::now());
        return Ok(format!("backstitch_audit_{}", &hash::of(format!("{here:?}"))[..10]));
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if name.is_empty() || name.len() > 63 || !name.chars().all(is_plain) {
        return Err(Error::failed(format!("`{name}` cannot be a sandbox's name"))
            .hint("use up to 63 letters, digits, hyphens and underscores, such as pr_123"));
    }
    let nodes = project.manifest.nodes.values().chain(project.manifest.sources.values());
    let planned =
        plan.changes.iter().flat_map(|change| change.relation.iter().chain(&change.former));
    let mut real = (nodes.map(|node| node.schema.clone()))
        .chain(planned.map(|relation| relation.schema.clone()))
        .chain(project.target.text(&["schema", "dataset"]))
        .chain(["main", "public", "default", "information_schema"].map(str::to_owned));
    if real.any(|schema| dialect.stored_name(&schema).to_lowercase() == name) {
        return Err(Error::refused(format!(
            "{name} is a real schema, so it cannot be the sandbox"
        ))
        .hint("pass --sandbox with a name that nothing else uses, or leave it out"));
    }
    Ok(name)
}

pub struct Sandbox<'a> {
    warehouse: &'a Warehouse<'a>,
    /// The names to be built, by the marker of their schema: there is one in each database.
    names: BTreeMap<Relation, Vec<String>>,
}

impl<'a> Sandbox<'a> {
    pub fn new(warehouse: &'a Warehouse<'a>, subjects: &[Subject]) -> Self {
        let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Subject { sandboxed, .. } in subjects {
            let name = warehouse.dialect().stored_name(&sandboxed.name).to_lowercase();
            names.entry(sandboxed.sibling(MARKER)).or_insert(vec![SCRATCH.into()]).push(name);
        }
        Sandbox { warehouse, names }
    }

    pub fn prepare(&self, subjects: &[Subject]) -> Result<()> {
        let (dialect, mut session) = (self.warehouse.dialect(), self.warehouse.connect()?);
        for (marker, names) in &self.names {
            if dialect.has_schema(&mut *session, marker)? {
                self.clear(&mut *session, marker, names)?;
                continue;
            }
            dialect.create_schema(&mut *session, marker).map_err(|error| {
                Error::from(error)
                    .during(format!("could not create the sandbox {}", marker.schema))
                    .hint(
                        "allow this user to create schemas, or pass --sandbox with one made for it",
                    )
            })?;
            let marker = dialect.relation_sql(marker);
            session.execute(&format!("create table {marker} as select 1 as version"))?;
        }
        for subject in subjects {
            if let (Some(condition), Some((live, _))) = (&subject.starts_with, &subject.live) {
                let [copy, live] = [&subject.sandboxed, live].map(|one| dialect.relation_sql(one));
                session.execute(&format!(
                    "create table {copy} as select * from {live} where {condition}"
                ))?;
            }
        }
        Ok(())
    }

    /// Drops what is ours, but not the marker. Returns whether nothing else is there.
    fn clear(
        &self,
        session: &mut dyn Connection,
        marker: &Relation,
        names: &[String],
    ) -> Result<bool> {
        let dialect = self.warehouse.dialect();
        let found = dialect.relations(session, marker)?;
        let is_marker = |name: &str| name.eq_ignore_ascii_case(MARKER);
        let is_marked = found.iter().any(|(name, _)| is_marker(name));
        let (mut ours, others): (Vec<_>, Vec<_>) =
            found.into_iter().filter(|(name, _)| !is_marker(name)).partition(|(name, _)| {
                let model = name.split("__dbt_").next().unwrap_or_default();
                is_marked || names.contains(&model.to_lowercase())
            });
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
        Ok(others.is_empty())
    }

    /// Returns whether it is gone. If not, the audit's result still stands.
    pub fn remove(&self, log: &dyn Log) -> bool {
        let dialect = self.warehouse.dialect();
        let remove = |marker: &Relation, names| -> Result<()> {
            let mut session = self.warehouse.connect()?;
            if !self.clear(&mut *session, marker, names)? {
                return Err(Error::refused("it holds relations that no audit made"));
            }
            session.execute(&format!("drop table if exists {}", dialect.relation_sql(marker)))?;
            session.execute(&format!("drop schema if exists {}", dialect.schema_sql(marker)))?;
            Ok(())
        };
        let failures = self.names.iter().filter_map(|(marker, names)| {
            let error = remove(marker, names).err()?;
            log.warn(&format!("the sandbox {} was not removed: {error}", marker.schema));
            Some(())
        });
        failures.count() == 0
    }
}
