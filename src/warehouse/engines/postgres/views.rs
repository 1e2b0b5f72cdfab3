//! Views follow a table, not its name, so those over a swapped table must be pointed at the new one.

use super::snippets::{execute_all, oid};
use super::table_metadata::TableMetadata;
use crate::sql::Relation;
use crate::warehouse::statements::bare;
use crate::warehouse::{Connection, Fault, SqlError, SqlResult, ViewChange};

#[derive(Clone)]
pub struct View {
    pub name: Relation,
    /// As SQL.
    pub owner: String,
    /// Whether this role may alter it.
    pub is_ours: bool,
    pub is_materialized: bool,
    pub reads_a_table: bool,
    is_populated: bool,
    /// `with (security_barrier)` and the like, or nothing.
    options: String,
    query: String,
}

impl View {
    pub fn kind(&self) -> &'static str {
        if self.is_materialized { "materialized view" } else { "view" }
    }

    /// A statement that locks it alone. `lock table` would also lock all that it reads.
    pub fn lock(&self) -> Option<String> {
        let (kind, name) = (self.kind(), self.name.sql());
        self.is_ours.then(|| format!("alter {kind} {name} owner to {}", self.owner))
    }

    /// A materialized view is filled later, once all that it reads is in place.
    fn create(&self) -> String {
        let (name, options, query) = (self.name.sql(), &self.options, bare(&self.query));
        match self.is_materialized {
            true => format!("create materialized view {name}{options} as {query}with no data"),
            false => format!("create or replace view {name}{options} as {query}"),
        }
    }

    pub fn is(&self, relation: &Relation) -> bool {
        let stored = |name| crate::warehouse::Spelling::stored_name(&super::Postgres, name);
        stored(&self.name.schema) == stored(&relation.schema)
            && stored(&self.name.name) == stored(&relation.name)
    }
}

/// `views` and every view over them or over `tables`, directly or not, each after those that it reads.
pub fn over(
    connection: &mut dyn Connection,
    tables: &[Relation],
    views: &[Relation],
) -> SqlResult<Vec<View>> {
    let oids = |all: &[Relation]| all.iter().map(oid).collect::<Vec<_>>().join(", ");
    let rows = connection.query(&format!(
        "with recursive readers (id, depth, reads_a_table) as ( \
             select unnest(array[{}]::oid[]), 0, false union all select unnest(array[{}]::oid[]), 1, false \
             union select ev_class, depth + 1, depth = 0 from readers \
             join pg_depend on refobjid = id and refclassid = 'pg_class'::regclass and classid = 'pg_rewrite'::regclass \
             join pg_rewrite as rule on rule.oid = objid and rulename = '_RETURN' \
             where ev_class <> id and depth < 1000) \
         select nspname, relname, relowner::regrole::text, pg_has_role(relowner, 'usage'), relkind = 'm', reads_a_table, \
             relispopulated, ' with (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(id) \
         from (select id, max(depth) as depth, bool_or(reads_a_table) as reads_a_table \
             from readers where depth > 0 group by id) as found \
         join pg_class on pg_class.oid = id join pg_namespace on pg_namespace.oid = relnamespace \
         where relpersistence <> 't' and relkind in ('v', 'm') order by depth, id",
        oids(tables),
        oids(views)
    ))?;
    let view = |row: Vec<String>| View {
        name: Relation { database: None, schema: row[0].clone(), name: row[1].clone() },
        owner: row[2].clone(),
        is_ours: row[3] == "true",
        is_materialized: row[4] == "true",
        reads_a_table: row[5] == "true",
        is_populated: row[6] == "true",
        options: row[7].clone(),
        query: row[8].clone(),
    };
    Ok(rows.texts().map(view).collect())
}

/// After the renames: points the `affected` views at the new tables, and makes the `changes`.
pub fn repoint(
    connection: &mut dyn Connection,
    affected: Vec<View>,
    changes: &[ViewChange],
) -> SqlResult<()> {
    let mut work = ViewRebuild::new(affected, changes);
    while !work.pending.is_empty() {
        work.settle_one(connection)?;
    }
    let stored: Vec<_> = work.wanted.iter().filter(|view| view.is_materialized).collect();
    let names: Vec<_> = stored.iter().map(|view| view.name.clone()).collect();
    if !names.is_empty() {
        for view in over(connection, &[], &names)? {
            if stored.iter().any(|was| was.is(&view.name) && was.is_populated) {
                let refresh = format!("refresh materialized view {}", view.name.sql());
                connection.execute(&refresh).map_err(|error| naming(&view, error))?;
            }
        }
    }
    Ok(())
}

struct ViewRebuild {
    /// What each view is to be. The changed ones come last, parents first.
    wanted: Vec<View>,
    first_change: usize,
    /// Places in `wanted` of the views that are still to be replaced or made, in order.
    pending: Vec<usize>,
    /// What each dropped view had.
    dropped: Vec<Option<Dropped>>,
}

struct Dropped {
    table_metadata: TableMetadata,
    indexes: Vec<String>,
}

impl ViewRebuild {
    fn new(mut wanted: Vec<View>, changes: &[ViewChange]) -> Self {
        let mut changed = Vec::new();
        for ViewChange { view, query } in changes {
            let present = wanted.iter().position(|it| it.is(view)).map(|at| wanted.remove(at));
            let view = present.unwrap_or_else(|| View {
                name: view.clone(),
                owner: "current_user".into(),
                is_ours: true,
                is_materialized: false,
                reads_a_table: true,
                is_populated: true,
                options: String::new(),
                query: String::new(),
            });
            changed.push(View { query: query.clone(), ..view });
        }
        let first_change = wanted.len();
        wanted.extend(changed);
        let is_due = |at: &usize| *at >= first_change || wanted[*at].reads_a_table;
        let pending = (0..wanted.len()).filter(is_due).collect();
        ViewRebuild {
            dropped: wanted.iter().map(|_| None).collect(),
            wanted,
            first_change,
            pending,
        }
    }

    /// Takes the first pending view whose query runs; another may wait for a view that is missing.
    /// Of the changed views only the first is tried, as `select *` must see its parent's new columns.
    fn settle_one(&mut self, connection: &mut dyn Connection) -> SqlResult<()> {
        let mut first_objection = None;
        for at in self.pending.clone() {
            match self.settle(connection, at)? {
                None => return Ok(()),
                Some(error) => first_objection.get_or_insert(naming(&self.wanted[at], error)),
            };
            if at >= self.first_change {
                break;
            }
        }
        first_objection.map_or(Ok(()), Err)
    }

    /// Replaces or makes the view, or drops it to be made anew. Returns the objection to its query.
    fn settle(
        &mut self,
        connection: &mut dyn Connection,
        at: usize,
    ) -> SqlResult<Option<SqlError>> {
        let view = self.wanted[at].clone();
        let Some(objection) = attempt(connection, &view.create())? else {
            if let Some(Dropped { table_metadata, indexes }) = self.dropped[at].take() {
                let restore = table_metadata.for_heir(connection, &view.name)?;
                execute_all(connection, indexes.into_iter().chain(restore))?;
            }
            self.pending.retain(|other| *other != at);
            return Ok(None);
        };
        let trial = view.name.sibling("backstitch_trial_view").sql();
        let trial = format!("create view {trial} as {}; drop view {trial}", bare(&view.query));
        // The query runs, so the view is materialized, or a column of it has changed.
        if let Some(error) = attempt(connection, &trial)? {
            return Ok(Some(error));
        }
        let doomed = over(connection, &[], std::slice::from_ref(&view.name))?;
        if doomed.is_empty() || !view.is_ours {
            return Ok(Some(objection));
        }
        doomed.iter().rev().try_for_each(|view| self.drop_view(connection, view)).map(|()| None)
    }

    fn drop_view(&mut self, connection: &mut dyn Connection, view: &View) -> SqlResult<()> {
        let Some(at) = self.wanted.iter().position(|wanted| wanted.is(&view.name)) else {
            let words = format!("the view {} was made during the swap", view.name);
            return Err(SqlError::new(Fault::Locked, words));
        };
        let indexes = connection.query(&format!(
            "select pg_get_indexdef(indexrelid) from pg_index where indrelid = {}",
            oid(&view.name)
        ))?;
        let table_metadata = TableMetadata::of(connection, &view.name)?;
        self.dropped[at] =
            Some(Dropped { table_metadata, indexes: indexes.texts().flatten().collect() });
        if let Err(place) = self.pending.binary_search(&at) {
            self.pending.insert(place, at);
        }
        let drop_it = format!("drop {} {}", view.kind(), view.name.sql());
        connection.execute(&drop_it).map(drop).map_err(|error| naming(view, error))
    }
}

fn naming(view: &View, error: SqlError) -> SqlError {
    SqlError { message: format!("the {} {}: {}", view.kind(), view.name, error.message), ..error }
}

/// Runs `sql` inside a transaction, which goes on even if the engine objects. Returns the objection.
fn attempt(connection: &mut dyn Connection, sql: &str) -> SqlResult<Option<SqlError>> {
    // Apart, as a syntax error would keep all of one batch from running.
    connection.execute("savepoint backstitch")?;
    match connection.execute(&format!("{sql};\nrelease backstitch")) {
        Err(error) if error.fault == Fault::User => {
            connection.execute("rollback to backstitch; release backstitch").map(|_| Some(error))
        }
        done => done.map(|_| None),
    }
}
