//! The tables that a query really reads, and the query with its views written out.
//!
//! [`graph`] follows names through a [`catalog`], [`gaps`] says what it cannot follow, and
//! [`splice`] puts each view's SQL in its place wherever that gives the same rows.

mod catalog;
mod gaps;
mod graph;
mod splice;

use std::collections::BTreeSet;

use self::catalog::{InputCatalog, ProjectCatalog, WarehouseCatalog};
use self::graph::InputGraph;
use super::renderers::Renderers;
use super::source::Model;
use crate::analysis::TableName;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::session::{QueryCache, Session};
use crate::error::Result;
use crate::project::Node;
use crate::render::Mode;
use crate::sql::Relation;
use crate::sql::scan::{self, NamePart};
use crate::warehouse::{Column, Dialect};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    /// By the names that the catalog holds.
    pub relation: Relation,
    /// All of them. Empty if it cannot be described.
    pub columns: Vec<Column>,
    /// A view that could not be spliced, so the SQL reads it as it would a table.
    pub is_view: bool,
    /// The SQL names it. False for a table that lies only beneath such a view.
    pub is_named: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Inputs {
    /// Each once. With a `gap`, those whose names could be found.
    pub tables: Vec<Input>,
    /// Every view on the way, spliced or not, with its definition.
    pub views: Vec<(Relation, String)>,
    pub gap: Option<Gap>,
}

/// What a query may read besides its known inputs. Each holds the reason, as a clause for a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gap {
    /// Further tables of this database: through a user's function, a temporary table, or SQL that does not parse.
    Tables(String),
    /// Anything: files, table functions, a query in a string, or a view that cannot be seen into.
    Anything(String),
}

#[derive(Debug, Clone)]
pub struct Expanded {
    /// It names its tables in full.
    pub sql: String,
    pub inputs: Inputs,
}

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

impl Inputs {
    /// Of a query whose names have not been looked up.
    pub fn unknown() -> Self {
        let gap = Gap::Anything("its inputs have not been looked up".into());
        Inputs { tables: Vec::new(), views: Vec::new(), gap: Some(gap) }
    }

    /// `sql` with `with(relation)`, a name or a query in parentheses, in the place of each of these
    /// tables for which it gives one. The query goes on knowing the table by the same alias.
    pub fn replace(
        &self,
        dialect: &dyn Dialect,
        sql: &str,
        with: &dyn Fn(&Relation) -> Option<String>,
    ) -> String {
        let sql = dialect.respelled(sql.to_owned());
        let reads = scan::reads(&sql).tables;
        let replacements: Vec<_> = (reads.iter())
            .filter_map(|read| Some((read, with(&self.called(&read.name)?.relation)?)))
            .collect();
        scan::replace_reads(&sql, &replacements)
    }

    pub fn find(&self, name: &TableName) -> Option<&Input> {
        self.called(&parts_of(name))
    }

    /// Letter case counts only between tables that differ in nothing else.
    fn called(&self, name: &[NamePart]) -> Option<&Input> {
        let is_spelled = |input: &Input, same: &dyn Fn(&NamePart, &str) -> bool| {
            let parts: Vec<&str> = input.relation.parts().collect();
            name.iter().rev().zip(parts.iter().rev()).all(|(part, own)| same(part, own))
        };
        let loosely = |part: &NamePart, own: &str| part.text.to_lowercase() == own.to_lowercase();
        let exactly = |part: &NamePart, own: &str| match part.is_quoted {
            true => part.text == own,
            false => own == own.to_lowercase() || own == own.to_uppercase(),
        };
        let candidates = self.tables.iter().filter(|input| is_spelled(input, &loosely));
        candidates.min_by_key(|input| (!input.is_named, !is_spelled(input, &exactly)))
    }
}

impl Gap {
    pub fn reason(&self) -> &str {
        let (Gap::Tables(reason) | Gap::Anything(reason)) = self;
        reason
    }
}

/// The parts of a name that the analysis has found, each with whether it is quoted.
fn parts_of(name: &TableName) -> Vec<NamePart> {
    let read = scan::reads(&format!("from {}", name.sql)).tables.pop();
    read.map_or_else(|| scan::name_parts(&name.sql), |read| read.name)
}
