//! A node's settings: `config`, `var`, `env_var` and `model`.

use std::sync::Arc;

use serde_json::Value as Json;

use super::{NodeScope, column};
use crate::render::fault::{Fault, FaultCause, raised};
use crate::render::python::datetime::parse_iso;
use crate::render::python::zone::Zone;
use crate::render::python::{
    Args, Dict, Py, Res, Value, as_str, cast, given, invalid, json, none, object, ops, record,
    repr, tuple, unsupported,
};
use crate::sync::lock;

pub(super) struct Config(pub Arc<NodeScope>);

impl Py for Config {
    fn kind(&self) -> &'static str {
        "config"
    }

    fn methods(&self) -> &'static str {
        "get require meta_get meta_require set persist_relation_docs persist_column_docs"
    }

    fn invoke(&self, method: &str, args: Args) -> Res {
        let config = &self.0.node().config;
        if let Some(part) = method.strip_prefix("persist_") {
            let key = if part == "column_docs" { "columns" } else { "relation" };
            return args.give(
                self.0
                    .node()
                    .setting("persist_docs")
                    .get(key)
                    .map_or(false.into(), json::from_json),
            );
        }
        if method == "set" {
            return self.call(args);
        }
        let ([name], [default, validator]) = args.bind(["name"], ["default", "validator"])?;
        let name = as_str(&name)?;
        if given(validator).is_some() {
            return Err(unsupported("a validator"));
        }
        let found = match method.starts_with("meta_") {
            true => config.get("meta").and_then(|meta| meta.get(name)).map(json::from_json),
            false => self.setting(name)?,
        };
        let default = method.ends_with("get").then(|| default.unwrap_or_else(none));
        found.or(default).ok_or_else(|| invalid(format!("the config has no `{name}`")))
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        if name == "model" || name.starts_with('_') { Err(self.lacks(name)) } else { Ok(None) }
    }

    fn is_callable(&self) -> bool {
        true
    }

    /// The manifest has the result already. We only note whether that may be out of date.
    fn call(&self, args: Args) -> Res {
        let run = &self.0.run;
        let follows_var =
            lock(&run.seen).vars.iter().any(|name| run.request.vars.contains_key(name));
        let values =
            args.positional.into_iter().chain(args.named.into_iter().map(|(_, value)| value));
        let arguments =
            if follows_var || run.as_parsed { repr(&tuple(values))? } else { String::new() };
        let mut seen = lock(&run.seen);
        seen.config_follows_var |= follows_var;
        seen.configs.push(arguments);
        Ok("".into())
    }
}

impl Config {
    /// Some settings are objects in dbt, and plain data in the manifest.
    fn setting(&self, name: &str) -> Res<Option<Value>> {
        let request = &self.0.run.request;
        match (name, self.0.setting(name)) {
            ("begin", Some(begin)) if self.0.node().is_microbatch() => {
                Ok(Some(object(parse_iso(as_str(&begin)?)?)))
            }
            // The manifest does not say whether it was a datetime or text, which print differently.
            ("begin", Some(begin)) if begin.as_str().is_some_and(|text| text.contains('T')) => {
                Err(unsupported("reading a `begin` with a time of day from `config`"))
            }
            // A chunk is never a full refresh.
            ("full_refresh", Some(always))
                if always.is_true() && request.this.is_some() && !request.full_refresh =>
            {
                Ok(Some(false.into()))
            }
            ("pre_hook" | "post_hook" | "pre-hook" | "post-hook", _) => {
                Err(unsupported("reading hooks from `config`"))
            }
            (_, None) if name.starts_with("__dbt_internal_microbatch") => {
                let config = ops::attr(&self.0.model_dict()?, "config")?;
                cast::<Dict>(&config).map_or(Ok(None), |config| config.get(&name.into()))
            }
            (_, found) => Ok(found),
        }
    }
}

pub(super) struct Var(pub Arc<NodeScope>);

impl Var {
    fn written(&self, name: &str) -> Option<&crate::project::Yaml> {
        let (run, setup) = (&self.0.run, self.0.setup());
        lock(&run.seen).vars.insert(name.into());
        let asked = run.request.vars.get(name).filter(|_| !run.as_parsed);
        asked.or_else(|| setup.vars.get(&self.0.node().package_name)?.get(name))
    }
}

impl Py for Var {
    fn kind(&self) -> &'static str {
        "var"
    }

    fn methods(&self) -> &'static str {
        "has_var"
    }

    fn invoke(&self, _name: &str, args: Args) -> Res {
        Ok(self.written(as_str(&args.exactly(["var_name"])?[0])?).is_some().into())
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, args: Args) -> Res {
        let ([name], [default]) = args.bind(["var_name"], ["default"])?;
        let (scope, name) = (&self.0, as_str(&name)?);
        let Some(written) = self.written(name) else {
            let default = default.or(scope.run.as_parsed.then(none));
            let unset = || Fault::new(FaultCause::UnsetVar, format!("the var `{name}` is not set"));
            return default.ok_or_else(unset);
        };
        // A list or a dict is the same object each time, so changes to it last.
        let known = lock(&scope.state).vars.get(name).cloned();
        let value = known.map_or_else(|| json::from_yaml(written), Ok)?;
        lock(&scope.state).vars.insert(name.into(), value.clone());
        value.as_str().map_or(Ok(value.clone()), |text| scope.render_text(text))
    }
}

impl NodeScope {
    pub(super) fn env_var(self: &Arc<Self>, args: Args) -> Res {
        let ([name], [default]) = args.bind(["var"], ["default"])?;
        let name = as_str(&name)?;
        if name.starts_with("DBT_ENV_SECRET") {
            return Err(raised(format!(
                "dbt allows `{name}` in profiles.yml and packages.yml only"
            )));
        }
        let value = self.setup().env.get(name).map(|value| value.as_str().into());
        value
            .or(given(default))
            .ok_or_else(|| raised(format!("the environment variable `{name}` is not set")))
    }

    pub(super) fn model_dict(&self) -> Res {
        let mut node = self.node().json();
        drop_nulls(&mut node);
        if node["contract"]["alias_types"] == true {
            for column in
                node["columns"].as_object_mut().into_iter().flat_map(|columns| columns.values_mut())
            {
                if let Some(Json::String(data_type)) = column.get_mut("data_type") {
                    *data_type = column::translate_type(self.setup().adapter, data_type);
                }
            }
        }
        if let Ok(Some(sql)) = self.run.model_sql() {
            (node["compiled"], node["compiled_code"]) = (true.into(), sql.into());
        }
        let model = json::from_json(&node);
        if let (Some((start, end)), Some(dict)) = (self.batch(), cast::<Dict>(&model)) {
            let [start, end] = [Zone::utc().show(start)?, Zone::utc().show(end)?].map(object);
            let pattern = match node["config"]["batch_size"].as_str() {
                Some("year") => "%Y",
                Some("month") => "%Y%m",
                Some("hour") => "%Y%m%dT%H",
                _ => "%Y%m%d",
            };
            let id = ops::call_method(&start, "strftime", Args::of([pattern.into()]))?;
            dict.insert(
                "batch".into(),
                record([
                    ("id", id),
                    ("event_time_start", start.clone()),
                    ("event_time_end", end.clone()),
                ]),
            )?;
            if let Some(config) = dict.get(&"config".into())?.as_ref().and_then(cast::<Dict>) {
                config.insert("__dbt_internal_microbatch_event_time_start".into(), start)?;
                config.insert("__dbt_internal_microbatch_event_time_end".into(), end)?;
            }
        }
        Ok(model)
    }

    /// The batch belongs to the model, not to its ephemeral parents.
    pub(super) fn batch(&self) -> Option<(jiff::Timestamp, jiff::Timestamp)> {
        self.run.request.batch.filter(|_| self.node().unique_id == self.run.model_id)
    }
}

/// `model` leaves out dbt's own fields when they are None, but keeps what the user wrote.
fn drop_nulls(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        Json::Object(map) => {
            map.retain(|_, value| !value.is_null());
            let own =
                map.iter_mut().filter(|(key, _)| *key != "meta" && !key.starts_with("unrendered"));
            own.for_each(|(_, value)| drop_nulls(value));
        }
        _ => {}
    }
}
