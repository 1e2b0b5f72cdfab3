//! Follows the clock and chance through a project, from the models that use them to those that copy the result.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use jiff::SignedDuration;

use super::rules::{CompareSettings, Rules};
use crate::analysis::{
    self, Analysis, ClockUse, Origin, Question, TableName, TypedName, is_random,
};
use crate::project::{Node, Project};
use crate::render::channel::Chunk;
use crate::render::style::Style;
use crate::render::{Mode, Renderer, Request};
use crate::sql::scan;
use crate::warehouse::{Column, Connection, Dialect, Fault, SqlResult, Warehouse};
use crate::window::Clock;

/// Long enough ago for every part of a date and a time to differ.
pub const EARLIER: SignedDuration =
    SignedDuration::new(((403 * 24 + 5) * 60 + 7) * 60 + 11, 13_013_013);

pub struct Tracer<'a> {
    project: &'a Project,
    dialect: &'static dyn Dialect,
    /// At two moments, which shows what a query takes from `run_started_at` or `invocation_id`.
    renderers: [Renderer<'a>; 2],
    /// The ids of the models that the two sides read different builds of.
    rebuilt: BTreeSet<&'a str>,
    /// By id, the columns of a model that two builds of it do not agree on.
    unsteady: RefCell<HashMap<&'a str, Vec<String>>>,
}

/// A model's query with what it says of the clock.
struct Traced {
    sql: String,
    clock: ClockUse,
    /// Its inputs that have unsteady columns, and those columns.
    unsteady_inputs: Vec<(TableName, Vec<String>)>,
}

impl<'a> Tracer<'a> {
    pub fn new(
        project: &'a Project,
        warehouse: &'a Warehouse<'a>,
        clock: Clock,
        rebuilt: impl IntoIterator<Item = &'a Node>,
    ) -> Self {
        let started = clock.now().checked_sub(EARLIER).unwrap_or(clock.started);
        let clocks = [clock, Clock { started, pinned: None }];
        Tracer {
            project,
            dialect: warehouse.dialect(),
            renderers: clocks.map(|clock| Renderer::new(project, warehouse, clock, Mode::Native)),
            rebuilt: rebuilt.into_iter().map(|node| node.unique_id.as_str()).collect(),
            unsteady: RefCell::default(),
        }
    }

    /// A model that does not render natively, or does not parse, has only the rules of its config.
    pub fn rules(
        &self,
        connection: &mut dyn Connection,
        node: &'a Node,
        settings: &CompareSettings,
    ) -> SqlResult<Rules> {
        let Some(traced) = self.trace(connection, node)? else {
            return Ok(Rules::of(node, &Analysis::of_nothing(), settings));
        };
        let (analysis, unsteady) = self.analyze(connection, &traced)?;
        let mut rules = Rules::of(node, &analysis, settings);
        rules.ignore_unsteady(&unsteady);
        Ok(rules)
    }

    fn unsteady_columns(
        &self,
        connection: &mut dyn Connection,
        node: &'a Node,
    ) -> SqlResult<Vec<String>> {
        if let Some(known) = self.unsteady.borrow().get(node.unique_id.as_str()) {
            return Ok(known.clone());
        }
        let columns = match self.trace(connection, node)?.filter(Traced::may_vary) {
            Some(traced) => self.analyze(connection, &traced)?.1,
            None => Vec::new(),
        };
        self.unsteady.borrow_mut().insert(&node.unique_id, columns.clone());
        Ok(columns)
    }

    fn trace(&self, connection: &mut dyn Connection, node: &'a Node) -> SqlResult<Option<Traced>> {
        let Some((sql, other)) = self.render(node) else { return Ok(None) };
        let adapter = &self.project.target.adapter;
        let (inputs, mut unsteady_inputs) = (analysis::inputs(&sql, adapter), Vec::new());
        for parent in self.changing_parents(node) {
            let columns = self.unsteady_columns(connection, parent)?;
            let names = inputs
                .iter()
                .filter(|input| !columns.is_empty() && input.may_be(&parent.relation()));
            unsteady_inputs.extend(names.map(|input| (input.clone(), columns.clone())));
        }
        let clock = ClockUse::of(&sql, other.as_deref(), adapter);
        Ok(Some(Traced { sql, clock, unsteady_inputs }))
    }

    /// Its full-refresh query at each of the two moments, for one and the same window.
    fn render(&self, node: &Node) -> Option<(String, Option<String>)> {
        if node.resource_type != "model" || node.is_python() {
            return None;
        }
        let [renderer, earlier] = &self.renderers;
        let zone = self.project.zone(node).ok()?;
        let chunk = Chunk::sample(renderer.clock.today(&zone), zone, None);
        let style = Style::detect(renderer, node, &chunk, None).ok().flatten();
        let window = style.map(|style| style.request(node, &chunk)).unwrap_or_default();
        let request =
            Request { this: None, table_exists: Some(false), full_refresh: true, ..window };
        let sql = |renderer: &Renderer| {
            let sql = self.dialect.respelled(renderer.render(node, &request).ok()?.sql);
            Some(scan::without_final_semicolon(&sql).to_owned())
        };
        Some((sql(renderer)?, sql(earlier)))
    }

    /// Those that are built anew between two builds of `node`. A table that keeps its history keeps
    /// its stamps too, so a copy of them can be compared.
    fn changing_parents(&self, node: &'a Node) -> Vec<&'a Node> {
        let (nodes, mut parents) = (&self.project.manifest.nodes, Vec::<&Node>::new());
        let (mut waiting, mut seen) = (vec![node], BTreeSet::new());
        while let Some(node) = waiting.pop() {
            let ids = node.depends_on.nodes.iter().filter(|id| seen.insert(*id));
            for parent in ids.filter_map(|id| nodes.get(id)) {
                match parent.materialized() {
                    "ephemeral" => waiting.push(parent),
                    "view" | "materialized_view" | "table" => parents.push(parent),
                    _ if self.rebuilt.contains(parent.unique_id.as_str()) => parents.push(parent),
                    _ => {}
                }
            }
        }
        parents
    }

    /// The analysis, and all the unsteady columns.
    fn analyze(
        &self,
        connection: &mut dyn Connection,
        traced: &Traced,
    ) -> SqlResult<(Analysis, Vec<String>)> {
        let adapter = &self.project.target.adapter;
        let (output, mut tables) = (self.describe(connection, &traced.sql)?, HashMap::new());
        for input in analysis::inputs(&traced.sql, adapter) {
            let columns = self.describe(connection, &format!("select * from {}", input.sql))?;
            tables.extend(columns.map(|columns| (input, columns)));
        }
        let analysis = analysis::analyze(&Question {
            sql: &traced.sql,
            adapter,
            output: output.as_deref(),
            tables: output.as_ref().map(|_| &tables),
            ..Question::default()
        });
        let clock = match &output {
            Some(output) => traced.clock.with_columns(output, &tables),
            None => traced.clock.clone(),
        };
        let inherited =
            analysis.lineage.columns.iter().filter(|(_, origin)| traced.passes_on(origin));
        let own = analysis.unsteady_columns.iter().chain(clock.columns());
        let unsteady = own.chain(inherited.map(|(name, _)| name)).cloned().collect();
        Ok((analysis, unsteady))
    }

    /// None if it does not run, as when it needs a column that a live parent lacks.
    fn describe(
        &self,
        connection: &mut dyn Connection,
        query: &str,
    ) -> SqlResult<Option<Vec<TypedName>>> {
        let typed = |Column { name, data_type }| TypedName { name, data_type };
        match self.dialect.describe(connection, query) {
            Ok(columns) => Ok(Some(columns.into_iter().map(typed).collect())),
            Err(error) if error.fault == Fault::User => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Traced {
    /// False if no column can be unsteady, which spares asking for the columns of its inputs.
    fn may_vary(&self) -> bool {
        !self.clock.is_empty()
            || !self.unsteady_inputs.is_empty()
            || scan::code(&self.sql).any(|token| is_random(&token.text.to_lowercase()))
    }

    fn passes_on(&self, origin: &Origin) -> bool {
        let Origin::Columns(sources) = origin else { return false };
        sources.iter().any(|source| {
            let mut inputs =
                self.unsteady_inputs.iter().filter(|(table, _)| *table == source.table);
            inputs.any(|(_, names)| {
                names.iter().any(|name| name.eq_ignore_ascii_case(&source.column))
            })
        })
    }
}
