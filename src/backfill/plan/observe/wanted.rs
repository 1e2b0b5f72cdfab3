//! The range that one table is asked for: by the flags, by its holes, or by its parents' changes.

use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Run, RunKind};
use crate::backfill::model::{Form, Hooks};
use crate::backfill::plan::columns::Treatment;
use crate::backfill::plan::last_days;
use crate::backfill::plan::options::Outside;
use crate::backfill::plan::resume::Identity;
use crate::backfill::plan::scope::{self, Spread};
use crate::backfill::session::Session;
use crate::error::Result;
use crate::window::{Moment, Span, Window, add_days};

use super::{Observer, PlanContext, Wanted};
use crate::backfill::plan::work::Work;

impl<'a> Observer<'_, 'a> {
    pub(super) fn spread<'s>(&'s self, work: &'s Work<'a>) -> Spread<'s, 'a> {
        let PlanContext { renderers, views, .. } = *self.context;
        Spread {
            renderers,
            model: &work.model,
            query: &work.query,
            time: work.time.as_ref(),
            views,
            hooks: &self.context.hooks,
        }
    }

    pub(super) fn wanted(
        &self,
        session: &mut Session,
        work: &Work<'a>,
    ) -> RunResult<Option<Wanted>> {
        let Observer { table, context, .. } = *self;
        let (options, parents) = (context.options, &context.parents);
        let is_in_group = context.group.is_some();
        let kind = if options.is_repair() && (table.exists() || !is_in_group) {
            RunKind::InPlace
        } else {
            RunKind::Rebuild
        };
        match context.treatment {
            Treatment::AsAsked => {}
            Treatment::Edit(_) => return Ok(Some(self.whole(work, RunKind::Edit)?)),
            _ => return Ok(Some(self.whole(work, kind)?)),
        }
        let as_asked = Wanted {
            kind,
            from: last_days::first_day(options, (work, table), self.begin(work)?),
            until: options.until.or(self.stop(work)?),
            only: None,
            has_undated_rows: false,
            outside: options.outside,
        };
        let listed = options.only.get(&self.node.unique_id);
        let has_no_rows = options.missing && table.exists() && work.live.counts.rows() == 0;
        let lacks_a_first_day = has_no_rows && options.from.or(self.begin(work)?).is_none();
        if (listed.is_some() && work.time.is_none())
            || (lacks_a_first_day && options.until.is_none())
        {
            return Ok(Some(self.whole(work, kind)?));
        }
        let mut spans: Vec<Span> = listed.cloned().unwrap_or_default();
        let has_undated_rows = spans.contains(&Span::UNDATED);
        spans.retain(|span| *span != Span::UNDATED);
        if has_undated_rows && spans.is_empty() {
            // A run needs a range, and any day is right to repair.
            let day = work.live.counts.span().map_or(work.today, |days| days.from);
            spans.push(Window::day(day).into());
        }
        if lacks_a_first_day {
            return Ok(Some(as_asked));
        } else if options.missing {
            let until = as_asked.until.map_or(work.today, Moment::date);
            let expected =
                scope::expected_days(&work.live.counts, options.from.or(self.begin(work)?), until);
            let holes = |expected| {
                scope::missing_days(&work.live.counts, expected, work.grain, &table.history)
            };
            spans = expected.filter(|_| work.live.time.is_some()).map_or(Vec::new(), holes);
        } else if parents.is_empty() && options.only.is_empty() {
            let has_no_range = is_in_group
                && (work.time.is_none() || kind == RunKind::Rebuild && options.is_repair());
            return Ok(Some(match () {
                _ if has_no_range => self.whole(work, kind)?,
                _ if context.follows_views => self.after_views(session, work, as_asked)?,
                _ => as_asked,
            }));
        }
        let changes = parents.iter().map(|parent| Some((parent, parent.changed.clone()?)));
        let reached = match changes.collect::<Option<Vec<_>>>() {
            Some(changes) if table.exists() || parents.is_empty() => {
                self.spread(work).of(session, &changes)?
            }
            None if work.model.form != Form::Plain
                && !options.is_repair()
                && options.outside != Some(Outside::Keep) =>
            {
                return Ok(Some(as_asked));
            }
            _ => None,
        };
        let Some(reached) = reached else { return Ok(Some(self.whole(work, kind)?)) };
        let asked = options.from.zip(options.until).filter(|_| !options.missing);
        let spans = Span::join(
            spans.into_iter().chain(reached).chain(asked.map(|(from, until)| Span { from, until })),
        );
        if !parents.is_empty() && !spans.is_empty() && self.hooks_need_all_rows(session, work)? {
            return Ok(Some(self.whole(work, kind)?));
        }
        let hull = spans.iter().copied().reduce(Span::hull);
        Ok(hull.map(|hull| Wanted {
            kind,
            from: Some(hull.from),
            until: Some(hull.until),
            only: Some(spans),
            has_undated_rows,
            outside: Some(Outside::Keep),
        }))
    }

    fn hooks_need_all_rows(&self, session: &mut Session, work: &Work) -> RunResult<bool> {
        let Work { model, query, .. } = work;
        let hooks = Hooks::of(session, model, query, &self.context.hooks, self.table.exists())?;
        Ok(hooks.need_all_rows(&model.shadow, work.is_in_order()))
    }

    /// A range is of the views that the selection starts at, and spreads from them as from a table.
    fn after_views(
        &self,
        session: &mut Session,
        work: &Work<'a>,
        asked: Wanted,
    ) -> RunResult<Wanted> {
        let keeps_the_rest = asked.kind == RunKind::InPlace
            || (work.model.form == Form::Plain && asked.outside != Some(Outside::Drop));
        let (from, until) = (self.context.options.from, self.context.options.until);
        let Some(bound) = from.or(until).filter(|_| keeps_the_rest && self.table.exists()) else {
            return Ok(asked);
        };
        let day = |days: i64| Moment::from(add_days(bound.date(), days));
        let span = Span { from: from.unwrap_or(day(-1)), until: until.unwrap_or(day(1)) };
        Ok(match self.spread(work).of_views(session, span)? {
            Some(reached) => Wanted {
                from: from.map(|_| reached.from),
                until: until.map(|_| reached.until).or(asked.until),
                ..asked
            },
            None => self.whole(work, asked.kind)?,
        })
    }

    pub(super) fn begin(&self, work: &Work) -> Result<Option<Moment>> {
        Ok(self.node.begin_moment()?.filter(|_| work.model.form != Form::Plain))
    }

    fn stop(&self, work: &Work) -> Result<Option<Moment>> {
        Ok(self.node.stop_moment()?.filter(|stop| stop.date() <= work.today))
    }

    /// All of the table, for a child that cannot be limited.
    pub(super) fn whole(&self, work: &Work, kind: RunKind) -> Result<Wanted> {
        let (options, live) = (self.context.options, work.live.counts.span().map(Span::from));
        let takes_window = work.model.form != Form::Plain;
        let firsts = [self.begin(work)?, live.map(|live| live.from), options.from];
        let from = firsts.into_iter().flatten().min().filter(|_| takes_window);
        // Its rows may move past its last one.
        let goes_on_to_today = work.model.form == Form::Windowed && live.is_some();
        let until = options.until.filter(|_| !goes_on_to_today).map(|until| {
            live.map_or(until, |live| {
                until.max(Span::from(live.days()).widened_to(work.grain).until)
            })
        });
        Ok(Wanted {
            kind,
            from,
            until: until.or(self.stop(work)?).filter(|_| takes_window),
            only: None,
            has_undated_rows: false,
            outside: Some(Outside::Keep),
        })
    }

    /// A windowed model that is resumed with no --from goes on from where its run began.
    pub(super) fn asked_from(&self, work: &Work, wanted: &Wanted) -> Option<Moment> {
        let so_far = self
            .resumed
            .and_then(|run| Identity::of(run).from)
            .filter(|_| work.model.form != Form::Plain);
        wanted.from.or(so_far).or(self.begin(work).ok().flatten())
    }

    pub(super) fn window_with_no_time(&self, work: &Work, wanted: &Wanted) -> Option<Span> {
        let from = self.asked_from(work, wanted).filter(|_| work.model.form != Form::Plain)?;
        Some(Span { from, until: wanted.until.unwrap_or(work.today.into()) })
    }

    pub(super) fn changed_by_parents(
        &self,
        session: &mut Session,
        work: &Work<'a>,
        run: &Run,
    ) -> RunResult<Option<Vec<Span>>> {
        let changes = self.context.parents.iter().map(|parent| {
            let was =
                run.shadow.parents.get(&parent.id).filter(|was| was.run == parent.run.number)?;
            let since = parent.run.shadow.changes.get(was.changes..)?;
            Some((parent, since.iter().copied().collect::<Option<Vec<Span>>>()?))
        });
        changes
            .collect::<Option<Vec<_>>>()
            .map_or(Ok(None), |changes| self.spread(work).of(session, &changes))
    }
}
