//! An ordinary view follows a table through a rename, so it must be pointed at the new one. A
//! late-binding view finds its tables by name.

use super::lookup::{oid, rows, trial_beside};
use super::table_metadata::TableMetadata;
use super::{Redshift, guards};
use crate::sql::{Relation, scan};
use crate::warehouse::statements::{bare, replace_view};
use crate::warehouse::{
    Catalog, Column, Connection, Fault, RelationKind, Spelling, SqlError, SqlResult, ViewChange,
};

const LATE_BINDING: &str = "with no schema binding";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Ordinary,
    Late,
    Materialized,
}

#[derive(Debug, Clone)]
pub struct View {
    pub name: Relation,
    pub binding: Binding,
    pub query: String,
}

pub fn late_binding(query: &str) -> String {
    format!("{}{LATE_BINDING}", bare(query))
}

fn is_same(one: &Relation, other: &Relation) -> bool {
    Redshift.name_key(&one.schema) == Redshift.name_key(&other.schema)
        && Redshift.name_key(&one.name) == Redshift.name_key(&other.name)
}

impl View {
    /// Redshift prints an ordinary view as its query, and any other as the statement that made it.
    fn read(name: Relation, printed: &str) -> Self {
        let respelled = Redshift.respelled(printed.into());
        let printed = scan::without_final_semicolon(&respelled);
        let mut tokens: Vec<_> = scan::code(printed).collect();
        let (mut binding, mut start, mut end) = (Binding::Ordinary, 0, printed.len());
        let clause = tokens.split_off(tokens.len().saturating_sub(4));
        if clause.iter().map(|token| token.text.to_lowercase()).eq(LATE_BINDING.split(' ')) {
            (binding, end) = (Binding::Late, clause[0].start);
        }
        if tokens.first().is_some_and(|first| first.is_word("create")) {
            let all = || tokens.iter().chain(&clause);
            start = all().find(|token| token.is_word("as")).map_or(0, |word| word.span().end);
            if all().nth(1).is_some_and(|second| second.is_word("materialized")) {
                binding = Binding::Materialized;
            }
        }
        View { name, binding, query: printed.get(start..end).unwrap_or_default().trim().into() }
    }

    fn create(&self, name: &Relation) -> String {
        let is_late = self.binding == Binding::Late;
        let query = if is_late { late_binding(&self.query) } else { self.query.clone() };
        replace_view(&Redshift, name, &query)
    }

    pub fn names_any(&self, columns: &[&Column]) -> bool {
        let mut names = scan::code(&self.query).filter_map(|token| token.name());
        names.any(|name| columns.iter().any(|column| column.name == name))
    }

    fn reads(&self, relation: &Relation) -> bool {
        !is_same(&self.name, relation) && !scan::mentions(&self.query, relation).is_empty()
    }
}

/// The views `c` of the database of `beside` that meet `condition`.
fn all_where(
    connection: &mut dyn Connection,
    beside: &Relation,
    condition: &str,
) -> SqlResult<Vec<View>> {
    let query = format!(
        "select n.nspname, c.relname, pg_get_viewdef(c.oid) from pg_catalog.pg_class c \
         join pg_catalog.pg_namespace n on n.oid = c.relnamespace \
         where c.relkind = 'v' and n.nspname !~ '^pg_' and {condition} order by c.oid"
    );
    let view = |[schema, name, printed]: [String; 3]| {
        View::read(Relation { database: beside.database.clone(), schema, name }, &printed)
    };
    Ok(rows(connection, &query)?.into_iter().map(view).collect())
}

pub fn find(connection: &mut dyn Connection, view: &Relation) -> SqlResult<Option<View>> {
    Ok(all_where(connection, view, &format!("c.oid = {}", oid(view)))?.pop())
}

/// The views that `drop ... cascade` would take with `relation`, less those over other views.
pub fn bound_to(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Vec<View>> {
    let is_bound = format!(
        "c.oid in (select r.ev_class from pg_catalog.pg_depend d \
         join pg_catalog.pg_rewrite r on r.oid = d.objid \
         where d.refobjid = {} and r.ev_class <> d.refobjid)",
        oid(relation)
    );
    all_where(connection, relation, &is_bound)
}

/// The views of any kind that read `relation` themselves.
pub fn readers(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Vec<View>> {
    let mut found = bound_to(connection, relation)?;
    let may_read = format!(
        "strpos(lower(pg_get_viewdef(c.oid)), lower({})) > 0 \
         and pg_get_viewdef(c.oid) ~* 'binding|materialized'",
        Redshift.literal(&relation.name)
    );
    for view in all_where(connection, relation, &may_read)? {
        if view.reads(relation) && found.iter().all(|known| known.name != view.name) {
            found.push(view);
        }
    }
    Ok(found)
}

/// The views that a swap has yet to replace or make.
pub struct Pending(Vec<(View, Option<TableMetadata>)>);

impl Pending {
    /// Before the renames, while the views over `tables` still print their names. A view that
    /// exists keeps its binding.
    pub fn before_swap(
        connection: &mut dyn Connection,
        tables: &[&Relation],
        changes: &[ViewChange],
    ) -> SqlResult<Self> {
        let mut pending = Pending(Vec::new());
        for ViewChange { view, query } in changes {
            let mut wanted = View::read(view.clone(), query);
            wanted.binding = find(connection, view)?.map_or(wanted.binding, |view| view.binding);
            pending.0.push((wanted, None));
        }
        for table in tables {
            for view in bound_to(connection, table)? {
                pending.entry(view);
            }
        }
        Ok(pending)
    }

    /// Adds `view` unless it is there. Gives the place for what it had, if it is dropped.
    fn entry(&mut self, view: View) -> &mut Option<TableMetadata> {
        let known = self.0.iter().position(|(known, _)| is_same(&known.name, &view.name));
        let at = known.unwrap_or(self.0.len());
        self.0.extend(known.is_none().then_some((view, None)));
        &mut self.0[at].1
    }

    /// After the renames. Each view comes after those that it reads.
    pub fn settle(mut self, connection: &mut dyn Connection) -> SqlResult<()> {
        while !self.0.is_empty() {
            let waits = |view: &View| self.0.iter().any(|(other, _)| view.reads(&other.name));
            let next = self.0.iter().position(|(view, _)| !waits(view)).unwrap_or(0);
            let (view, had) = self.0.remove(next);
            self.settle_one(connection, &view, had).map_err(|error| SqlError {
                message: format!("the view {}: {}", view.name, error.message),
                ..error
            })?;
        }
        Ok(())
    }

    fn settle_one(
        &mut self,
        connection: &mut dyn Connection,
        view: &View,
        mut had: Option<TableMetadata>,
    ) -> SqlResult<()> {
        if had.is_none() && view.binding != Binding::Late && has_other_columns(connection, view)? {
            had = Some(self.drop_view(connection, view)?);
        }
        connection.execute(&view.create(&view.name))?;
        had.map_or(Ok(()), |had| had.give(connection, "view", &view.name))
    }

    /// The views over it go first, and are made again later.
    fn drop_view(
        &mut self,
        connection: &mut dyn Connection,
        view: &View,
    ) -> SqlResult<TableMetadata> {
        if let Some(loss) = loss_in_remaking(connection, view)? {
            return Err(SqlError::new(Fault::User, loss));
        }
        while let Some(reader) = bound_to(connection, &view.name)?.pop() {
            let had = self.drop_view(connection, &reader)?;
            *self.entry(reader) = Some(had);
        }
        let had = TableMetadata::of(connection, &view.name)?;
        Redshift.drop_relation(connection, &view.name, RelationKind::View).map(|()| had)
    }
}

/// What would be lost if `view` and the views over it were made again.
pub fn losses_in_remaking(connection: &mut dyn Connection, view: &View) -> SqlResult<Vec<String>> {
    let mut losses = Vec::from_iter(loss_in_remaking(connection, view)?);
    for reader in bound_to(connection, &view.name)? {
        losses.extend(losses_in_remaking(connection, &reader)?);
    }
    Ok(losses)
}

/// Why `view` cannot be dropped and made again as it was.
fn loss_in_remaking(connection: &mut dyn Connection, view: &View) -> SqlResult<Option<String>> {
    let loss = match view.binding {
        Binding::Materialized => Some(format!("{} is a materialized view", view.name)),
        _ => guards::of(connection, &view.name)?.pop(),
    };
    Ok(loss.map(|loss| format!("{} must be made again for its new columns, and {loss}", view.name)))
}

/// `create or replace` takes only the very same columns, and there is no savepoint to try it under.
fn has_other_columns(connection: &mut dyn Connection, view: &View) -> SqlResult<bool> {
    let present = Redshift.columns(connection, &view.name)?;
    if present.is_empty() {
        return Ok(false);
    }
    let trial = trial_beside(&view.name);
    connection.execute(&view.create(&trial))?;
    let wanted = Redshift.columns(connection, &trial)?;
    Redshift.drop_relation(connection, &trial, RelationKind::View).map(|()| wanted != present)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_told_from_its_text() {
        for (printed, binding, query) in [
            (
                "SELECT 'with no schema binding';",
                Binding::Ordinary,
                "SELECT 'with no schema binding'",
            ),
            (
                "create view s.v as (\n select 'it\\'s'\n) WITH NO\nschema binding;",
                Binding::Late,
                "(\n select 'it''s'\n)",
            ),
            ("select 1 -- a\nwith no schema binding", Binding::Late, "select 1 -- a"),
            ("CREATE MATERIALIZED VIEW m AS select 1;", Binding::Materialized, "select 1"),
        ] {
            let name = Relation { database: None, schema: "s".into(), name: "v".into() };
            let view = View::read(name, printed);
            assert_eq!((view.binding, view.query.as_str()), (binding, query));
        }
    }
}
