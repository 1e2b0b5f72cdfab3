//! Where the new values of one table's changed columns come from: its own rows, or its model's query by a key.

use std::collections::{BTreeMap, BTreeSet};

use super::obstacles;
use super::sql::{KeyCount, RefillSql, stored_value};
use super::values::{History, Refill, ends};
use crate::analysis::{Analysis, ChangedColumns, Formula, OwnColumns};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Table;
use crate::backfill::live::LiveTable;
use crate::backfill::model::{
    Form, HookEffects, LaterRuns, MethodConstraints, Model, Query, Renderers, Strategy, TimeHint,
    changes_before_later_runs, choose, row_keys,
};
use crate::backfill::session::Session;
use crate::error::Result;
use crate::sql::subquery;
use crate::warehouse::{Column, Fault, find};
use crate::window::Moment;

/// Each costs a scan of the table.
const MOST_KEYS_TRIED: usize = 4;

/// One table, and what is asked of it.
pub struct RefillRequest<'s, 'a> {
    pub renderers: &'s Renderers<'a>,
    pub model: &'s Model<'a>,
    pub query: &'s Query,
    pub hooks: &'s HookEffects,
    pub table: &'s Table,
    pub live: &'s [Column],
    pub changed: &'s ChangedColumns,
    /// `--key`.
    pub asked_key: &'s [String],
    /// There is another way if no key is unique, so that must be known now.
    pub has_fallback: bool,
}

/// Why a table's columns cannot be filled alone.
pub struct RefillObstacle {
    /// A clause.
    pub reason: String,
    /// Another `--key` may get past it.
    pub is_about_the_key: bool,
}

impl RefillObstacle {
    pub fn of_the_key(reason: String) -> Self {
        RefillObstacle { reason, is_about_the_key: true }
    }

    pub fn other(reason: String) -> Self {
        RefillObstacle { reason, is_about_the_key: false }
    }
}

/// The inner error is why it cannot be done.
type Possible<T, Why = String> = RunResult<Result<T, Why>>;

impl RefillRequest<'_, '_> {
    pub fn refill(&self, session: &mut Session) -> Possible<Refill, RefillObstacle> {
        let RefillRequest { renderers, model, query, hooks, live, changed, .. } = *self;
        if !changed.is_empty()
            && let Some(obstacle) =
                obstacles::find_one(session, (model, query), hooks, live, changed)?
        {
            return Ok(Err(RefillObstacle::other(obstacle)));
        }
        let names = query.columns.iter().map(|column| column.name.clone());
        let wanted: Vec<String> = names.filter(|name| self.is_changed(name)).collect();
        let stored = query.columns.iter().filter_map(|column| {
            Some((column.name.clone(), stored_value(session.engine, self.as_stored(column)?)))
        });
        let stored: Vec<_> = stored.collect();
        let own = query.own_columns(session, (renderers, model), &wanted, &stored)?;
        let mut refill = Refill {
            changed: changed.clone(),
            formulas: self.with_the_right_types(session, own.as_ref())?,
            key: Vec::new(),
            history: None,
        };
        let Some(joined) = refill.joined().next() else { return Ok(Ok(refill)) };
        let joined = format!("`{joined}` does not follow from the columns that its table has");
        let found = match self.history(session)? {
            Ok(history) => self
                .key(session, own.as_ref(), history.as_ref())?
                .map(|key| (key, history))
                .map_err(RefillObstacle::of_the_key),
            Err(reason) => Err(RefillObstacle::other(reason)),
        };
        Ok(match found {
            Ok(found) => {
                (refill.key, refill.history) = found;
                Ok(refill)
            }
            Err(found) => {
                Err(RefillObstacle { reason: format!("{joined}, and {}", found.reason), ..found })
            }
        })
    }

    fn is_changed(&self, name: &str) -> bool {
        self.changed.contains_key(&name.to_lowercase())
    }

    /// The live column, if it holds just what the query gives for `column`.
    fn as_stored(&self, column: &Column) -> Option<&Column> {
        let is_by_hook =
            self.hooks.is_unknown || self.hooks.updated.contains(&column.name.to_lowercase());
        find(self.live, &column.name)
            .filter(|stored| is_same_type(stored, column))
            .filter(|_| !is_by_hook && !self.is_changed(&column.name))
    }

    /// The formulas that the engine takes, and gives the model's own types.
    fn with_the_right_types(
        &self,
        session: &mut Session,
        own: Option<&OwnColumns>,
    ) -> RunResult<BTreeMap<String, Formula>> {
        let mut formulas = BTreeMap::new();
        for (name, formula) in own.iter().flat_map(|own| &own.formulas) {
            let query = super::sql::over_live(session.engine, &self.table.live, &formula.sql);
            let found = match session.describe(&query) {
                Err(error) if error.fault == Fault::User => continue,
                described => described?,
            };
            let both = found.first().zip(find(&self.query.columns, name));
            if both.is_some_and(|(found, wanted)| is_same_type(found, wanted)) {
                formulas.insert(name.to_lowercase(), formula.clone());
            }
        }
        Ok(formulas)
    }

    fn key(
        &self,
        session: &mut Session,
        own: Option<&OwnColumns>,
        history: Option<&History>,
    ) -> Possible<Vec<String>> {
        let mut keys = match self.asked_key {
            [] => self.candidates(own),
            asked => vec![asked.iter().map(|name| name.to_lowercase()).collect()],
        };
        let is_shared = |name: &String| {
            find(self.live, name).is_some() && find(&self.query.columns, name).is_some()
        };
        if let Some(name) = keys.iter().flatten().find(|it| !is_shared(it) || self.is_changed(it)) {
            return Ok(Err(format!("`{name}`, of --key, is no column that stays as it is")));
        }
        keys.truncate(MOST_KEYS_TRIED);
        let mut first_fault = None;
        for (nth, key) in keys.iter().enumerate() {
            // The run asks again, once it watches the table for writes.
            if nth + 1 == keys.len() && !self.has_fallback {
                return Ok(Ok(key.clone()));
            }
            match self.fault_of(session, key, history)? {
                Some(fault) => first_fault.get_or_insert(fault),
                None => return Ok(Ok(key.clone())),
            };
        }
        Ok(Err(first_fault.unwrap_or("it has no key to find its rows by in its query".into())))
    }

    /// Why `key` does not tell the rows apart: in the table, in the query, or after the next run.
    fn fault_of(
        &self,
        session: &mut Session,
        key: &[String],
        history: Option<&History>,
    ) -> RunResult<Option<String>> {
        let RefillRequest { model, query, table, live, .. } = *self;
        let (names, own) = (key.join(", "), session.name(&table.live));
        let count = KeyCount::of(session, &own, live, key)?;
        if count.repeats > 0 {
            return Ok(Some(not_unique(key)));
        }
        let mut proved = query.analysis.proved_key.iter();
        if !proved.any(|proved| proved.iter().all(|name| key.contains(&name.to_lowercase()))) {
            let window = history.map(|it| it.window(session, table, model)).transpose()?;
            let rows = format!("{} as model", subquery(&model.whole(window, query.today)?.sql));
            if KeyCount::of(session, &rows, &query.columns, key)?.repeats > 0 {
                return Ok(Some(format!("its key `{names}` is not unique in its query")));
            }
        }
        let Some(appended) = appended_rows(model)? else { return Ok(None) };
        let (changed, formulas) = Default::default();
        let by_key = Refill { changed, formulas, key: key.to_vec(), history: None };
        let mut sql = RefillSql::new(session, &by_key, &table.live, (live, &query.columns))?;
        sql.matches_nulls = count.has_nulls;
        let fault = format!("its next run adds rows whose key `{names}` is in its table already");
        Ok(sql.has_a_match(session, &appended)?.then_some(fault))
    }

    /// Its own keys, and then those of its ancestors. A row's number in a window may be another in each run.
    fn candidates(&self, own: Option<&OwnColumns>) -> Vec<Vec<String>> {
        let (node, analysis) = (self.model.node, &self.query.analysis);
        let manifest = &self.model.env.project.manifest;
        let stays = |column: &&Column| {
            let name = &column.name;
            find(self.live, name).is_some()
                && !self.is_changed(name)
                && !self.hooks.updated.contains(&name.to_lowercase())
                && !analysis.unsteady_columns.contains(name)
                && !own.is_some_and(|own| own.windowed.contains(name))
        };
        let columns: Vec<Column> = self.query.columns.iter().filter(stays).cloned().collect();
        let (ancestors, nothing) = (manifest.ancestors([&*node.unique_id]), Analysis::of_nothing());
        let inherited = (ancestors.iter().filter_map(|id| manifest.get(id)))
            .flat_map(|ancestor| row_keys(manifest, ancestor, &columns, &nothing));
        let keys = row_keys(manifest, node, &columns, analysis).into_iter().chain(inherited);
        let keys = keys.map(|key| key.iter().map(|name| name.to_lowercase()).collect());
        let keys: indexmap::IndexSet<BTreeSet<String>> = keys.collect();
        keys.into_iter().map(Vec::from_iter).collect()
    }

    /// None for a model that takes no window.
    fn history(&self, session: &mut Session) -> Possible<Option<History>> {
        let RefillRequest { model, query, table, .. } = *self;
        let obstacle = match model.form {
            Form::Plain => return Ok(Ok(None)),
            // A preview hides dbt's filter on its input. The plan asks again, of the real one.
            Form::Batches(_) if !model.previews.is_empty() => {
                let (model, hint) =
                    (model.reading(&model.stand_ins), TimeHint::of(model.node, None, &[]));
                obstacle_to_one_query(&model, &Query::of(&model, query.window, &hint, None)?)?
            }
            _ => obstacle_to_one_query(model, query)?,
        };
        if let Some(obstacle) = obstacle {
            return Ok(Err(obstacle.into()));
        }
        let time = query.time(session, model, |_, _| Ok(None))?;
        let time = LiveTable::describe(session, &table.live, time.as_ref())?.time;
        let first = ends(session, table, time.as_ref(), model)?.into_iter().min();
        let built_from = table.history.standing().filter_map(|run| Some(run.extent().window?.from));
        let known = model.node.begin_moment()?.into_iter().chain(built_from);
        let Some(from) = known.chain(first.map(Moment::from)).min() else {
            return Ok(Err("it has no `begin`, so its first day is unknown".into()));
        };
        let analysis = &query.analysis;
        let keeps_days_apart =
            analysis.window_limits_time && analysis.time.is_ok() && analysis.drift.is_none();
        Ok(Ok(Some(History { from, time, keeps_days_apart })))
    }
}

/// The query of the model's next run, if it goes on from its table and only adds rows to it.
pub fn appended_rows(model: &Model) -> Result<Option<String>> {
    let (node, adapter) = (model.node, &model.env.project.target.adapter);
    let only_adds = node.materialized() == "incremental"
        && matches!(Strategy::dbts(node, adapter), "append" | "merge" | "delete+insert")
        && !Strategy::dbt_replaces_by_key(node, adapter, None);
    Ok(match LaterRuns::of(model) {
        LaterRuns::ReadTheTable { sql }
            if only_adds && changes_before_later_runs(model)?.is_empty() =>
        {
            Some(sql)
        }
        _ => None,
    })
}

pub fn not_unique(key: &[String]) -> String {
    format!("its key `{}` is not unique in its table", key.join(", "))
}

/// Why the model's query for one long window does not give the rows of its runs.
pub fn obstacle_to_one_query(model: &Model, query: &Query) -> RunResult<Option<&'static str>> {
    let is_possible = match model.form {
        Form::Plain | Form::Windowed => !model.first_run_reads_itself,
        Form::Batches(_) => choose(model, query, &MethodConstraints::default())?.fixed.is_none(),
        Form::Days => false,
    };
    Ok((!is_possible).then_some("no one query gives the rows of all its windows"))
}

/// A catalog may store text of any length where the query has a limit.
fn is_same_type(stored: &Column, given: &Column) -> bool {
    stored.data_type == given.data_type
        || (stored.data_type == "varchar" && given.data_type.starts_with("varchar("))
}
