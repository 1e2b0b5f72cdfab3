//! Carries out a plan's steps, with the table held.

use jiff::civil::Date;

use super::census::Census;
use super::fill::Fill;
use super::gates;
use super::history::{Digest, Event, Side};
use super::hold::Hold;
use super::job::{Options, Step, rows_outside};
use super::keep::Keeper;
use super::plan::{Live, Plan, Work};
use super::probe::Probe;
use super::session::Session;
use super::shape::Shape;
use super::site::Outcome;
use super::spot::{self, Spot};
use super::{dbt_tests, recover, swap, undo};
use crate::error::Error;
use crate::project::Node;
use crate::warehouse::{Fault, find};
use crate::window::Window;

/// How a pass over the steps ended.
pub(super) enum Pass {
    /// The new table's rows, if this pass counted them.
    Done(Option<Census>),
    /// The plan no longer fits the clock or the table.
    Replan,
}

pub(super) fn run<'a>(
    hold: &mut Hold<'a>,
    plan: &Plan<'a>,
    model: &'a Node,
    options: &Options,
) -> Outcome<Pass> {
    if let Some(Step::Discard { .. }) = plan.steps.first() {
        let was_mid_way = hold
            .ledger
            .run()
            .is_ok_and(|run| swap::has_begun(&hold.table, &run) || run.staged.is_some());
        undo::discard(hold, model)?;
        if was_mid_way {
            return Ok(Pass::Replan);
        }
    }
    let Some(work) = &plan.work else {
        return swap::finish(hold).map(|()| Pass::Done(None));
    };
    let shape = match plan.steps.iter().any(|step| matches!(step, Step::Start { .. })) {
        true => Shape::start(hold, plan, work)?,
        false => resume(hold, plan, work)?,
    };
    let mut runner = Runner { hold, plan, work, options, shape, probed: None, census: None };
    for step in &plan.steps {
        runner.hold.site.interrupt.check()?;
        let day_has_ended = options.until.is_none()
            && (runner.hold.site.today)(&work.time.zone) > plan.days.range.until;
        match step {
            Step::Check | Step::Swap { .. } if day_has_ended => return Ok(Pass::Replan),
            Step::Discard { .. } | Step::Start { .. } | Step::FinishSwap => {}
            Step::Probe => runner.probe_first()?,
            Step::Keep { side, .. } => runner.keep(*side)?,
            Step::Fill { .. } => runner.fill()?,
            Step::Check => runner.check()?,
            Step::Test { .. } => {
                dbt_tests::run(runner.hold.site, model, &runner.shape.writer.target)?
            }
            Step::Swap { .. } => runner.swap()?,
        }
    }
    Ok(Pass::Done(runner.census))
}

fn resume(hold: &mut Hold, plan: &Plan, work: &Work) -> Outcome<Shape> {
    recover::apply_staged(hold, work.source.model)?;
    if hold.ledger.run()?.spec.days != plan.run.spec.days {
        hold.record(&[Event::Extended { until: plan.days.range.until }])?;
    }
    let shape = Shape::of(&mut hold.session, plan, work)?;
    if !shape.writer.in_place {
        recover::sweep(hold, &shape.writer, work.in_order)?;
    }
    Ok(shape)
}

struct Runner<'r, 'a> {
    hold: &'r mut Hold<'a>,
    plan: &'r Plan<'a>,
    work: &'r Work<'a>,
    options: &'r Options,
    shape: Shape,
    probed: Option<Spot>,
    /// Of the table that is being filled; None once that has changed.
    census: Option<Census>,
}

impl Runner<'_, '_> {
    fn fill(&mut self) -> Outcome<()> {
        let (hold, work, shape, range) =
            (&mut *self.hold, self.work, &self.shape, self.plan.days.range);
        let left = hold.ledger.run()?.left();
        if shape.writer.in_place {
            gates::require_a_row_to_remain(&mut hold.session, self.plan, work, shape)?;
        }
        let threads = work.forecast(&left).take(work.threads).count();
        let mut more: Vec<Session> =
            (1..threads).map(|_| hold.session()).collect::<Outcome<_>>()?;
        let ledger = &hold.ledger;
        let fill = Fill {
            site: hold.site,
            range,
            left: &left,
            sizing: work.sizing,
            in_order: work.in_order,
        };
        self.census = None;
        fill.run([&mut hold.session].into_iter().chain(&mut more).collect(), |session, window| {
            loop {
                let today = work.source.today(*session)?;
                let select = shape.select(session, work, range, window, today)?;
                let same_day = |session: &mut Session| match work.source.today(session)? == today {
                    true => Ok(()),
                    false => Err(Error::refused("the engine's day ended during the chunk").into()),
                };
                match shape.writer.write(session, ledger, (window, &select), same_day) {
                    // Day offsets that straddled midnight meant other days.
                    Err(halt)
                        if halt.error.kind == crate::error::Kind::Refused
                            && same_day(session).is_err_and(|halt| halt.fault.is_none()) => {}
                    result => return result.map(Some),
                }
            }
        })
    }

    fn census(&mut self) -> Outcome<Census> {
        let writer = &self.shape.writer;
        let census = self.census.take().map_or_else(
            || Census::take(&mut self.hold.session, &writer.target, &writer.time),
            Ok,
        )?;
        Ok(self.census.insert(census).clone())
    }

    /// The days at which `windows` part from each other, or from rows that stay.
    fn cuts(&self, windows: impl Iterator<Item = Window>) -> Vec<Date> {
        let range = self.plan.days.range;
        let stays = |side| self.options.in_place || self.options.keeps(side) == Some(true);
        let mut cuts: Vec<Date> =
            windows.map(|window| window.from).filter(|cut| *cut != range.from).collect();
        let edges = [(Side::Earlier, range.from), (Side::Later, range.until)];
        cuts.extend(
            edges
                .into_iter()
                .filter(|(side, day)| stays(*side) && self.work.sizing.unit().floor(*day) == *day)
                .map(|(_, day)| day),
        );
        cuts.sort_unstable();
        cuts
    }

    fn probe(&mut self, cuts: &[Date], census: &Census) -> Outcome<()> {
        let probe = Probe {
            source: &self.work.source,
            writer: &self.shape.writer,
            given: &self.shape.later,
        };
        self.probed = probe.run(
            &mut self.hold.session,
            &spot::candidates(cuts, census, self.work.sizing.unit()),
        )?;
        Ok(())
    }

    fn planned_cuts(&self) -> Vec<Date> {
        let done = self.plan.run.chunks.iter().map(|chunk| chunk.window);
        self.cuts(done.chain(self.work.forecast(&self.plan.run.left())))
    }

    /// Probes where the live table has rows. If it has none to go by, `check` probes later.
    fn probe_first(&mut self) -> Outcome<()> {
        let Some(live) = &self.work.live else { return Ok(()) };
        let (range, mut census) = (self.plan.days.range, live.census.clone());
        if self.options.in_place && census.rows_in(range.from..range.until) == 0 {
            // A hole is being filled, and there is no later moment at which the live table is still untouched.
            census
                .days
                .extend(range.chunks(crate::window::Unit::Day.times(1)).map(|day| (day.from, 1)));
        }
        match self.probe(&self.planned_cuts(), &census) {
            // Bad input there will fail its own chunk, and need not hold up the others.
            Err(halt) if halt.fault == Some(Fault::User) && !self.options.in_place => Ok(()),
            result => result,
        }
    }

    fn check(&mut self) -> Outcome<()> {
        let (census, run) = (self.census()?, self.hold.ledger.run()?);
        if self.plan.steps.contains(&Step::Probe) {
            let mut cuts = self.cuts(run.chunks.iter().map(|chunk| chunk.window));
            if self.probed.is_some_and(|spot| spot.has_rows(&census)) {
                // What is left to doubt are the cuts that halving made.
                let planned = self.planned_cuts();
                cuts.retain(|cut| {
                    matches!(self.work.sizing, super::Sizing::Fixed(_))
                        && planned.binary_search(cut).is_err()
                });
            }
            self.probe(&cuts, &census)?;
        }
        if !self.options.in_place {
            let old = self.work.live.as_ref().map(|live| &live.census);
            gates::require_whole(&run, &self.shape.writer, &census, (&self.plan.table.live, old))?;
            self.hold.prepare_incoming()?;
        }
        Ok(())
    }

    fn keep(&mut self, side: Side) -> Outcome<()> {
        let Runner { hold, plan, work, options, shape, .. } = self;
        let Some(live) = &work.live else { return Ok(()) };
        let run = hold.ledger.run()?;
        let sent = hold.session.transaction("begin", |session| {
            let events =
                Vec::from_iter(sync(session, (plan, work, options), (shape, live), &run, side)?);
            Ok(if events.is_empty() { None } else { Some(hold.ledger.send(session, &events)?) })
        })?;
        sent.into_iter().for_each(|sent| hold.ledger.committed(sent));
        self.census = None;
        Ok(hold.ledger.flush(&mut hold.session)?)
    }

    fn swap(&mut self) -> Outcome<()> {
        let new_rows = self.census()?.rows();
        let Runner { hold, plan, work, options, shape, .. } = self;
        let run = hold.ledger.run()?;
        let mut recopied = false;
        swap::swap(hold, swap::REPLACED, |session| {
            // The table may have been made, or given columns, since the plan.
            let columns = session.columns(&plan.table.live)?;
            let live = Live {
                time: work.time.among(&columns, "").ok(),
                columns,
                census: Census::default(),
            };
            if new_rows == 0 && session.count(&plan.table.live, "true")? > 0 {
                return Err(gates::empty_result(&plan.table.live).into());
            }
            let events = [Side::Earlier, Side::Later]
                .map(|side| sync(session, (plan, work, options), (shape, &live), &run, side));
            let events: Vec<Event> =
                events.into_iter().filter_map(Result::transpose).collect::<Outcome<_>>()?;
            recopied = !events.is_empty();
            Ok(events)
        })?;
        if recopied {
            self.census =
                Some(Census::take(&mut hold.session, &plan.table.live, &shape.writer.time)?);
        }
        Ok(())
    }
}

/// Makes the shadow's rows on `side` what the user has asked for, given the live table as it is now.
fn sync(
    session: &mut Session,
    (plan, work, options): (&Plan, &Work, &Options),
    (shape, live): (&Shape, &Live),
    run: &super::history::Run,
    side: Side,
) -> Outcome<Option<Event>> {
    let (table, range) = (&plan.table.live, plan.days.range);
    let keeper = Keeper {
        live: table,
        live_columns: &live.columns,
        live_time: live.time.as_ref(),
        writer: &shape.writer,
        range,
    };
    let digest = if options.keeps(side) == Some(false) {
        Digest::default()
    } else {
        keeper.digest(session, side)?
    };
    if options.keeps(side).is_none() && digest.rows > 0 {
        return Err(rows_outside(table, range, side, digest.rows).into());
    }
    let has_changed = *run.kept(side).unwrap_or(&Digest::default()) != digest;
    if has_changed && side == Side::Earlier && work.source.reads_itself && !run.chunks.is_empty() {
        return Err(Error::refused(format!(
            "the rows before {} are not those that the finished chunks were built on",
            range.from
        ))
        .hint("add --restart to start over")
        .into());
    }
    if has_changed && digest.rows > 0 {
        for column in
            shape.writer.columns.iter().filter(|column| find(&live.columns, &column.name).is_none())
        {
            session.site.project.log.warn(&format!(
                "{table} has no column `{}`, so it is NULL in the rows that are kept",
                column.name
            ));
        }
    }
    keeper.copy(session, run, side, digest)
}
