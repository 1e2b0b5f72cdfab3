//! The plan of a table that is rewritten from its live rows, by `--columns` or by an edit.
//!
//! A query over the live table takes the place of the model's. From there on it is any backfill of
//! a plain model, one of whose inputs is that table.

use super::Observer;
use crate::analysis::Origin;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{RewrittenColumns, Run, Spec};
use crate::backfill::model::{
    Form, HookEffects, Hooks, Model, Query, Substitute, TimeHint, fingerprint,
};
use crate::backfill::plan::columns::{
    EditQuery, KeyCount, Refill, RefillObstacle, RefillSql, appended_rows, cannot_refill,
    not_unique, obstacle_to_one_query, require_declared_drops,
};
use crate::backfill::plan::resume;
use crate::backfill::plan::work::{RefillQueries, Rewrite, Work};
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::hash;
use crate::warehouse::{Column, find};
use crate::window::Span;

impl<'a> Observer<'_, 'a> {
    pub(super) fn look_at_edit(
        &self,
        session: &mut Session<'a>,
        spec: &Spec,
        edit: &EditQuery,
    ) -> RunResult<Work<'a>> {
        let renderers = self.context.renderers;
        let model = Model::plain(renderers, self.node, self.setting(session, spec)?)?
            .with_substitute(Substitute::Sql { sql: edit.sql.clone(), header: None });
        let hint = self.time_hint_among(&session.describe(&edit.sql)?);
        let work = self.look_at_query(session, spec, model, (None, &hint))?;
        let own = work.query.own_columns(session, (renderers, &work.model), &[], &[])?;
        let (after, live) = (&work.query.columns, &work.live.columns);
        require_declared_drops(&self.table.live, (live, after), &edit.may_drop)?;
        let is_copied = |column: &&Column| {
            live.contains(column) && own.as_ref().is_some_and(|it| it.copied.contains(&column.name))
        };
        let new: Vec<&Column> = after.iter().filter(|column| !is_copied(column)).collect();
        let is_read = |stored: &&Column| {
            new.iter().any(|column| match work.query.analysis.lineage.of_column(&column.name) {
                Origin::Columns(inputs) => inputs.iter().any(|input| input.column == stored.name),
                Origin::Unknown => true,
            })
        };
        let dropped = live.iter().filter(|column| find(after, &column.name).is_none());
        let name = |column: &Column| column.name.to_lowercase();
        let columns = RewrittenColumns {
            changed: new.iter().copied().chain(dropped).map(name).collect(),
            read: live.iter().filter(is_read).map(name).collect(),
        };
        let rewrite =
            Rewrite { columns, checksum: layout_checksum(&work, &edit.rendered), refill: None };
        Ok(Work { rewrite: Some(rewrite), fingerprint: edit.fingerprint.clone(), ..work })
    }

    pub(super) fn look_at_refill(
        &self,
        session: &mut Session<'a>,
        spec: &Spec,
        refill: &Refill,
    ) -> RunResult<Work<'a>> {
        let (table, renderers) = (self.table, self.context.renderers);
        let mut own = Model::verified(renderers, self.node, self.setting(session, spec)?)?;
        let fingerprint = fingerprint(&own, &Spec { days: None, ..spec.clone() }, Some(session))?;
        let window = self.window_of_refill(session, &own, refill)?;
        if own.form == Form::Plain {
            own.renderer = renderers.at(self.context.clock);
        }
        let rendered = own.whole(window, own.today(session)?)?;
        session.use_header(rendered.sql_header.as_deref())?;
        let given =
            session.describe(&own.with_own_table(&rendered.sql, &session.name(&table.live)))?;
        let live = session.columns(&table.live)?;
        let mut sql = RefillSql::new(session, refill, &table.live, (&live, &given))?;
        let hint = self.time_hint_among(&sql.columns());
        let model_of = |sql: &RefillSql| {
            own.with_substitute(sql.substitute(rendered.sql_header.clone(), window))
        };
        let mut work = self.look_at_query(session, spec, model_of(&sql), (None, &hint))?;

        // The table is watched by now, so no later write can add a column or repeat a key unseen.
        if work.live.columns != live {
            return Err(RunError::replan(format!("the columns of {} have changed", table.live)));
        }
        let count = KeyCount::of(session, &session.name(&table.live), &live, &refill.key)?;
        if count.repeats > 0 {
            return Err(
                cannot_refill(&own, RefillObstacle::of_the_key(not_unique(&refill.key))).into()
            );
        }
        if count.has_nulls {
            sql.matches_nulls = true;
            work.model = model_of(&sql);
            work.query = Query::of(&work.model, None, &hint, Some((session, renderers)))?;
        }
        let bounds = refill.history.as_ref().zip(window).map(|(history, window)| {
            (window.from, (!history.keeps_days_apart).then_some(window.until))
        });
        let checksum =
            layout_checksum(&work, &format!("{:?}", (&refill.formulas, &refill.key, bounds)));
        let columns = RewrittenColumns {
            changed: refill.changed.keys().cloned().collect(),
            read: refill.reads(),
        };
        let mut hooks = self.hooks_of_refill(session, &own, window)?;
        hooks.skipped.extend(unnamed_columns(refill, &live, &given));
        let queries =
            RefillQueries { sql, model: rendered.sql.clone(), appended: appended_rows(&own)? };
        let rewrite = Rewrite { columns, checksum, refill: Some(queries) };
        Ok(Work { rewrite: Some(rewrite), fingerprint, hooks, ..work })
    }

    /// One for which the model's query gives all the table's rows, or any if that query is not read.
    fn window_of_refill(
        &self,
        session: &mut Session,
        model: &Model,
        refill: &Refill,
    ) -> RunResult<Option<Span>> {
        let Some(history) = &refill.history else {
            return Ok((model.form != Form::Plain).then_some(self.likely_days(session)?.into()));
        };
        let window = Some(history.window(session, self.table, model)?);
        if matches!(model.form, Form::Batches(_)) {
            let warehouse = Some((&mut *session, self.context.renderers));
            let query = Query::of(model, window, &self.time_hint(), warehouse)?;
            if let Some(obstacle) = obstacle_to_one_query(model, &query)? {
                return Err(cannot_refill(model, RefillObstacle::other(obstacle.into())).into());
            }
        }
        Ok(window)
    }

    /// The hooks that change the table's rows have had their effect on them already.
    fn hooks_of_refill(
        &self,
        session: &mut Session,
        model: &Model,
        window: Option<Span>,
    ) -> RunResult<Hooks> {
        let mut hooks = Hooks::for_window(session, model, window, &self.context.hooks, true)?;
        if !std::mem::take(&mut hooks.to_run).is_empty() {
            hooks.skipped.push("The post-hooks that change its rows are not run again".into());
        }
        let changes_rows =
            !hooks.after.is_empty() && !HookEffects::of(model, window)?.words.is_empty();
        let runs_some = !hooks.before.is_empty() || !hooks.after.is_empty();
        let danger = match () {
            _ if changes_rows => "may change its other values a second time",
            _ if runs_some && hooks.keeps_state.is_some() => {
                "writes what its later runs read, and no new rows are loaded"
            }
            _ => return Ok(hooks),
        };
        Err(Error::refused(format!("a hook of {} {danger}", self.node.name))
            .hint("leave it out with --hooks skip, or rebuild the table without --columns")
            .into())
    }

    /// The model's `event_time` may be among the columns that go.
    fn time_hint_among(&self, columns: &[Column]) -> TimeHint {
        let is_asked = self.context.options.time_column.is_some();
        let column =
            self.time_hint().column.filter(|name| is_asked || find(columns, name).is_some());
        TimeHint { column, key: Vec::new() }
    }

    /// Refuses to resume a run of other columns. Returns a reason if the run must start over.
    pub(super) fn require_same_rewrite(&self, work: &Work, run: &Run) -> Result<Option<String>> {
        let rewrite = work.rewrite.as_ref();
        let is_the_same = run.rendered.as_ref() == rewrite.map(|rewrite| &rewrite.checksum);
        let has_same_code = run.fingerprint.as_ref() == Some(&work.fingerprint);
        if work.is_edit() {
            let goes_on = is_the_same && has_same_code && self.table.has(&run.spec.shadow);
            return Ok((!goes_on).then(|| "it was of another edit, or of other vars".into()));
        }
        let named =
            |words: &[String]| words.iter().skip_while(|word| *word != "--columns").nth(1).cloned();
        let has_same_columns = run.changed_columns() == rewrite.map(|it| &it.columns.changed[..]);
        match () {
            _ if !has_same_columns && named(&run.spec.flags) != named(self.context.words) => {
                let (env, label) = (work.model.env, self.node.label());
                Err(resume::differs(env, &label, &self.table.live, run, "--columns"))
            }
            _ if !has_same_columns => Ok(Some("it now needs other columns".into())),
            _ if rewrite.is_none() => Ok(None),
            _ if !has_same_code => Err(resume::has_changed(&self.node.name)),
            _ => {
                Ok((!is_the_same).then(|| "the table's columns, key or window have changed".into()))
            }
        }
    }
}

/// Of the new table's columns, and of `how` they are filled.
fn layout_checksum(work: &Work, how: &str) -> String {
    hash::of(format!("{:?} {how}", work.query.columns))
}

/// What the plan says of the columns that only the table or only the model has, and that are not named.
fn unnamed_columns(refill: &Refill, live: &[Column], given: &[Column]) -> Vec<String> {
    let only_in = |these: &[Column], those: &[Column], fate: &str| {
        let is_unnamed = |column: &&Column| {
            find(those, &column.name).is_none()
                && !refill.changed.contains_key(&column.name.to_lowercase())
        };
        let remark =
            |column: &Column| format!("`{}` is not among --columns, so {fate}", column.name);
        these.iter().filter(is_unnamed).map(remark).collect::<Vec<_>>()
    };
    let stays = only_in(live, given, "it stays, though the model no longer gives it");
    [only_in(given, live, "the table goes on lacking it"), stays].concat()
}
