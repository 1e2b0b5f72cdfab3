//! The little Jinja that `profiles.yml` and `dbt_project.yml` may hold.

use std::collections::BTreeMap;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, ErrorKind, Value};

use super::yaml::{Map, Yaml};
use crate::error::{Error, Result};

/// Environment variables, read once at the edge.
pub type Env = BTreeMap<String, String>;

pub struct Settings(Environment<'static>);

impl Settings {
    pub fn new(env: &Env, cli_vars: &Map) -> Self {
        let mut jinja = Environment::new();
        jinja.set_fuel(Some(100_000));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let env = env.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        jinja.add_function("env_var", lookup("the environment variable", env));
        jinja.add_function("var", lookup("the var", cli_vars.clone()));
        jinja.add_filter("as_text", |value: Value| value.to_string());
        for name in ["as_number", "as_bool", "as_native"] {
            jinja.add_filter(name, |value: Value| match value.as_str().map(str::trim) {
                Some(text @ ("True" | "False")) => Value::from(text == "True"),
                Some(text) => text
                    .parse::<i64>()
                    .map(Value::from)
                    .or(text.parse::<f64>().map(Value::from))
                    .unwrap_or(value),
                None => value,
            });
        }
        Settings(jinja)
    }

    /// Renders every string in `value`. `place` says where it stands, for errors.
    pub fn render(&self, value: &Yaml, place: &str) -> Result<Yaml> {
        Ok(match value {
            Yaml::Text(text) if text.contains("{{") || text.contains("{%") => {
                self.render_text(text).map_err(|cause| {
                    let missing = cause.kind() == ErrorKind::MissingArgument;
                    Error::failed(format!(
                        "{place}: {}",
                        cause.detail().map_or(cause.kind().to_string(), str::to_owned)
                    ))
                    .hint(if missing {
                        "set it, or give the call a default"
                    } else {
                        "mend the Jinja there"
                    })
                })?
            }
            Yaml::List(items) => Yaml::List(
                items.iter().map(|item| self.render(item, place)).collect::<Result<_>>()?,
            ),
            Yaml::Map(map) => {
                let entry = |(key, value): (&String, _)| {
                    Ok((key.clone(), self.render(value, &format!("{place}.{key}"))?))
                };
                Yaml::Map(map.iter().map(entry).collect::<Result<_>>()?)
            }
            other => other.clone(),
        })
    }

    /// A lone expression keeps its type, so that a port can be a number.
    fn render_text(&self, text: &str) -> Result<Yaml, minijinja::Error> {
        let lone = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        if let Some(Ok(expression)) =
            lone.filter(|inner| !inner.contains("}}")).map(|inner| self.0.compile_expression(inner))
        {
            let value = expression.eval(())?;
            return Ok(match value.kind() {
                ValueKind::None => Yaml::Null,
                ValueKind::Bool | ValueKind::Number => Yaml::plain(&value.to_string()),
                _ => Yaml::Text(value.to_string()),
            });
        }
        self.0.render_str(text, ()).map(Yaml::Text)
    }
}

fn lookup(
    what: &'static str,
    values: Map,
) -> impl Fn(String, Option<Value>, Kwargs) -> Result<Value, minijinja::Error> {
    move |name, default, keywords| match values.get(&name) {
        Some(Yaml::Bool(value)) => Ok(Value::from(*value)),
        Some(Yaml::Int(value)) => Ok(Value::from(*value)),
        Some(value) => Ok(Value::from(value.text())),
        None => default.or(keywords.get("default")?).ok_or_else(|| {
            minijinja::Error::new(ErrorKind::MissingArgument, format!("{what} `{name}` is not set"))
        }),
    }
}
