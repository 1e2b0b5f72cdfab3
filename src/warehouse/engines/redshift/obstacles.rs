//! What a swap or a repair would lose.

use super::layout::{self, StoredColumn};
use super::views::{self, Binding};
use super::{Redshift, guards, keys, table_metadata};
use crate::project::{Node, Project};
use crate::sql::Relation;
use crate::warehouse::view_probe::ColumnChange;
use crate::warehouse::{Catalog, Column, Connection, Obstacles, Spelling, SqlResult, TableConfig};

impl Obstacles for Redshift {
    fn config_obstacles(&self, project: &Project, model: &Node) -> Vec<String> {
        let own = project.target.text(&["database", "dbname"]).unwrap_or_default();
        let other = model.database.iter().filter(|name| self.name_key(name) != self.name_key(&own));
        let describe =
            |name| format!("it is in {name}, and a session can swap tables only in {own}");
        other.map(describe).collect()
    }

    fn obstacles(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        new_columns: Option<&[Column]>,
        replaced_views: &[Relation],
    ) -> SqlResult<Vec<String>> {
        let mut found = guards::of(connection, live)?;
        found.extend(of_owner(connection, live)?);
        for table in keys::referrers(connection, live)? {
            found.push(format!("a foreign key of {table} would stay with the old table"));
        }
        let before = &self.columns(connection, live)?;
        let after = new_columns.unwrap_or(before);
        let change = ColumnChange { dialect: self, table: live, before, after, replaced_views };
        let changed: Vec<&Column> =
            before.iter().filter(|column| !after.contains(column)).collect();
        for view in views::readers(connection, live)? {
            let name = &view.name;
            match view.binding {
                Binding::Materialized => {
                    found.push(format!(
                        "the materialized view {name} would stay with the old table"
                    ));
                }
                Binding::Ordinary => found.extend(of_owner(connection, name)?),
                Binding::Late => {}
            }
            if view.binding == Binding::Ordinary && view.names_any(&changed) {
                found.extend(views::losses_in_remaking(connection, &view)?);
            }
            if !change.only_adds() {
                found.extend(change.breakage(connection, name, &view.query)?);
            }
        }
        Ok(found)
    }

    /// No `alter table` can give a column any of these.
    fn layout_obstacle(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Option<String>> {
        let columns = layout::columns(connection, live)?;
        if layout::is_interleaved(&columns) && config.setting("sort").is_null() {
            return Ok(Some("it has an interleaved sort key, and the model has no `sort`".into()));
        }
        let is_lost = |column: &&StoredColumn| {
            config.contract.is_none() && (column.is_not_null || !column.default.is_empty())
        };
        Ok(identity_among(&columns).or(columns.iter().find(is_lost).map(|column| {
            let what = if column.is_not_null { "is `not null`" } else { "has a default" };
            format!(
                "`{}` {what}, which only an enforced contract can give a new table",
                column.name
            )
        })))
    }

    fn repair_obstacle(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        _: &str,
        _: &TableConfig,
    ) -> SqlResult<Option<String>> {
        Ok(identity_among(&layout::columns(connection, live)?))
    }

    fn hidden_rows(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        guards::hidden_rows(connection, table)
    }

    fn ledger_grant(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
    ) -> SqlResult<Option<String>> {
        if self.kind(connection, ledger)?.is_none() {
            return Ok(None);
        }
        let name = Relation { database: None, ..ledger.clone() }.sql();
        let lacking = connection.query(&format!(
            "select 1 where not (has_table_privilege({0}, 'select') and has_table_privilege({0}, 'insert'))",
            self.literal(&name)
        ))?;
        if lacking.rows.is_empty() {
            return Ok(None);
        }
        let user = self.quote(&guards::current_user(connection)?.name);
        Ok(Some(format!("grant select, insert on {name} to {user}")))
    }

    fn is_needed(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        Ok(!self.dependants(connection, table)?.is_empty()
            || !keys::referrers(connection, table)?.is_empty())
    }
}

fn of_owner(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Option<String>> {
    let (user, owner) =
        (guards::current_user(connection)?, table_metadata::owner(connection, relation)?);
    Ok((owner != user.name && !user.is_superuser).then(|| {
        format!("{relation} belongs to {owner}, and only its owner or a superuser can replace it")
    }))
}

fn identity_among(columns: &[StoredColumn]) -> Option<String> {
    let identity = columns.iter().find(|column| column.is_identity())?;
    Some(format!("`{}` is an identity column, whose values cannot be written back", identity.name))
}
