//! The parts of a model's config that shape its table.

use serde_json::{Map, Value as Json};

use super::statements::{comment, execute_each};
use super::{Connection, Dialect, SqlResult, find};
use crate::project::Node;
use crate::sql::Relation;

#[derive(Debug, Clone, Default)]
pub struct TableConfig {
    pub contract: Option<Contract>,
    /// Postgres's `indexes`.
    pub(super) indexes: Vec<Index>,
    /// Trino's `properties`, whose values are SQL.
    pub(super) properties: Vec<(String, String)>,
    pub(super) grants: Vec<ConfigGrant>,
    /// What `persist_docs` stores.
    pub(super) table_comment: Option<String>,
    pub(super) column_comments: Vec<(String, String)>,
    /// The whole config, for the keys that one engine alone knows.
    settings: Map<String, Json>,
}

/// As the `grants` config spells them.
#[derive(Debug, Clone)]
pub(super) struct ConfigGrant {
    pub privilege: String,
    pub grantee: String,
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
    aliases_types: bool,
    has_foreign_keys: bool,
    constraints: Vec<String>,
}

#[derive(Debug, Clone)]
struct ContractColumn {
    name: String,
    is_quoted: bool,
    data_type: String,
    constraints: Vec<String>,
}

impl TableConfig {
    pub fn of(model: &Node) -> Self {
        let node = model.json();
        let docs = model.setting("persist_docs");
        let description = |of: &Json| {
            of["description"].as_str().filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let properties = pairs(model.setting("properties"));
        let index = |index: &Json| Index {
            columns: texts(&index["columns"]),
            unique: index["unique"] == true,
            method: index["type"].as_str().map(str::to_owned),
        };
        let grants = pairs(model.setting("grants")).flat_map(|(privilege, grantees)| {
            texts(grantees).into_iter().map(|grantee| ConfigGrant {
                privilege: privilege.trim_start_matches('+').into(),
                grantee,
            })
        });
        TableConfig {
            contract: (model.setting("contract")["enforced"] == true).then(|| Contract::of(&node)),
            indexes: items(model.setting("indexes")).map(index).collect(),
            properties: properties.map(|(key, value)| (key.clone(), text(value))).collect(),
            settings: model.config.clone(),
            grants: grants.collect(),
            table_comment: description(&node).filter(|_| docs["relation"] == true),
            column_comments: pairs(&node["columns"])
                .filter(|_| docs["columns"] == true)
                .filter_map(|(name, column)| Some((name.clone(), description(column)?)))
                .collect(),
        }
    }

    /// Those of its contract, which `create_empty` leaves out.
    pub fn has_foreign_keys(&self) -> bool {
        self.contract.as_ref().is_some_and(|contract| contract.has_foreign_keys)
    }

    /// A key of the model's config, or null.
    pub(super) fn setting(&self, key: &str) -> &Json {
        self.settings.get(key).unwrap_or(&Json::Null)
    }

    /// `persist_docs`, for those of the described columns that `table` has.
    pub(super) fn write_comments(
        &self,
        dialect: &dyn Dialect,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<()> {
        let columns = match self.column_comments.is_empty() {
            true => Vec::new(),
            false => dialect.columns(connection, table)?,
        };
        let write = |column, text| comment(dialect, "table", table, column, text);
        let on_table = self.table_comment.iter().map(|text| write(None, text));
        let on_columns = self
            .column_comments
            .iter()
            .filter_map(|(name, text)| Some(write(Some(&find(&columns, name)?.name), text)));
        execute_each(connection, on_table.chain(on_columns))
    }
}

impl Contract {
    fn of(node: &Json) -> Self {
        let column = |(name, column): (&String, &Json)| ContractColumn {
            name: name.clone(),
            is_quoted: column["quote"] == true,
            data_type: text(&column["data_type"]),
            constraints: items(&column["constraints"]).filter_map(constraint).collect(),
        };
        Contract {
            has_foreign_keys: pairs(&node["columns"])
                .map(|(_, column)| column)
                .chain([node])
                .flat_map(|owner| items(&owner["constraints"]))
                .any(|constraint| constraint["type"] == "foreign_key"),
            aliases_types: node["config"]["contract"]["alias_types"] != false,
            columns: pairs(&node["columns"]).map(column).collect(),
            constraints: items(&node["constraints"]).filter_map(constraint).collect(),
        }
    }

    /// Those of the columns and of the table, as SQL.
    pub(super) fn all_constraints(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().flat_map(|column| &column.constraints).chain(&self.constraints)
    }

    /// What goes in the parentheses of `create table`, with the constraints that the engine has.
    pub(super) fn definitions(&self, dialect: &dyn Dialect, has: fn(&str) -> bool) -> String {
        let supported = |all: &[String]| -> Vec<String> {
            all.iter().filter(|constraint| has(constraint)).cloned().collect()
        };
        let columns = self.columns.iter().map(|column| {
            let ContractColumn { name, is_quoted, data_type, constraints } = column;
            let name = if *is_quoted { dialect.quote(name) } else { name.clone() };
            let alias = dialect.type_alias(&data_type.to_uppercase());
            let data_type = alias.filter(|_| self.aliases_types).unwrap_or(data_type);
            [vec![name, data_type.to_owned()], supported(constraints)].concat().join(" ")
        });
        columns.chain(supported(&self.constraints)).collect::<Vec<_>>().join(", ")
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
