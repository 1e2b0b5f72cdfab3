//! A model as the steps of its run need it.

use jiff::civil::Date;

use crate::analysis::Analysis;
use crate::backfill::conditions::beside;
use crate::backfill::env::Env;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{OutsideRows, RewrittenColumns, Run};
use crate::backfill::live::{LiveTable, Look, Writes};
use crate::backfill::model::{
    Choice, ChunkSql, Form, Hooks, Model, PinnedClock, Query, Strategy, row_key,
};
use crate::backfill::moment::{CutQuery, Joining, Moments};
use crate::backfill::plan::columns::RefillSql;
use crate::backfill::plan::extent::{Keep, ResolvedRange};
use crate::backfill::session::Session;
use crate::sql::scan;
use crate::sql::time::{TimeColumn, TimeRange};
use crate::warehouse::{Engine, TableConfig};
use crate::window::Unit;

/// The model, as the steps need it.
pub struct Work<'a> {
    pub model: Model<'a>,
    pub query: Query,
    pub time: Option<TimeColumn>,
    pub grain: Unit,
    pub choice: Choice,
    pub strategy: Strategy,
    pub hooks: Hooks,
    /// Empty if there is none.
    pub live: LiveTable,
    pub reach: Option<ResolvedRange>,
    /// Set if all that it reads is so small that chunks would only add work.
    pub small_input_bytes: Option<u64>,
    /// The engine would keep that one query to one core, so the threads share its days.
    pub is_shared_by_threads: bool,
    pub moments: Moments,
    /// Why it must be one query, whatever its size.
    pub one_query: Option<String>,
    /// Set if days outside its range may have to be built with it.
    pub joining: Option<Joining>,
    /// The rows with no time were asked for, and have not just joined it.
    pub asks_for_undated_rows: bool,
    /// The day on which this was planned.
    pub today: Date,
    /// The range ends today, so it grows when midnight passes.
    pub follows_the_clock: bool,
    pub fingerprint: String,
    /// Set if its query is one over the live table, which keeps its rows.
    pub rewrite: Option<Rewrite>,
}

pub struct Rewrite {
    pub columns: RewrittenColumns,
    /// Chunks that were filled under another do not fit.
    pub checksum: String,
    /// None for an edit.
    pub refill: Option<RefillQueries>,
}

/// The queries that verify the rows of `--columns`.
pub struct RefillQueries {
    pub sql: RefillSql,
    /// The model's own whole query.
    pub model: String,
    /// The rows that its next run will add, if that replaces none.
    pub appended: Option<String>,
}

impl Work<'_> {
    pub fn is_edit(&self) -> bool {
        self.rewrite.as_ref().is_some_and(|rewrite| rewrite.refill.is_none())
    }

    /// Whether the live rows are joined to the model's query, and chunks of time would each join all of that.
    pub fn is_better_cut_by_key(&self) -> bool {
        let refill = self.rewrite.as_ref().and_then(|rewrite| rewrite.refill.as_ref());
        let Analysis { time, time_column, key, .. } = &self.query.analysis;
        refill.is_some_and(|refill| refill.sql.joins_without(time_column.as_deref()))
            && time.is_ok()
            && key.is_ok()
    }

    /// How the shadow is made.
    pub fn table_config(&self) -> TableConfig {
        let mut config = TableConfig::of(self.model.node);
        // The model's contract may be the one from before an edit, or the one for after it.
        config.contract.take_if(|_| self.is_edit());
        config
    }

    /// Whether its one query will spend its time on reading, and not on writing rows.
    pub fn reads_much_for_few_rows(&self) -> bool {
        let rows = self.live.counts.rows();
        let is_much = |bytes: u64| bytes > 64 << 20 && bytes / 1000 > rows;
        self.live.only.is_none() && self.small_input_bytes.is_some_and(is_much)
    }

    pub fn has_past(&self) -> bool {
        self.reach.as_ref().is_some_and(|reach| reach.has_past)
    }

    pub fn keeps(&self, side: OutsideRows) -> Keep {
        self.reach.as_ref().map_or(Keep::Rebuilt, |reach| reach.keeps(side))
    }

    /// How many live rows outside the range stay.
    pub fn kept_rows(&self, run: &Run) -> u64 {
        let kept = OutsideRows::BOTH.into_iter().filter(|side| self.keeps(*side) == Keep::Kept);
        kept.filter_map(|side| {
            Some(self.live.counts.beside(run, beside(run.range()?, side)).rows())
        })
        .sum()
    }

    /// A range that ends today must grow when midnight passes.
    pub fn require_same_day(&self, env: &Env) -> RunResult<()> {
        match self.follows_the_clock && (env.today)(&self.model.zone) > self.today {
            true => Err(RunError::replan("midnight has passed")),
            false => Ok(()),
        }
    }

    /// Each chunk builds on those before it.
    pub fn is_in_order(&self) -> bool {
        self.choice.by_own_window()
            && (self.model.reads_itself || self.strategy != Strategy::Append)
    }

    /// Whether making a chunk's SQL needs nothing of the chunks before it, the session or the clock.
    pub fn chunks_may_share_a_commit(&self) -> bool {
        let model = &self.model;
        let looks_outside = model.queries_itself || model.renderer.calls_dbt_each_time(model.node);
        self.strategy == Strategy::Append
            && self.query.header.is_none()
            && !model.counts_days_from_today()
            && !(self.choice.by_own_window() && looks_outside)
    }

    /// Whether no chunk can be built again without all the others.
    pub fn redoes_all_chunks(&self) -> bool {
        let merges_its_past = self.model.reads_itself && self.strategy != Strategy::Append;
        let reads_live =
            !scan::mentions(&self.query.written, &self.model.node.relation()).is_empty();
        merges_its_past || (reads_live && self.moments == Moments::EachWindow)
    }

    pub fn can_be_split(&self) -> bool {
        self.one_query.is_none()
    }

    /// How to look at the days of `only` in the live table, or at all of it.
    pub fn look(&self, only: Option<Vec<TimeRange>>) -> Look {
        let (model, query) = (&self.model, &self.query);
        // Only windows are redone by the days on which the live table was written.
        let writes = if model.form == Form::Plain { Writes::Any } else { Writes::ByDay };
        // The check of a whole table starts from digests of its key.
        let key = row_key(&model.env.project.manifest, model.node, &query.columns, &query.analysis);
        let key = key.filter(|_| only.is_none() && self.rewrite.is_none()).unwrap_or_default();
        Look { only, writes, key }
    }

    pub fn cut(&self) -> CutQuery<'_> {
        let Work { model, query, choice, time, .. } = self;
        CutQuery { model, query, cutter: &choice.cutter, time: time.as_ref() }
    }

    pub fn chunk_sql<'c>(
        &'c self,
        engine: &'static dyn Engine,
        run: &'c Run,
        clock: &'c PinnedClock,
    ) -> ChunkSql<'c> {
        let CutQuery { model, query, cutter, time } = self.cut();
        let has_past = self.has_past();
        ChunkSql { engine, model, query, cutter, time, run, clock, has_past, expands_views: false }
    }

    /// The statements of hooks, reading the clock as it was at the last moment of `run`.
    pub fn on_the_clock(
        &self,
        session: &mut Session,
        run: &Run,
        statements: &[String],
    ) -> RunResult<Vec<String>> {
        Hooks::on_the_clock(session, run.shadow.clock.as_ref(), statements)
    }
}
