//! The parts of a model's config that shape its table.

use serde_json::Value as Json;

use crate::project::Node;
use crate::sql::{Relation, literal, quote};

#[derive(Debug, Clone, Default)]
pub struct Design {
    pub contract: Option<Contract>,
    /// Postgres's `indexes`.
    pub(super) indexes: Vec<Index>,
    /// Postgres's `unlogged`.
    pub(super) unlogged: bool,
    /// Trino's `properties`, whose values are SQL.
    pub(super) properties: Vec<(String, String)>,
    /// Privilege and grantee.
    grants: Vec<(String, String)>,
    /// What `persist_docs` stores.
    table_comment: Option<String>,
    column_comments: Vec<(String, String)>,
}

#[derive(Debug, Clone)]
pub(super) struct Index {
    pub columns: Vec<String>,
    pub unique: bool,
    pub method: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Contract {
    columns: Vec<ContractColumn>,
    constraints: Vec<String>,
}

#[derive(Debug, Clone)]
struct ContractColumn {
    name: String,
    data_type: String,
    constraints: Vec<String>,
}

impl Design {
    pub fn of(model: &Node) -> Self {
        let node = model.json();
        let docs = model.setting("persist_docs");
        let description = |of: &Json| {
            of["description"].as_str().filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let mut properties: Vec<_> = pairs(model.setting("properties"))
            .map(|(key, value)| (key.clone(), text(value)))
            .collect();
        for (setting, key) in [("file_format", "format"), ("table_format", "type")] {
            if let Some(value) = model
                .setting(setting)
                .as_str()
                .filter(|_| properties.iter().all(|(set, _)| set != key))
            {
                properties.push((key.into(), literal(value)));
            }
        }
        let index = |index: &Json| Index {
            columns: texts(&index["columns"]),
            unique: index["unique"] == true,
            method: index["type"].as_str().map(str::to_owned),
        };
        let grants = pairs(model.setting("grants")).flat_map(|(privilege, grantees)| {
            texts(grantees)
                .into_iter()
                .map(|grantee| (privilege.trim_start_matches('+').to_owned(), grantee))
        });
        Design {
            contract: (model.setting("contract")["enforced"] == true).then(|| Contract::of(&node)),
            indexes: items(model.setting("indexes")).map(index).collect(),
            unlogged: model.setting("unlogged") == true,
            properties,
            grants: grants.collect(),
            table_comment: description(&node).filter(|_| docs["relation"] == true),
            column_comments: pairs(&node["columns"])
                .filter(|_| docs["columns"] == true)
                .filter_map(|(name, column)| Some((name.clone(), description(column)?)))
                .collect(),
        }
    }

    /// `persist_docs`, for those of the described columns that are among `columns`.
    pub fn comments(&self, table: &Relation, columns: &[crate::warehouse::Column]) -> Vec<String> {
        let on_table = self.table_comment.iter().map(|text| comment(table, None, text));
        let on_columns = self.column_comments.iter().filter_map(|(name, text)| {
            let column = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))?;
            Some(comment(table, Some(&column.name), text))
        });
        on_table.chain(on_columns).collect()
    }

    /// `grants`. As in dbt, the config spells privileges and grantees as SQL.
    pub(super) fn grants(&self, table: &Relation) -> impl Iterator<Item = String> {
        self.grants.iter().map(move |(privilege, grantee)| {
            format!("grant {privilege} on {} to {grantee}", table.sql())
        })
    }
}

pub(super) fn comment(table: &Relation, column: Option<&str>, text: &str) -> String {
    match column {
        Some(column) => {
            format!("comment on column {}.{} is {}", table.sql(), quote(column), literal(text))
        }
        None => format!("comment on table {} is {}", table.sql(), literal(text)),
    }
}

impl Contract {
    fn of(node: &Json) -> Self {
        let column = |(name, column): (&String, &Json)| ContractColumn {
            name: if column["quote"] == true { quote(name) } else { name.clone() },
            data_type: match text(&column["data_type"]) {
                alias if alias.eq_ignore_ascii_case("string") => "varchar".into(),
                data_type => data_type,
            },
            constraints: items(&column["constraints"]).filter_map(constraint).collect(),
        };
        Contract {
            columns: pairs(&node["columns"]).map(column).collect(),
            constraints: items(&node["constraints"]).filter_map(constraint).collect(),
        }
    }

    /// What goes in the parentheses of `create table`. Every engine has `not null`; not all have more.
    pub(super) fn definitions(&self, all_constraints: bool) -> String {
        let wanted = |constraint: &&String| all_constraints || *constraint == "not null";
        let columns = self.columns.iter().map(|column| {
            let parts = [&column.name, &column.data_type]
                .into_iter()
                .chain(column.constraints.iter().filter(wanted));
            parts.cloned().collect::<Vec<_>>().join(" ")
        });
        columns
            .chain(self.constraints.iter().filter(wanted).cloned())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// A column's or a table's constraint. Names are left to the engine, as the live table has them taken.
fn constraint(constraint: &Json) -> Option<String> {
    let list = |key: &str| {
        Some(texts(&constraint[key]).join(", "))
            .filter(|list| !list.is_empty())
            .map(|list| format!(" ({list})"))
    };
    let columns = list("columns").unwrap_or_default();
    let expression = constraint["expression"].as_str().unwrap_or_default();
    let sql = match constraint["type"].as_str()? {
        "not_null" => format!("not null {expression}"),
        "unique" => format!("unique {expression}{columns}"),
        "primary_key" => format!("primary key {expression}{columns}"),
        "check" if !expression.is_empty() => format!("check ({expression})"),
        "custom" => expression.to_owned(),
        // A foreign key may hold Jinja. The live table's own is carried over by the swap.
        _ => return None,
    };
    Some(sql.trim().to_owned())
}

fn pairs(map: &Json) -> impl Iterator<Item = (&String, &Json)> {
    map.as_object().into_iter().flatten()
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// dbt takes a lone string for a list of one.
fn texts(value: &Json) -> Vec<String> {
    value.as_str().map_or_else(|| items(value).map(text).collect(), |only| vec![only.to_owned()])
}
