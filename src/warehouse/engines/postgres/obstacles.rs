//! What would make a swap or a repair fail or do harm, found before the long work and with no write.

use super::Postgres;
use super::snippets::oid;
use super::views::{self, View};
use crate::sql::{Relation, literal};
use crate::warehouse::{Catalog, Column, Connection, Spelling, SqlResult};

pub fn to_a_swap(
    connection: &mut dyn Connection,
    live: &Relation,
    new_columns: Option<&[Column]>,
    replaced_views: &[Relation],
) -> SqlResult<Vec<String>> {
    if stands_alone(connection, live)? {
        return Ok(Vec::new());
    }
    let table = oid(live);
    let found = connection.query(&format!(
        "{} \
         union select format('the publication %I replicates it, and its subscribers would keep the old rows', pubname) \
             from pg_publication_tables join pg_class on relname = tablename and relnamespace::regnamespace::text = quote_ident(schemaname) \
             where oid = {table} \
         union select 'a subscription writes to it' from pg_subscription_rel where srrelid = {table} \
         union select format('it has a security label of %s', provider) from pg_seclabel \
             where classoid = 'pg_class'::regclass and objoid = {table} \
         union select format('it belongs to the role %s, whose rights %I lacks', relowner::regrole, current_user) \
             from pg_class where oid = {table} and not pg_has_role(relowner, 'usage') \
         union select format('the role %s may not create tables in its schema', role::regrole) \
             from pg_class, unnest(array[relowner, (select oid from pg_roles where rolname = current_user)]) as role \
             where oid = {table} and current_setting('is_superuser') = 'off' \
             and not has_schema_privilege(role, relnamespace, 'create') order by 1",
        dependants(&table)
    ))?;
    let mut found: Vec<String> = found.texts().flatten().collect();
    let over = views::over(connection, std::slice::from_ref(live), &[])?;
    let mut remade: Vec<Relation> = over
        .iter()
        .filter(|view| view.is_materialized && view.reads_a_table)
        .map(|view| view.name.clone())
        .collect();
    for usage in new_columns.map_or(Ok(Vec::new()), |_| column_usages(connection, live))? {
        let Usage { user, view, column } = usage;
        let is_replaced = |view: &View| replaced_views.iter().any(|other| view.is(other));
        let view = view.and_then(|name| over.iter().find(|view| view.is(&name)));
        match new_columns.into_iter().flatten().find(|new| new.name == column.name) {
            _ if view.is_some_and(is_replaced) => {}
            None => found
                .push(format!("{user} uses the column {}, which the new table lacks", column.name)),
            Some(new) if new.data_type != column.data_type => {
                remade.extend(view.map(|it| it.name.clone()))
            }
            Some(_) => {}
        }
    }
    let remade =
        if remade.is_empty() { Vec::new() } else { views::over(connection, &[], &remade)? };
    for view in &over {
        let is_remade = remade.iter().any(|other| other.is(&view.name));
        if is_remade || view.reads_a_table || view.is_materialized {
            found.extend(to_altering(connection, view, is_remade)?);
        }
    }
    Ok(found)
}

/// Whether it is our own table, and nothing but indexes hangs on it. Most are, and this is far quicker to plan.
fn stands_alone(connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
    let alone = connection.query(&format!(
        "select relkind = 'r' and pg_get_userbyid(relowner) = current_user and has_schema_privilege(relnamespace, 'create') \
         and not exists (select from pg_depend where refclassid = 'pg_class'::regclass and refobjid = c.oid \
             and deptype <> 'i' and classid <> 'pg_class'::regclass) \
         and not exists (select from pg_depend where refclassid = 'pg_type'::regclass and refobjid = reltype and deptype = 'n') \
         and not exists (select from pg_inherits where c.oid in (inhrelid, inhparent)) \
         and not exists (select from pg_publication) and not exists (select from pg_subscription_rel) \
         and not exists (select from pg_seclabel) from {}",
        Postgres.classes(table, Some(&table.name))
    ))?;
    Ok(alone.scalar() == Some("true"))
}

fn to_altering(
    connection: &mut dyn Connection,
    view: &View,
    is_remade: bool,
) -> SqlResult<Vec<String>> {
    let it = format!("the {} {}", view.kind(), view.name);
    if !view.is_ours {
        return Ok(vec![format!("{it} depends on it, and belongs to the role {}", view.owner)]);
    }
    let id = oid(&view.name);
    let mut query = format!(
        "select format('%I may not create in its schema', current_user) from pg_class \
         where oid = {id} and not has_schema_privilege(relnamespace, 'create')"
    );
    if is_remade {
        query += &format!(" union {}", dependants(&id));
    }
    let found = connection.query(&query)?.texts().flatten();
    Ok(found.map(|cause| format!("{it} would have to be made again, but {cause}")).collect())
}

/// A query for what is tied to a relation and cannot be moved to another. Views can be.
fn dependants(id: &str) -> String {
    format!(
        "select 'it is partitioned, or part of an inheritance tree' from pg_class \
         where oid = {id} and (relkind = 'p' or exists (select from pg_inherits where oid in (inhrelid, inhparent))) \
         union select pg_describe_object(classid, objid, 0) || ' depends on it' from pg_depend \
         where (refclassid = 'pg_class'::regclass and refobjid = {id} and ( \
             classid = 'pg_proc'::regclass \
             or (classid = 'pg_constraint'::regclass and objid in (select oid from pg_constraint where confrelid = {id})) \
             or (classid = 'pg_policy'::regclass and objid in (select oid from pg_policy where polrelid <> {id})) \
             or (classid = 'pg_rewrite'::regclass and objid in (select oid from pg_rewrite where rulename <> '_RETURN')))) \
         or (refclassid = 'pg_type'::regclass and deptype = 'n' and classid <> 'pg_rewrite'::regclass \
             and refobjid = (select reltype from pg_class where oid = {id}))"
    )
}

/// A delete would fail on the rows that refer to those of `replaced`, or take them along.
pub fn to_a_repair(
    connection: &mut dyn Connection,
    live: &Relation,
    replaced: &str,
) -> SqlResult<Option<String>> {
    let table = oid(live);
    let columns = |of: &str, numbers: &str| {
        format!(
            "(select string_agg(quote_ident(attname), ', ' order by array_position({numbers}, attnum)) \
             from pg_attribute where attrelid = {of} and attnum = any({numbers}))"
        )
    };
    let keys = connection.query(&format!(
        "select conname, conrelid::regclass, {}, {}, conrelid = {table}, \
             has_table_privilege(conrelid, 'select') and not row_security_active(conrelid) \
         from pg_constraint where contype = 'f' and conparentid = 0 and not (condeferred and confdeltype = 'a') \
         and (confrelid = {table} or confrelid in (select relid from pg_partition_tree({table})))",
        columns("conrelid", "conkey"),
        columns("confrelid", "confkey"),
    ))?;
    for key in keys.texts() {
        let [name, child, own, theirs, is_itself, is_visible] = &key[..] else { continue };
        let stays = match is_itself.as_str() {
            "true" => format!("not coalesce({replaced}, false)"),
            _ => "true".into(),
        };
        let referring = format!(
            "select 1 from {child} where {stays} and ({own}) in (select {theirs} from {} where {replaced}) limit 1",
            live.sql()
        );
        if is_visible != "true" || !connection.query(&referring)?.rows.is_empty() {
            return Ok(Some(format!(
                "rows of {child} refer to its rows by the foreign key {name}; \
                 only a key that is `deferrable initially deferred`, with no `on delete` action, lets them be replaced"
            )));
        }
    }
    Ok(None)
}

/// A view, policy or trigger that uses a column.
struct Usage {
    user: String,
    view: Option<Relation>,
    column: Column,
}

fn column_usages(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<Usage>> {
    let rows = connection.query(&format!(
        "select distinct 'the ' || coalesce('view ' || nspname || '.' || relname, pg_describe_object(classid, objid, 0)), \
             nspname, relname, attname, format_type(atttypid, atttypmod) \
         from pg_depend join pg_attribute on attrelid = refobjid and attnum = refobjsubid \
         left join pg_rewrite as rule on classid = 'pg_rewrite'::regclass and rule.oid = objid \
         left join pg_class on pg_class.oid = ev_class left join pg_namespace on pg_namespace.oid = relnamespace \
         where refclassid = 'pg_class'::regclass and refobjid = {} and relpersistence is distinct from 't' \
             and classid in ('pg_rewrite'::regclass, 'pg_policy'::regclass, 'pg_trigger'::regclass) order by 1, 4",
        oid(table)
    ))?;
    let usage = |row: Vec<String>| Usage {
        user: row[0].clone(),
        view: (!row[2].is_empty()).then(|| Relation {
            database: None,
            schema: row[1].clone(),
            name: row[2].clone(),
        }),
        column: Column { name: row[3].clone(), data_type: row[4].clone() },
    };
    Ok(rows.texts().map(usage).collect())
}

pub fn forbid_a_drop(connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
    let id = oid(table);
    let found = connection.query(&format!(
        "{} union select 'published' from pg_publication_rel where prrelid = {id} \
         union select 'not ours' from pg_class where oid = {id} and not pg_has_role(relowner, 'usage')",
        dependants(&id)
    ))?;
    Ok(!found.rows.is_empty() || !Postgres.dependants(connection, table)?.is_empty())
}

pub fn hidden_rows(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Option<String>> {
    let found = connection.query(&format!(
        "select format('row-level security can hide some of its rows from the role %I', current_user) \
         where row_security_active({})",
        oid(table)
    ))?;
    Ok(found.scalar().map(str::to_owned))
}

pub fn ledger_grant(
    connection: &mut dyn Connection,
    ledger: &Relation,
) -> SqlResult<Option<String>> {
    let found = connection.query(&format!(
        "select string_agg(format('grant %s to %I', what, current_user), '; ') \
         from (select {} as ledger, (select oid from pg_namespace where nspname = {}) as schema) as asked, lateral (values \
             (format('create on database %I', current_database()), \
                 schema is null and not has_database_privilege(current_database(), 'create')), \
             ('usage on schema ' || schema::regnamespace, not has_schema_privilege(schema, 'usage')), \
             ('create on schema ' || schema::regnamespace, ledger is null and not has_schema_privilege(schema, 'create')), \
             (format('select, insert on %s.%I', schema::regnamespace, {}), \
                 not (has_table_privilege(ledger, 'select') and has_table_privilege(ledger, 'insert'))) \
         ) as needs (what, is_lacking) where is_lacking",
        oid(ledger),
        literal(&Postgres.stored_name(&ledger.schema)),
        literal(&ledger.name)
    ))?;
    Ok(found.scalar().map(str::to_owned))
}
