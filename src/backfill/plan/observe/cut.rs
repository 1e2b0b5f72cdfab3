//! Settles the range, the method and the chunks, which depend on each other.

use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Method, Run, RunKind};
use crate::backfill::model::{
    Cutter, Form, HeaderEffect, MethodConstraints, Query, Strategy, TimeHint, choose,
};
use crate::backfill::plan::chunking::{Chunking, Sizing};
use crate::backfill::plan::extent::{RangeRequest, ResolvedRange, no_first_day};
use crate::backfill::plan::last_days;
use crate::backfill::plan::options::Outside;
use crate::backfill::plan::scope::{self};
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::warehouse::Swap;
use crate::window::{Span, Unit, Window};

use super::{Observer, Wanted};
use crate::backfill::plan::work::Work;

const MOST_THREADS: usize = 64;

impl<'a> Observer<'_, 'a> {
    /// Finds the range and the method. Each depends on the other, and the second look settles both.
    pub(super) fn settle(
        &self,
        session: &mut Session,
        work: &mut Work<'a>,
        wanted: &Wanted,
        goes_on: Option<&Run>,
    ) -> RunResult<()> {
        let Some(time) = work.time.clone() else {
            self.require_no_range(work, wanted)?;
            if session.engine.swap() != Swap::Transaction {
                work.small_input_bytes = scope::small_input_bytes(session, &work.query)?;
            }
            let window = goes_on
                .map_or_else(|| self.window_with_no_time(work, wanted), |run| run.extent().window);
            return self.query_again(session, work, window, goes_on);
        };
        let is_by_speed = self.context.options.period.is_none_or(|period| period == Sizing::Auto);
        let is_open =
            work.model.form == Form::Plain && (wanted.from.is_none() || wanted.until.is_none());
        // One query that is stopped leaves nothing, so a short --max-runtime might never see it end.
        let has_time = (self.context.options.max_runtime)
            .is_none_or(|limit| limit >= 2 * session.env.pace.longest_query);
        work.small_input_bytes = match is_by_speed && has_time && work.model.form == Form::Plain {
            true => scope::small_input_bytes(session, &work.query)?,
            false => None,
        };
        let starts_whole =
            is_by_speed && (work.choice.scans_each_time || work.small_input_bytes.is_some());
        if goes_on.is_none_or(|run| run.shadow.digests.is_none()) {
            work.is_shared_by_threads = self.is_shared_by_threads(session, work)?;
        }
        let shares_unknown_days = work.is_shared_by_threads && work.live.counts.rows() == 0;
        let is_worth_a_query =
            is_open && goes_on.is_none() && (!starts_whole || shares_unknown_days);
        let data =
            scope::data_days(session, &work.query, &time, &work.live.counts, is_worth_a_query)?;
        work.reach = Some(self.reach(work, wanted, data)?);
        self.choose(work, goes_on)?;
        let reach = self.reach(work, wanted, data)?;
        let window = goes_on.and_then(|run| run.extent().window).or(reach.extent.window);
        work.follows_the_clock = work.model.form != Form::Plain && wanted.until.is_none();
        work.reach = Some(reach);
        self.query_again(session, work, window, goes_on)?;
        work.reach = Some(self.reach(work, wanted, data)?);
        Ok(self.require_known_start(work)?)
    }

    /// Threads help one query only if it is slow, gives few rows, and would leave cores idle.
    /// That can triple the server's CPU, so `--threads` must ask for it.
    fn is_shared_by_threads(&self, session: &mut Session, work: &mut Work) -> RunResult<bool> {
        let has_threads = self.context.options.threads.is_some_and(|threads| threads > 1)
            && work.query.header_effect() == HeaderEffect::Settings;
        if !has_threads || !work.reads_much_for_few_rows() {
            return Ok(false);
        }
        self.choose(work, None)?;
        if !matches!(work.choice.cutter, Cutter::Time(_)) || work.choice.scans_each_time {
            return Ok(false);
        }
        Ok(session.engine.keeps_to_one_core(session, &work.query.sql)?)
    }

    /// A table's first row shows where its window began only if each row comes from the input of its own time.
    fn require_known_start(&self, work: &Work) -> Result<()> {
        let (analysis, name) = (&work.query.analysis, &self.node.name);
        // The daily run of `append_diff` refuses a row that lies outside its window.
        let window_holds_its_rows =
            analysis.window_limits_time || self.node.materialized() == "append_diff";
        let is_by_its_window =
            window_holds_its_rows && analysis.time.is_ok() && analysis.drift.is_none();
        let is_guessed = work.reach.as_ref().is_some_and(|reach| reach.start_is_guessed);
        if !is_guessed
            || is_by_its_window
            || !work.model.first_run_takes_window
            || work.choice.by_own_window()
        {
            return Ok(());
        }
        Err(Error::refused(format!("the rows of {name} in this range depend on where its history begins, and it has no `begin`"))
            .hint("set `begin` in the model's config, or rebuild all of it with --from its first day"))
    }

    pub(super) fn query_again(
        &self,
        session: &mut Session,
        work: &mut Work<'a>,
        window: Option<Span>,
        goes_on: Option<&Run>,
    ) -> RunResult<()> {
        if window.is_some() && work.model.whole(window, work.query.today)?.sql != work.query.written
        {
            let hint =
                TimeHint { column: work.query.analysis.time_column.clone(), ..self.time_hint() };
            work.query =
                Query::of(&work.model, window, &hint, Some((session, self.context.renderers)))?;
        }
        Ok(self.choose(work, goes_on)?)
    }

    pub(super) fn choose(&self, work: &mut Work, goes_on: Option<&Run>) -> Result<()> {
        let (options, model) = (self.context.options, &work.model);
        let job = goes_on.and_then(|run| run.spec.job.as_ref());
        let time = work.time.as_ref().map(|time| time.name.as_str());
        let implied = (!options.key.is_empty()).then_some(Method::Key);
        let pinned = match work.rewrite {
            None => MethodConstraints::pinned_method(model)?,
            Some(_) => {
                (options.period.is_none() && work.is_better_cut_by_key()).then_some(Method::Key)
            }
        };
        let method = options.method.or(implied).or(pinned);
        let mut failed = self.context.retry.failed_methods.clone();
        // A run is sliced unasked, though it has a proof, only if that cut has failed.
        if method.is_none() && job.is_some_and(|job| job.method == Method::Slice) {
            failed.extend(work.query.analysis.time.is_ok().then_some(Method::Time));
            failed.extend(work.query.analysis.key.is_ok().then_some(Method::Key));
        }
        let constraints = MethodConstraints {
            method,
            failed,
            no_probe: options.no_probe,
            has_past: work.has_past(),
            own_window_failed: self.context.retry.own_window_failed
                || time.is_none()
                || job.is_some_and(|job| !job.by_own_window),
            resumes_own_window: job.is_some_and(|job| job.by_own_window),
            merges: Strategy::dbt_replaces_by_key(
                self.node,
                &model.env.project.target.adapter,
                time,
            ),
        };
        work.choice = choose(model, &work.query, &constraints)?;
        work.grain = work.query.grain(model, work.time.as_ref())?;
        if work.choice.by_own_window() {
            // Window vars hold dates, and a period of weeks or months says that the model's rows are by those.
            let asked = options.period.and_then(Sizing::period).map(|period| period.unit);
            let units = [Some(work.grain), Some(Unit::Day), asked].into_iter().flatten().rev();
            work.grain = match model.form {
                Form::Batches(size) => size,
                Form::Days => Unit::Day,
                _ => units.max_by_key(|unit| unit.hours()).unwrap_or(Unit::Day),
            };
        }
        Ok(())
    }

    pub(super) fn reach(
        &self,
        work: &Work,
        wanted: &Wanted,
        data: Window,
    ) -> Result<ResolvedRange> {
        let model = &work.model;
        let is_limited_by_us = work.choice.by_own_window() || !model.first_run_takes_window;
        RangeRequest {
            model: &self.node.name,
            form: model.form,
            from: wanted.from,
            until: wanted.until,
            only: wanted.only.as_deref(),
            outside: wanted.outside,
            is_repair: wanted.kind == RunKind::InPlace,
            begin: if wanted.from.is_some() {
                self.begin(work)?
            } else {
                self.asked_from(work, wanted)
            },
            built_from: self
                .table
                .history
                .standing()
                .rev()
                .find_map(|run| Some(run.extent().window?.from)),
            follows_parent: !self.context.parents.is_empty(),
            today: work.today,
            live: &work.live.counts,
            data: last_days::likely_days(self.context.options, data, work.today),
            grain: work.grain,
            reads_itself: model.reads_itself,
            needs_closed_start: is_limited_by_us,
            needs_closed_end: is_limited_by_us || model.style.has_inclusive_end(),
        }
        .reach()
    }

    /// With no time column there is no telling which rows a range holds.
    pub(super) fn require_no_range(&self, work: &Work, wanted: &Wanted) -> Result<()> {
        let is_possible = match work.model.form {
            Form::Plain => wanted.from.is_none() && wanted.until.is_none(),
            Form::Windowed => {
                let from =
                    self.asked_from(work, wanted).ok_or_else(|| no_first_day(&self.node.name))?;
                let is_all_history =
                    self.begin(work)?.is_some_and(|begin| from <= begin) && wanted.until.is_none();
                let may_lose_rows = work.live.counts.rows() > 0
                    && !is_all_history
                    && wanted.outside != Some(Outside::Drop);
                work.model.first_run_takes_window && !may_lose_rows
            }
            Form::Batches(_) | Form::Days => false,
        };
        match is_possible {
            true => Ok(()),
            false => Err(Error::failed(format!(
                "{} has no time column that says which rows lie in a range",
                self.node.name
            ))
            .hint("set `event_time` in the model's config, or pass --time-column")),
        }
    }

    pub(super) fn chunking(&self, work: &Work) -> Result<Chunking> {
        let (choice, range) = (&work.choice, work.reach.as_ref().map(|reach| reach.range));
        let sizing =
            choice.fixed.map_or(self.context.options.period.unwrap_or(Sizing::Auto), |unit| {
                Sizing::Fixed(unit.times(1))
            });
        range
            .filter(|_| sizing != Sizing::Auto || work.model.form != Form::Plain)
            .map_or(Ok(()), |range| sizing.check(range))?;
        Ok(match (choice.method, range) {
            _ if !work.can_be_split() => Chunking::Whole,
            (Method::Key, _) => Chunking::by_key(sizing, range),
            (_, None) => Chunking::Whole,
            _ => Chunking::by_time(
                sizing,
                work.grain,
                choice.scans_each_time || work.small_input_bytes.is_some() || work.is_edit(),
            ),
        })
    }

    pub(super) fn can_extend(&self, work: &Work) -> bool {
        let is_by_days =
            matches!(work.choice.cutter, Cutter::Time(_)) && work.query.analysis.drift.is_none();
        work.choice.by_own_window() || is_by_days || !work.model.first_run_takes_window
    }

    pub(super) fn threads(&self, session: &Session, work: &Work) -> usize {
        // After a crash, the rows of one chunk can be told by their number, but not those of several.
        let is_untraceable =
            matches!(&work.choice.cutter, Cutter::Key(cut) if cut.output_columns().is_none());
        // dbt must have a DuckDB file to itself.
        let calls_dbt =
            work.choice.by_own_window() && work.model.renderer.calls_dbt_each_time(self.node);
        let one_at_a_time = work.is_in_order()
            || calls_dbt
            || work.query.header_effect() != HeaderEffect::Settings
            || (is_untraceable && !session.commits_with_ledger());
        if one_at_a_time { 1 } else { self.context.threads.clamp(1, MOST_THREADS) }
    }
}
