//! Deciding what a backfill does to one table: facts in, steps out. No I/O.

use std::collections::BTreeMap;

use super::chunking::Chunking;
use super::extent::{Keep, ResolvedRange};
use super::old_tables::BackupNames;
use super::step::Step;
use crate::backfill::conditions::beside;
use crate::backfill::ledger::{Checksums, Event, OutsideRows, Phase, Revision, Run, in_batches};
use crate::backfill::live::LiveTable;
use crate::backfill::model::Hooks;
use crate::backfill::moment::{Moments, finished_among};
use crate::error::{Error, Result};
use crate::sql::Relation;
use crate::window::{Moment, Span, Window, listed};

/// All that is known before anything is changed.
#[derive(Debug, Clone)]
pub struct Facts<'a> {
    pub table: &'a Relation,
    /// Empty if there is none.
    pub live: &'a LiveTable,
    /// The unfinished run that is resumed, or else a new one.
    pub run: Run,
    pub is_resumed: bool,
    pub discards: Option<i64>,
    /// None if the model has no time column.
    pub reach: Option<&'a ResolvedRange>,
    /// Days can be added to the range without changing the rows of the others.
    pub can_extend: bool,
    pub moments: Moments,
    /// Another table of the run takes a new moment, so this one must too.
    pub follows_the_group: bool,
    /// Each chunk builds on those before it, and on the rows before the range.
    pub is_in_order: bool,
    /// No window can be built again without all the others.
    pub redoes_all_chunks: bool,
    /// Why no finished chunk can be kept beside new ones.
    pub chunks_do_not_mix: Option<&'static str>,
    pub parents: BTreeMap<String, Revision>,
    /// The windows that changes to the parents' shadows affect, since this one was filled. None means all.
    pub changed_by_parents: Option<Vec<Span>>,
    pub chunking: Chunking,
    pub threads: usize,
    pub is_probed: bool,
    pub hooks: &'a Hooks,
    /// Whether a hook that has changed the shadow makes its chunks useless at a new moment.
    pub hooks_spoil_chunks: bool,
    pub max_shrink: Option<u8>,
    pub tests: Vec<String>,
    pub no_swap: bool,
    pub backup: BackupNames,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    /// As it will be when the fill begins.
    pub run: Run,
    pub steps: Vec<Step>,
    pub remarks: Vec<String>,
}

/// What a resumed run does about all that has changed since its last moment.
#[derive(Default)]
struct Renewal {
    /// It has chunks to fill, or must check that its finished chunks are still valid.
    fills: bool,
    /// Why all finished chunks are thrown away, if they are.
    empties: Option<String>,
    redo: Vec<Span>,
    until: Option<Moment>,
    remarks: Vec<String>,
}

pub fn decide(facts: &Facts) -> Result<Decision> {
    let mut run = facts.run.clone();
    let mut steps: Vec<Step> =
        facts.discards.map(|run| Step::Discard { run }).into_iter().collect();
    let mut renewal = match facts.is_resumed {
        true => renewal(facts),
        false => Renewal { fills: true, ..Renewal::default() },
    };
    steps.push(match &renewal.empties {
        _ if !facts.is_resumed => {
            Step::Start { shadow: run.spec.shadow.clone(), spec: Box::new(run.spec.clone()) }
        }
        Some(reason) => {
            renewal.remarks = vec![format!("The unfinished run starts over, as {reason}")];
            renewal.redo.clear();
            [Event::Emptied, Event::Recounted { rows: 0 }]
                .iter()
                .for_each(|event| run.apply(event));
            Step::Empty
        }
        None => Step::Recover,
    });
    if !renewal.redo.is_empty() || renewal.until.is_some() {
        redo_events(&renewal.redo, renewal.until).iter().for_each(|event| run.apply(event));
        steps.push(Step::Redo { windows: renewal.redo, until: renewal.until });
    }
    let events = watch(facts, renewal.fills);
    events.iter().for_each(|event| run.apply(event));
    steps.extend((!events.is_empty()).then_some(Step::Watch { events }));

    let [earlier, later] =
        [keep(facts, &run, OutsideRows::Earlier)?, keep(facts, &run, OutsideRows::Later)?];
    let (first, last) = if facts.is_in_order { (earlier, None) } else { (None, earlier) };
    steps.extend(first);
    if renewal.fills {
        let statements = facts.hooks.before.clone();
        steps.extend((!statements.is_empty()).then_some(Step::PreHooks { statements }));
        steps.push(fill(facts, &run));
    }
    // A shadow that waits for its swap has passed these, and nothing has changed since.
    let is_settled = run.phase == Phase::Waiting;
    steps
        .extend((facts.is_probed && !is_settled && !run.shadow.hooks_began).then_some(Step::Probe));
    if !facts.hooks.to_run.is_empty() && (renewal.fills || !run.shadow.hooks_ran) {
        steps.push(Step::Hooks { statements: facts.hooks.to_run.clone() });
    }
    steps.extend(last.into_iter().chain(later));
    steps.push(Step::Check { max_shrink: facts.max_shrink });
    if !facts.tests.is_empty() && !is_settled {
        steps.push(Step::Test { tests: facts.tests.len(), ids: facts.tests.clone() });
    }
    let backup = facts.backup.clone();
    steps.push(match (facts.no_swap, run.replaces_rows()) {
        (true, _) => Step::Wait,
        (false, true) => Step::ReplaceRows { backup },
        (false, false) => Step::Swap { backup },
    });
    Ok(Decision { run, steps, remarks: renewal.remarks })
}

pub fn redo_events(spans: &[Span], until: Option<Moment>) -> Vec<Event> {
    let reopened =
        (!spans.is_empty()).then(|| Event::Reopened { spans: spans.to_vec(), buckets: Vec::new() });
    until.map(|until| Event::Extended { until }).into_iter().chain(reopened).collect()
}

fn renewal(facts: &Facts) -> Renewal {
    let (run, shadow) = (&facts.run, &facts.run.shadow);
    let mut renewal = match facts.moments {
        Moments::One => at_one_moment(facts),
        Moments::EachWindow => window_by_window(facts),
    };
    extend(facts, &mut renewal);
    let hooks_are_half_run = shadow.hooks_began && !shadow.hooks_ran && !facts.hooks.can_repeat();
    renewal.fills |= hooks_are_half_run || renewal.empties.is_some() || !renewal.redo.is_empty();
    renewal.fills |= renewal.until.is_some() || !run.left().is_empty();
    let reason = match () {
        _ if shadow.is_being_emptied => Some("its shadow was being made anew"),
        _ if !renewal.fills || shadow.chunks == 0 => None,
        _ if shadow.hooks_began && facts.hooks_spoil_chunks => {
            Some("its hooks have changed the finished chunks")
        }
        _ => facts.chunks_do_not_mix,
    };
    renewal.empties = renewal.empties.or(reason.map(str::to_owned));
    renewal
}

const KEEPS_ITS_ROWS: &str =
    "The shadow is full, and keeps the rows that it read then; --restart reads the inputs again";

/// A finished shadow keeps its moment until the live table is written.
fn at_one_moment(facts: &Facts) -> Renewal {
    let shadow = &facts.run.shadow;
    let written =
        shadow.watched.as_ref().is_none_or(|then| !facts.live.written_since(then).is_empty());
    let cause = match () {
        _ if !shadow.is_filled => "its inputs may have changed since it stopped".into(),
        _ if written => format!("{} has been written to since the run began", facts.table),
        _ if shadow.parents != facts.parents => "the shadow of a parent has changed".into(),
        _ if facts.follows_the_group => "another table of the run is filled anew".into(),
        _ if facts.run.phase == Phase::Waiting => return Renewal::default(),
        _ => return Renewal { remarks: vec![KEEPS_ITS_ROWS.into()], ..Renewal::default() },
    };
    let cannot_compare = shadow.digests.is_none() && shadow.chunks > 0;
    let empties = cannot_compare
        .then(|| format!("{cause}, and its chunks have no digests to show that they still hold"));
    let remarks = (shadow.is_filled && empties.is_none())
        .then(|| format!("It takes a new moment, as {cause}"));
    Renewal { fills: true, empties, remarks: remarks.into_iter().collect(), ..Renewal::default() }
}

/// Days that the daily job has written since their chunks ran are built again, as it read newer input.
fn window_by_window(facts: &Facts) -> Renewal {
    let Some(by_parents) = &facts.changed_by_parents else {
        return Renewal {
            empties: Some("the shadow of a parent has changed".into()),
            ..Renewal::default()
        };
    };
    let written = days_written(&facts.run, facts.live);
    let redo = finished_among(&facts.run, &[&written, &by_parents[..]].concat(), facts.is_in_order);
    let cause = match written.is_empty() {
        true => "the shadow of a parent has changed".to_owned(),
        false => format!("{} has been written to since the run began", facts.table),
    };
    let days: Vec<Window> = redo.iter().map(|span| span.days()).collect();
    let remarks = (!days.is_empty())
        .then(|| format!("As {cause}, these days are built again: {}", listed(&days)));
    let is_one_query = facts.run.done().iter().any(|part| part.span().is_none());
    let has_changes = !written.is_empty() || !by_parents.is_empty();
    let empties = (has_changes && (is_one_query || facts.redoes_all_chunks)).then_some(cause);
    let fills = !facts.run.shadow.is_filled || facts.follows_the_group;
    Renewal { fills, redo, empties, remarks: remarks.into_iter().collect(), ..Renewal::default() }
}

/// A range that ends today grows when days have ended.
fn extend(facts: &Facts, renewal: &mut Renewal) {
    let run = &facts.run;
    let ends = run.range().zip(facts.reach).map(|(range, reach)| (range, reach.range.until));
    let Some((range, until)) =
        ends.filter(|(range, until)| run.extent().window.is_some() && *until > range.until)
    else {
        return;
    };
    if facts.can_extend {
        // A day that was not over when it was built has had more rows since.
        let zone = run.spec.days.as_ref().and_then(|days| days.zone.parse().ok());
        let began = zone.map(|zone| Moment::from(run.spec.clock().today(&zone)));
        renewal.redo.extend(began.and_then(|began| range.overlap(Span { from: began, ..range })));
        renewal.redo = finished_among(run, &renewal.redo, facts.is_in_order);
    } else if run.phase == Phase::Waiting || renewal.empties.is_some() {
        renewal.empties.get_or_insert("days have ended since the run began".into());
    } else {
        return renewal.remarks.push(format!(
            "The range still ends on {}: more days would change the rows that are done, so they are left to the daily job",
            range.until
        ));
    }
    renewal.until = Some(until);
}

/// The days of `run` that the live table has had writes to since they were read.
fn days_written(run: &Run, live: &LiveTable) -> Vec<Span> {
    let Some(watched) = &run.shadow.watched else { return Vec::new() };
    let span_of = |day: &String| day.parse().map_or(Span::UNDATED, |day| Window::day(day).into());
    let is_its_own = |span: &Span| run.times().iter().any(|times| times.touches(*span));
    live.written_since(watched).keys().map(span_of).filter(is_its_own).collect()
}

/// Records changes to the live table and the parents. The shadow's moment is given up in the same
/// ledger write, so that a crash cannot leave one recorded without the other.
fn watch(facts: &Facts, fills: bool) -> Vec<Event> {
    let shadow = &facts.run.shadow;
    let written = facts.live.written_since(&shadow.watched.clone().unwrap_or_default());
    let mut events = Vec::new();
    if facts.is_resumed && fills {
        events.push(Event::Reopened { spans: Vec::new(), buckets: Vec::new() });
    }
    if written.is_empty() && shadow.watched.is_none() {
        events.push(Event::Watched { days: Checksums::new() });
    }
    events.extend(in_batches(written).map(|days| Event::Watched { days }));
    if shadow.parents != facts.parents {
        events.push(Event::Follows { parents: facts.parents.clone() });
    }
    events
}

fn keep(facts: &Facts, run: &Run, side: OutsideRows) -> Result<Option<Step>> {
    let Some((reach, range)) = facts.reach.zip(run.range()).filter(|_| !run.replaces_rows()) else {
        return Ok(None);
    };
    let found = facts.live.counts.beside(run, beside(range, side)).rows();
    let rows = match reach.keeps(side) {
        Keep::Unspecified if found > 0 => {
            return Err(rows_outside(facts.table, range, side, found));
        }
        Keep::Kept => found,
        _ => 0,
    };
    let has_some =
        run.kept(side).is_some_and(|kept| kept.rows > 0) || run.shadow.keeping == Some(side);
    Ok((rows > 0 || has_some).then_some(Step::Keep { side, rows }))
}

fn fill(facts: &Facts, run: &Run) -> Step {
    let left = run.left();
    // Redoing a window that the daily job wrote does not make the other windows stale.
    let may_be_stale = facts.moments == Moments::One || !facts.run.left().is_empty();
    Step::Fill {
        windows: left.iter().filter_map(|part| part.span()).collect(),
        buckets: left.iter().filter_map(|part| part.buckets()).collect(),
        chunking: facts.chunking,
        threads: facts.threads,
        compares: may_be_stale && !run.done().is_empty() && run.shadow.digests.is_some(),
    }
}

pub fn rows_outside(live: &Relation, range: Span, side: OutsideRows, rows: u64) -> Error {
    let when = match side {
        OutsideRows::Earlier => format!("before {} or with no time", range.from),
        OutsideRows::Later => format!("on or after {}", range.until),
    };
    Error::refused(format!("{live} has rows outside the range: {rows} {when}")).hint(OUTSIDE_HINT)
}

const OUTSIDE_HINT: &str = "add --outside keep to carry them over, or --outside drop to leave them out; --in-place repairs the range alone";

/// Whether `--outside` would settle `error`, so that a terminal can ask.
pub fn is_about_rows_outside(error: &Error) -> bool {
    error.hint.as_deref() == Some(OUTSIDE_HINT)
}

#[cfg(test)]
#[path = "decide_tests.rs"]
mod tests;
