//! The tables that a query really reads, and the query with its views written out.
//!
//! [`graph`] follows names through a [`catalog`], [`gaps`] says what it cannot follow, and
//! [`splice`] puts each view's SQL in its place wherever that gives the same rows.

mod catalog;
mod gaps;
mod graph;
mod input;
mod splice;

use std::collections::BTreeSet;

use self::catalog::{InputCatalog, ProjectCatalog, WarehouseCatalog};
use self::graph::InputGraph;
pub use self::input::{Expanded, Gap, Input, Inputs};
use super::renderers::Renderers;
use super::source::Model;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::session::{QueryCache, Session};
use crate::error::Result;
use crate::project::Node;
use crate::render::Mode;
use crate::sql::Relation;

/// Splices views into `sql`, to any depth. Sends no write.
pub fn expand(
    session: &mut Session,
    renderers: &Renderers,
    beside: &Relation,
    sql: &str,
) -> RunResult<Expanded> {
    let project = renderers.env.project;
    let mut catalog = WarehouseCatalog::new(session, beside, None);
    splice::expand(&InputGraph::of(&mut catalog, project, sql, None)?, &mut catalog)
}

/// For tests: each query as a run would analyze it, or None if one of its views stays as it is.
#[doc(hidden)]
pub fn with_views_written_out(
    env: &Env,
    beside: &Relation,
    queries: &[&str],
) -> Result<Vec<Option<String>>> {
    let (mut session, renderers) = (Session::open(env)?, Renderers::new(env, Mode::Native));
    session.answers = Some(QueryCache::default());
    let written_out = |sql: &&str| {
        let Expanded { sql, inputs } =
            expand(&mut session, &renderers, beside, sql).map_err(|failure| failure.error)?;
        Ok(inputs.tables.iter().all(|input| !input.is_view).then_some(sql))
    };
    queries.iter().map(written_out).collect()
}

/// As `expand`, for a model's own SQL. Its shadow, which may not exist yet, is no input.
pub fn expand_model(session: &mut Session, model: &Model, sql: &str) -> RunResult<Expanded> {
    let mut catalog = WarehouseCatalog::new(session, &model.node.relation(), Some(model));
    expand_in(&mut catalog, model, sql)
}

/// As `expand_model`, with the views as the project defines them. No warehouse is asked.
pub(super) fn expand_from_project(model: &Model, sql: &str) -> RunResult<Expanded> {
    expand_in(&mut ProjectCatalog { model }, model, sql)
}

fn expand_in(catalog: &mut dyn InputCatalog, model: &Model, sql: &str) -> RunResult<Expanded> {
    splice::expand(&InputGraph::of(catalog, model.env.project, sql, Some(model))?, catalog)
}

/// Asks what expanding `model` is likely to ask of the catalog, going by the project's graph.
pub fn rehearse_names(session: &mut Session, model: &Node) {
    let (engine, manifest) = (session.engine, &session.env.project.manifest);
    let (mut pending, mut seen) = (Vec::from_iter(&model.depends_on.nodes), BTreeSet::new());
    // Jinja asks whether the model's own table exists.
    let _ = engine.kind(session, &model.relation());
    while let Some(id) = pending.pop() {
        let Some(node) = manifest.get(id).filter(|_| seen.insert(id)) else { continue };
        let (relation, materialized) = (node.relation(), node.materialized());
        if materialized != "ephemeral" {
            let _ = engine.kind(session, &relation);
        }
        if materialized == "view" {
            let _ = engine.view_sql(session, &relation);
        }
        if ["view", "ephemeral"].contains(&materialized) {
            pending.extend(&node.depends_on.nodes);
        }
    }
}

/// The `views` of `expand_model`, for fewer statements.
pub(super) fn views_of(
    session: &mut Session,
    model: &Model,
    sql: &str,
) -> RunResult<Vec<(Relation, String)>> {
    let mut catalog = WarehouseCatalog::new(session, &model.node.relation(), Some(model));
    Ok(InputGraph::of(&mut catalog, model.env.project, sql, Some(model))?.views)
}
