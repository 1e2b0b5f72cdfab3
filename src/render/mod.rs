//! A model's SQL, exactly as dbt would compile it.

mod context;
mod ephemeral;
mod fallback;
mod fault;
pub mod introspect;
mod jinja;
mod limits;
mod native;
mod parse_time;
mod python;
mod reach;
mod report;
pub mod style;
mod verdict;
mod writes;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use self::context::Setup;
use self::fallback::Fallback;
use self::fault::{Cause, Fault, Res, unsupported};
use self::introspect::{Introspect, Live, Memory, Recording};
use self::parse_time::ParseTime;
use self::reach::Reach;
use crate::error::{Error, Result};
use crate::project::{Node, Project, Vars};
use crate::sql::Relation;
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

/// The circumstances of one render. The default is a plain `dbt compile`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Request {
    /// Laid over the user's `--vars`.
    pub vars: Vars,
    /// What `this` prints as, and what look-ups of the model's own table find. `this.table` stays the live name.
    pub this: Option<Relation>,
    /// Whether the model's own table exists, which decides `is_incremental()`. None asks the warehouse.
    pub table_exists: Option<bool>,
    /// For a microbatch model: the batch, half-open.
    pub batch: Option<(jiff::Timestamp, jiff::Timestamp)>,
}

impl Request {
    /// Whether the SQL is for filling a table, rather than for reading.
    fn is_for_a_run(&self) -> bool {
        self.this.is_some() || self.table_exists == Some(true)
    }

    fn command(&self) -> &'static str {
        if self.is_for_a_run() { "run" } else { "compile" }
    }

    /// Whether `query` may read the table that is being filled. A name in a string counts too.
    fn is_about_own_table(&self, node: &Node, query: &str) -> bool {
        let name = self.this.as_ref().map_or(&node.alias, |shadow| &shadow.name);
        let (name, query) = (name.to_lowercase().replace('"', "\"\""), query.to_lowercase());
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let stands_alone = |(at, _)| {
            !query[..at].ends_with(in_word) && !query[at + name.len()..].starts_with(in_word)
        };
        self.is_for_a_run() && query.match_indices(&name).any(stands_alone)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Rendered {
    /// With ephemeral parents injected.
    pub sql: String,
    /// Every var that was asked for, set or not, by the model, its macros or its ephemeral parents.
    pub vars_read: BTreeSet<String>,
    /// The model's `sql_header`, rendered.
    pub sql_header: Option<String>,
    /// What the warehouse was asked, and said. [`Renderer::offline`] can replay it.
    pub answers: Recording,
    /// A `run_query` read the table that is being filled, so the SQL depends on the chunks before it.
    pub queried_own_table: bool,
    /// dbt compiled it.
    pub by_dbt: bool,
}

/// Why a model has no SQL.
#[derive(Debug, Clone)]
pub enum Unrendered {
    /// It asks something that an offline renderer has no answer to.
    NeedsWarehouse(Error),
    /// Only dbt can render it, and this renderer may not call dbt.
    NeedsDbt(Error),
    Failed(Error),
}

impl From<Unrendered> for Error {
    fn from(unrendered: Unrendered) -> Self {
        let (Unrendered::NeedsWarehouse(error)
        | Unrendered::NeedsDbt(error)
        | Unrendered::Failed(error)) = unrendered;
        error
    }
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
        }
    }

    pub fn render(&self, node: &Node, request: &Request) -> Result<Rendered> {
        Ok(self.try_render(node, request)?)
    }

    /// As `render`, for callers that treat a model that is out of reach apart from a broken one.
    pub fn try_render(&self, node: &Node, request: &Request) -> Result<Rendered, Unrendered> {
        let request = &self.pinned(request);
        if let Some(fallback) = self.fallback.as_ref().filter(|_| self.goes_to_dbt(node)) {
            return self.by_dbt(fallback, node, request).map_err(Unrendered::Failed);
        }
        let fault = match self.natively(node, request) {
            Ok(rendered) => return Ok(rendered),
            Err(fault) => fault,
        };
        let error = report::error(self.project, node, &fault);
        match (&fault.cause, &self.fallback) {
            (Cause::Unsupported, Some(fallback)) => {
                self.send_to_dbt(node, &report::reason(self.project, &fault));
                self.by_dbt(fallback, node, request).map_err(Unrendered::Failed)
            }
            // Should dbt find no fault, the fault was ours. Otherwise ours has the line.
            (Cause::Invalid, Some(fallback)) => {
                let rendered =
                    self.by_dbt(fallback, node, request).map_err(|_| Unrendered::Failed(error))?;
                self.send_to_dbt(node, &report::reason(self.project, &fault));
                Ok(rendered)
            }
            (Cause::Unsupported, None) => Err(Unrendered::NeedsDbt(error)),
            (Cause::Offline, _) => Err(Unrendered::NeedsWarehouse(error)),
            _ => Err(Unrendered::Failed(error)),
        }
    }

    /// Compares the native SQL for `request`'s vars with dbt's own; if they differ, later renders of
    /// `node` go to dbt. The verdict is cached on the project's fingerprint.
    pub fn verify(&self, node: &Node, request: &Request) -> Result<()> {
        let is_settled = self.goes_to_dbt(node) || verdict::read(self.project, node).is_some();
        let Some(fallback) = self.fallback.as_ref().filter(|_| !is_settled) else { return Ok(()) };
        let plain = self.pinned(&Request { vars: request.vars.clone(), ..Request::default() });
        // Chunks take the branch for a table that exists, so that is the one to compare.
        let standing = self.pinned(&Request {
            table_exists: request.table_exists.or(Some(true)),
            ..request.clone()
        });
        let request =
            if self.natively(node, &standing).is_ok() { standing } else { self.pinned(request) };
        if self.render(node, &request)?.by_dbt {
            return Ok(());
        }
        // A dbt that does not load our plugin takes the plain branch, which must not write either.
        if let Err(fault @ Fault { cause: Cause::Writes, .. }) = self.natively(node, &plain) {
            return Err(report::error(self.project, node, &fault));
        }
        self.project.log.info(&format!("Checking the SQL of {} against dbt's", node.name));
        let theirs = fallback.compile(node, &request, &[])?;
        let ours = self.natively(node, if theirs.saw_request { &request } else { &plain });
        let is_same = ours.is_ok_and(|ours| {
            (ours.sql, ours.sql_header) == (theirs.rendered.sql, theirs.rendered.sql_header)
        });
        if !is_same {
            self.send_to_dbt(node, DIFFERS);
        }
        verdict::write(self.project, node, is_same)
    }

    /// Whether each new request for `node` costs a call of dbt, and so closes DuckDB's sessions.
    pub fn calls_dbt_each_time(&self, node: &Node) -> bool {
        self.fallback
            .as_ref()
            .is_some_and(|fallback| self.goes_to_dbt(node) && !fallback.substitutes(node))
    }

    /// `request`, with `--today` as the var that our macros read.
    fn pinned(&self, request: &Request) -> Request {
        let mut request = request.clone();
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
            None => native::render(&self.setup, &self.memory, node, request),
        }
    }

    fn by_dbt(&self, fallback: &Fallback, node: &Node, request: &Request) -> Result<Rendered> {
        // A native render that ends without a write shows that the words only look like one.
        if let Some(words) = Reach::of(self.project, node).write()
            && self.natively(node, request).is_err()
        {
            return Err(writes::refusal(&node.name, &words)
                .note("only dbt can render it, and would run that statement"));
        }
        let stale = self.parse_time.vars_in(self.project, node, request);
        let mut rendered = fallback.render(node, request, !stale.is_empty())?;
        rendered.vars_read.extend(stale);
        Ok(rendered)
    }

    fn goes_to_dbt(&self, node: &Node) -> bool {
        if self.mode != Mode::Auto {
            return self.mode == Mode::Dbt;
        }
        let known = lock(&self.routes).get(&node.unique_id).copied();
        known.unwrap_or_else(|| {
            if verdict::read(self.project, node) == Some(false) {
                self.send_to_dbt(node, DIFFERS);
            }
            *lock(&self.routes).entry(node.unique_id.clone()).or_default()
        })
    }

    fn send_to_dbt(&self, node: &Node, reason: &str) {
        if lock(&self.routes).insert(node.unique_id.clone(), true) != Some(true) {
            self.project.log.info(&format!("dbt renders {}: {reason}", node.name));
        }
    }
}

const DIFFERS: &str = "its native SQL differs from dbt's";
