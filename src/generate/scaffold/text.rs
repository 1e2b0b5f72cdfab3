//! The SQL and the YAML of a scaffold. Pure.

use minijinja::value::Serde;
use serde_json::{Value as Json, json};

use super::names::{as_jinja, identifier, in_jinja, in_model, in_yaml, is_bare};
use super::{Scaffold, ScaffoldKind, Style};
use crate::error::{Error, Result};
use crate::generate::templates;
use crate::sql::time::TimeType;
use crate::warehouse::Column;
use crate::warehouse::dialect::of_adapter;

/// The columns that a scaffold reads, and the names of those that it adds.
struct ScaffoldColumns<'a> {
    scaffold: &'a Scaffold,
    time: Column,
    time_type: &'a str,
    keys: Vec<String>,
    day: String,
    first_seen_at: String,
    row_count: String,
}

/// The model's SQL and its YAML.
pub fn render(scaffold: &Scaffold) -> Result<[String; 2]> {
    let shape = ScaffoldColumns::new(scaffold)?;
    let folder = if scaffold.uses_hooks() { "models/treasure-data" } else { "models" };
    let context = Serde(shape.context()).into();
    let sql = templates::render(&format!("{folder}/{}.sql", scaffold.kind.name()), &context)?;
    Ok([sql, templates::render("models/schema.yml", &context)?])
}

impl<'a> ScaffoldColumns<'a> {
    fn new(scaffold: &'a Scaffold) -> Result<Self> {
        let time = scaffold.input.column(&scaffold.time_column)?;
        let mut keys: Vec<String> = Vec::new();
        for key in scaffold.keys.iter().filter(|_| scaffold.kind != ScaffoldKind::DateSpine) {
            let key = scaffold.input.column(key)?.name;
            keys.extend((!keys.contains(&key)).then_some(key));
        }
        let ours = |name: &str| {
            let wanted = if scaffold.uses_hooks() { "time" } else { name };
            unused(wanted, keys.iter())
        };
        Ok(ScaffoldColumns {
            scaffold,
            time_type: time_type(scaffold, &time)?,
            time,
            day: ours("day"),
            first_seen_at: ours("first_seen_at"),
            row_count: unused("row_count", keys.iter()),
            keys,
        })
    }

    fn event_time(&self) -> &str {
        match self.scaffold.kind {
            ScaffoldKind::Window | ScaffoldKind::DateSpine => &self.day,
            ScaffoldKind::SelfRef => &self.first_seen_at,
            ScaffoldKind::Upsert | ScaffoldKind::LogDedupe => &self.time.name,
        }
    }

    /// The input's columns other than its time and its keys.
    fn others(&self) -> impl Iterator<Item = &Column> {
        let is_other =
            |column: &&Column| column.name != self.time.name && !self.keys.contains(&column.name);
        self.scaffold.input.columns.iter().filter(is_other)
    }

    /// The numbers that are worth adding up, each with the name of its total.
    fn measures(&self) -> impl Iterator<Item = (&str, String)> {
        let is_measure = |column: &&Column| {
            let name = column.name.to_lowercase();
            let is_id = ["id", "time"].contains(&name.as_str())
                || name.ends_with("_id")
                || column.name.ends_with("Id");
            is_one_of(column, NUMBERS) && !is_id && super::names::check("", &name).is_ok()
        };
        let total = |name| unused(&format!("total_{name}"), self.keys.iter());
        self.others()
            .filter(is_measure)
            .map(move |column| (column.name.as_str(), total(&column.name)))
    }

    fn context(&self) -> Json {
        let Scaffold { name, kind, input, .. } = self.scaffold;
        let in_model = |name: &str| in_model(&input.adapter, name);
        let identifier = |name: &str| identifier(&input.adapter, name);
        let column = |name: &String| json!({ "sql": in_model(name), "sql_in_jinja": in_jinja(&identifier(name)) });
        let measure = |(name, total): (&str, String)| json!({ "sql": in_model(name), "total": in_model(&total) });
        let can_be_sorted =
            |column: &&Column| is_one_of(column, NUMBERS) || is_one_of(column, SORTABLE);
        let written = |column: &Column| in_model(&column.name);
        let time = &self.time.name;
        json!({
            "name": in_yaml(name),
            "kind": kind.name(),
            "description": in_yaml(&self.description()),
            "documented": self.documented(),
            "input": input.call,
            "strategy": of_adapter(&input.adapter).scaffold_strategy(),
            "time": {
                "sql": in_model(time),
                "jinja": in_jinja(time),
                "arguments": format!("{}, type='{}'", in_jinja(&identifier(time)), self.time_type),
            },
            "meta": self.meta(),
            "event_time": in_jinja(self.event_time()),
            "keys": self.keys.iter().map(column).collect::<Json>(),
            "measures": self.measures().map(measure).collect::<Json>(),
            "columns": input.columns.iter().map(written).collect::<Json>(),
            "tie_breakers": self.others().filter(can_be_sorted).map(written).collect::<Json>(),
            "begin": self.scaffold.begin.to_string(),
            "day": self.day,
            "first_seen_at": self.first_seen_at,
            "row_count": self.row_count,
            "copy_number": unused("copy_number", input.columns.iter().map(|column| &column.name)),
        })
    }

    /// The last argument of its config, with the comma before it.
    fn meta(&self) -> String {
        let mut meta = serde_json::Map::new();
        // The table's own type does not tell wall-clock time from UTC.
        if self.time_type == "local_timestamp" {
            meta.insert("time_type".into(), self.time_type.into());
        }
        // A backfill can then build all of it at once, and need not replay its days in order.
        if matches!(self.scaffold.kind, ScaffoldKind::SelfRef | ScaffoldKind::LogDedupe) {
            meta.insert("key".into(), json!(self.keys));
        }
        match meta.is_empty() {
            true => String::new(),
            false => format!(", meta={}", as_jinja(&json!({ "append_diff": meta }))),
        }
    }

    fn description(&self) -> String {
        let (input, keys) = (&self.scaffold.input.name, self.keys.join(" and "));
        match self.scaffold.kind {
            ScaffoldKind::Window if keys.is_empty() => format!("Daily totals of {input}."),
            ScaffoldKind::Window => format!("Daily totals of {input}, by {keys}."),
            ScaffoldKind::DateSpine => format!("Totals of {input} for every day, empty days too."),
            ScaffoldKind::SelfRef => format!("When each {keys} was first seen in {input}."),
            ScaffoldKind::Upsert => format!("The latest row of {input} for each {keys}."),
            ScaffoldKind::LogDedupe => format!("The first row of {input} for each {keys}."),
        }
    }

    /// The columns that the YAML describes and tests.
    fn documented(&self) -> Vec<Json> {
        let (kind, input) = (self.scaffold.kind, &self.scaffold.input.name);
        let entry = |name: &str, description: &str, not_null: bool, unique: bool| {
            let tests = [not_null.then_some("not_null"), unique.then_some("unique")];
            json!({
                "name": in_yaml(name),
                "quote": !is_bare(&self.scaffold.input.adapter, name),
                "description": in_yaml(description),
                "tests": tests.into_iter().flatten().collect::<Json>(),
            })
        };
        let is_daily = matches!(kind, ScaffoldKind::Window | ScaffoldKind::DateSpine);
        let about_time = match kind {
            _ if is_daily => format!("The day of {}.", self.time.name),
            ScaffoldKind::SelfRef => format!("The earliest {}.", self.time.name),
            _ => "The time of the row that was kept.".into(),
        };
        let mut entries =
            vec![entry(self.event_time(), &about_time, true, is_daily && self.keys.is_empty())];
        for key in self.keys.iter().filter(|key| *key != self.event_time()) {
            let not_null = matches!(kind, ScaffoldKind::SelfRef | ScaffoldKind::Upsert);
            entries.push(entry(
                key,
                &format!("As in {input}."),
                not_null,
                !is_daily && self.keys.len() == 1,
            ));
        }
        if is_daily {
            let total = |(name, total): (&str, String)| {
                entry(&total, &format!("The sum of {name}."), false, false)
            };
            entries.extend(self.measures().map(total));
            entries.push(entry(
                &self.row_count,
                &format!("The number of rows of {input}."),
                true,
                false,
            ));
        }
        entries
    }
}

const NUMBERS: &[&str] = &[
    "bigint",
    "decimal",
    "double",
    "float",
    "hugeint",
    "integer",
    "numeric",
    "real",
    "smallint",
    "tinyint",
    "int64",
    "float64",
    "bignumeric",
    "number",
    "fixed",
];
const SORTABLE: &[&str] = &[
    "boolean",
    "char",
    "character",
    "date",
    "text",
    "timestamp",
    "uuid",
    "varchar",
    "bool",
    "datetime",
    "string",
];

fn is_one_of(column: &Column, types: &[&str]) -> bool {
    let data_type = column.data_type.to_lowercase();
    !data_type.ends_with(']')
        && data_type.split([' ', '(']).next().is_some_and(|word| types.contains(&word))
}

/// `wanted`, with as many underscores after it as set it apart from `taken`.
fn unused<'a>(wanted: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let mut name = wanted.to_owned();
    while taken.clone().any(|other| other.eq_ignore_ascii_case(&name)) {
        name.push('_');
    }
    name
}

pub fn time_type<'a>(scaffold: &'a Scaffold, time: &Column) -> Result<&'a str> {
    let found = match (&scaffold.time_type, TimeType::of(&time.data_type)) {
        (Some(given), _) => given,
        (_, None) if time.data_type.is_empty() && scaffold.style == Style::TreasureData => "epoch",
        (_, None) if time.data_type.is_empty() => "timestamp",
        (_, Some(kind)) => kind.name(),
        (_, None) => {
            return Err(Error::failed(format!(
                "`{}` holds {}, not a time",
                time.name, time.data_type
            ))
            .hint("give --time-column a date, a timestamp or epoch seconds"));
        }
    };
    if found == TimeType::MonthText.name() {
        return Err(Error::failed(format!(
            "`{}` holds months, and these models are by the day",
            time.name
        ))
        .hint("give --time-column a date, a timestamp or epoch seconds"));
    }
    if scaffold.uses_hooks() && found != "epoch" {
        return Err(Error::failed(format!(
            "td_interval takes epoch seconds, and `{}` holds {found}",
            time.name
        ))
        .hint("choose another --time-column, or leave out --style"));
    }
    Ok(found)
}
