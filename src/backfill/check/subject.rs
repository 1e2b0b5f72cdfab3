//! A model as its check needs it, or the reason why it cannot be compared.

use jiff::civil::Date;

use super::checker::Checker;
use crate::backfill::error::RunResult;
use crate::backfill::model::{
    Deletions, Form, HeaderEffect, HookScope, Hooks, Model, Query, Renderers, Setting, TimeHint,
    require_table_model, row_key, time_type_in,
};
use crate::backfill::session::Session;
use crate::compare::Rules;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::Request;
use crate::sql::scan;
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::warehouse::{Column, find};
use crate::window::{Moment, Span, Window, add_days};

pub struct CheckedModel<'a> {
    pub model: Model<'a>,
    /// For a model that takes a window, over all of its history.
    pub query: Query,
    pub time: Option<TimeColumn>,
    /// The live table's name, as SQL.
    pub live: String,
    pub live_columns: Vec<Column>,
    pub rules: Rules,
    pub deletions: Deletions,
    pub today: Date,
    /// What was asked for.
    pub times: TimeRange,
    /// Only the table's first row shows where its history begins.
    pub start_is_guessed: bool,
}

/// A plain `table` has nothing that its next run does not build again.
pub fn keeps_history(renderers: &Renderers, node: &Node) -> bool {
    let reads_itself = || {
        let texts = renderers.at(renderers.env.clock).full_refresh_texts(node);
        texts.iter().any(|sql| !scan::mentions(sql, &node.relation()).is_empty())
    };
    node.materialized() != "table" || has_hook_pair(node) || (!node.is_python() && reads_itself())
}

pub fn has_hook_pair(node: &Node) -> bool {
    node.hooks().any(|(_, sql)| sql.contains("_hook_append_diff_in_sql"))
}

/// The renders that dbt must confirm.
pub fn to_verify<'a>(
    checker: &Checker<'_, 'a>,
    node: &'a Node,
) -> Result<Vec<(&'a Node, Request)>> {
    require_table_model(node)?;
    let setting = setting(checker, node)?;
    let days = setting.days;
    Ok(Model::new(&checker.renderers, node, setting)?.to_verify(days))
}

fn setting<'c>(checker: &Checker<'c, '_>, node: &Node) -> Result<Setting<'c>> {
    let (env, zone) = (checker.env, checker.options.zone.clone());
    let own_vars =
        checker.options.own_vars.as_ref().map(|names| names.each_ref().map(String::as_str));
    let until = (env.today)(&zone.clone().map_or_else(|| env.project.zone(node), Ok)?);
    let from = node.begin_moment()?.map_or(until, Moment::date).min(add_days(until, -1));
    // No such table is made: other rows take its place in the SQL.
    let shadow = env.dialect().stored_name(&format!("backstitch_{}", node.alias));
    let (shadow, days) = (node.relation().sibling(shadow), Window { from, until });
    Ok(Setting { clock: env.clock, zone, own_vars, shadow, stand_ins: &[], days })
}

impl<'a> CheckedModel<'a> {
    pub fn of(
        checker: &Checker<'_, 'a>,
        session: &mut Session<'a>,
        node: &'a Node,
    ) -> RunResult<Self> {
        if node.is_python() {
            return Err(Error::refused("it is a Python model").into());
        }
        let live_columns = session.columns(&node.relation())?;
        if live_columns.is_empty() {
            return Err(Error::refused("it has no table, or none that this role may read").into());
        }
        if let Some(reason) = session.engine.hidden_rows(session, &node.relation())? {
            return Err(Error::refused(reason).into());
        }
        let setting = setting(checker, node)?;
        let likely_days = setting.days;
        let model = Model::verified(&checker.renderers, node, setting)?;
        let window = (model.form != Form::Plain).then_some(likely_days.into());
        require_comparable(&model, window)?;

        let hint = TimeHint::of(node, checker.options.time_column.as_deref(), &[]);
        let query = Query::of(&model, window, &hint, Some((session, &checker.renderers)))?;
        let deletions = deletions(checker, session, &model, &query)?;
        let live = session.name(&node.relation());
        let time = query.time(session, &model, |session, column| {
            let own = find(&live_columns, &column.name);
            let own = own.filter(|own| own.data_type == column.data_type);
            let Some((own, kind)) = own.zip(TimeType::of(&column.data_type)) else {
                return Ok(None);
            };
            let time = TimeColumn { name: own.name.clone(), kind, zone: model.zone.clone() };
            time_type_in(session, &live, &time)
        })?;

        let mut rules = checker.tracer.rules(session, node, &checker.options.compare)?;
        rules.learn(&query.analysis);
        let manifest = &checker.env.project.manifest;
        rules.keys.splice(..0, row_key(manifest, node, &query.columns, &query.analysis));
        // Treasure Data adds a `time` to every table.
        if checker.env.project.target.is_treasure_data() && find(&query.columns, "time").is_none() {
            rules.ignore("time", "Treasure Data adds it");
        }
        let time = time.filter(|time| !rules.ignores(&time.name));
        let today = (checker.env.today)(&model.zone);
        let times = if time.is_some() { checker.options.times(today) } else { TimeRange::ALL };
        let start_is_guessed = false;
        let mut subject = CheckedModel {
            model,
            query,
            time,
            live,
            live_columns,
            rules,
            deletions,
            today,
            times,
            start_is_guessed,
        };
        if subject.model.form != Form::Plain {
            let from = subject.start_of_history(session)?;
            subject.render_history(checker, session, from, today)?;
        }
        Ok(subject)
    }

    /// The time column as the live table has it.
    pub fn live_time(&self) -> Option<TimeColumn> {
        let time = self.time.as_ref()?;
        let column = find(&self.live_columns, &time.name)?;
        let is_alike = TimeType::of(&column.data_type) == Some(time.kind.unrefined());
        is_alike.then(|| TimeColumn { name: column.name.clone(), ..time.clone() })
    }

    /// Makes `query` that of a windowed model's rows from `from` until the start of `until`.
    pub fn render_history(
        &mut self,
        checker: &Checker,
        session: &mut Session,
        from: Moment,
        until: Date,
    ) -> RunResult<()> {
        let stop = self.model.node.stop_moment()?;
        let until = stop.map_or(until.into(), |stop| stop.min(until.into()));
        let window = Some(Span { from, until: until.max(from) });
        if window != self.query.window {
            let column = self.query.analysis.time_column.clone();
            let hint = TimeHint { column, ..TimeHint::of(self.model.node, None, &[]) };
            self.query =
                Query::of(&self.model, window, &hint, Some((session, &checker.renderers)))?;
        }
        Ok(())
    }

    /// Whether its rows would be others if its history began earlier than its first row shows.
    pub fn depends_on_a_guess(&self) -> bool {
        let analysis = &self.query.analysis;
        let is_by_its_window =
            analysis.window_limits_time && analysis.time.is_ok() && analysis.drift.is_none();
        self.start_is_guessed && self.model.first_run_takes_window && !is_by_its_window
    }
}

fn require_comparable(model: &Model, window: Option<Span>) -> Result<()> {
    if model.form == Form::Plain && model.full_refresh_reads_itself() {
        return Err(Error::refused(
            "even a full refresh reads its table, so no query gives its rows",
        ));
    }
    if model.form == Form::Plain && has_hook_pair(model.node) {
        return Err(Error::refused("hooks keep its history, and no var moves its window"));
    }
    let header = model.whole(window, model.pinned_today())?.sql_header;
    if HeaderEffect::of(header.as_deref()) != HeaderEffect::Settings {
        return Err(Error::refused("its sql_header may write, and a check only reads"));
    }
    Ok(())
}

/// What the post-hooks do to its rows, or a refusal if that is more than deleting some.
fn deletions<'a>(
    checker: &Checker<'_, 'a>,
    session: &mut Session<'a>,
    model: &Model<'a>,
    query: &Query,
) -> RunResult<Deletions> {
    let scope = HookScope {
        renderers: &checker.renderers,
        choice: checker.options.hooks,
        selected: &[model.node],
        is_leader: false,
    };
    let hooks = Hooks::of(session, model, query, &scope, true)?;
    Deletions::of(session.engine, &hooks.to_run, &model.shadow).ok_or_else(|| {
        Error::refused("a post-hook changes its rows, and a check only reads")
            .hint("`backstitch backfill --no-swap` runs it on a shadow, for `backstitch diff`")
            .into()
    })
}
