//! The names that dbt gives a model: `ref`, `var`, `this`, `adapter`, the macros and the rest.

mod adapter;
mod adapter_kind;
mod catalog;
mod column;
mod config;
mod functions;
mod inferred;
mod macros;
mod refs;
mod relation;
mod setup;
mod table;
mod target;
mod test;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

pub use self::setup::Setup;
pub use self::test::TESTED_COLUMN;
use super::Request;
use super::fault::{invalid, unsupported};
use super::introspect::{Answer, CacheFor, Question};
use super::jinja::{Globals, Template, has_jinja};
use super::python::{
    Args, Py, Res, Value, as_str, function, json, list, module, none, object, ops, record, to_str,
    tuple, zone::Zone,
};
use super::{ephemeral, limits};
use crate::project::Node;
use crate::sync::lock;
use crate::words::is_listed;

/// What a run makes of its node.
#[derive(Clone)]
pub enum Task {
    Model,
    /// `model_sql` is None if the model itself did not render.
    Hook {
        source: String,
        is_post: bool,
        model_sql: Option<String>,
    },
    /// An `on-run-*` hook. After a run it has the databases and schemas that were built in.
    Operation {
        schemas: Option<BTreeSet<(Option<String>, String)>>,
    },
    /// The statement that runs a data test.
    Test,
    /// A query for the rows that fail a data test.
    FailingRows,
}

/// One render of one model, with its ephemeral parents.
pub struct RenderRun {
    pub setup: Arc<Setup>,
    pub model_id: String,
    pub request: Request,
    pub task: Task,
    /// Renders as `dbt parse` saw the project: without the request's vars, and with None for a missing one.
    pub as_parsed: bool,
    pub ask: Box<dyn Fn(Question, CacheFor) -> Res<Answer> + Send + Sync>,
    pub seen: Mutex<Seen>,
}

/// What a run has noticed about the model.
#[derive(Default, Clone)]
pub struct Seen {
    pub vars: BTreeSet<String>,
    /// The arguments of each call of `config`.
    pub configs: Vec<String>,
    /// One of the request's vars was read before `config` was called, so it may have reached it.
    pub config_follows_var: bool,
    pub queries: Vec<String>,
    /// Those of `queries` that name the model's own table.
    pub own_queries: Vec<String>,
    pub warnings: Vec<String>,
    /// The writes of a hook's Jinja, which were not sent.
    pub writes: Vec<String>,
}

impl RenderRun {
    pub fn sql(self: &Arc<Self>) -> Res<String> {
        match &self.task {
            Task::Model | Task::Operation { .. } => self.compiled_sql(),
            Task::Hook { source, .. } => {
                self.in_scope(&self.model_id, |scope| to_str(&scope.render_text(source)?))
            }
            Task::Test => {
                let sql = self.compiled_sql()?;
                self.in_scope(&self.model_id, |scope| scope.test_statement(sql))
            }
            Task::FailingRows => {
                let sql = self.compiled_sql()?;
                self.in_scope(&self.model_id, |scope| scope.failing_rows(sql))
            }
        }
    }

    fn compiled_sql(self: &Arc<Self>) -> Res<String> {
        let mut parents = Vec::new();
        let sql = self.node_sql(&self.model_id, &mut parents)?;
        let alias = |id: &str| self.setup.manifest.nodes[id].alias.as_str();
        ephemeral::inject(
            &sql,
            &parents.into_iter().map(|(id, sql)| (alias(&id), sql)).collect::<Vec<_>>(),
        )
    }

    /// Renders one node, and adds the ephemeral models that it needs to `parents`.
    fn node_sql(self: &Arc<Self>, id: &str, parents: &mut Vec<(String, String)>) -> Res<String> {
        let (sql, ephemeral_parents) = self.in_scope(id, |scope| {
            let node = scope.node();
            let sql = match has_jinja(&node.raw_code) {
                true => {
                    let template = self.setup.model_template(node)?;
                    to_str(&template.bind(scope.clone()).call(Args::default())?)?
                }
                false => node.raw_code.clone(),
            };
            Ok((sql, lock(&scope.state).ephemeral_parents.clone()))
        })?;
        for parent in ephemeral_parents {
            if !parents.iter().any(|(known, _)| *known == parent) {
                let sql = limits::deeper(|| self.node_sql(&parent, parents))?;
                parents.push((parent, sql));
            }
        }
        Ok(sql)
    }

    fn in_scope<T>(
        self: &Arc<Self>,
        id: &str,
        body: impl FnOnce(&Arc<NodeScope>) -> Res<T>,
    ) -> Res<T> {
        let index = self.setup.manifest.nodes.get_index_of(id);
        let index = index.ok_or_else(|| invalid(format!("there is no node {id}")))?;
        let scope = Arc::new(NodeScope { run: self.clone(), index, state: Mutex::default() });
        let result = body(&scope);
        // The values that it kept may hold the scope itself.
        let state = std::mem::take(&mut *lock(&scope.state));
        drop(state);
        result
    }

    fn command(&self) -> &'static str {
        match self.task {
            Task::Model => self.request.command(),
            Task::Hook { .. } | Task::Operation { .. } => "run",
            Task::Test | Task::FailingRows => "test",
        }
    }

    /// The model's compiled SQL, which only its hooks see.
    fn model_sql(&self) -> Res<Option<&str>> {
        match &self.task {
            Task::Hook { model_sql: None, .. } => Err(unsupported("reading this model's SQL")),
            Task::Hook { model_sql, .. } => Ok(model_sql.as_deref()),
            Task::Model | Task::Operation { .. } | Task::Test | Task::FailingRows => Ok(None),
        }
    }

    fn model(&self) -> &Node {
        &self.setup.manifest.nodes[&self.model_id]
    }
}

/// The context of one node, which the macros that it calls share.
struct NodeScope {
    run: Arc<RenderRun>,
    index: usize,
    state: Mutex<RenderState>,
}

#[derive(Default)]
struct RenderState {
    /// Each global is made once, so that changes to it last.
    globals: HashMap<String, Option<Value>>,
    vars: HashMap<String, Value>,
    ephemeral_parents: Vec<String>,
    /// What `statement` has stored. None once it has been loaded.
    results: HashMap<String, Option<Value>>,
    /// While one of the adapter's macros looks something up: how long its answer holds.
    lookup: Option<CacheFor>,
}

/// Names that dbt has and we lack. Any use of one is refused.
const LACKING: &str = "metric function validation write load_agate_table submit_python_job \
    adapter_macro context_macro_stack _sql_results thread_id toyaml debug \
    pre_hooks post_hooks";

/// The names that only `on-run-end` has. dbt's `results` tell of work that a backfill does otherwise.
fn after_a_run(name: &str, schemas: &BTreeSet<(Option<String>, String)>) -> Res {
    let pair = |(database, schema): &(Option<String>, String)| {
        tuple([database.clone().into(), Value::from(schema.as_str())])
    };
    match name {
        "database_schemas" => Ok(list(schemas.iter().map(pair))),
        "schemas" => {
            Ok(list(schemas.iter().map(|(_, schema)| schema.as_str()).collect::<BTreeSet<_>>()))
        }
        _ => Err(unsupported("`results`")),
    }
}

impl Globals for NodeScope {
    fn get(self: Arc<Self>, name: &str) -> Option<Value> {
        if let Some(known) = lock(&self.state).globals.get(name) {
            return known.clone();
        }
        let value = match (&self.run.task, name) {
            // Tests give whole rows only when those are to be stored.
            (Task::FailingRows, "should_store_failures") => Some(function(|args| args.give(true))),
            _ => self.macro_or_package(name).or_else(|| self.builtin(name)),
        };
        lock(&self.state).globals.insert(name.into(), value.clone());
        value
    }
}

impl NodeScope {
    fn setup(&self) -> &Setup {
        &self.run.setup
    }

    fn node(&self) -> &Node {
        &self.setup().manifest.nodes[self.index]
    }

    fn function(self: &Arc<Self>, body: fn(&Arc<NodeScope>, Args) -> Res) -> Value {
        let scope = self.clone();
        function(move |args| body(&scope, args))
    }

    /// A value that could not be made is an error wherever it is named.
    fn builtin(self: &Arc<Self>, name: &str) -> Option<Value> {
        self.try_builtin(name).unwrap_or_else(|fault| Some(minijinja::Error::from(fault).into()))
    }

    fn try_builtin(self: &Arc<Self>, name: &str) -> Res<Option<Value>> {
        let (setup, node) = (self.setup(), self.node());
        if let Task::Operation { schemas: Some(schemas) } = &self.run.task
            && is_listed("database_schemas results schemas", name)
        {
            return after_a_run(name, schemas).map(Some);
        }
        Ok(Some(match name {
            "ref" => self.resolver("ref", NodeScope::reference),
            "source" => self.resolver("source", NodeScope::source),
            "this" => object(self.this()?),
            "var" => object(config::Var(self.clone())),
            "env_var" => self.function(NodeScope::env_var),
            "config" => object(config::Config(self.clone())),
            "model" => self.model_dict()?,
            "graph" => setup.graph(),
            "target" | "env" => target::target(setup)?,
            "flags" => target::flags(self.run.command(), self.run.request.full_refresh),
            "invocation_args_dict" => {
                target::invocation_args(self.run.command(), self.run.request.full_refresh)
            }
            "adapter" => object(adapter::AdapterObject(self.clone())),
            "api" => record([
                ("Relation", relation::class(&self.run.setup)),
                ("Column", column::class(setup.adapter)),
            ]),
            "column" => column::class(setup.adapter),
            "modules" => functions::modules(setup.clock),
            "dbt_metadata_envs" => record(setup.env.iter().filter_map(|(name, value)| {
                Some((name.strip_prefix("DBT_ENV_CUSTOM_ENV_")?, value.as_str().into()))
            })),
            "execute" => true.into(),
            "database" => node.database.clone().into(),
            "schema" => node.schema.as_str().into(),
            "project_name" => setup.root.as_str().into(),
            "dbt_version" => setup.manifest.metadata.dbt_version.as_str().into(),
            "invocation_id" => setup.invocation_id.as_str().into(),
            "run_started_at" => object(Zone::utc().show(setup.clock.now())?),
            "selected_resources" => setup.selected_resources(&self.run.model_id, &self.run.request),
            "sql" | "compiled_code" => self.run.model_sql()?.into(),
            "defer_relation" => none(),
            "_dbt_generic_test_kwargs" => self.test_arguments()?,
            "sql_now" => adapter::now(setup.adapter)?.into(),
            "context" => object(macros::MacroNamespaces::All(self.clone())),
            "builtins" => object(macros::MacroNamespaces::Builtins(self.clone())),
            "load_result" => self.function(NodeScope::load_result),
            "store_result" => self.function(NodeScope::store_result),
            "render" => self
                .function(|scope, args| scope.render_text(as_str(&args.exactly(["string"])?[0])?)),
            "log" | "print" => self.function(NodeScope::log),
            "exceptions" => functions::exceptions(self.function(NodeScope::warn)),
            "try_or_compiler_error" => function(|mut args| {
                let rest = args.positional.split_off(args.positional.len().min(2));
                let named = std::mem::take(&mut args.named);
                ops::call(&args.exactly(["message", "func"])?[1], Args { positional: rest, named })
            }),
            _ if is_listed(LACKING, name) => module(
                LACKING.split_whitespace().find(|known| *known == name).unwrap_or_default(),
                |_| None,
            ),
            _ => return Ok(functions::get(name)),
        }))
    }

    fn render_text(self: &Arc<Self>, text: &str) -> Res {
        if !has_jinja(text) {
            return Ok(text.into());
        }
        limits::bytes(text.len() * 100)?;
        Template::model("", text)?.bind(self.clone()).call(Args::default())
    }

    /// What models say while they render is shown with `-v` only, as a backfill would repeat it.
    fn log(self: &Arc<Self>, args: Args) -> Res {
        let ([message], _) = args.bind(["msg"], ["info"])?;
        self.setup().log.debug(&to_str(&message).unwrap_or_default());
        Ok("".into())
    }

    fn warn(self: &Arc<Self>, args: Args) -> Res {
        let ([message], _) = args.bind(["msg"], ["node"])?;
        lock(&self.run.seen).warnings.push(to_str(&message).unwrap_or_default().trim().into());
        Ok("".into())
    }

    fn setting(&self, name: &str) -> Option<Value> {
        self.node().config.get(name).map(json::from_json)
    }
}
