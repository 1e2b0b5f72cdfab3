//! What the ledger's rows mean. These types are a stored format: add to them, never change them.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::window::{Unit, Window};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Rebuild,
    InPlace,
    Edit,
    Rollback,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Kind::Rebuild => "rebuild",
            Kind::InPlace => "in-place repair",
            Kind::Edit => "column edit",
            Kind::Rollback => "rollback",
        }
    }
}

/// What a run set out to do. It is written before anything else, and names every table that the run may make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub kind: Kind,
    pub who: String,
    pub started: Timestamp,
    pub pinned_day: Option<Date>,
    /// The table that is to take the live one's place. A rollback did not make its own.
    pub incoming: String,
    /// Holds one chunk on its way into a table.
    pub stage: String,
    /// A rollback, or an edit in one piece, has none.
    pub days: Option<Days>,
    /// The flags besides its range that a backfill was started with, for the command that resumes it.
    pub flags: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Days {
    pub range: Window,
    /// `--until`, if it was given.
    pub asked_until: Option<Date>,
    pub unit: Unit,
    pub zone: String,
    pub time_column: String,
}

/// The live table's rows on one side of the range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Rows with no time count as earlier.
    Earlier,
    Later,
}

/// Enough of some rows to tell whether they have changed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub rows: u64,
    pub checksum: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    #[serde(flatten)]
    pub window: Window,
    pub rows: u64,
}

/// A table that a swap moved aside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retired {
    pub name: String,
    pub rows: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Started(Spec),
    /// The shadow exists. The fingerprint is of the SQL that fills it; an edit adds a digest of the table that it reads.
    Ready {
        fingerprint: String,
        source: Option<Digest>,
    },
    Extended {
        until: Date,
    },
    /// The stage holds this chunk, and the table may hold any part of it.
    Staged(Piece),
    Chunk(Piece),
    Kept {
        side: Side,
        digest: Digest,
    },
    Swapping {
        old: Option<Retired>,
    },
    Swapped,
    /// A swap that had begun was taken back.
    Unswapped,
    Dropped {
        name: String,
    },
    Finished,
    Aborted,
    Claimed {
        holder: String,
        who: String,
    },
    Alive,
    Released {
        holder: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub seq: i64,
    pub run: i64,
    /// How long ago it was written, by the engine's clock.
    pub age_seconds: i64,
    pub event: Event,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Filling,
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
    /// Known for the latest run alone.
    pub chunks: Vec<Piece>,
    pub staged: Option<Piece>,
    pub earlier: Option<Digest>,
    pub later: Option<Digest>,
    /// What became of the live table, until a later run dropped it or put it back.
    pub old: Option<Retired>,
    pub was_rolled_back: bool,
}

impl Run {
    pub fn new(number: i64, spec: Spec) -> Self {
        Run {
            number,
            spec,
            phase: Phase::Filling,
            fingerprint: None,
            source: None,
            chunks: Vec::new(),
            staged: None,
            earlier: None,
            later: None,
            old: None,
            was_rolled_back: false,
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Finished | Phase::Aborted)
    }

    pub fn has_swapped(&self) -> bool {
        self.spec.kind != Kind::InPlace && matches!(self.phase, Phase::Swapped | Phase::Finished)
    }

    /// The stretches that no chunk has filled yet.
    pub fn left(&self) -> Vec<Window> {
        let done = self.chunks.iter().map(|chunk| chunk.window);
        self.spec.days.as_ref().map_or(Vec::new(), |days| days.range.minus(done))
    }

    pub fn kept(&self, side: Side) -> Option<&Digest> {
        match side {
            Side::Earlier => self.earlier.as_ref(),
            Side::Later => self.later.as_ref(),
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Ready { fingerprint, source } => {
                (self.fingerprint, self.source) = (Some(fingerprint.clone()), source.clone());
            }
            Event::Extended { until } => {
                if let Some(days) = &mut self.spec.days {
                    // A week or month that the old end cut short is done again, whole.
                    let whole_until = days.unit.floor(days.range.until);
                    self.chunks.retain(|chunk| chunk.window.until <= whole_until);
                    days.range.until = *until;
                }
                self.later = None;
            }
            Event::Staged(piece) => self.staged = Some(*piece),
            Event::Chunk(piece) => {
                self.chunks.push(*piece);
                self.staged = None;
            }
            Event::Kept { side: Side::Earlier, digest } => self.earlier = Some(digest.clone()),
            Event::Kept { side: Side::Later, digest } => self.later = Some(digest.clone()),
            Event::Swapping { old } => (self.phase, self.old) = (Phase::Swapping, old.clone()),
            Event::Swapped => self.phase = Phase::Swapped,
            Event::Unswapped => (self.phase, self.old) = (Phase::Filling, None),
            Event::Finished => self.phase = Phase::Finished,
            Event::Aborted => (self.phase, self.old) = (Phase::Aborted, None),
            Event::Started(_)
            | Event::Dropped { .. }
            | Event::Claimed { .. }
            | Event::Alive
            | Event::Released { .. } => {}
        }
    }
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
    /// Several only when runs claimed at the same moment.
    pub claims: Vec<Claim>,
    pub last_seq: i64,
    pub silent_seconds: i64,
}

impl History {
    /// Entries come in the order of their `seq`.
    pub fn apply(&mut self, Entry { seq, run, age_seconds, event }: Entry) {
        (self.last_seq, self.silent_seconds) = (seq, age_seconds);
        match &event {
            Event::Started(spec) => self.runs.push(Run::new(run, spec.clone())),
            Event::Claimed { holder, who } => {
                self.claims.retain(|claim| claim.seq == seq);
                self.claims.push(Claim { seq, holder: holder.clone(), who: who.clone() });
            }
            Event::Released { holder } => self.claims.retain(|claim| claim.holder != *holder),
            Event::Dropped { name } => {
                self.runs.iter_mut().for_each(|run| drop(run.old.take_if(|old| old.name == *name)))
            }
            _ => {}
        }
        let Some((current, before)) =
            self.runs.split_last_mut().filter(|(current, _)| current.number == run)
        else {
            return;
        };
        current.apply(&event);
        if event == Event::Swapped && current.spec.kind == Kind::Rollback {
            for undone in before {
                undone.was_rolled_back |=
                    undone.old.take_if(|old| old.name == current.spec.incoming).is_some();
            }
        }
    }

    pub fn unfinished(&self) -> Option<&Run> {
        self.runs.last().filter(|run| !run.is_over())
    }

    pub fn next_number(&self) -> i64 {
        self.runs.last().map_or(1, |run| run.number + 1)
    }

    /// The old tables that swaps have kept.
    pub fn retired(&self) -> impl Iterator<Item = &Retired> {
        self.runs.iter().filter(|run| run.has_swapped()).filter_map(|run| run.old.as_ref())
    }
}
