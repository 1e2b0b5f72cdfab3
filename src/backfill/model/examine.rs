//! Renders a model's query, and asks the analysis and the warehouse about it.

use super::cost;
use super::inputs::{self, Expanded};
use super::query::{Query, TimeHint};
use super::renderers::Renderers;
use super::source::Model;
use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::window::Span;

impl Query {
    /// Renders and analyzes the query. With no session the analysis goes by the SQL alone.
    pub fn of(
        model: &Model,
        window: Option<Span>,
        hint: &TimeHint,
        warehouse: Option<(&mut Session, &Renderers)>,
    ) -> RunResult<Self> {
        let Some((session, renderers)) = warehouse else {
            let mut query = Query::rendered(model, window, model.pinned_today())?;
            query.analyze(model, hint, None, &mut |sql| Ok(sql.into()))?;
            return Ok(query);
        };
        let mut query = Query::rendered(model, window, model.today(session)?)?;
        session.use_header(query.header.as_deref())?;
        session.expect(|session| drop(query.clone().rehearse(session, model)));
        query.describe_output(session, model)?;
        Expanded { sql: query.sql, inputs: query.reads } =
            inputs::expand_model(session, model, &query.written)?;
        query.describe_inputs(session, model)?;
        let aggregates = renderers.aggregates(session, &query.sql)?;
        let mut expand = |sql: &str| Ok(inputs::expand_model(session, model, sql)?.sql);
        query.analyze(model, hint, aggregates, &mut expand)?;
        query.rereads_much = cost::rereads_much(session, &query)?;
        query.prefers_key = cost::prefers_key(session, &query)?;
        Ok(query)
    }
}
