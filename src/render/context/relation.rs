//! dbt's `Relation`.

use std::sync::Arc;

use super::Setup;
use super::adapter_kind::AdapterKind;
use crate::render::python::dict::Key;
use crate::render::python::{
    Args, Dict, Py, Res, Value, as_str, cast, expected, function, given, invalid, module, object,
    record, unsupported,
};
use crate::sql;
use crate::words::is_listed;

pub const PARTS: [&str; 3] = ["database", "schema", "identifier"];

#[derive(Clone, PartialEq)]
pub struct Relation {
    pub adapter: AdapterKind,
    pub path: [Option<String>; 3],
    pub kind: Option<String>,
    pub quoted: [bool; 3],
    pub included: [bool; 3],
    pub quote_mark: char,
    /// What it prints as, while its parts keep the live table's names.
    pub stand_in: Option<sql::Relation>,
    /// What it prints as: DuckDB's `external_location`, or a view of `information_schema`.
    pub verbatim: Option<String>,
    /// A microbatch's condition on it.
    pub filter: Option<String>,
}

impl Relation {
    pub fn new(setup: &Setup, path: [Option<String>; 3]) -> Self {
        Relation {
            adapter: setup.adapter,
            path,
            kind: None,
            quoted: setup.quoting,
            included: [true; 3],
            quote_mark: if is_listed("bigquery spark databricks", &setup.target.adapter) {
                '`'
            } else {
                '"'
            },
            stand_in: None,
            verbatim: None,
            filter: None,
        }
    }

    pub fn of(value: &Value) -> Res<&Relation> {
        cast(value).ok_or_else(|| expected("a relation", value))
    }

    /// The table that it prints as, under that table's own names.
    pub fn actual(&self) -> Relation {
        let Some(other) = self.stand_in.clone() else { return self.clone() };
        let path = [other.database, Some(other.schema), Some(other.name)];
        Relation { path, quoted: [true; 3], stand_in: None, ..self.clone() }
    }

    pub fn quote(&self, name: &str) -> String {
        let mark = self.quote_mark.to_string();
        format!("{mark}{}{mark}", name.replace(&mark, &mark.repeat(2)))
    }

    pub fn render(&self) -> String {
        let Relation { path, quoted, included, verbatim, .. } = self.actual();
        let part = |at: usize| {
            path[at]
                .as_ref()
                .filter(|_| included[at])
                .map(|name| if quoted[at] { self.quote(name) } else { name.clone() })
        };
        verbatim.unwrap_or_else(|| (0..3).filter_map(part).collect::<Vec<_>>().join("."))
    }

    fn set_path(&mut self, parts: [Option<Value>; 3]) -> Res<()> {
        for (part, value) in self.path.iter_mut().zip(parts) {
            let Some(value) = value else { continue };
            let name = (!value.is_none()).then(|| as_str(&value).map(str::to_owned)).transpose()?;
            self.stand_in.take_if(|_| name != *part);
            *part = name;
        }
        Ok(())
    }

    /// The keywords of `incorporate` and `create`.
    fn incorporate(mut self, args: Args) -> Res {
        let [kind, path, quote_policy, include_policy] =
            args.optional(["type", "path", "quote_policy", "include_policy"])?;
        self.set_path(by_part(path)?)?;
        set_policy(&mut self.quoted, by_part(quote_policy)?);
        set_policy(&mut self.included, by_part(include_policy)?);
        if let Some(kind) = kind {
            self.kind = given(Some(kind)).as_ref().map(as_str).transpose()?.map(str::to_owned);
        }
        Ok(object(self))
    }

    fn information_schema(&self, view: Option<&str>) -> Relation {
        let database =
            Relation { included: [true, false, false], verbatim: None, ..self.clone() }.render();
        let parts = [
            Some(database.as_str()).filter(|name| !name.is_empty()),
            Some("INFORMATION_SCHEMA"),
            view,
        ];
        let verbatim = Some(parts.into_iter().flatten().collect::<Vec<_>>().join("."));
        let path = [self.path[0].clone(), None, Some("INFORMATION_SCHEMA".into())];
        Relation {
            path,
            verbatim,
            kind: Some("view".into()),
            stand_in: None,
            filter: None,
            ..self.clone()
        }
    }
}

fn by_part(dict: Option<Value>) -> Res<[Option<Value>; 3]> {
    let Some(dict) = dict else { return Ok(Default::default()) };
    let pairs = cast::<Dict>(&dict).ok_or_else(|| expected("a dict", &dict))?.pairs();
    let named = pairs.into_iter().map(|(key, value)| Ok((as_str(&key)?.to_owned(), value)));
    Args { positional: Vec::new(), named: named.collect::<Res<_>>()? }.optional(PARTS)
}

fn set_policy(policy: &mut [bool; 3], parts: [Option<Value>; 3]) {
    for (part, value) in policy.iter_mut().zip(parts) {
        *part = given(value).map_or(*part, |value| value.is_true());
    }
}

fn constant(name: &str) -> Option<Value> {
    let kinds = [
        ("Table", "table"),
        ("View", "view"),
        ("CTE", "cte"),
        ("MaterializedView", "materialized_view"),
        ("External", "external"),
    ];
    kinds.iter().find(|(own, _)| *own == name).map(|(_, kind)| (*kind).into())
}

/// `api.Relation`
pub fn class(setup: &Arc<Setup>) -> Value {
    let blank = Relation::new(setup, Default::default());
    let create = function(move |mut args| {
        let policies = ["quote_policy", "include_policy"]
            .into_iter()
            .filter_map(|key| Some((key.to_owned(), args.take(key)?)));
        let mut named: Vec<_> = policies.collect();
        let [database, schema, identifier, kind] =
            args.optional(["database", "schema", "identifier", "type"])?;
        named.extend(kind.map(|kind| ("type".into(), kind)));
        let mut relation = blank.clone();
        relation.set_path([database, schema, identifier])?;
        relation.incorporate(Args { positional: Vec::new(), named })
    });
    module("api.Relation", move |name| match name {
        "create" => Some(create.clone()),
        "add_ephemeral_prefix" => Some(function(|args| {
            Ok(crate::render::ephemeral::cte_name(as_str(&args.exactly(["name"])?[0])?).into())
        })),
        _ => constant(name),
    })
}

impl Py for Relation {
    fn kind(&self) -> &'static str {
        "Relation"
    }

    fn methods(&self) -> &'static str {
        "render include quote incorporate replace_path without_identifier information_schema information_schema_only quoted get"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        let mut changed = self.clone();
        match name {
            "render" => return args.give(self.render()),
            "quoted" => return Ok(self.quote(as_str(&args.exactly(["identifier"])?[0])?).into()),
            "get" => {
                let ([key], [default]) = args.bind(["key"], ["default"])?;
                return Ok(match as_str(&key)? {
                    "metadata" => {
                        record([("type", self.class_name().unwrap_or("BaseRelation").into())])
                    }
                    name => self.attr(name)?.or(default).into(),
                });
            }
            _ if self.path[2].as_deref() == Some("INFORMATION_SCHEMA")
                && self.verbatim.is_some() =>
            {
                return Err(self.lacks(name));
            }
            "incorporate" => return changed.incorporate(args),
            "include" => set_policy(&mut changed.included, args.optional(PARTS)?),
            "quote" => set_policy(&mut changed.quoted, args.optional(PARTS)?),
            "replace_path" => changed.set_path(args.optional(PARTS)?)?,
            "without_identifier" => {
                (changed.path[2], changed.included[2], changed.stand_in) = (None, false, None)
            }
            _ if matches!(
                self.adapter,
                AdapterKind::Athena
                    | AdapterKind::BigQuery
                    | AdapterKind::Databricks
                    | AdapterKind::Other
            ) =>
            {
                return Err(self.lacks(name));
            }
            _ => {
                changed = self.information_schema(
                    args.optional(["view_name"])?[0].as_ref().and_then(Value::as_str),
                )
            }
        }
        Ok(object(changed))
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        if name == "relation_max_name_length" && self.adapter == AdapterKind::Postgres {
            return Ok(Some(function(|args| args.give(63))));
        }
        let policy = |values: [Value; 3]| {
            module("policy", move |name| {
                Some(values[PARTS.iter().position(|part| *part == name)?].clone())
            })
        };
        Ok(Some(match name {
            "database" => self.path[0].clone().into(),
            "schema" => self.path[1].clone().into(),
            "identifier" | "table" | "name" => self.path[2].clone().into(),
            "type" => self.kind.clone().into(),
            "is_table" | "is_view" | "is_cte" | "is_materialized_view" => {
                (self.kind.as_deref() == name.strip_prefix("is_")).into()
            }
            "path" => policy(self.path.clone().map(Value::from)),
            "quote_policy" => policy(self.quoted.map(Value::from)),
            "include_policy" => policy(self.included.map(Value::from)),
            "quote_character" => self.quote_mark.into(),
            "metadata" => return Ok(None),
            _ => constant(name).ok_or_else(|| self.lacks(name))?,
        }))
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        match as_str(key)? {
            name if is_listed(self.methods(), name) => Ok(None),
            name => self.attr(name),
        }
    }

    fn iter(&self) -> Option<crate::render::python::Iter> {
        Some(Box::new(std::iter::once(Err(invalid("a relation cannot be looped over")))))
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn equals(&self, other: &Value) -> Res<bool> {
        Ok(cast::<Relation>(other) == Some(self))
    }

    fn key(&self) -> Res<Key> {
        Ok(Key::Object(
            "Relation",
            format!("{} {:?} {:?} {:?}", self.str()?, self.kind, self.path, self.quoted),
        ))
    }

    fn repr(&self) -> Res<String> {
        Ok(format!("<{} {}>", self.class_name()?, self.render()))
    }

    fn str(&self) -> Res<String> {
        let Some(filter) = &self.filter else { return Ok(self.render()) };
        let alias = match (self.adapter, &self.path[2]) {
            (AdapterKind::Postgres, Some(name)) => format!(" _dbt_et_filter_subq_{name}"),
            (AdapterKind::Other, _) => return Err(unsupported("microbatch on this adapter")),
            _ => String::new(),
        };
        Ok(format!("(select * from {} where {filter}){alias}", self.render()))
    }
}

impl Relation {
    fn class_name(&self) -> Res<&'static str> {
        match self.adapter {
            AdapterKind::Athena => Ok("AthenaRelation"),
            AdapterKind::BigQuery => Ok("BigQueryRelation"),
            AdapterKind::Databricks => Ok("DatabricksRelation"),
            AdapterKind::DuckDb => Ok("DuckDBRelation"),
            AdapterKind::Snowflake => Ok("SnowflakeRelation"),
            AdapterKind::Postgres => Ok("PostgresRelation"),
            AdapterKind::Redshift => Ok("RedshiftRelation"),
            AdapterKind::Trino => Ok("TrinoRelation"),
            AdapterKind::Other => Err(unsupported("the class of this adapter's relations")),
        }
    }
}
