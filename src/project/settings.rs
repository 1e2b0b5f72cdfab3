//! The Jinja in `profiles.yml` and `dbt_project.yml`. The everyday kind is rendered here, and
//! whatever fails here is handed to dbt.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use md5::{Digest, Md5};
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};
use serde_json::{Value as Json, json};

use super::yaml::{Map, Yaml};
use super::{Env, ProjectOptions, Target};
use crate::error::{Error, Result};

const BY_DBT: &str = include_str!("settings.py");
/// What every adapter's `target` shows as the profile has it.
const TARGET_KEYS: [&str; 5] = ["type", "schema", "database", "threads", "host"];

pub struct Settings {
    jinja: Environment<'static>,
    vars: Map,
    /// How to find dbt. Without them, nothing is handed to it.
    options: Option<ProjectOptions>,
    target: Option<Target>,
}

/// Why a value could not be rendered here.
struct RenderFailure {
    key_path: String,
    cause: minijinja::Error,
}

impl Settings {
    pub fn new(env: &Env, vars: &Map) -> Self {
        let mut jinja = Environment::new();
        jinja.set_fuel(Some(100_000));
        // A name that only dbt has must fail, and never print as nothing.
        jinja.set_undefined_behavior(UndefinedBehavior::Strict);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let env = env.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        jinja.add_function("env_var", lookup("the environment variable", env));
        jinja.add_function("var", lookup("the var", vars.clone()));
        jinja.add_function("local_md5", |text: &str| {
            Md5::digest(text).iter().map(|byte| format!("{byte:02x}")).collect::<String>()
        });
        jinja.add_filter("as_text", |value: Value| value.to_string());
        for name in ["as_number", "as_bool", "as_native"] {
            jinja.add_filter(name, python_literal);
        }
        Settings { jinja, vars: vars.clone(), options: None, target: None }
    }

    pub(super) fn with_dbt(self, options: &ProjectOptions) -> Self {
        Settings { options: Some(options.clone()), ..self }
    }

    pub(super) fn with_target(mut self, target: &Target) -> Self {
        let set = TARGET_KEYS.into_iter().map(|key| (key, target.config.get(key).to_json()));
        let mut known: BTreeMap<_, _> = set.filter(|(_, value)| !value.is_null()).collect();
        known.extend(["name", "target_name"].map(|key| (key, json!(target.name))));
        known.insert("profile_name", json!(target.profile));
        self.jinja.add_global("target", Value::from(Serde(&known)));
        Settings { target: Some(target.clone()), ..self }
    }

    /// Renders every string in `value`. `key_path` says where it stands, for errors.
    pub fn render(&self, value: &Yaml, key_path: &str) -> Result<Yaml> {
        self.render_anyhow(value, key_path, false)
    }

    /// As `render`, with errors that quote nothing of `value`.
    pub(super) fn render_profile(&self, value: &Yaml, key_path: &str) -> Result<Yaml> {
        self.render_anyhow(value, key_path, true)
    }

    fn render_anyhow(&self, value: &Yaml, key_path: &str, is_profile: bool) -> Result<Yaml> {
        let RenderFailure { key_path, cause } = match self.natively(value, key_path) {
            Ok(rendered) => return Ok(rendered),
            Err(miss) => *miss,
        };
        let words = cause.detail().map_or(cause.kind().to_string(), str::to_owned);
        if cause.kind() == ErrorKind::MissingArgument && words.ends_with(NOT_SET) {
            let error = Error::failed(format!("{key_path}: {words}"));
            return Err(error.hint("set it, or give the call a default"));
        }
        let mut reply = self.by_dbt(value, is_profile).unwrap_or_default();
        if let Some(rendered) = reply.get_mut("value") {
            return Ok(Yaml::from_json(&rendered.take()));
        }
        let error = Error::failed(format!("{key_path}: its Jinja cannot be rendered"));
        Err(match is_profile {
            true => error.hint(
                "fix the Jinja there; text that only looks like Jinja can come from `env_var`",
            ),
            false => {
                error.note(reply["error"].as_str().unwrap_or(&words)).hint("fix the Jinja there")
            }
        })
    }

    fn natively(&self, value: &Yaml, key_path: &str) -> Result<Yaml, Box<RenderFailure>> {
        Ok(match value {
            Yaml::Text(text) if ["{{", "{%", "{#"].iter().any(|mark| text.contains(mark)) => self
                .render_text(text)
                .map_err(|cause| Box::new(RenderFailure { key_path: key_path.into(), cause }))?,
            Yaml::List(items) => Yaml::List(
                items.iter().map(|item| self.natively(item, key_path)).collect::<Result<_, _>>()?,
            ),
            Yaml::Map(map) => {
                let entry = |(key, value): (&String, _)| {
                    self.natively(value, &format!("{key_path}.{key}")).map(|it| (key.clone(), it))
                };
                Yaml::Map(map.iter().map(entry).collect::<Result<_, _>>()?)
            }
            other => other.clone(),
        })
    }

    /// A lone expression keeps its type, so that a port can be a number.
    fn render_text(&self, text: &str) -> Result<Yaml, minijinja::Error> {
        let lone = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let lone = lone.filter(|inner| !inner.contains("}}")).map(|inner| inner.trim_matches('-'));
        if let Some(Ok(expression)) = lone.map(|inner| self.jinja.compile_expression(inner)) {
            let value = expression.eval(())?;
            let json = serde_json::to_value(&value).ok().filter(|_| !value.is_undefined());
            return Ok(Yaml::from_json(&json.ok_or(ErrorKind::UndefinedError)?));
        }
        // Whether a block's output keeps its type depends on how many pieces it prints.
        if text.contains("{%") && text.contains("as_") {
            return Err(ErrorKind::InvalidOperation.into());
        }
        self.jinja.render_str(text, ()).map(Yaml::Text)
    }

    /// dbt's `value` or `error`. None if there is no Python dbt to ask.
    fn by_dbt(&self, value: &Yaml, is_profile: bool) -> Option<Json> {
        let options = self.options.as_ref()?;
        let target = self.target.as_ref().map(|target| {
            json!({ "dir": target.profiles_dir, "profile": target.profile, "name": target.name })
        });
        let request = json!({
            "value": value.to_string(),
            "vars": Yaml::Map(self.vars.clone()).to_string(),
            "is_profile": is_profile,
            "target": target,
        });
        let mut command = Command::new(options.find_dbt().ok()?.core_python(&options.env).ok()?);
        command.args(["-c", BY_DBT]).current_dir(&options.cwd).envs(&options.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        child.stdin.take()?.write_all(request.to_string().as_bytes()).ok()?;
        let printed = String::from_utf8(child.wait_with_output().ok()?.stdout).ok()?;
        serde_json::from_str(printed.lines().last()?).ok()
    }
}

/// dbt's `as_native`, which is Python's `literal_eval`. What is in doubt is an error.
fn python_literal(value: Value) -> Result<Value, minijinja::Error> {
    let Some(text) = value.as_str().map(str::trim) else { return Ok(value) };
    let as_json = if text.contains('"') { text.to_owned() } else { text.replace('\'', "\"") };
    let is_json_only = ["true", "false", "null", "\\"].iter().any(|word| text.contains(word));
    match (text, serde_json::from_str::<Json>(&as_json)) {
        ("True" | "False", _) => Ok(Value::from(text == "True")),
        ("None", _) => Ok(Value::from(())),
        (_, Ok(parsed)) if !is_json_only => Ok(Value::from(Serde(&parsed))),
        _ if text.starts_with(char::is_alphabetic) && !text.contains(['\'', '"', ',']) => Ok(value),
        _ => Err(ErrorKind::InvalidOperation.into()),
    }
}

const NOT_SET: &str = "is not set";

fn lookup(
    what: &'static str,
    values: Map,
) -> impl Fn(String, Option<Value>, Kwargs) -> Result<Value, minijinja::Error> {
    move |name, default, keywords| match values.get(&name) {
        Some(value) => Ok(Value::from(Serde(&value.to_json()))),
        None => default.or(keywords.get("default")?).ok_or_else(|| {
            minijinja::Error::new(ErrorKind::MissingArgument, format!("{what} `{name}` {NOT_SET}"))
        }),
    }
}
