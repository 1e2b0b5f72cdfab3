//! What the ledger's rows mean: a fold over its events. No I/O.

use std::collections::BTreeMap;

use serde::Serialize;

use super::digest::Digest;
use super::event::{
    Buckets, Checksums, ChunkRecord, ClockReading, Event, Extent, Method, OldTable, OutsideRows,
    Part, Revision, RewrittenColumns, RunKind, Size, Spec, ViewRecord,
};
use super::seal::Seal;
use crate::sql::Relation;
use crate::sql::time::{TimeColumn, TimeRange};
use crate::window::{Clock, Moment, Span, Window};

const END_OF_TIME: Moment = Moment(jiff::civil::datetime(9000, 1, 1, 0, 0, 0, 0));

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub seq: i64,
    pub run: i64,
    /// How long ago it was written, by the engine's clock.
    pub age_seconds: i64,
    pub event: Event,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Filling,
    /// Checked, and waiting for `swap`.
    Waiting,
    Swapping,
    Swapped,
    Finished,
    Aborted,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub number: i64,
    pub spec: Spec,
    pub phase: Phase,
    pub fingerprint: Option<String>,
    pub source: Option<Digest>,
    pub rendered: Option<String>,
    pub clock: BTreeMap<String, String>,
    /// Known for the latest run alone.
    pub shadow: ShadowState,
    /// How long the fill took, and for how many rows.
    pub speed: Option<(f64, u64)>,
    pub empty_days: Vec<Window>,
    /// As of its last check.
    pub size: Option<Size>,
    pub unmatched: Option<u64>,
    pub ended: Option<jiff::Timestamp>,
    /// What became of the live rows, until a later run dropped them or put them back.
    pub old: Option<OldTable>,
    /// The name that `old` has if the last move of it did not happen.
    pub old_moved_from: Option<String>,
    pub views: Vec<ViewRecord>,
    /// When its publish began, if that was recorded.
    pub published: Option<jiff::Timestamp>,
    pub seal: Option<Seal>,
    has_begun_publish: bool,
    pub is_committed: bool,
    pub has_waited: bool,
    pub was_old_dropped: bool,
    pub was_rolled_back: bool,
    /// The format in which it began.
    pub format: i64,
    /// It cannot go on, so a new run takes the stretches that it does not skip.
    pub needs_a_successor: bool,
}

/// What a run's shadow holds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ShadowState {
    pub chunks: usize,
    done_spans: Vec<Span>,
    done_buckets: Vec<Buckets>,
    /// Exact, unless `is_miscounted`.
    pub rows: u64,
    /// A change that is no chunk has begun, and the rows were not counted since.
    pub is_miscounted: bool,
    pub staged: Option<ChunkRecord>,
    pub writing: Option<(Part, u64)>,
    earlier: Option<Digest>,
    later: Option<Digest>,
    pub keeping: Option<OutsideRows>,
    /// It is being made anew, and may not be there.
    pub is_being_emptied: bool,
    pub hooks_began: bool,
    pub hooks_ran: bool,
    /// How many statements of hooks have run since the swap.
    pub publish_hooks_ran: usize,
    pub watched: Option<Checksums>,
    /// How many moments it has had.
    pub moments: usize,
    /// The engine's clock at the last.
    pub clock: Option<ClockReading>,
    /// `run_started_at` at the last.
    started: Option<jiff::Timestamp>,
    /// Of the inputs at the last. Every chunk that is done holds at these.
    pub digests: Option<Checksums>,
    /// It has all of the run's rows, as they were at the last.
    pub is_filled: bool,
    pub parents: BTreeMap<String, Revision>,
    /// Each change to finished rows, for children to follow. None may be anywhere.
    pub changes: Vec<Option<Span>>,
}

impl Run {
    pub fn new(number: i64, spec: Spec) -> Self {
        Run {
            number,
            spec,
            phase: Phase::Filling,
            fingerprint: None,
            source: None,
            rendered: None,
            clock: BTreeMap::new(),
            shadow: ShadowState::default(),
            speed: None,
            empty_days: Vec::new(),
            size: None,
            unmatched: None,
            ended: None,
            old: None,
            old_moved_from: None,
            views: Vec::new(),
            published: None,
            seal: None,
            has_begun_publish: false,
            is_committed: false,
            has_waited: false,
            was_old_dropped: false,
            was_rolled_back: false,
            format: super::FORMAT,
            needs_a_successor: false,
        }
    }

    /// What Jinja saw of the clock at its last moment.
    pub fn moment_clock(&self) -> Clock {
        Clock { started: self.shadow.started.unwrap_or(self.spec.started), ..self.spec.clock() }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Finished | Phase::Aborted)
    }

    /// Whether its rows go live by replacing the live table's, which stays.
    pub fn replaces_rows(&self) -> bool {
        matches!(self.spec.kind, RunKind::InPlace | RunKind::Rollback) && self.spec.job.is_some()
    }

    pub fn is_published(&self) -> bool {
        self.has_begun_publish && matches!(self.phase, Phase::Swapped | Phase::Finished)
    }

    /// The same for the runs that went live together, and for no others.
    pub fn published_at(&self) -> jiff::Timestamp {
        self.published.unwrap_or(self.spec.started)
    }

    /// Whether the two are of one group, or both of none.
    pub fn is_with(&self, other: &Run) -> bool {
        let id = |run: &Run| run.spec.group.as_ref().map(|group| group.id.clone());
        id(self) == id(other)
    }

    pub fn has_work(&self) -> bool {
        let shadow = &self.shadow;
        let has_rows = shadow.chunks > 0 || shadow.staged.is_some();
        has_rows || self.has_waited || self.needs_a_successor || self.phase != Phase::Filling
    }

    pub fn range(&self) -> Option<Span> {
        self.spec.days.as_ref().map(|days| days.range)
    }

    pub fn time_column(&self) -> Option<TimeColumn> {
        let (days, kind) = (self.spec.days.as_ref()?, self.spec.job.as_ref()?.time_type?);
        Some(TimeColumn { name: days.time_column.clone(), kind, zone: days.zone.parse().ok()? })
    }

    /// The parts that chunks have filled.
    pub fn done(&self) -> Vec<Part> {
        let buckets =
            self.shadow.done_buckets.iter().map(|buckets| Part::Key { buckets: *buckets });
        self.shadow.done_spans.iter().copied().map(Part::Time).chain(buckets).collect()
    }

    /// Whether it left no row of the table's history as it was.
    pub fn rebuilt_all_history(&self) -> bool {
        let kept_none = |side| self.kept(side).is_none_or(|kept| kept.rows == 0);
        let ran_to_today = self.spec.days.as_ref().is_none_or(|days| days.asked_until.is_none());
        match self.spec.kind {
            _ if self.rewritten().is_some() => false,
            RunKind::Rebuild => {
                kept_none(OutsideRows::Earlier) && (ran_to_today || kept_none(OutsideRows::Later))
            }
            RunKind::InPlace => self.builds_all_rows(),
            _ => false,
        }
    }

    /// The model's code, as `plan` knew it when the run began.
    pub fn code(&self) -> Option<&str> {
        Some(&self.spec.job.as_ref()?.code)
    }

    fn rewritten(&self) -> Option<&RewrittenColumns> {
        self.spec.job.as_ref()?.columns.as_ref()
    }

    /// For `--columns` and an edit: the columns that it added, gave new values or removed, in lower case.
    pub fn changed_columns(&self) -> Option<&[String]> {
        Some(&self.rewritten()?.changed)
    }

    /// The table's own columns that it made those of.
    pub fn read_columns(&self) -> &[String] {
        self.rewritten().map_or(&[], |columns| &columns.read)
    }

    pub fn revision(&self) -> Revision {
        let (changes, moments) = (self.shadow.changes.len(), self.shadow.moments);
        Revision { run: self.number, changes, moments }
    }

    pub fn extent(&self) -> Extent {
        match &self.spec.job {
            Some(job) => job.extent.clone(),
            None => Extent { closed_start: true, closed_end: true, ..Extent::default() },
        }
    }

    /// Whether the rows on `side` of the range are left to the live table.
    pub fn is_closed(&self, side: OutsideRows) -> bool {
        let by_plan = self.spec.job.as_ref().is_none_or(|job| match side {
            OutsideRows::Earlier => job.extent.closed_start,
            OutsideRows::Later => job.extent.closed_end,
        });
        by_plan || self.kept(side).is_some() || self.shadow.keeping == Some(side)
    }

    /// The times of the rows that belong to `span`. At an open end of the range it takes all beyond.
    pub fn times_of(&self, span: Span) -> TimeRange {
        let range = self.range().unwrap_or(span);
        let is_open_start = span.from <= Span::UNDATED.from
            || (span.from <= range.from && !self.is_closed(OutsideRows::Earlier));
        let is_open_end = span.until >= range.until && !self.is_closed(OutsideRows::Later);
        TimeRange {
            from: (!is_open_start).then_some(span.from),
            until: (!is_open_end).then_some(span.until),
            with_nulls: is_open_start,
        }
    }

    /// The stretches that this run builds.
    pub fn spans(&self) -> Vec<Span> {
        let Extent { skips, joined, .. } = self.extent();
        self.range()
            .map_or(Vec::new(), |range| Span::join(range.minus(skips).into_iter().chain(joined)))
    }

    /// The times of all the rows that this run builds.
    pub fn times(&self) -> Vec<TimeRange> {
        match self.range() {
            Some(_) => self.spans().into_iter().map(|span| self.times_of(span)).collect(),
            None => vec![TimeRange::ALL],
        }
    }

    pub fn builds_all_rows(&self) -> bool {
        self.times() == [TimeRange::ALL]
    }

    /// Neither a window nor a range limits its rows, so its days only guide the cut.
    pub fn is_unbounded(&self) -> bool {
        self.builds_all_rows() && self.extent().window.is_none()
    }

    pub fn is_cut_by_time(&self) -> bool {
        self.spec.days.is_some()
            && self.spec.job.as_ref().is_none_or(|job| job.method != Method::Key)
    }

    /// What no chunk has filled yet.
    pub fn left(&self) -> Vec<Part> {
        if self.shadow.done_buckets == [Buckets::ALL] {
            return Vec::new();
        }
        if self.is_cut_by_time() {
            let done = || self.shadow.done_spans.iter().copied();
            return self
                .spans()
                .iter()
                .flat_map(|span| span.minus(done()))
                .map(Part::Time)
                .collect();
        }
        if self.spec.job.is_none() || self.spec.kind == RunKind::Rollback {
            return Vec::new();
        }
        let gaps = Buckets::ALL.minus(&self.shadow.done_buckets).into_iter();
        gaps.map(|buckets| Part::Key { buckets }).collect()
    }

    pub fn kept(&self, side: OutsideRows) -> Option<&Digest> {
        match side {
            OutsideRows::Earlier => self.shadow.earlier.as_ref(),
            OutsideRows::Later => self.shadow.later.as_ref(),
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Ready { fingerprint, source, rendered, clock } => {
                self.fingerprint = Some(fingerprint.clone());
                (self.source, self.rendered) = (source.clone(), rendered.clone());
                self.clock = clock.clone();
            }
            Event::Extended { until } => self.extend(*until),
            Event::Joined { spans } => {
                if let Some(job) = &mut self.spec.job {
                    job.extent.joined = Span::join([&job.extent.joined, &spans[..]].concat());
                }
                self.shadow.changes.extend(spans.iter().copied().map(Some));
                // Rows that were carried over into these stretches are about to be deleted.
                self.shadow.is_miscounted |= self.shadow.rows > 0;
                self.shadow.is_filled = false;
            }
            Event::Keeping { side } => {
                let later =
                    self.range().map(|range| Span { from: range.until, until: END_OF_TIME });
                self.shadow.changes.push(later.filter(|_| *side == OutsideRows::Later));
                (self.shadow.keeping, self.shadow.is_miscounted) = (Some(*side), true);
                *self.shadow.kept(*side) = None;
            }
            Event::Ended { at } => self.ended = Some(*at),
            Event::Checked { seconds, rows, empty, size, unmatched } => {
                (self.size, self.unmatched) = (*size, *unmatched);
                self.speed.get_or_insert((*seconds, *rows));
                self.empty_days = empty.clone();
            }
            Event::Waiting => (self.phase, self.has_waited) = (Phase::Waiting, true),
            Event::Swapping { old, views, at } => {
                (self.published, self.has_begun_publish) = (*at, true);
                (self.phase, self.old, self.views) = (Phase::Swapping, old.clone(), views.clone());
            }
            Event::Sealed(seal) => self.seal = Some(seal.clone()),
            Event::Committed => self.is_committed = true,
            Event::Swapped => self.phase = Phase::Swapped,
            Event::Unswapped => (self.phase, self.old) = (Phase::Filling, None),
            Event::Finished => self.phase = Phase::Finished,
            Event::Aborted => (self.phase, self.old) = (Phase::Aborted, None),
            _ => self.shadow.apply(event),
        }
        let changes_rows = matches!(
            event,
            Event::Extended { .. }
                | Event::Reopened { .. }
                | Event::Keeping { .. }
                | Event::Joined { .. }
                | Event::Pinned { .. }
                | Event::Emptied
        );
        if changes_rows && matches!(self.phase, Phase::Waiting | Phase::Swapping) {
            (self.phase, self.old) = (Phase::Filling, None);
        }
    }

    fn extend(&mut self, until: Moment) {
        let Some(days) = &mut self.spec.days else { return };
        // A week or month that the old end cut short is done again, whole.
        let added = Span { from: days.unit.start_of(days.range.until).max(days.range.from), until };
        days.range.until = until;
        if let Some(window) = self.spec.job.as_mut().and_then(|job| job.extent.window.as_mut()) {
            window.until = window.until.max(until);
        }
        self.shadow.reopen(added);
        // The rows that were carried over are to be removed, and copied again.
        if self.shadow.later.take().is_some() {
            self.shadow.keeping = Some(OutsideRows::Later);
        }
    }
}

impl ShadowState {
    fn kept(&mut self, side: OutsideRows) -> &mut Option<Digest> {
        match side {
            OutsideRows::Earlier => &mut self.earlier,
            OutsideRows::Later => &mut self.later,
        }
    }

    fn reopen(&mut self, span: Span) {
        self.done_spans = self.done_spans.iter().flat_map(|done| done.minus([span])).collect();
        self.changes.push(Some(span));
        (self.is_miscounted, self.hooks_ran, self.is_filled) = (true, false, false);
    }

    fn reopen_buckets(&mut self, buckets: &[Buckets]) {
        self.done_buckets = self.done_buckets.iter().flat_map(|done| done.minus(buckets)).collect();
        self.changes.push(None);
        (self.is_miscounted, self.hooks_ran) = (true, false);
    }

    /// What it knows of the live table, of its parents and of its moment stays.
    fn empty(&mut self) {
        let was = std::mem::take(self);
        *self = ShadowState {
            is_being_emptied: true,
            is_miscounted: true,
            changes: [was.changes, vec![None]].concat(),
            watched: was.watched,
            parents: was.parents,
            moments: was.moments,
            clock: was.clock,
            digests: was.digests,
            ..ShadowState::default()
        };
    }

    fn apply(&mut self, event: &Event) {
        match event {
            Event::Watched { days } => update(&mut self.watched, days),
            Event::Pinned { clock, has_digests, started } => {
                self.started = *started;
                (self.moments, self.clock) = (self.moments + 1, clock.clone());
                self.digests = has_digests.then(|| self.digests.take().unwrap_or_default());
                self.is_filled = false;
            }
            Event::Digested { digests } => update(&mut self.digests, digests),
            Event::Filled => self.is_filled = true,
            Event::Emptied => self.empty(),
            Event::Follows { parents } => self.parents = parents.clone(),
            Event::Reopened { spans, buckets } => {
                self.is_filled = false;
                spans.iter().for_each(|span| self.reopen(*span));
                if !buckets.is_empty() {
                    self.reopen_buckets(buckets);
                }
            }
            Event::Staged(record) => (self.staged, self.writing) = (Some(*record), None),
            Event::Writing { part, before } => self.writing = Some((*part, *before)),
            Event::Chunk(record) => {
                match record.part {
                    Part::Time(span) => self.done_spans.push(span),
                    Part::Key { buckets } => self.done_buckets.push(buckets),
                }
                self.chunks += 1;
                self.rows = (self.rows + record.rows).saturating_sub(record.replaced);
                (self.staged, self.writing) = (None, None);
            }
            Event::Kept { side, digest } => {
                let before =
                    self.kept(*side).replace(digest.clone()).map_or(0, |digest| digest.rows);
                self.rows = (self.rows + digest.rows).saturating_sub(before);
                self.keeping = None;
            }
            Event::RunningHooks => (self.hooks_began, self.is_miscounted) = (true, true),
            Event::RanPublishHooks { statements } => self.publish_hooks_ran = *statements,
            Event::RanHooks => self.hooks_ran = true,
            Event::Recounted { rows } => {
                (self.rows, self.is_miscounted, self.is_being_emptied) = (*rows, false, false);
            }
            _ => {}
        }
    }
}

fn update(known: &mut Option<Checksums>, changes: &Checksums) {
    let known = known.get_or_insert_default();
    known.extend(changes.clone());
    known.retain(|_, value| !value.is_empty());
}

/// A lease that has not been given back.
#[derive(Debug, Clone, PartialEq)]
pub struct Claim {
    pub seq: i64,
    pub holder: String,
    pub who: String,
}

/// All that the ledger says of one table.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct History {
    pub runs: Vec<Run>,
    /// By run: the seconds since its old table was put aside, or else since it began.
    pub ages: BTreeMap<i64, i64>,
    /// Views over shadows that may still be there.
    pub scratch_views: Vec<Relation>,
    /// Several only when runs claimed at the same moment.
    pub claims: Vec<Claim>,
    pub last_seq: i64,
    pub silent_seconds: i64,
}

impl History {
    /// Entries come in the order of their `seq`.
    pub fn apply(&mut self, Entry { seq, run, age_seconds, event }: Entry) {
        (self.last_seq, self.silent_seconds) = (seq, age_seconds);
        if matches!(event, Event::Started(_) | Event::Swapping { .. }) {
            self.ages.insert(run, age_seconds);
        }
        match &event {
            Event::Started(spec) => self.runs.push(Run::new(run, (**spec).clone())),
            Event::Claimed { holder, who } => {
                self.claims.retain(|claim| claim.seq == seq);
                self.claims.push(Claim { seq, holder: holder.clone(), who: who.clone() });
            }
            Event::Released { holder } => self.claims.retain(|claim| claim.holder != *holder),
            Event::Dropped { name } => {
                if let Some(keeper) = self.keeper_of(name) {
                    (keeper.old, keeper.was_old_dropped) = (None, true);
                }
            }
            Event::Moved { from, to } => {
                if let Some(keeper) = self.keeper_of(from) {
                    keeper.old.iter_mut().for_each(|old| old.name = to.clone());
                    keeper.old_moved_from = Some(from.clone());
                }
            }
            Event::MadeViews { views } => self.scratch_views.extend(views.iter().cloned()),
            Event::DroppedViews => self.scratch_views.clear(),
            _ => {}
        }
        let Some(current) = self.runs.last_mut().filter(|current| current.number == run) else {
            return;
        };
        current.apply(&event);
        if event == Event::Swapped && current.spec.kind == RunKind::Rollback {
            let restored = current.spec.shadow.clone();
            if let Some(undone) = self.keeper_of(&restored) {
                (undone.old, undone.was_rolled_back) = (None, true);
            }
        }
    }

    /// The published run whose old table has this name.
    fn keeper_of(&mut self, name: &str) -> Option<&mut Run> {
        self.runs.iter_mut().rev().filter(|run| run.is_published()).find(|run| {
            let is_named = |old: &OldTable| old.name == name;
            run.old.as_ref().is_some_and(is_named)
                || (run.old.is_some() && run.old_moved_from.as_deref() == Some(name))
        })
    }

    pub fn unfinished(&self) -> Option<&Run> {
        self.runs.last().filter(|run| !run.is_over())
    }

    pub fn next_number(&self) -> i64 {
        self.runs.last().map_or(1, |run| run.number + 1)
    }

    /// The runs whose rows went live and were not rolled back, oldest first.
    pub fn standing(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs.iter().filter(|run| {
            run.is_published() && !run.was_rolled_back && run.spec.kind != RunKind::Rollback
        })
    }
}

#[cfg(test)]
#[path = "state_tests.rs"]
mod tests;
