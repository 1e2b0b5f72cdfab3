//! Distribution, sort keys and encodings. A shadow has the model's, and where that names none, the live table's.

use super::Redshift;
use super::lookup::{classes, oid, rows};
use crate::sql::Relation;
use crate::warehouse::api::names;
use crate::warehouse::{Connection, Fault, Spelling, SqlResult, TableConfig};

/// What dbt writes after a new table's name or columns.
pub fn clauses(config: &TableConfig) -> String {
    let backup = if *config.setting("backup") == false { " backup no" } else { "" };
    let dist = config.setting("dist").as_str().map(|dist| dist.trim().to_lowercase());
    let distribution = match dist.as_deref() {
        None | Some("auto") => String::new(),
        Some(style @ ("all" | "even")) => format!(" diststyle {style}"),
        Some(column) => format!(" diststyle key distkey ({column})"),
    };
    let sort_type = config.setting("sort_type").as_str().unwrap_or("compound");
    let sort_key = match names(config.setting("sort")).join(", ") {
        columns if columns.is_empty() => columns,
        columns => format!(" {sort_type} sortkey ({columns})"),
    };
    format!("{backup}{distribution}{sort_key}")
}

pub struct StoredColumn {
    pub name: String,
    data_type: String,
    encoding: String,
    is_distribution_key: bool,
    /// From 1, or 0 if it is not in the sort key. Some are negative in an interleaved one.
    sort_place: i32,
    pub is_not_null: bool,
    /// Empty if there is none.
    pub default: String,
}

impl StoredColumn {
    pub fn is_identity(&self) -> bool {
        self.default.contains("identity\"(") || self.default.contains("identity(")
    }
}

pub fn columns(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<StoredColumn>> {
    let query = format!(
        "select a.attname, format_type(a.atttypid, a.atttypmod), \
         format_encoding(cast(a.attencodingtype as integer)), a.attisdistkey, a.attsortkeyord, \
         a.attnotnull, d.adsrc from pg_catalog.pg_attribute a \
         left join pg_catalog.pg_attrdef d on d.adrelid = a.attrelid and d.adnum = a.attnum \
         where a.attrelid = {} and a.attnum > 0 and not a.attisdropped order by a.attnum",
        oid(table)
    );
    let column = |[name, data_type, encoding, is_key, place, is_not_null, default]: [String; 7]| {
        StoredColumn {
            name,
            data_type,
            encoding: encoding.replace("none", "raw"),
            is_distribution_key: is_key == "true",
            sort_place: place.parse().unwrap_or(0),
            is_not_null: is_not_null == "true",
            default,
        }
    };
    Ok(rows(connection, &query)?.into_iter().map(column).collect())
}

pub fn is_interleaved(columns: &[StoredColumn]) -> bool {
    columns.iter().any(|column| column.sort_place < 0)
}

/// What follows `alter diststyle`. None if Redshift chooses.
fn distribution(
    connection: &mut dyn Connection,
    table: &Relation,
    columns: &[StoredColumn],
) -> SqlResult<Option<String>> {
    let query = format!("select c.reldiststyle from {}", classes(table, Some(&table.name)));
    let key = columns.iter().find(|column| column.is_distribution_key);
    Ok(match connection.query(&query)?.scalar() {
        Some("0") => Some("even".into()),
        Some("1") => key.map(|key| format!("key distkey {}", Redshift.quote(&key.name))),
        Some("8") => Some("all".into()),
        _ => None,
    })
}

fn sort_key(columns: &[StoredColumn]) -> String {
    let mut key: Vec<_> = columns.iter().filter(|column| column.sort_place != 0).collect();
    key.sort_by_key(|column| column.sort_place.abs());
    key.iter().map(|column| Redshift.quote(&column.name)).collect::<Vec<_>>().join(", ")
}

/// It cannot run in a transaction. Returns a remark for each thing that the shadow does not take.
pub fn carry_over(
    connection: &mut dyn Connection,
    live: &Relation,
    shadow: &Relation,
    config: &TableConfig,
) -> SqlResult<Vec<String>> {
    let (old, new) = (columns(connection, live)?, columns(connection, shadow)?);
    let mut remarks = Vec::new();
    if config.setting("dist").is_null()
        && let Some(style) = distribution(connection, live, &old)?
        && distribution(connection, shadow, &new)?.as_ref() != Some(&style)
    {
        remarks.extend(alter(connection, shadow, &format!("alter diststyle {style}"))?);
    }
    let key = sort_key(&old);
    if config.setting("sort").is_null() && !key.is_empty() && key != sort_key(&new) {
        remarks.extend(alter(connection, shadow, &format!("alter compound sortkey ({key})"))?);
    }

    // A sort key's columns get an encoding of their own.
    let mut encodings = Vec::new();
    for is in columns(connection, shadow)? {
        let Some(was) = old.iter().find(|was| was.name == is.name) else { continue };
        let has_same_use =
            was.data_type == is.data_type && (was.sort_place == 0) == (is.sort_place == 0);
        if has_same_use && was.encoding != is.encoding {
            encodings.push(format!(
                "alter column {} encode {}",
                Redshift.quote(&is.name),
                was.encoding
            ));
        }
        if was.is_not_null && !is.is_not_null {
            remarks
                .push(format!("`{}` is `not null` in {live}, and not in the new table", is.name));
        }
    }
    if !encodings.is_empty() {
        remarks.extend(alter(connection, shadow, &encodings.join(", "))?);
    }
    Ok(remarks)
}

/// Returns a remark if Redshift will not, as when a key's column is gone. That costs only speed.
fn alter(
    connection: &mut dyn Connection,
    shadow: &Relation,
    change: &str,
) -> SqlResult<Option<String>> {
    match connection.execute(&format!("alter table {} {change}", shadow.sql())) {
        Err(error) if error.fault == Fault::User => Ok(Some(format!(
            "{shadow} is not laid out as the live table, since `{change}` failed: {}",
            error.message
        ))),
        done => done.map(|_| None),
    }
}
