//! What names, views and functions are. An ordinary view is printed for the session that asks, and a
//! late-binding one names each table's schema, so the search path resolves every name.

use super::lookup::{is_named, rows};
use super::{Redshift, guards, views};
use crate::sql::Relation;
use crate::sql::scan::NamePart;
use crate::warehouse::engines::postgres::constants;
use crate::warehouse::names::{Location, Names, Splice, WrittenName, look_up};
use crate::warehouse::{Connection, Definitions, RelationKind, Spelling, SqlResult};

/// Those of the manual, which `pg_proc` is not known to mark. Users can define only scalar functions.
const AGGREGATES: &str = "any_value avg bit_and bit_or bool_and bool_or count hll hll_combine \
    hll_create_sketch listagg max median min percentile_cont percentile_disc st_collect stddev \
    stddev_pop stddev_samp sum var_pop var_samp variance";

impl Names for Redshift {
    fn locate(&self, connection: &mut dyn Connection, name: &WrittenName) -> SqlResult<Location> {
        let fold = |part: &NamePart| match part.is_quoted {
            true => part.text.clone(),
            false => self.name_key(&part.text),
        };
        let relation = name.completed(&name.profile_home(), fold);
        if name.parts.len() > 1 {
            return look_up(self, connection, relation);
        }
        let homes = rows(
            connection,
            &format!(
                "select n.nspname from pg_catalog.pg_class c \
                 join pg_catalog.pg_namespace n on n.oid = c.relnamespace where {}",
                is_named("c.relname", &relation.name)
            ),
        )?;
        let path = connection.query("select array_to_string(current_schemas(true), chr(10))")?;
        let mut path = path.scalar().unwrap_or_default().lines();
        match path.find(|schema| homes.iter().any(|[home]| home == schema)) {
            Some(schema) if schema.starts_with("pg_temp") => {
                Ok(Location::Temporary(RelationKind::Table))
            }
            Some(schema) => {
                look_up(self, connection, Relation { schema: schema.into(), ..relation })
            }
            None => Ok(Location::Unknown),
        }
    }

    fn plain_view_sql(&self, printed: &str) -> String {
        constants::as_people_write_them(&self.respelled(printed.into()))
    }

    /// The policies of a view's tables are those of whoever reads it, so only its own count.
    fn gives_same_rows(&self, connection: &mut dyn Connection, splice: &Splice) -> SqlResult<bool> {
        Ok(guards::are_all_shown(connection)?
            && guards::policies(connection, splice.view)?.is_empty())
    }
}

impl Definitions for Redshift {
    fn view_sql(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
    ) -> SqlResult<Option<String>> {
        let view = views::find(connection, view)?;
        Ok(view.filter(|view| view.binding != views::Binding::Materialized).map(|view| view.query))
    }

    fn aggregates(&self, connection: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        let query = "select distinct lower(p.proname) from pg_catalog.pg_proc p where p.proisagg or p.proretset";
        let listed = rows(connection, query)?.into_iter().map(|[name]| name);
        Ok(Some(listed.chain(AGGREGATES.split_whitespace().map(str::to_owned)).collect()))
    }
}
