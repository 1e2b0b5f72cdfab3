//! The warehouse as one run finds it: its clock, the rows that have arrived, and its own table.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::SimulateOptions;
use super::arrival::Arrived;
use super::clock;
use super::input_list::SimulatedInputs;
use crate::backfill::conditions::names;
use crate::backfill::env::Env;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::model::Renderers;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::introspect::{Answer, Introspect, Question, reported_columns};
use crate::render::{Rendered, Renderer, Request, Unrendered};
use crate::sql::{Relation, subquery};
use crate::sync::lock;
use crate::warehouse::{Column, Connection, Fault, SqlError, TableConfig};
use crate::window::{Clock, Zone};

/// The sandbox lists this name, and so takes `NAME__dbt_*` for its own too.
pub const WORK_TABLES: &str = "backstitch_simulation";

pub struct Past<'p, 'a> {
    pub session: &'p mut Session<'a>,
    pub renderers: &'p Renderers<'a>,
    pub options: &'p SimulateOptions<'p>,
    pub node: &'a Node,
    pub zone: Zone,
    pub inputs: SimulatedInputs<'a>,
    /// What `this` is.
    pub table: Relation,
    pub clock: Clock,
    /// With none, all rows have.
    pub arrived: Option<Arrived>,
    /// The tables of the sandbox that may exist.
    made: BTreeSet<Relation>,
}

impl<'p, 'a> Past<'p, 'a> {
    pub fn new(
        session: &'p mut Session<'a>,
        renderers: &'p Renderers<'a>,
        options: &'p SimulateOptions<'p>,
        (node, table): (&'a Node, Relation),
    ) -> Self {
        let (clock, zone, inputs) = (session.env.clock, Zone::utc(), SimulatedInputs::default());
        let (arrived, made) = (None, BTreeSet::new());
        Past { session, renderers, options, node, zone, inputs, table, clock, arrived, made }
    }

    pub fn env(&self) -> &'a Env<'a> {
        self.session.env
    }

    /// `sql` as it would have run then.
    pub fn rewritten(&mut self, sql: &str) -> RunResult<String> {
        let sql = self.with_inputs(sql)?;
        self.on_the_clock(&sql)
    }

    pub fn on_the_clock(&mut self, sql: &str) -> RunResult<String> {
        clock::pinned(self.session, sql, self.clock, &self.zone)
    }

    /// Calls `work` with a native renderer whose queries see this moment too.
    pub fn with_renderer<T>(&mut self, work: impl FnOnce(&Renderer) -> T) -> T {
        let on_the_clock = self.renderers.at(self.clock);
        work(&on_the_clock.asking(PastAnswers(Mutex::new(self))))
    }

    pub fn with_stand_ins(&self, request: &Request) -> Request {
        Request { parents: self.inputs.stand_ins.clone(), ..request.clone() }
    }

    pub fn render(&mut self, node: &Node, request: &Request) -> RunResult<Rendered> {
        let (by_dbt, request) = (self.renderers.at(self.clock), &self.with_stand_ins(request));
        if !by_dbt.calls_dbt_each_time(node) {
            match self.with_renderer(|renderer| renderer.try_render(node, request)) {
                Err(Unrendered::NeedsDbt(_)) => {}
                native => return Ok(native.map_err(Error::from)?),
            }
        }
        let rendered = by_dbt.render(node, request)?;
        let refusal =
            || Error::refused("only dbt can render it, and its Jinja would see today's inputs");
        for query in rendered.queries.as_ref().ok_or_else(refusal)? {
            if self.rewritten(query)? != self.session.engine.respelled(query.clone()) {
                return Err(refusal().into());
            }
        }
        Ok(rendered)
    }

    /// What `source`, which is Jinja, prints in the model's context. `purpose` ends a sentence.
    pub fn evaluate(
        &mut self,
        request: &Request,
        source: &str,
        purpose: &str,
    ) -> RunResult<String> {
        let (node, request) = (self.node, &self.with_stand_ins(request));
        self.with_renderer(|renderer| renderer.evaluate(node, request, source)).map_err(|failure| {
            match failure {
                Unrendered::Failed(error) => error.into(),
                other => Error::refused(format!(
                    "only dbt can render {purpose}: {}",
                    Error::from(other).message
                ))
                .into(),
            }
        })
    }

    pub fn work_table(&self, purpose: &str) -> Relation {
        self.table
            .sibling(self.session.engine.stored_name(&format!("{WORK_TABLES}__dbt_{purpose}")))
    }

    /// Makes `table` anew from `query`, and returns how many rows it has.
    pub fn create(&mut self, table: &Relation, query: &str) -> RunResult<u64> {
        self.clear_the_way(table)?;
        let rows =
            self.session.engine.create_scratch(self.session, table, query).map_err(blamed)?;
        rows.map_or_else(|| self.session.count(table, "true"), Ok)
    }

    /// As `create`, with the types and the constraints of `config`.
    pub fn create_as_configured(
        &mut self,
        table: &Relation,
        query: &str,
        config: &TableConfig,
    ) -> RunResult<u64> {
        self.clear_the_way(table)?;
        self.session.engine.create_empty(self.session, table, query, config).map_err(blamed)?;
        let columns = self.session.columns(table)?;
        self.insert(table, &subquery(query), &columns)?;
        self.session.count(table, "true")
    }

    /// `rows` is fit to follow `from`.
    pub fn insert(&mut self, table: &Relation, rows: &str, columns: &[Column]) -> RunResult<()> {
        let names = names(self.session.engine, columns);
        let table = self.session.name(table);
        self.execute(&format!(
            "insert into {table} ({names}) select {names} from {rows} as new_rows"
        ))
    }

    pub fn execute(&mut self, statement: &str) -> RunResult<()> {
        self.session.execute(statement).map(drop).map_err(blamed)
    }

    fn clear_the_way(&mut self, table: &Relation) -> RunResult<()> {
        if !self.made.insert(table.clone()) {
            self.session.drop_table(table)?;
        }
        Ok(())
    }

    pub fn drop_tables(&mut self) -> RunResult<()> {
        let made = std::mem::take(&mut self.made);
        Ok(made.iter().try_for_each(|table| self.session.drop_table(table))?)
    }
}

/// What the engine or the role cannot do in the sandbox is no fault of the model's.
fn blamed(error: SqlError) -> RunError {
    match error.is_unsupported() || error.is_denied() {
        true => Error::refused(error.message).into(),
        false => error.into(),
    }
}

/// Answers the questions of a model's Jinja.
struct PastAnswers<'r, 'p, 'a>(Mutex<&'r mut Past<'p, 'a>>);

impl Introspect for PastAnswers<'_, '_, '_> {
    fn answer(&self, question: &Question) -> Result<Option<Answer>> {
        let past = &mut **lock(&self.0);
        let engine = past.session.engine;
        let rows = match question {
            Question::Relation(relation) => {
                engine.list_relations(past.session, relation, Some(&relation.name))
            }
            Question::Query(sql) => {
                let sql = past.rewritten(sql)?;
                engine.query_read_only(past.session, &sql)
            }
            Question::Columns(relation) => reported_columns(engine, past.session, relation),
        };
        match rows {
            Err(error) if error.fault == Fault::User => Ok(Some(Err(error.message))),
            rows => Ok(Some(Ok(rows?))),
        }
    }
}
