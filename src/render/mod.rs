//! A model's SQL, exactly as dbt would compile it.

mod bounds;
pub mod channel;
mod context;
pub mod detect;
mod ephemeral;
mod evaluate;
mod fallback;
mod fault;
mod hooks;
pub mod introspect;
mod jinja;
mod labels;
mod limits;
mod native;
mod own_vars;
mod parse_time;
mod python;
pub mod reach;
mod rendered;
mod report;
mod request;
pub mod style;
mod verdict;
mod verify;
mod writes;

use std::any::{Any, TypeId};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

pub use self::context::TESTED_COLUMN;
use self::context::{Setup, Task};
pub use self::ephemeral::cte_name as ephemeral_name;
use self::fallback::Fallback;
use self::fault::{FaultCause, Res, unsupported};
use self::introspect::{Introspect, Live, Memory};
use self::parse_time::ParseTime;
use self::reach::ReachableCode;
pub use self::rendered::{Hook, Rendered, Unrendered};
pub use self::request::{FIRST_RUN_FLAG, Request};
use crate::error::Result;
use crate::project::{Node, Project};
use crate::sync::lock;
use crate::warehouse::Warehouse;
use crate::window::Clock;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
pub enum Mode {
    /// Natively where that works, else by dbt
    #[default]
    Auto,
    Native,
    Dbt,
}

/// Shared by threads. It connects only when a render looks at the warehouse.
pub struct Renderer<'a> {
    pub project: &'a Project,
    pub clock: Clock,
    mode: Mode,
    setup: Arc<Setup>,
    memory: Memory<'a>,
    parse_time: ParseTime,
    /// None under `Mode::Native`.
    fallback: Option<Fallback<'a>>,
    /// By node: whether its renders go to dbt.
    routes: Mutex<HashMap<String, bool>>,
    memos: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl<'a> Renderer<'a> {
    pub fn new(
        project: &'a Project,
        warehouse: &'a Warehouse<'a>,
        clock: Clock,
        mode: Mode,
    ) -> Self {
        let native = Renderer::offline(project, Live::new(warehouse), clock);
        let fallback =
            (mode != Mode::Native).then(|| Fallback::new(project, warehouse, native.setup.clone()));
        Renderer { mode, fallback, ..native }
    }

    /// Renders natively only, and asks `answers` in place of a warehouse. An empty [`Recording`] will do.
    pub fn offline(project: &'a Project, answers: impl Introspect + 'a, clock: Clock) -> Self {
        Renderer {
            project,
            clock,
            mode: Mode::Native,
            setup: Arc::new(Setup::new(project, clock)),
            memory: Memory::new(answers),
            parse_time: ParseTime::default(),
            fallback: None,
            routes: Mutex::default(),
            memos: Mutex::default(),
        }
    }

    /// Tells it the ids of the nodes that the command builds. Macros see them as `selected_resources`.
    pub fn selecting(self, ids: &[String]) -> Self {
        if !ids.is_empty() {
            self.setup.selection.get_or_init(|| ids.to_vec());
        }
        self
    }

    /// A place, one for each type, for what a caller works out from many renders. It is forgotten
    /// together with the warehouse's answers, on which those rest.
    pub fn memo<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut memos = lock(&self.memos);
        let memo = memos.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        memo.clone().downcast().unwrap_or_default()
    }

    pub fn render(&self, node: &Node, request: &Request) -> Result<Rendered> {
        Ok(self.try_render(node, request)?)
    }

    /// As `render`, for callers that treat a model that is out of reach apart from a broken one.
    pub fn try_render(&self, node: &Node, request: &Request) -> Result<Rendered, Unrendered> {
        let request = &self.pinned(request);
        let rendered = self.by_either(node, request)?;
        for warning in rendered.warnings.iter().filter(|warning| self.is_news(warning)) {
            self.project.log.warn(warning);
        }
        let sql = labels::with_live_names(rendered.sql, self.project, node, request);
        Ok(Rendered { sql, ..rendered })
    }

    fn by_either(&self, node: &Node, request: &Request) -> Result<Rendered, Unrendered> {
        if let Some(fallback) = self.fallback.as_ref().filter(|_| self.goes_to_dbt(node)) {
            return self.by_dbt(fallback, node, request).map_err(Unrendered::Failed);
        }
        let fault = match self.natively(node, request) {
            Ok(rendered) => return Ok(rendered),
            Err(fault) => fault,
        };
        let error = report::error(self.project, node, &fault);
        match (&fault.cause, &self.fallback) {
            (FaultCause::Unsupported, Some(fallback)) => {
                self.send_to_dbt(node, &report::reason(self.project, &fault));
                self.by_dbt(fallback, node, request).map_err(Unrendered::Failed)
            }
            // Should dbt find no fault, the fault was ours. Otherwise ours has the line.
            (FaultCause::Invalid | FaultCause::Undefined(_), Some(fallback)) => {
                let rendered =
                    self.by_dbt(fallback, node, request).map_err(|_| Unrendered::Failed(error))?;
                self.send_to_dbt(node, &report::reason(self.project, &fault));
                Ok(rendered)
            }
            (FaultCause::Unsupported, None) => Err(Unrendered::NeedsDbt(error)),
            (FaultCause::Offline, _) => Err(Unrendered::NeedsWarehouse(error)),
            _ => Err(Unrendered::Failed(error)),
        }
    }

    /// The SQL of the `is_incremental()` branch if it renders natively, and then the queries about
    /// the model's own table that it tried to send. It needs no table and no warehouse.
    pub fn later_run_texts(&self, node: &Node, request: &Request) -> Vec<String> {
        let mut later =
            Request { table_exists: Some(true), full_refresh: false, ..self.pinned(request) };
        later.vars.shift_remove(FIRST_RUN_FLAG);
        self.texts(node, &later)
    }

    /// The same for `dbt run --full-refresh` over a table that is there.
    pub fn full_refresh_texts(&self, node: &Node) -> Vec<String> {
        let request =
            Request { table_exists: Some(true), full_refresh: true, ..Request::default() };
        self.texts(node, &self.pinned(&request))
    }

    fn texts(&self, node: &Node, request: &Request) -> Vec<String> {
        let (sql, seen) = native::attempt(&self.setup, &self.memory, node, request, Task::Model);
        sql.into_iter().chain(seen.own_queries).collect()
    }

    /// The statement by which `dbt test` gets one row of `failures`, `should_warn` and `should_error`.
    /// The test fails if the last is true and its `severity` is `error`. Failing rows are not stored.
    /// Only the request's vars and parents count. None means that only dbt can run it.
    pub fn render_test(&self, test: &Node, request: &Request) -> Result<Option<String>> {
        self.of_test(test, request, Task::Test)
    }

    /// A query for the rows that fail a test, with all their columns and no `limit`. dbt's own tests
    /// give groups or bare values, so for those it has the model's rows, and [`TESTED_COLUMN`].
    pub fn render_failing_rows(&self, test: &Node, request: &Request) -> Result<Option<String>> {
        self.of_test(test, request, Task::FailingRows)
    }

    fn of_test(&self, test: &Node, request: &Request, task: Task) -> Result<Option<String>> {
        let Request { vars, parents, .. } = self.pinned(request);
        let request = Request { vars, parents, ..Request::default() };
        if self.mode == Mode::Dbt
            || !self.parse_time.vars_in(self.project, test, &request).is_empty()
        {
            return Ok(None);
        }
        match native::render(&self.setup, &self.memory, test, &request, task) {
            Ok(rendered) => Ok(Some(rendered.sql)),
            Err(fault) if fault.may_be_ours() => {
                let reason = report::reason(self.project, &fault);
                self.project.log.debug(&format!("dbt runs the test {}: {reason}", test.name));
                Ok(None)
            }
            Err(fault) => Err(report::error(self.project, test, &fault)),
        }
    }

    /// Whether each new request for `node` costs a call of dbt, and so closes DuckDB's sessions.
    pub fn calls_dbt_each_time(&self, node: &Node) -> bool {
        self.fallback
            .as_ref()
            .is_some_and(|fallback| self.goes_to_dbt(node) && !fallback.substitutes(node))
    }

    /// `request`, with `--today` as the var that our macros read, and its shadows as they are stored.
    fn pinned(&self, request: &Request) -> Request {
        let mut request = request.clone();
        // A shadow prints in quotes, where Snowflake no longer folds a name upwards.
        if self.project.target.adapter == "snowflake" {
            let dialect = crate::warehouse::dialect::of_adapter("snowflake");
            for shadow in request.this.iter_mut().chain(request.parents.values_mut()) {
                let parts =
                    shadow.database.iter_mut().chain([&mut shadow.schema, &mut shadow.name]);
                parts.for_each(|part| *part = dialect.stored_name(part));
            }
        }
        if let Some(day) = self.clock.pinned {
            request
                .vars
                .entry("append_diff_today".into())
                .or_insert(day.to_string().as_str().into());
        }
        request
    }

    fn natively(&self, node: &Node, request: &Request) -> Res<Rendered> {
        match self.parse_time.vars_in(self.project, node, request).first() {
            Some(name) => Err(unsupported(format!("the var `{name}` in a name or a config"))),
            None => native::render(&self.setup, &self.memory, node, request, Task::Model),
        }
    }

    fn by_dbt(&self, fallback: &Fallback, node: &Node, request: &Request) -> Result<Rendered> {
        self.refuse_writes_by_dbt(node, request)?;
        let stale = self.parse_time.vars_in(self.project, node, request);
        let mut rendered = fallback.render(node, request, !stale.is_empty())?;
        rendered.vars_read.extend(stale);
        Ok(rendered)
    }

    fn refuse_writes_by_dbt(&self, node: &Node, request: &Request) -> Result<()> {
        // A native render that ends without a write shows that the words only look like one.
        match ReachableCode::of(self.project, node).write() {
            Some(words) if self.natively(node, request).is_err() => {
                Err(writes::refusal(&node.name, &words)
                    .note("only dbt can render it, and would run that statement"))
            }
            _ => Ok(()),
        }
    }

    fn goes_to_dbt(&self, node: &Node) -> bool {
        if self.mode != Mode::Auto {
            return self.mode == Mode::Dbt;
        }
        let known = lock(&self.routes).get(&node.unique_id).copied();
        known.unwrap_or_else(|| {
            if verdict::differs(self.project, node) {
                self.send_to_dbt(node, DIFFERS);
            }
            *lock(&self.routes).entry(node.unique_id.clone()).or_default()
        })
    }

    fn send_to_dbt(&self, node: &Node, reason: &str) {
        lock(&self.routes).insert(node.unique_id.clone(), true);
        if self.is_news(&node.unique_id) {
            self.project.log.info(&format!("dbt renders {}: {reason}", node.name));
        }
    }

    /// True the first time. A command may make several renderers, and the user is told once.
    fn is_news(&self, subject: &str) -> bool {
        static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        lock(&TOLD).insert(format!("{} {subject}", self.project.fingerprint))
    }
}

const DIFFERS: &str = "its native SQL differs from dbt's";
