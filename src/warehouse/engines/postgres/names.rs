//! Postgres prints a view's SQL for the session that asks, so the search path resolves every name.

use super::snippets::oid;
use super::{Postgres, constants};
use crate::sql::scan::NamePart;
use crate::sql::{Relation, literal, quote};
use crate::warehouse::names::{Location, Names, Splice, WrittenName, look_up};
use crate::warehouse::{Connection, RelationKind, Spelling, SqlResult};

impl Names for Postgres {
    fn locate(&self, connection: &mut dyn Connection, name: &WrittenName) -> SqlResult<Location> {
        let relation = name.completed(&name.profile_home(), fold);
        if name.parts.len() > 1 && relation.schema != "pg_temp" {
            return look_up(self, connection, relation);
        }
        let found = connection.query(&format!(
            "select n.nspname, c.relkind = 'v', c.relpersistence = 't' from pg_catalog.pg_class c \
             join pg_catalog.pg_namespace n on n.oid = c.relnamespace where c.oid = to_regclass({})",
            literal(&quote(&relation.name))
        ))?;
        match found.texts().next().as_deref() {
            Some([_, is_view, is_temporary]) if is_temporary == "true" => {
                let is_view = is_view == "true";
                Ok(Location::Temporary(if is_view {
                    RelationKind::View
                } else {
                    RelationKind::Table
                }))
            }
            Some([schema, ..]) => {
                look_up(self, connection, Relation { schema: schema.clone(), ..relation })
            }
            _ => Ok(Location::Unknown),
        }
    }

    fn plain_view_sql(&self, printed: &str) -> String {
        constants::as_people_write_them(printed)
    }

    /// A view reads with its owner's row policies and foreign logins, and a barrier keeps our
    /// conditions from the rows that it leaves out.
    fn gives_same_rows(&self, connection: &mut dyn Connection, splice: &Splice) -> SqlResult<bool> {
        let beneath: Vec<String> = splice.beneath.iter().map(oid).collect();
        let same = connection.query(&format!(
            "select 1 from pg_catalog.pg_class v where v.oid = {} \
             and not exists (select from pg_options_to_table(v.reloptions) \
                 where option_name = 'security_barrier' and option_value not in ('false', 'off')) \
             and not exists (select from pg_catalog.pg_class t where t.oid = any (array[{}]::oid[]) \
                 and (row_security_active(t.oid) or ((t.relrowsecurity or t.relkind = 'f') \
                     and pg_get_userbyid(v.relowner) <> current_user)))",
            oid(splice.view),
            beneath.join(", ")
        ))?;
        Ok(!same.rows.is_empty())
    }
}

fn fold(part: &NamePart) -> String {
    let text = if part.is_quoted { part.text.clone() } else { part.text.to_ascii_lowercase() };
    Postgres.stored_name(&text)
}
