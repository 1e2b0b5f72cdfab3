//! Settles how a run keeps to one moment, and which days must join its range.

use super::Observer;
use crate::backfill::conditions::beside;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Event, OutsideRows, Run};
use crate::backfill::model::{
    Cutter, Form, Input, LaterRuns, OwnReads, Strategy, expand_model, row_key,
};
use crate::backfill::moment::{Joining, Moments, Pin, obstacle_to_chunks};
use crate::backfill::plan::Step;
use crate::backfill::plan::extent::Keep;
use crate::backfill::plan::work::Work;
use crate::backfill::session::Session;
use crate::sql::time::{TimeColumn, TimeType};
use crate::warehouse::{Column, find};
use crate::window::{Span, Window, listed};

impl Observer<'_, '_> {
    /// Returns the model's later runs, if it had to look at them.
    pub(super) fn settle_moments(
        &self,
        session: &mut Session,
        work: &mut Work,
    ) -> RunResult<Option<LaterRuns>> {
        let (analysis, choice) = (&work.query.analysis, &work.choice);
        let is_cut_by_its_windows = match choice.cutter {
            Cutter::OwnWindow => true,
            Cutter::Time(_) => {
                work.model.form != Form::Plain
                    && analysis.window_limits_time
                    && analysis.drift.is_none()
            }
            _ => false,
        };
        let later_runs = is_cut_by_its_windows.then(|| LaterRuns::of(&work.model));
        let is_a_replay = choice.by_own_window() && work.model.reads_itself;
        let has_its_window_from_vars = |later: &LaterRuns| {
            matches!(later, LaterRuns::Blind)
                || (is_a_replay && later.only_look_rows_up(&work.model))
        };
        if later_runs.as_ref().is_some_and(has_its_window_from_vars) {
            work.moments = Moments::EachWindow;
            return Ok(Some(LaterRuns::Blind));
        }
        work.one_query = match &self.context.retry.one_query {
            Some(reason) => Some(reason.clone()),
            None if choice.is_one_query => Some(choice.reason.clone()),
            None if reads_more_in_later_runs(session, work)? => {
                Some("its later runs read tables that its first does not".into())
            }
            None => obstacle_to_chunks(session, &work.query.reads)?,
        };
        Ok(later_runs)
    }

    /// None if no live row stays, or if nothing outside the range can matter to it.
    pub(super) fn joining(
        &self,
        session: &mut Session,
        work: &Work,
        run: &Run,
        later_runs: Option<LaterRuns>,
    ) -> RunResult<Option<Joining>> {
        let (model, range) = (&work.model, run.range());
        let keeps_a_side = OutsideRows::BOTH.into_iter().any(|side| work.keeps(side) == Keep::Kept);
        let both = work.time.clone().zip(work.live.time.clone());
        let Some(((time, live_time), range)) =
            both.zip(range).filter(|_| keeps_a_side && !run.builds_all_rows())
        else {
            return Ok(None);
        };
        let later_runs = later_runs.unwrap_or_else(|| LaterRuns::of(model));
        let OwnReads { waiting_rows, columns } =
            OwnReads::of(session, model, later_runs, &work.live.columns)?;
        let own_reads = self.steady(session, work, columns)?;
        let adapter = &session.env.project.target.adapter;
        let has_one_row_a_key = work.strategy == Strategy::Append
            && Strategy::dbt_replaces_by_key(model.node, adapter, Some(&time.name))
            && (run.replaces_rows() || work.kept_rows(run) > 0);
        let value = |part: &String| {
            find(&work.query.columns, part)
                .map_or(part.clone(), |column| session.engine.quote(&column.name))
        };
        let key: Vec<String> =
            model.node.unique_key().iter().filter(|_| has_one_row_a_key).map(value).collect();
        let is_key_sure = !key.is_empty();
        let key = if is_key_sure { key } else { likely_key(session, work, &own_reads, &time) };
        // A model that builds on its past is redone up to the end of its table.
        let is_left_out = |side: &OutsideRows| {
            work.keeps(*side) != Keep::Kept || (*side == OutsideRows::Later && work.is_in_order())
        };
        let any_day = Span { from: Span::UNDATED.until, until: jiff::civil::Date::MAX.into() };
        Ok((!waiting_rows.is_empty() || !key.is_empty()).then(|| Joining {
            waiting_rows,
            marks: own_reads.into_iter().map(|column| column.name).collect(),
            key,
            is_key_sure,
            time,
            live_time,
            grain: work.grain,
            dropped: OutsideRows::BOTH
                .iter()
                .filter(|side| is_left_out(side))
                .map(|side| beside(range, *side))
                .collect(),
            possible: match () {
                _ if work.is_in_order() => Some(range),
                _ if work.choice.by_own_window() => Some(any_day),
                _ => run.extent().window,
            },
        }))
    }

    /// Those of the live table's `columns` that the model gives too, and not from the clock or from chance.
    fn steady(
        &self,
        session: &mut Session,
        work: &Work,
        mut columns: Vec<Column>,
    ) -> RunResult<Vec<Column>> {
        if columns.is_empty() {
            return Ok(columns);
        }
        let clock =
            work.query.clock_use_with_jinja(session, self.context.renderers, &work.model)?;
        let unsteady = [clock.columns(), &work.query.analysis.unsteady_columns].concat();
        columns.retain(|column| {
            find(&work.query.columns, &column.name).is_some()
                && !unsteady.iter().any(|name| name.eq_ignore_ascii_case(&column.name))
        });
        Ok(columns)
    }

    /// The run asks again at its moment. This is for the plan, and returns what that says.
    pub(super) fn join_waiting_days(
        &self,
        session: &mut Session,
        work: &Work,
        run: &mut Run,
    ) -> RunResult<Option<String>> {
        let Some(joining) = &work.joining else { return Ok(None) };
        let spans = joining.waiting(session, &Pin::default(), (work.cut(), run))?;
        if spans.is_empty() {
            return Ok(None);
        }
        let days: Vec<Window> = spans.iter().map(|span| span.days()).collect();
        let mut joined = Run::new(run.number, run.spec.clone());
        joined.apply(&Event::Joined { spans });
        run.spec = joined.spec;
        Ok(Some(format!(
            "These days are built too, so that the next `dbt run` misses no row: {}",
            listed(&days)
        )))
    }

    /// Says so if chunks are planned, and will read a copy of some inputs.
    pub(super) fn copy_note(
        &self,
        session: &mut Session,
        work: &Work,
        steps: &[Step],
        run: &Run,
    ) -> RunResult<Option<String>> {
        let is_chunked =
            |step: &Step| matches!(step, Step::Fill { chunking, .. } if !chunking.starts_whole());
        if work.moments != Moments::One || !work.can_be_split() || !steps.iter().any(is_chunked) {
            return Ok(None);
        }
        let tables = work.cut().copied_inputs(session)?;
        let names: Vec<String> = tables.iter().map(ToString::to_string).collect();
        Ok((!names.is_empty()).then(|| {
            format!(
                "The chunks read {} from a copy in {}, as the engine cannot pin it",
                names.join(", "),
                run.spec.stage
            )
        }))
    }
}

/// For a model whose rows dbt does not replace by a key: one that it declares or proves, or else what
/// its later runs know their own rows by, as in `id > (select max(id) ...)`.
fn likely_key(
    session: &Session,
    work: &Work,
    own_reads: &[Column],
    time: &TimeColumn,
) -> Vec<String> {
    let (model, query) = (&work.model, &work.query);
    let is_no_time = |column: &&Column| {
        let kind = TimeType::of(&column.data_type);
        !column.name.eq_ignore_ascii_case(&time.name)
            && matches!(kind, None | Some(TimeType::Epoch | TimeType::Text))
    };
    let by_its_reads =
        || own_reads.iter().filter(is_no_time).map(|column| column.name.clone()).collect();
    let key: Vec<String> =
        row_key(&model.env.project.manifest, model.node, &query.columns, &query.analysis)
            .unwrap_or_else(by_its_reads);
    let can_move = |name: &String| {
        !name.eq_ignore_ascii_case(&time.name) && find(&work.live.columns, name).is_some()
    };
    match model.form == Form::Plain && key.iter().all(can_move) {
        true => key.iter().map(|name| session.engine.quote(name)).collect(),
        false => Vec::new(),
    }
}

/// Chunks by the model's own window take its later branch, and the pin is of the first branch's inputs.
fn reads_more_in_later_runs(session: &mut Session, work: &Work) -> RunResult<bool> {
    let Some(window) = work.query.window.filter(|_| work.choice.by_own_window()) else {
        return Ok(false);
    };
    let later = work.model.later_run(window, work.query.today, false)?.sql;
    let (later, first) = (expand_model(session, &work.model, &later)?.inputs, &work.query.reads);
    let is_new = |input: &Input| first.tables.iter().all(|known| known.relation != input.relation);
    Ok((later.gap.is_some() && first.gap.is_none()) || later.tables.iter().any(is_new))
}
