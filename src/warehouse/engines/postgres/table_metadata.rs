//! A relation's owner, grants, comments, defaults, sequences, triggers and row policies.

use super::Postgres;
use super::grants::{self, Grant};
use super::snippets::{block, execute_all, oid};
use crate::sql::{Relation, literal, quote, scan};
use crate::warehouse::{Catalog, Column, Connection, SqlResult};

/// As they were when read, so that they can be given to whatever has the relation's name later.
pub struct TableMetadata {
    relation: Relation,
    statements: Vec<MetadataStatement>,
    grants: Vec<Grant>,
}

struct MetadataStatement {
    /// As `table_metadata.sql` names it.
    purpose: String,
    /// The column that it is about.
    column: Option<String>,
    sql: String,
}

fn statements(
    connection: &mut dyn Connection,
    relation: &Relation,
) -> SqlResult<Vec<MetadataStatement>> {
    let query = include_str!("table_metadata.sql");
    let rows =
        connection.query(&format!("with asked (relation) as ({}),\n{query}", oid(relation)))?;
    let statement = |row: Vec<String>| MetadataStatement {
        purpose: row[0].clone(),
        column: Some(row[1].clone()).filter(|column| !column.is_empty()),
        sql: row[2].clone(),
    };
    Ok(rows.texts().map(statement).collect())
}

impl TableMetadata {
    pub fn of(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Self> {
        Ok(TableMetadata {
            relation: relation.clone(),
            statements: statements(connection, relation)?,
            grants: grants::of(connection, relation)?,
        })
    }

    /// Statements that give all this to `heir` once it has taken the name, in place of what it had.
    /// Its own comments stay, and what is about a column that it lacks is left out.
    pub fn for_heir(
        &self,
        connection: &mut dyn Connection,
        heir: &Relation,
    ) -> SqlResult<Vec<String>> {
        let columns = Postgres.columns(connection, heir)?;
        let commented = connection.query(&format!(
            "select attname from pg_description left join pg_attribute on attrelid = objoid and attnum = objsubid \
             where classoid = 'pg_class'::regclass and objoid = {}",
            oid(heir)
        ))?;
        let is_wanted = |statement: &&MetadataStatement| {
            let has_comment = || commented.rows.iter().any(|row| row[0] == statement.column);
            statement.fits(&columns) && !(statement.purpose == "comment" && has_comment())
        };
        let name = &self.relation;
        let mut all =
            vec![grants::revoke_all(name), drop_all(name, &["policy", "trigger", "rule"])];
        all.extend(self.statements.iter().filter(is_wanted).map(|it| it.sql.clone()));
        all.extend(self.grants.iter().filter_map(|grant| grant.sql(name, &columns)));
        Ok(all)
    }

    /// Statements that cut `old` loose from the sequences that have moved to a table of `columns`,
    /// so that either table can be dropped without the other.
    pub fn release_sequences(&self, old: &Relation, columns: &[Column]) -> Vec<String> {
        let moved = self.statements.iter().filter(|it| it.purpose == "serial" && it.fits(columns));
        let release = |column: &String| {
            format!("alter table {} alter column {} drop default", old.sql(), quote(column))
        };
        moved.filter_map(|it| it.column.as_ref()).map(release).collect()
    }
}

impl MetadataStatement {
    fn fits(&self, columns: &[Column]) -> bool {
        let Some(name) = &self.column else { return true };
        columns.iter().find(|column| column.name == *name).is_some_and(|column| {
            let is_integer = ["smallint", "integer", "bigint"].contains(&column.data_type.as_str());
            is_integer || self.purpose != "identity"
        })
    }
}

/// A statement that drops the objects of these kinds from `relation`. An old table that comes
/// back may have some that the live one has since lost.
fn drop_all(relation: &Relation, kinds: &[&str]) -> String {
    block(&format!(
        "declare object record; begin for object in select * from ( \
             select 'policy' as kind, polname as name, polrelid as owner from pg_policy \
             union all select 'trigger', tgname, tgrelid from pg_trigger where not tgisinternal \
             union all select 'rule', rulename, ev_class from pg_rewrite where rulename <> '_RETURN' \
         ) as objects where owner = {} and kind = any('{{{}}}') loop \
         execute format('drop %s %I on %s', object.kind, object.name, {}); end loop; end",
        oid(relation),
        kinds.join(","),
        literal(&relation.sql())
    ))
}

/// Statements that put `shadow`, under its own name, under the row policies of `live`.
pub fn row_policies_for(
    connection: &mut dyn Connection,
    live: &Relation,
    shadow: &Relation,
) -> SqlResult<Vec<String>> {
    let policies = statements(connection, live)?.into_iter().filter(|it| it.purpose == "policy");
    let renamed = policies.map(|policy| with_name(&policy.sql, &live.name, &shadow.name));
    Ok([drop_all(shadow, &["policy"])].into_iter().chain(renamed).collect())
}

/// Changes the table's name where the statement first gives it, after the schema, and where a
/// subquery of the policy qualifies a column with it.
fn with_name(statement: &str, from: &str, to: &str) -> String {
    let tokens: Vec<_> = scan::code(statement).collect();
    let is_dot =
        |at: Option<usize>| at.and_then(|at| tokens.get(at)).is_some_and(|t| t.text == ".");
    let subject = tokens.iter().position(|token| token.text == ".").map_or(0, |dot| dot + 1);
    let mut renamed = statement.to_owned();
    for (at, token) in tokens.iter().enumerate().skip(subject).rev() {
        let qualifies = is_dot(Some(at + 1)) && !is_dot(at.checked_sub(1));
        // A function or a table in a schema of that same name stays as it is.
        let follows = |word| tokens[at - 1].is_word(word);
        let is_schema = tokens.get(at + 3).is_some_and(|next| next.text == "(")
            || follows("from")
            || follows("join");
        if at == subject || (qualifies && !is_schema && token.name().as_deref() == Some(from)) {
            renamed.replace_range(token.span(), &quote(to));
        }
    }
    renamed
}

/// Gives `incoming` the tablespace of `live`, and the settings of its columns' statistics.
pub fn copy_storage(
    connection: &mut dyn Connection,
    live: &Relation,
    incoming: &Relation,
) -> SqlResult<()> {
    let (old, new) = (oid(live), oid(incoming));
    let changes = connection.query(&format!(
        "with columns as (select old.* from pg_attribute as old join pg_attribute as new using (attname) \
             where old.attrelid = {old} and new.attrelid = {new} and old.attnum > 0 and not old.attisdropped) \
         select format('alter column %I set statistics %s', attname, attstattarget) from columns where attstattarget >= 0 \
         union all select format('alter column %I set (%s)', attname, array_to_string(attoptions, ', ')) \
             from columns where attoptions is not null \
         union all select format('set tablespace %I', spcname) from pg_class \
             join pg_tablespace on pg_tablespace.oid = reltablespace where pg_class.oid = {old}"
    ))?;
    let alter = |change| format!("alter table {} {change}", incoming.sql());
    execute_all(connection, changes.texts().flatten().map(alter))
}
