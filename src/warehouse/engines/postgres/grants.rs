//! Who may use a relation. A swap leaves exactly the live table's grants, and those of the config.
//!
//! A new table would get the role's default privileges, which may bring back a reader who was
//! turned away. So a shadow's grants are put off: they are noted in the comment on its row type,
//! and revoked. An old table that comes back has no such note, and keeps none of its own grants.

use super::snippets::{block, oid};
use crate::sql::{Relation, literal};
use crate::warehouse::{Column, Connection, SqlResult, TableConfig};

/// SQL over `pg_class` for the note, as JSON: the grants by `default`, and those of the `config`.
pub const PUT_OFF: &str = "(select description::jsonb -> 'backstitch_grants' from pg_description \
     where classoid = 'pg_type'::regclass and objoid = reltype and description like '{\"backstitch_grants\":%')";

const GRANTEE: &str = "case grantee when 0 then 'public' else grantee::regrole::text end";

pub struct Grant {
    privilege: String,
    column: Option<String>,
    /// As SQL.
    grantee: String,
    is_grantable: bool,
}

impl Grant {
    /// None if it is on a column that is not among `columns`.
    pub fn sql(&self, relation: &Relation, columns: &[Column]) -> Option<String> {
        let Grant { privilege, grantee, .. } = self;
        let column = match &self.column {
            Some(name) if columns.iter().all(|column| column.name != *name) => return None,
            Some(name) => format!(" ({})", crate::sql::quote(name)),
            None => String::new(),
        };
        let option = if self.is_grantable { " with grant option" } else { "" };
        Some(format!("grant {privilege}{column} on {} to {grantee}{option}", relation.sql()))
    }
}

/// A query for the column, grantee, privilege and grant option of all that `relation` grants to others.
fn entries(relation: &Relation) -> String {
    format!(
        "select attname, grantee, privilege_type, is_grantable from pg_class, lateral ( \
             select null::name as attname, relacl as acl \
             union all select attname, attacl from pg_attribute where attrelid = pg_class.oid and not attisdropped \
         ) as lists, aclexplode(acl) where pg_class.oid = {} and grantee <> relowner",
        oid(relation)
    )
}

fn read(connection: &mut dyn Connection, entries: &str) -> SqlResult<Vec<Grant>> {
    let rows = connection.query(&format!(
        "select privilege_type, attname, {GRANTEE}, is_grantable from ({entries}) as entries"
    ))?;
    let grant = |row: Vec<String>| Grant {
        privilege: row[0].clone(),
        column: Some(row[1].clone()).filter(|column| !column.is_empty()),
        grantee: row[2].clone(),
        is_grantable: row[3] == "true",
    };
    Ok(rows.texts().map(grant).collect())
}

pub fn of(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Vec<Grant>> {
    read(connection, &entries(relation))
}

/// A statement that leaves `relation` to its owner alone.
pub fn revoke_all(relation: &Relation) -> String {
    // This `cascade` drops nothing: it also revokes what a grantee has passed on.
    block(&format!(
        "declare role text; begin \
         for role in select distinct {GRANTEE} from ({}) as entries loop \
         execute format('revoke all on %s from %s cascade', {}, role); end loop; end",
        entries(relation),
        literal(&relation.sql())
    ))
}

/// Statements, for a table that was just made, that note the grants it should have and close it.
pub fn put_off(table: &Relation, config: &TableConfig) -> Vec<String> {
    let name = table.sql();
    let note = |source: &str| {
        block(&format!(
            "begin execute format('comment on type %s is %L', {}, ( \
             select jsonb_build_object('backstitch_grants', coalesce({PUT_OFF}, '{{}}') \
                 || jsonb_build_object('{source}', (select coalesce(jsonb_agg(entries), '[]') from ({}) as entries))) \
             from pg_class where oid = {})); end",
            literal(&name),
            entries(table),
            oid(table)
        ))
    };
    let mut statements = vec![note("default"), revoke_all(table)];
    if !config.grants.is_empty() {
        // As in dbt, the config spells privileges and grantees as SQL.
        let grants = config.grants.iter();
        statements
            .extend(grants.map(|it| format!("grant {} on {name} to {}", it.privilege, it.grantee)));
        statements.extend([note("config"), revoke_all(table)]);
    }
    statements
}

/// The grants that were put off for `table`. Default privileges are only for a table that is the first of its name.
pub fn owed(
    connection: &mut dyn Connection,
    table: &Relation,
    with_defaults: bool,
) -> SqlResult<Vec<Grant>> {
    let entries = format!(
        "select noted.* from pg_class, jsonb_each({PUT_OFF}) as sources, jsonb_to_recordset(sources.value) \
             as noted (attname name, grantee oid, privilege_type text, is_grantable boolean) \
         where pg_class.oid = {} and (sources.key = 'config' or {with_defaults}) \
             and privilege_type ~ '^[A-Z]+$' and (grantee = 0 or grantee in (select oid from pg_roles))",
        oid(table)
    );
    read(connection, &entries)
}

/// A statement that removes the note of what was put off.
pub fn settle(table: &Relation) -> String {
    block(&format!(
        "begin if (select {PUT_OFF} from pg_class where oid = {}) is not null then \
         comment on type {} is null; end if; end",
        oid(table),
        table.sql()
    ))
}

/// Statements that open `shadow` for reading to those who can read `live`, its owner included.
pub fn readers_for(
    connection: &mut dyn Connection,
    live: &Relation,
    shadow: &Relation,
) -> SqlResult<Vec<String>> {
    let readers = format!(
        "select attname, grantee, privilege_type, false as is_grantable from ({}) as entries \
         where privilege_type = 'SELECT' \
         union all select null, relowner, 'SELECT', false from pg_class where oid = {}",
        entries(live),
        oid(live)
    );
    let readers = read(connection, &readers)?;
    let columns = crate::warehouse::Catalog::columns(&super::Postgres, connection, shadow)?;
    let grants = readers.iter().filter_map(|grant| grant.sql(shadow, &columns));
    Ok([revoke_all(shadow)].into_iter().chain(grants).collect())
}
