//! Spells a model as a dbt project has it, and as the plain SQL that the test sends in dbt's place.

use backstitch::sql::scan;
use jiff::civil::DateTime;

use super::models::{self, Strategy, Table, VIEWS};
use crate::support::Lab;

/// Replaces each `{name}`.
pub fn fill_in(text: &str, meaning: &dyn Fn(&str) -> String) -> String {
    let mut pieces = text.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for (name, rest) in pieces.map(|piece| piece.split_once('}').unwrap()) {
        filled += &(meaning(name) + rest);
    }
    filled
}

/// The vars let the one real `dbt run` have the test's clock.
fn in_jinja(name: &str) -> String {
    match name {
        "orders" | "customers" => format!("{{{{ source('raw', '{name}') }}}}"),
        "this" => "{{ this }}".into(),
        "now" => "{{ var('now_sql', 'current_timestamp') }}".into(),
        "today" => "{{ var('today_sql', 'current_date') }}".into(),
        "started" => "'{{ var('started', run_started_at.strftime('%Y-%m-%d %H:%M:%S')) }}'".into(),
        "asked_mark" => {
            "timestamp '{{ run_query('select max(updated_at) from ' ~ this)[0][0] if execute }}'"
                .into()
        }
        model => format!("{{{{ ref('{model}') }}}}"),
    }
}

pub fn write_project(lab: &Lab) {
    let sources = "[{name: raw, schema: $schema, tables: [{name: orders}, {name: customers}]}]";
    lab.write("models/sources.yml", &format!("version: 2\nsources: {sources}\n"));
    for (name, sql) in VIEWS {
        lab.write(&format!("models/{name}.sql"), &fill_in(sql, &in_jinja));
    }
    for table in models::all().flat_map(|model| &model.tables) {
        let mut config = match table.strategy {
            Strategy::Table => "materialized='table'".into(),
            Strategy::Append => "materialized='incremental', incremental_strategy='append'".into(),
            Strategy::DeleteInsert { key } => format!(
                "materialized='incremental', incremental_strategy='delete+insert', unique_key='{key}'"
            ),
        };
        if let Some(hook) = &table.post_hook {
            config += &format!(", post_hook='{}'", fill_in(hook.statement, &in_jinja));
        }
        let later = format!(
            "{{% if is_incremental() %}} {} {{% endif %}}",
            fill_in(table.later, &in_jinja)
        );
        let sql = fill_in(table.select, &|name| match name {
            "later" if table.later.is_empty() => String::new(),
            "later" => later.clone(),
            name => in_jinja(name),
        });
        let text = format!("{{{{ config({config}, event_time='ordered_at') }}}}\n{sql}\n");
        lab.write(&format!("models/{}.sql", table.name), &text);
    }
}

/// What a model may read: relations or subqueries, and the clock.
#[derive(Clone)]
pub struct Inputs {
    pub orders: String,
    pub customers: String,
    pub clock: DateTime,
}

impl Inputs {
    /// The rows that `dbt run --full-refresh` leaves in `table`, after it has built any parent.
    pub fn full_refresh(&self, table: &Table) -> String {
        at_time(&self.spell(&with_hook(table), table, None), self.clock)
    }

    /// The query of a later run. The tables' names begin with `prefix`.
    pub fn later_run(&self, table: &Table, prefix: &str) -> String {
        at_time(&self.spell(&with_hook(table), table, Some(prefix)), self.clock)
    }

    fn spell(&self, sql: &str, table: &Table, prefix: Option<&str>) -> String {
        let inner = |sql: &str| self.spell(sql, table, prefix);
        fill_in(sql, &|name| match (name, prefix) {
            ("orders", _) => self.orders.clone(),
            ("customers", _) => self.customers.clone(),
            ("now", _) => "current_timestamp".into(),
            ("today", _) => "current_date".into(),
            ("started", _) => format!("'{}'", self.clock.strftime("%F %T")),
            ("asked_mark", _) => inner("(select max(updated_at) from {this})"),
            ("later", None) => String::new(),
            ("later", Some(_)) => inner(table.later),
            ("this", Some(prefix)) => format!("{prefix}{}", table.name),
            ("parent", Some(prefix)) => format!("{prefix}parent"),
            ("parent", None) => {
                format!("({})", inner(models::Model::named("parent").tables[0].select))
            }
            (view, _) => format!("({})", inner(VIEWS.iter().find(|it| it.0 == view).unwrap().1)),
        })
    }
}

fn with_hook(table: &Table) -> String {
    match &table.post_hook {
        Some(hook) => format!("select {} from ({}) as built", hook.result, table.select),
        None => table.select.into(),
    }
}

/// `sql`, with constants where it reads the engine's clock.
pub fn at_time(sql: &str, clock: DateTime) -> String {
    let now = format!("cast('{}+00:00' as timestamp with time zone)", clock.strftime("%F %T"));
    let today = format!("cast('{}' as date)", clock.date());
    let code: Vec<_> = scan::code(sql).collect();
    let text = |at: usize| code.get(at).map_or("", |token| token.text);
    let mut changed = sql.to_owned();
    for (at, token) in code.iter().enumerate().skip(1).rev() {
        let (last, constant) = match (text(at - 1), text(at + 1)) {
            _ if code[at - 1].is_word("as") => continue,
            (_, "(") if token.is_word("now") => (at + 2, now.clone()),
            _ if token.is_word("current_timestamp") => (at, now.clone()),
            // A column with no alias keeps its name.
            (",", ",") if token.is_word("current_date") => {
                (at, format!("{today} as \"current_date\""))
            }
            _ if token.is_word("current_date") => (at, today.clone()),
            _ => continue,
        };
        changed.replace_range(token.start..code[last].span().end, &constant);
    }
    changed
}
