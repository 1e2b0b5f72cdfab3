//! Reads the rows of every format into today's events.

use serde_json::Value as Json;

use crate::backfill::ledger::FORMAT;
use crate::backfill::ledger::event::{Event, Extent, Job, Method, Part, RunKind};
use crate::backfill::ledger::state::{Entry, History, Phase, Run, ShadowState};
use crate::window::{Moment, Span};

/// What a stored row says beside its event.
#[derive(Clone, Copy)]
pub(in crate::backfill::ledger) struct Row {
    pub format: i64,
    pub seq: i64,
    pub run: i64,
    pub age_seconds: i64,
}

/// The history of one table, as its rows are read in order.
#[derive(Default)]
pub(in crate::backfill::ledger) struct Loading {
    history: History,
    /// Format 2 has read some rows of the latest run a second time.
    has_caught_up: bool,
}

impl Loading {
    /// None if the row cannot be read.
    pub fn add(&mut self, row: Row, detail: &str) -> Option<()> {
        let Row { format, seq, run, age_seconds } = row;
        let events = match format {
            FORMAT => vec![serde_json::from_str(detail).ok()?],
            1 | 2 => self.events_of(format, serde_json::from_str(detail).ok()?)?,
            _ => return None,
        };
        for event in events {
            let is_start = matches!(event, Event::Started(_));
            self.history.apply(Entry { seq, run, age_seconds, event });
            if let Some(started) = self.history.runs.last_mut().filter(|_| is_start) {
                (started.format, self.has_caught_up) = (format, false);
            }
        }
        Some(())
    }

    fn events_of(&mut self, format: i64, detail: Json) -> Option<Vec<Event>> {
        let name = detail["event"].as_str()?;
        if ["marked", "counted_inputs", "written", "catching_up"].contains(&name) {
            let catches_up = name == "catching_up";
            self.has_caught_up |= catches_up;
            return Some(vec![match catches_up {
                true => Event::Pinned { clock: None, has_digests: false, started: None },
                false => Event::Alive,
            }]);
        }
        let event: Event = serde_json::from_value(detail).ok()?;
        let implied = self.history.runs.last().and_then(|run| match event {
            Event::Extended { until } if run.format == 1 => cut_short(run, until),
            // One query has read its inputs at one moment.
            Event::Checked { .. } if format == 2 && !self.has_caught_up => {
                (run.shadow.chunks == 1 && run.builds_all_rows()).then_some(Event::Filled)
            }
            _ => None,
        });
        Some(implied.into_iter().chain([event]).collect())
    }

    pub fn finish(mut self) -> History {
        let goes_on = |run: &&mut Run| {
            run.format == 1
                && !run.is_over()
                && matches!(run.spec.kind, RunKind::Rebuild | RunKind::InPlace)
        };
        if let Some(run) = self.history.runs.last_mut().filter(goes_on) {
            give_a_job(run);
        }
        self.history
    }
}

/// Format 1 gave up the whole of a chunk that reached into the week or month that the old end had cut short.
fn cut_short(run: &Run, until: Moment) -> Option<Event> {
    let days = run.spec.days.as_ref()?;
    let added = Span { from: days.unit.start_of(days.range.until), until };
    let done = run.done().into_iter().filter_map(Part::span);
    let spans = done.filter(|done| done.overlap(added).is_some()).collect();
    Some(Event::Reopened { spans, buckets: Vec::new() })
}

fn give_a_job(run: &mut Run) {
    let Some(days) = run.spec.days.clone() else { return };
    let mut extent = Extent { window: Some(days.range), ..run.extent() };
    let mut range = vec!["--from".to_owned(), days.range.from.to_string()];
    range.extend(days.asked_until.iter().flat_map(|until| ["--until".into(), until.to_string()]));
    if run.spec.kind == RunKind::InPlace {
        // Its chunks are live already, and it never made a shadow.
        let staged = run.shadow.staged;
        let done = run.done().into_iter().chain(staged.map(|record| record.part));
        extent.skips = Span::join(done.filter_map(Part::span));
        run.shadow = ShadowState::default();
        (run.shadow.staged, run.needs_a_successor) = (staged, true);
        run.spec.shadow = run.spec.stage.clone();
        range.push("--in-place".into());
    } else if run.phase == Phase::Filling {
        // A chunk that was being merged is run again.
        run.shadow.staged = None;
    }
    run.spec.flags.splice(..0, range);
    run.spec.job = Some(Job {
        method: Method::Time,
        by_own_window: true,
        key: Vec::new(),
        time_type: None,
        asked_from: Some(days.range.from),
        extent,
        code: String::new(),
        columns: None,
    });
}
