//! A data test: its arguments, and the statement that dbt's `test` materialization makes of it.

use std::sync::Arc;

use serde_json::Value as Json;

use super::NodeScope;
use crate::render::fault::{Fault, FaultCause};
use crate::render::jinja::{Template, has_jinja};
use crate::render::python::{
    Args, Py, Res, Value, function, json, list, record, to_str, unsupported,
};
use crate::sql::subquery;
use crate::sync::lock;

const MATERIALIZATION: &str = "materialization_test_default";
/// An argument that is a bare call of one of these needs no braces.
const BARE_CALLS: [&str; 5] = ["env_var", "ref", "var", "source", "doc"];
/// The column that holds the tested value, in the failing rows of one of dbt's own tests.
pub const TESTED_COLUMN: &str = "backstitch_tested";

impl NodeScope {
    /// What a generic test's macro is called with.
    pub(super) fn test_arguments(self: &Arc<Self>) -> Res {
        let node = self.node().json();
        let arguments = node["test_metadata"]["kwargs"].as_object().into_iter().flatten();
        let rendered = arguments.map(|(name, value)| match name.as_str() {
            "column_name" => Ok((name, json::from_json(value))),
            _ => Ok((name, self.test_argument(value)?)),
        });
        Ok(record(rendered.collect::<Res<Vec<_>>>()?))
    }

    fn test_argument(self: &Arc<Self>, value: &Json) -> Res {
        Ok(match value {
            Json::String(text) => self.argument_text(text)?,
            Json::Array(items) => {
                list(items.iter().map(|item| self.test_argument(item)).collect::<Res<Vec<_>>>()?)
            }
            Json::Object(map) => {
                let entries = map.iter().map(|(key, item)| Ok((key, self.test_argument(item)?)));
                record(entries.collect::<Res<Vec<_>>>()?)
            }
            _ => json::from_json(value),
        })
    }

    /// A lone call keeps its value, such as a relation. All else becomes text.
    fn argument_text(self: &Arc<Self>, text: &str) -> Res {
        let callee = text.split_once('(').map(|(name, _)| name.trim());
        let is_bare_call = callee.is_some_and(|name| BARE_CALLS.contains(&name))
            && text.trim_end().ends_with(')')
            && !text.trim().contains('\n');
        let text = text.strip_suffix('\n').unwrap_or(text);
        if !is_bare_call && !has_jinja(text) {
            return Ok(text.into());
        }
        if ["{%", "{#", "{{-", "-}}", "as_"].iter().any(|mark| text.contains(mark))
            && !text.starts_with("{{ get_where_subquery(")
        {
            return Err(unsupported("this Jinja in a test's argument"));
        }
        let in_braces = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        match in_braces.filter(|inner| !inner.contains("}}")).or(is_bare_call.then_some(text)) {
            Some(call) if call.contains('(') => {
                let source = format!("{{% macro m() %}}{{{{ return({call}) }}}}{{% endmacro %}}");
                Template::of_macro("", &source)?.bind(self.clone()).call(Args::default())
            }
            Some(_) => Err(unsupported("this expression as a test's argument")),
            None => self.render_text(text),
        }
    }

    /// The rows behind `sql`, which is the test's own query.
    pub(super) fn failing_rows(self: &Arc<Self>, sql: String) -> Res<String> {
        let test = &self.node().json()["test_metadata"];
        let name = test["name"].as_str().unwrap_or_default();
        let is_dbts = test["namespace"].is_null() && !self.overrides(&format!("test_{name}"));
        let Some(column) = test["kwargs"]["column_name"].as_str().filter(|_| is_dbts) else {
            return Ok(sql);
        };
        let among = |field: &str| format!("in (select {field} from {} as found)", subquery(&sql));
        let fails = match name {
            "not_null" => "is null".into(),
            "unique" => among("unique_field"),
            "accepted_values" => among("value_field"),
            "relationships" => among("from_field"),
            _ => return Ok(sql),
        };
        let model = to_str(&self.test_argument(&test["kwargs"]["model"])?)?;
        Ok(format!("select *, {column} as {TESTED_COLUMN} from {model} where ({column}) {fails}"))
    }

    /// Runs the materialization on `sql`, as far as the point where it writes out its main statement.
    pub(super) fn test_statement(self: &Arc<Self>, sql: String) -> Res<String> {
        let macros = self.setup().manifest.macros.values();
        let materializations = macros.filter(|own| own.name.starts_with("materialization_test_"));
        let node = self.node();
        if materializations.count() != 1 || node.materialized() != "test" {
            return Err(unsupported("a test with a materialization that is not dbt's"));
        }
        if !node.setting("sql_header").is_null() {
            return Err(unsupported("a test with a `sql_header`"));
        }
        let stop = function(|args| {
            let [statement] = args.exactly(["payload"])?;
            Err(Fault::new(FaultCause::Writes, to_str(&statement)?))
        });
        // The failing rows of a table that is not live yet are not stored.
        let never = function(|args| args.give(false));
        let names: [(&str, Value); 4] = [
            ("sql", sql.as_str().into()),
            ("compiled_code", sql.into()),
            ("write", stop),
            ("should_store_failures", never),
        ];
        lock(&self.state).globals.extend(names.map(|(name, value)| (name.into(), Some(value))));
        match self.call_macro(MATERIALIZATION, Args::default()) {
            Err(Fault { cause: FaultCause::Writes, message, .. }) => Ok(message),
            Err(fault) => Err(fault),
            Ok(_) => Err(unsupported("this version's `test` materialization")),
        }
    }
}

/// A `test` or `materialization` block as the macro that dbt makes of it. Lines keep their numbers.
pub(super) fn as_macro(name: &str, source: &str) -> String {
    let is_mark = |c: char| c.is_whitespace() || "{%-+".contains(c);
    let (open, block) = source.split_at(source.find(|c| !is_mark(c)).unwrap_or_default());
    let (keyword, parameters, rest) = match block.split_whitespace().next() {
        Some("test") => ("endtest", "", block.find('(').map(|at| &block[at..])),
        Some("materialization") => {
            let head = block.split("%}").next().unwrap_or_default().trim_end_matches('-');
            ("endmaterialization", "() ", Some(&block[head.len()..]))
        }
        _ => return source.to_owned(),
    };
    match rest.and_then(|rest| rest.rsplit_once(keyword)) {
        Some((body, close)) => format!("{open}macro {name}{parameters}{body}endmacro{close}"),
        None => source.to_owned(),
    }
}
