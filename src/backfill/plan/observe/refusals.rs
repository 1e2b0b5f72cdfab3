//! What is refused before any long work: another run's shadow, and what would go wrong at the end.

use crate::backfill::conditions::within_any;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Run, Table};
use crate::backfill::model::{Columns, Strategy, stored_fingerprint};
use crate::backfill::plan::resume::{self, Identity};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::Relation;
use crate::warehouse::{Column, Fault, TableConfig};
use crate::window::Span;

use super::{Observer, Wanted};
use crate::backfill::plan::work::Work;

impl<'a> Observer<'_, 'a> {
    /// Refuses to resume a run that was asked for differently. Returns a reason if it must start over.
    pub(super) fn require_same_job(
        &self,
        session: &mut Session,
        work: &Work,
        wanted: &Wanted,
        run: &Run,
    ) -> RunResult<Option<String>> {
        let (env, label, live) = (session.env, self.node.label(), &self.table.live);
        if let Some(reason) = self.require_same_rewrite(work, run)? {
            return Ok(Some(reason));
        }
        let identity = Identity {
            kind: wanted.kind,
            from: self.asked_from(work, wanted),
            until: wanted.until.filter(|_| work.time.is_some()),
            zone: work.time.as_ref().map(|time| time.zone.name().into()),
            time_column: work.time.as_ref().map(|time| time.name.to_lowercase()),
        };
        let is_derived = !self.context.parents.is_empty()
            || work.is_edit()
            || self.context.options.missing
            || !self.context.options.only.is_empty();
        match Identity::of(run).difference(&identity) {
            Some(_) if is_derived => return Ok(Some("it now needs other days".into())),
            Some(what) => return Err(resume::differs(env, &label, live, run, &what).into()),
            None => {}
        }
        let needs_more = |span: &Span| !span.minus(run.spans()).is_empty();
        if is_derived && wanted.only.iter().flatten().any(needs_more) && !run.needs_a_successor {
            return Ok(Some("it now needs other days".into()));
        }
        let has_a_shadow = !run.needs_a_successor && !run.shadow.is_being_emptied;
        if has_a_shadow && !self.table.has(&run.spec.shadow) {
            let gone = format!("{}, the shadow of the unfinished run, is gone", run.spec.shadow);
            return Err(Error::refused(gone).hint("add --restart to start over").into());
        }
        if work.rewrite.is_some() {
            return Ok(None);
        }
        let model = work.model.at(self.context.renderers, run.spec.clock());
        let now = stored_fingerprint(&model, &run.spec, run.format, Some(session))?;
        if run.fingerprint != Some(now) {
            return Err(resume::has_changed(&self.node.name).into());
        }
        Ok(None)
    }

    /// Refuses, before any long work, what would fail or go wrong at its end.
    pub(super) fn require_possible(
        &self,
        session: &mut Session,
        work: &Work,
        run: &Run,
    ) -> RunResult<()> {
        let (table, name, model) = (self.table, &self.node.name, &work.model);
        let obstacles = session.engine.config_obstacles(session.env.project, self.node);
        if !obstacles.is_empty() && !run.replaces_rows() {
            let error = Error::refused(format!("no shadow can be made for {name}"))
                .note(obstacles.join("\n"));
            return Err(error.hint("--in-place keeps the table itself").into());
        }
        if run.replaces_rows() && !table.exists() {
            return Err(Error::failed(format!("{} does not exist", table.live))
                .hint("run this without --in-place to build it")
                .into());
        }
        let was_swappable = self.earlier.is_some_and(|earlier| {
            !earlier.run.replaces_rows() && earlier.work.query.columns == work.query.columns
        });
        if !run.replaces_rows() && !was_swappable {
            require_swappable(
                session,
                table,
                Some(&work.query.columns),
                self.context.replaced_views,
            )?;
        }
        if table.exists() {
            require_layout(session, &table.live, work, run)?;
        }
        let keeps_some = run.replaces_rows() && !run.builds_all_rows() || work.kept_rows(run) > 0;
        if let Some(time) = work.time.as_ref().filter(|_| keeps_some && work.live.time.is_none()) {
            return Err(Error::failed(format!("{} has no time column `{}`", table.live, time.name))
                .hint("rebuild all of it, with no range or with --outside drop, or name another with --time-column")
                .into());
        }
        if run.replaces_rows() {
            let fitted = Columns::fit(
                (name, &[&work.query.columns]),
                (&table.live.to_string(), work.live.columns.clone()),
                work.time.as_ref(),
            );
            fitted.map_err(|error| error.hint("rebuild the table, without --in-place"))?;
        }
        let (hooks, by_own_window) = (&work.hooks, work.choice.by_own_window());
        let refusal = match () {
            _ if by_own_window && model.queries_itself && run.replaces_rows() => (
                format!("{name} queries its own table while it renders"),
                "rebuild it without --in-place, or read its past in SQL, from append_diff_existing()",
            ),
            // A merged table holds each key's latest row alone.
            _ if model.reads_itself && work.strategy != Strategy::Append && work.has_past() => (
                format!(
                    "{name} reads itself and merges, so {} no longer shows its past",
                    table.live
                ),
                "rebuild it from its first day, without --in-place or --outside keep",
            ),
            _ if keeps_some && hooks.keeps_state.is_some() => (
                format!(
                    "a hook of {name} writes what its later runs read, so a part of the table cannot be rebuilt"
                ),
                "rebuild all of it, with no range",
            ),
            _ if keeps_some && hooks.need_all_rows(&model.shadow, work.is_in_order()) => (
                format!(
                    "a post-hook of {name} would not give the same rows on a part of the table"
                ),
                "rebuild all of it, with no range",
            ),
            _ => return Ok(()),
        };
        Err(Error::refused(refusal.0).hint(refusal.1).into())
    }
}

/// Refuses what the engine cannot do with the table's partitions.
fn require_layout(session: &mut Session, live: &Relation, work: &Work, run: &Run) -> RunResult<()> {
    let (engine, config) = (session.engine, TableConfig::of(work.model.node));
    let refusal = if run.replaces_rows() {
        let replaced = within_any(engine, work.live.time.as_ref(), &run.times());
        engine.repair_obstacle(session, live, &replaced, &config)?.map(|obstacle| {
            Error::refused(format!("{live} cannot be repaired in place"))
                .note(obstacle)
                .hint("fix that first, repair a shorter range, or rebuild the table")
        })
    } else {
        engine.layout_obstacle(session, live, &config)?.map(|obstacle| {
            Error::refused(format!("{live} cannot be swapped for a new table"))
                .note(obstacle)
                .hint("rename the table and run this again, or use --in-place")
        })
    };
    refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
}

/// Refuses a table that cannot be swapped without losing something that hangs on it.
pub fn require_swappable(
    session: &mut Session,
    table: &Table,
    columns: Option<&[Column]>,
    replaced_views: &[Relation],
) -> RunResult<()> {
    table.require_no_view()?;
    let obstacles = match table
        .exists()
        .then(|| session.engine.obstacles(session, &table.live, columns, replaced_views))
    {
        Some(Err(error)) if error.fault == Fault::User && error.hint.is_none() => {
            vec![error.message]
        }
        found => found.transpose()?.unwrap_or_default(),
    };
    if obstacles.is_empty() {
        return Ok(());
    }
    let error = Error::refused(format!("{} cannot be swapped for a new table", table.live))
        .note(obstacles.join("\n"));
    Err(error.hint("fix that first; or, for a backfill that keeps the columns, use --in-place, which keeps the table itself").into())
}
