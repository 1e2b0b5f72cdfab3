//! The owner, grants and comments that a table or a view hands on to the one that takes its place.

use std::collections::BTreeMap;

use super::Redshift;
use super::grants::{self, Grants};
use super::lookup::{OWNER, classes, oid, rows};
use crate::sql::Relation;
use crate::warehouse::statements::{comment, execute_each};
use crate::warehouse::{Catalog, Connection, Spelling, SqlResult, TableConfig, find};

/// In a shadow's comment until it goes live, before the config's grants as JSON. An old table that
/// comes back has none.
const MARK: &str = " [Backstitch shadow, to be granted] ";

pub struct TableMetadata {
    owner: Option<String>,
    grants: Grants,
    comments: Comments,
}

/// By column. The relation's own has the empty name.
type Comments = BTreeMap<String, String>;

pub fn owner(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<String> {
    let from = classes(relation, Some(&relation.name));
    let found = connection.query(&format!("select {OWNER} from {from}"))?;
    Ok(found.scalar().unwrap_or_default().to_owned())
}

fn comments(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Comments> {
    let query = format!(
        "select a.attname, d.description from pg_catalog.pg_description d \
         left join pg_catalog.pg_attribute a on a.attrelid = d.objoid and a.attnum = d.objsubid \
         where d.objoid = {}",
        oid(relation)
    );
    Ok(rows(connection, &query)?.into_iter().map(|[column, text]| (column, text)).collect())
}

/// Writes the config's comments, and puts its grants off until the swap.
pub fn mark_shadow(
    connection: &mut dyn Connection,
    shadow: &Relation,
    config: &TableConfig,
) -> SqlResult<()> {
    config.write_comments(&Redshift, connection, shadow)?;
    let put_off = serde_json::json!(grants::of_config(config));
    let text = format!("{}{MARK}{put_off}", config.table_comment.as_deref().unwrap_or_default());
    connection.execute(&comment(&Redshift, "table", shadow, None, &text)).map(drop)
}

pub fn is_shadow(connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
    Ok(comments(connection, table)?.get("").is_some_and(|text| text.contains(MARK)))
}

impl TableMetadata {
    pub fn of(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Self> {
        Ok(TableMetadata {
            owner: Some(owner(connection, relation)?),
            grants: grants::of(connection, relation)?,
            comments: comments(connection, relation)?,
        })
    }

    /// What a table that dbt made in the schema of `beside` would have.
    pub fn of_a_new_table(connection: &mut dyn Connection, beside: &Relation) -> SqlResult<Self> {
        let grants = grants::by_default(connection, beside)?;
        Ok(TableMetadata { owner: None, grants, comments: Comments::new() })
    }

    /// Leaves `heir` with just these grants and those of its config. Its own comments stay.
    /// `kind` is `table` or `view`.
    pub fn give(
        self,
        connection: &mut dyn Connection,
        kind: &str,
        heir: &Relation,
    ) -> SqlResult<()> {
        let TableMetadata { owner, mut grants, comments: mut handed_on } = self;
        let (columns, mut own) = (Redshift.columns(connection, heir)?, comments(connection, heir)?);
        let mut statements = Vec::new();
        if let Some(marked) = own.get_mut("")
            && let Some((text, put_off)) = marked.clone().rsplit_once(MARK)
        {
            grants.extend(serde_json::from_str::<Grants>(put_off).unwrap_or_default());
            marked.clear();
            handed_on.extend((!text.is_empty()).then(|| (String::new(), text.to_owned())));
            statements.push(format!("comment on {kind} {} is null", heir.sql()));
        }
        let has = |column: &str| find(&columns, column).is_some();
        for (column, text) in &handed_on {
            let is_free = own.get(column).is_none_or(String::is_empty);
            let column = Some(column.as_str()).filter(|name| !name.is_empty());
            if is_free && column.is_none_or(has) {
                statements.push(comment(&Redshift, kind, heir, column, text));
            }
        }
        // First, as a new owner takes over what was granted to it.
        let present_owner = self::owner(connection, heir)?;
        if let Some(owner) = owner.filter(|owner| *owner != present_owner) {
            statements.push(format!(
                "alter table {} owner to {}",
                heir.sql(),
                Redshift.quote(&owner)
            ));
        }
        execute_each(connection, statements)?;
        grants.retain(|grant| grant.column.as_deref().is_none_or(has));
        grants::set(connection, heir, &grants)
    }
}
