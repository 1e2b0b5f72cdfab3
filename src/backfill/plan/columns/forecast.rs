//! Follows the named columns down the graph, parents first, and says what becomes of each table.
//!
//! No shadow is there yet, so each model is asked about with a preview in the place of each parent
//! that changes: a query with the columns that the parent will have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Treatment;
use super::names::RefillColumns;
use super::refill::{RefillObstacle, RefillRequest};
use super::sql::RefillSql;
use crate::analysis::{Change, ChangedColumns, ColumnChange};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::Table;
use crate::backfill::model::{
    Form, HookEffects, LaterRuns, Model, Query, Renderers, Setting, StandIn, TimeHint,
};
use crate::backfill::plan::{GroupGraph, Member, Options, Role};
use crate::backfill::selected::Selected;
use crate::backfill::session::Session;
use crate::error::{Error, Result, nearest};
use crate::project::Manifest;
use crate::render::{Rendered, ephemeral_name};
use crate::sql::{Relation, scan};
use crate::warehouse::{Column, Engine, Fault, TableConfig, find};
use crate::window::{Span, Window, add_days};

/// Previews of views hold those of their parents, and could double at each step.
const LONGEST_PREVIEW: usize = 100_000;

pub struct Forecast {
    names: RefillColumns,
    /// `--key`, which here is what rows are joined by.
    key: Vec<String>,
    /// By the members' indexes in the graph.
    outcomes: BTreeMap<usize, MemberForecast>,
    /// Every column of the members so far, and each word of the named ephemeral models, in lower case.
    known: BTreeSet<String>,
}

struct MemberForecast {
    treatment: Treatment,
    /// What its children follow.
    change: Change,
    /// As they will be.
    columns: Vec<Column>,
    /// None if it will be as it is.
    preview: Option<String>,
    /// The bare names that it or an ancestor answers to.
    taken: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub struct ForecastContext<'s, 'a> {
    pub renderers: &'s Renderers<'a>,
    pub graph: &'s GroupGraph<'a>,
    pub options: &'s Options,
    /// None until the run has made those that the member reads.
    pub stand_ins: Option<&'s [StandIn]>,
    /// Its ledger is to commit the other tables, so it needs a run even if none of its columns changes.
    pub leads_others: bool,
}

/// One member, as far as it is known before its columns are followed.
struct MemberFacts<'l, 'a> {
    around: ForecastContext<'l, 'a>,
    member: &'l Member<'a>,
    /// It reads its parents' previews.
    model: Model<'a>,
    window: Option<Span>,
    hooks: HookEffects,
    /// The columns of its table or view. None if there is none.
    live: Option<Vec<Column>>,
    /// Those of its query.
    given: Vec<Column>,
}

impl Forecast {
    pub fn new(
        manifest: &Manifest,
        selected: &Selected,
        columns: &[String],
        key: Vec<String>,
    ) -> Result<Self> {
        let names = RefillColumns::parse(manifest, selected, columns)?;
        let words = names.ephemeral_models(manifest).flat_map(|node| scan::pieces(&node.raw_code));
        let known = words.map(|word| word.text).collect();
        Ok(Forecast { names, key, outcomes: BTreeMap::new(), known })
    }

    pub fn treatment(&self, at: usize) -> Treatment {
        self.outcomes.get(&at).map_or(Treatment::Undecided, |outcome| outcome.treatment.clone())
    }

    /// Decides for the member at `at`, unless that is done or must wait. `table` is None for a view.
    pub fn settle<'a>(
        &mut self,
        session: &mut Session<'a>,
        around: ForecastContext<'_, 'a>,
        (at, table): (usize, Option<&Table>),
    ) -> RunResult<()> {
        let member = &around.graph.members[at];
        let waits = member.reads.iter().any(|read| !self.outcomes.contains_key(read));
        if waits || self.outcomes.contains_key(&at) {
            return Ok(());
        }
        let Some(look) = self.look(session, around, (member, table))? else { return Ok(()) };
        let all = look.given.iter().chain(look.live.iter().flatten());
        self.known.extend(all.map(|column| column.name.to_lowercase()));
        // The same command may be run again after it has removed a column.
        let runs = table.iter().flat_map(|table| table.history.standing());
        self.known.extend(runs.flat_map(|run| run.changed_columns().unwrap_or_default()).cloned());
        let outcome = self.decide(session, &look, table)?;
        self.outcomes.insert(at, outcome);
        if self.outcomes.len() == around.graph.members.len() {
            self.require_known_names()?;
        }
        Ok(())
    }

    fn require_known_names(&self) -> Result<()> {
        let Some(name) = self.names.bare.iter().find(|name| !self.known.contains(*name)) else {
            return Ok(());
        };
        let hint = match nearest(name, self.known.iter().map(String::as_str)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "add it to the model's SQL first".into(),
        };
        Err(Error::failed(format!("no selected model or table has a column `{name}`")).hint(hint))
    }

    /// The members that `member` reads, each by the name that its SQL has for it.
    fn inputs<'f>(
        &'f self,
        graph: &GroupGraph,
        member: &Member,
        stand_ins: &[StandIn],
    ) -> Vec<(Relation, &'f MemberForecast)> {
        let input = |read: &usize| {
            let node = graph.members[*read].node;
            let stand_in = stand_ins.iter().find(|stand_in| stand_in.id == node.unique_id);
            let name = stand_in.map_or_else(|| node.relation(), |stand_in| stand_in.shadow.clone());
            Some((name, self.outcomes.get(read)?))
        };
        member.reads.iter().filter_map(input).collect()
    }

    /// None if its SQL cannot be known yet.
    fn look<'l, 'a>(
        &self,
        session: &mut Session<'a>,
        around: ForecastContext<'l, 'a>,
        (member, table): (&'l Member<'a>, Option<&Table>),
    ) -> RunResult<Option<MemberFacts<'l, 'a>>> {
        let (node, stand_ins) = (member.node, around.stand_ins.unwrap_or_default());
        let inputs = self.inputs(around.graph, member, stand_ins);
        let (mut model, window) = model_of(around, member, stand_ins)?;
        let today = model.pinned_today();
        if around.stand_ins.is_none() && looks_at_a_change(&model.whole(window, today)?, &inputs) {
            return Ok(None);
        }
        let hooks = HookEffects::of(&model, window)?;
        let previews =
            inputs.iter().filter_map(|(name, it)| Some((name.clone(), it.preview.clone()?)));
        model.previews = previews.collect();
        let rendered = model.whole(window, today)?;
        session.use_header(rendered.sql_header.as_deref())?;
        let own = session.name(&node.relation());
        let given =
            session.describe(&model.with_own_table(&rendered.sql, &own)).map_err(|error| {
                let during = format!("the SQL of {} does not run with the new columns", node.name);
                RunError::from(error).map(|error| error.during(during))
            })?;
        let live = match table {
            Some(table) => table.exists().then(|| session.columns(&table.live)).transpose()?,
            None => match session.describe(&format!("select * from {own}")) {
                Err(error) if error.fault == Fault::User => None,
                described => Some(described?),
            },
        };
        Ok(Some(MemberFacts { around, member, model, window, hooks, live, given }))
    }

    fn decide(
        &self,
        session: &mut Session,
        look: &MemberFacts,
        table: Option<&Table>,
    ) -> RunResult<MemberForecast> {
        let (node, engine) = (look.member.node, session.engine);
        let inputs = self.inputs(look.around.graph, look.member, &[]);
        let mut taken: BTreeSet<String> =
            inputs.iter().flat_map(|(_, input)| input.taken.clone()).collect();
        let bare = look.own_among(&self.names.bare, &taken);
        taken.extend(bare.iter().cloned());
        let named = self.names.of(node).into_iter().chain(bare.iter().cloned());
        let reached = match self.follow(session, look)? {
            _ if self.names.has_all_of(node) => Err("--columns names all of it".into()),
            _ if table.is_some() && look.live.is_none() => Err("it has no table yet".into()),
            Change::Columns(reached) => Ok(reached),
            Change::Rows => Err(why_rows_change(look, &inputs)),
        };
        let changed = reached.map(|reached| look.classify(reached.into_keys().chain(named)));
        let whole = |reason: String, preview: String| MemberForecast {
            treatment: Treatment::Whole(reason),
            change: Change::Rows,
            columns: look.given.clone(),
            preview: Some(preview),
            taken: taken.clone(),
        };
        let (Some(table), Some(live), Ok(changed)) = (table, &look.live, &changed) else {
            let outcome = whole(changed.clone().err().unwrap_or_default(), look.preview(engine)?);
            let change = changed.map_or(Change::Rows, |changed| look.for_children(changed));
            return Ok(MemberForecast { change, ..outcome });
        };
        let change = look.for_children(changed.clone());
        let mut changed = changed.clone();
        changed.retain(|name, _| find(live, name).or(find(&look.given, name)).is_some());
        if changed.is_empty() && !look.around.leads_others {
            let treatment = Treatment::Spared(why_spared(&inputs));
            return Ok(MemberForecast {
                treatment,
                change,
                columns: live.clone(),
                preview: None,
                taken,
            });
        }

        let (renderers, model) = (look.around.renderers, &look.model);
        let hint = TimeHint::of(node, None, &[]);
        let subject = RefillRequest {
            renderers,
            model,
            query: &Query::of(model, look.window, &hint, Some((session, renderers)))?,
            hooks: &look.hooks,
            table,
            live,
            changed: &changed,
            asked_key: if look.member.parents.is_empty() { &self.key } else { &[] },
            has_fallback: bare.is_empty() || !look.member.is_named,
        };
        let refill = match subject.refill(session)? {
            Ok(refill) => refill,
            Err(RefillObstacle { reason, .. }) if subject.has_fallback => {
                // Each `dbt run` builds a plain table anew beneath its children, so they are made for that.
                let is_plain_table = matches!(LaterRuns::of(model), LaterRuns::Rebuild)
                    && look.hooks.words.is_empty();
                let change = if is_plain_table { change } else { Change::Rows };
                return Ok(MemberForecast { change, ..whole(reason, look.preview(engine)?) });
            }
            Err(obstacle) => return Err(super::cannot_refill(model, obstacle).into()),
        };
        let sql = RefillSql::new(session, &refill, &table.live, (live, &look.given))?;
        let columns = sql.columns();
        // A contract may round what a formula gives.
        let preview = match refill.key.is_empty() && TableConfig::of(node).contract.is_none() {
            true => sql.own_rows(),
            false => look.opaque_preview(engine, &columns),
        };
        let treatment = Treatment::Columns(Arc::new(refill));
        Ok(MemberForecast { treatment, change, columns, preview: Some(preview), taken })
    }

    /// What the changes of its inputs do to the member.
    fn follow(&self, session: &mut Session, look: &MemberFacts) -> RunResult<Change> {
        let stand_ins = look.around.stand_ins.unwrap_or_default();
        let change = self.follow_with(session, look, stand_ins)?;
        // Jinja that lists a parent's columns names a removed one only in the SQL that it gave before.
        match stand_ins {
            [] => Ok(change),
            _ => Ok(change.and(self.follow_with(session, look, &[])?)),
        }
    }

    fn follow_with(
        &self,
        session: &mut Session,
        look: &MemberFacts,
        stand_ins: &[StandIn],
    ) -> RunResult<Change> {
        let ForecastContext { renderers, graph, .. } = look.around;
        let model = &look.model.reading(stand_ins);
        let rendered = model.whole(look.window, model.pinned_today())?;
        let inputs = self.inputs(graph, look.member, stand_ins).into_iter();
        let inputs: Vec<_> =
            inputs.map(|(name, it)| (name, it.change.clone(), &it.columns[..])).collect();
        let changed = || inputs.iter().filter(|(_, change, _)| !change.is_nothing());
        let mut change = Change::NOTHING;
        if changed().next().is_some() {
            let Some(queries) = &rendered.queries else { return Ok(Change::Rows) };
            let names = |sql: &str, input: &Relation| !scan::mentions(sql, input).is_empty();
            let mut unseen = look.hooks.texts.iter().chain(&rendered.sql_header);
            if unseen.any(|sql| changed().any(|(input, ..)| names(sql, input)))
                || changed().any(|(input, ..)| scan::may_hide(&rendered.sql, input))
            {
                return Ok(Change::Rows);
            }
            for sql in queries {
                let read: Vec<_> = changed().filter(|it| names(sql, &it.0)).cloned().collect();
                if !read.is_empty()
                    && !model.follow_changes(session, renderers, sql, &read)?.is_nothing()
                {
                    return Ok(Change::Rows);
                }
            }
            change = model.follow_changes(session, renderers, &rendered.sql, &inputs)?;
        }
        for ephemeral in self.names.ephemeral_models(&model.env.project.manifest) {
            let name = ephemeral_name(&ephemeral.alias);
            let Some(cte) = scan::code(&rendered.sql).find(|token| token.text == name) else {
                continue;
            };
            // With its CTE under another name, the query reads it as it would a table.
            let mut sql = rendered.sql.clone();
            sql.insert_str(cte.start, "unused");
            let added = self.names.of(ephemeral).into_iter().map(|it| (it, ColumnChange::Added));
            let own = match self.names.has_all_of(ephemeral) {
                true => Change::Rows,
                false => Change::Columns(added.collect()),
            };
            let input = (ephemeral.relation().sibling(name), own, &[][..]);
            change = change.and(model.follow_changes(session, renderers, &sql, &[input])?);
        }
        Ok(change)
    }
}

impl MemberFacts<'_, '_> {
    /// The bare names that mean its own columns. One that an ancestor has `taken` may be a mere namesake.
    fn own_among(&self, bare: &BTreeSet<String>, taken: &BTreeSet<String>) -> Vec<String> {
        let is_own = |name: &&String| {
            let is_given = find(&self.given, name).is_some();
            let is_stored = self.live.as_ref().map_or(is_given, |live| find(live, name).is_some());
            is_given != is_stored || (is_given && (self.member.is_named || !taken.contains(*name)))
        };
        bare.iter().filter(is_own).cloned().collect()
    }

    /// What becomes of each of `names`, going by the columns that are there.
    fn classify(&self, names: impl Iterator<Item = String>) -> ChangedColumns {
        let live = self.live.as_deref().unwrap_or_default();
        let change = |name: &String| match (find(live, name), find(&self.given, name)) {
            (_, None) => ColumnChange::Removed,
            (None, Some(_)) => ColumnChange::Added,
            (Some(_), Some(_)) => ColumnChange::Redefined,
        };
        names.map(|name| (name.clone(), change(&name))).collect()
    }

    /// To a child that counts columns, one that moves is as good as new.
    fn for_children(&self, mut changed: ChangedColumns) -> Change {
        let live = self.live.as_deref().unwrap_or_default();
        let position = |columns: &[Column], others: &[Column], name: &str| {
            let mut shared = columns.iter().filter(|it| find(others, &it.name).is_some());
            shared.position(|column| column.name.to_lowercase() == name)
        };
        for (name, change) in &mut changed {
            if position(live, &self.given, name) != position(&self.given, live, name) {
                *change = ColumnChange::Added;
            }
        }
        Change::Columns(changed)
    }

    /// For a view, or a table that is built whole.
    fn preview(&self, engine: &dyn Engine) -> Result<String> {
        let sql = self.model.whole(self.window, self.model.pinned_today())?.sql;
        let is_seen_through = self.member.role != Role::Table && sql.len() <= LONGEST_PREVIEW;
        Ok(if is_seen_through { sql } else { self.opaque_preview(engine, &self.given) })
    }

    /// Its live rows under `columns`, with NULL for those that it lacks. That is enough to count a
    /// child's keys by. The union keeps the analysis from taking those NULLs for the values.
    fn opaque_preview(&self, engine: &dyn Engine, columns: &[Column]) -> String {
        let value = |column: &Column| match engine.quote(&column.name) {
            name if self.live.as_ref().is_some_and(|live| live.contains(column)) => name,
            name => format!("cast(null as {}) as {name}", column.data_type),
        };
        let values = columns.iter().map(value).collect::<Vec<_>>().join(", ");
        let from = match self.live {
            Some(_) => engine.relation_sql(&self.member.node.relation()),
            None => "(select 1 as one) as no_table".into(),
        };
        format!("select {values} from {from} union all select {values} from {from} where false")
    }
}

/// The model, with a window that it can be rendered for if it takes one.
fn model_of<'a>(
    around: ForecastContext<'_, 'a>,
    member: &Member<'a>,
    stand_ins: &[StandIn],
) -> Result<(Model<'a>, Option<Span>)> {
    let (env, node, options) = (around.renderers.env, member.node, around.options);
    let until = env.clock.today(&env.project.zone(node)?);
    let days = Window { from: add_days(until, -1), until };
    let setting = Setting {
        clock: env.clock,
        zone: options.zone.clone(),
        own_vars: options.own_vars(),
        shadow: node.relation().sibling(format!("{}_refresh", node.alias)),
        stand_ins,
        days,
    };
    let model = match member.role {
        Role::Table => Model::verified(around.renderers, node, setting)?,
        Role::View | Role::ViewBetween => Model::plain(around.renderers, node, setting)?,
    };
    let window = (model.form != Form::Plain).then_some(days.into());
    Ok((model, window))
}

/// Whether the Jinja may give other SQL once its parents have their new columns.
fn looks_at_a_change(rendered: &Rendered, inputs: &[(Relation, &MemberForecast)]) -> bool {
    let is_asked_about = |input: &Relation| {
        let name = input.name.to_lowercase();
        rendered.by_dbt || rendered.answers.queries().any(|sql| sql.to_lowercase().contains(&name))
    };
    inputs.iter().any(|(name, input)| !input.change.is_nothing() && is_asked_about(name))
}

fn why_rows_change(look: &MemberFacts, inputs: &[(Relation, &MemberForecast)]) -> String {
    let parents = look.member.reads.iter().map(|read| look.around.graph.members[*read].node);
    match parents.zip(inputs).find(|(_, (_, input))| input.change == Change::Rows) {
        Some((parent, _)) => format!("the rows of {} may change", parent.label()),
        None => {
            format!("which rows it has may depend on {}", changed_in(inputs, "a changed column"))
        }
    }
}

fn why_spared(inputs: &[(Relation, &MemberForecast)]) -> String {
    match inputs.iter().all(|(_, input)| input.change.is_nothing()) {
        true => "nothing that it reads changes".into(),
        false => format!("it does not read {}", changed_in(inputs, "")),
    }
}

/// As in "`tax` or `total`".
fn changed_in(inputs: &[(Relation, &MemberForecast)], or_else: &str) -> String {
    let mut names = BTreeSet::new();
    for (_, input) in inputs {
        if let Change::Columns(columns) = &input.change {
            names.extend(columns.keys().map(|name| format!("`{name}`")));
        }
    }
    if names.is_empty() { or_else.into() } else { Vec::from_iter(names).join(" or ") }
}
