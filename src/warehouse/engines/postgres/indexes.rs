//! Indexes, constraints and statistics objects: built on the new table beforehand, and given
//! their old names in the swap.

use super::Postgres;
use super::snippets::{execute_all, oid};
use crate::sql::{Relation, literal, quote};
use crate::warehouse::{Connection, SqlResult};

struct IndexOrConstraint {
    /// `index`, `unique index`, `constraint`, `not null` or `statistics`.
    kind: String,
    name: String,
    /// As SQL.
    schema: String,
    /// What makes it, without its name or its table's. Equal items have equal definitions.
    definition: String,
    has_index: bool,
    comment: Option<String>,
    /// Whether the other table has all of the columns that it needs.
    fits_other: bool,
    is_replica_identity: bool,
    is_clustered_on: bool,
}

impl IndexOrConstraint {
    fn is_like(&self, other: &IndexOrConstraint) -> bool {
        self.kind == other.kind && self.definition == other.definition
    }

    fn create_on(&self, table: &Relation) -> String {
        let (IndexOrConstraint { kind, schema, definition, .. }, table) = (self, table.sql());
        match kind.as_str() {
            "constraint" => format!("alter table {table} add {definition}"),
            "not null" => format!("alter table {table} alter column {definition} set not null"),
            "statistics" => {
                // Before Postgres 16 it must be given a name.
                let name = spare_name(&format!("{} {}", self.name, jiff::Timestamp::now()));
                format!("create statistics {schema}.{name} {definition} from {table}")
            }
            _ => format!("create {kind} on {table} {definition}"),
        }
    }

    /// Statements that give `copy`, which is on `table`, this item's name, comment and uses.
    fn hand_over(&self, copy: &IndexOrConstraint, table: &Relation) -> Vec<String> {
        let (IndexOrConstraint { schema, .. }, table) = (self, table.sql());
        let (name, copy_name) = (quote(&self.name), quote(&copy.name));
        let object = if self.kind == "statistics" { "statistics" } else { "index" };
        let mut statements = Vec::new();
        if self.has_index || object == "statistics" {
            // Such a name is unique in its schema, so the two trade by way of a third.
            let spare = spare_name(&self.name);
            let renames = [(&name, &spare), (&copy_name, &name), (&spare, &copy_name)];
            statements.extend(
                renames.map(|(from, to)| format!("alter {object} {schema}.{from} rename to {to}")),
            );
        } else if copy_name != name {
            statements.push(format!("alter table {table} rename constraint {copy_name} to {name}"));
        }
        if let Some(comment) = self.comment.as_deref().map(literal) {
            statements.push(match self.kind.as_str() {
                "constraint" => format!("comment on constraint {name} on {table} is {comment}"),
                _ => format!("comment on {object} {schema}.{name} is {comment}"),
            });
        }
        if self.is_replica_identity {
            statements.push(format!("alter table {table} replica identity using index {name}"));
        }
        if self.is_clustered_on {
            statements.push(format!("alter table {table} cluster on {name}"));
        }
        statements
    }
}

fn spare_name(seed: &str) -> String {
    format!("backstitch_{}", &crate::hash::of(seed)[..16])
}

fn items(
    connection: &mut dyn Connection,
    table: &Relation,
    other: &Relation,
) -> SqlResult<Vec<IndexOrConstraint>> {
    // Most of dbt's tables have none, and this is far quicker to plan.
    let has_some = connection.query(&format!(
        "select relhasindex or exists (select from pg_constraint where conrelid = c.oid) \
         or exists (select from pg_attribute where attrelid = c.oid and attnum > 0 and attnotnull) \
         or exists (select from pg_statistic_ext where stxrelid = c.oid) from {}",
        Postgres.classes(table, Some(&table.name))
    ))?;
    if has_some.scalar() != Some("true") {
        return Ok(Vec::new());
    }
    let rows = connection.query(&format!(
        "with asked (relation, other) as (select {}, {}),\n{}",
        oid(table),
        oid(other),
        include_str!("indexes.sql")
    ))?;
    let item = |row: Vec<String>| IndexOrConstraint {
        kind: row[0].clone(),
        name: row[1].clone(),
        schema: row[2].clone(),
        definition: row[3].clone(),
        has_index: row[4] == "true",
        comment: Some(row[5].clone()).filter(|comment| !comment.is_empty()),
        fits_other: row[6] == "true",
        is_replica_identity: row[7] == "true",
        is_clustered_on: row[8] == "true",
    };
    Ok(rows.texts().map(item).collect())
}

/// Builds on `incoming` those of `live`'s that it lacks, and says which cannot be built.
pub fn copy(
    connection: &mut dyn Connection,
    live: &Relation,
    incoming: &Relation,
) -> SqlResult<Vec<String>> {
    let (fitting, unfit): (Vec<_>, Vec<_>) =
        items(connection, live, incoming)?.into_iter().partition(|item| item.fits_other);
    if !fitting.is_empty() {
        let mut present = items(connection, incoming, live)?;
        let missing = fitting.iter().filter(|item| take_like(&mut present, item).is_none());
        execute_all(connection, missing.map(|item| item.create_on(incoming)))?;
    }
    let remark = |item: IndexOrConstraint| {
        let kind = item.kind.trim_start_matches("unique ");
        format!("the {kind} {} is left out: the new table lacks one of its columns", item.name)
    };
    Ok(unfit.into_iter().filter(|item| item.kind != "not null").map(remark).collect())
}

/// Statements, for after the renames, by which each copy takes the place of its original.
pub fn hand_over(
    connection: &mut dyn Connection,
    live: &Relation,
    incoming: &Relation,
) -> SqlResult<Vec<String>> {
    let mut originals = items(connection, live, incoming)?;
    originals.retain(|item| item.kind != "not null");
    let mut copies =
        if originals.is_empty() { Vec::new() } else { items(connection, incoming, live)? };
    let hand_over =
        |item: &IndexOrConstraint| Some(item.hand_over(&take_like(&mut copies, item)?, live));
    Ok(originals.iter().filter_map(hand_over).flatten().collect())
}

fn take_like(
    items: &mut Vec<IndexOrConstraint>,
    wanted: &IndexOrConstraint,
) -> Option<IndexOrConstraint> {
    let at = items.iter().position(|item| item.is_like(wanted))?;
    Some(items.remove(at))
}
