//! The ledger's rows. These types are a stored format: a change to them needs a step in `migrate`.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::seal::Seal;
use crate::backfill::env::Env;
use crate::sql::Relation;
use crate::sql::time::TimeType;
use crate::window::{Clock, Moment, Span, Unit, Window};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    Rebuild,
    InPlace,
    Edit,
    Rollback,
    /// `apply` renamed the table of a model that is gone.
    SetAside,
}

impl RunKind {
    pub fn label(self) -> &'static str {
        match self {
            RunKind::Rebuild => "rebuild",
            RunKind::InPlace => "in-place repair",
            RunKind::Edit => "column edit",
            RunKind::Rollback => "rollback",
            RunKind::SetAside => "setting aside",
        }
    }
}

/// How a model's query is cut into chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Time,
    Key,
    Slice,
    Replay,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What a run set out to do. It is written before anything else, and names every table that the run may make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub kind: RunKind,
    pub who: String,
    pub started: Timestamp,
    pub pinned_day: Option<Date>,
    /// The table whose rows are to go live. A rollback did not make its own.
    #[serde(rename = "incoming")]
    pub shadow: String,
    /// Holds rows on their way into the shadow: those of a merge, or a copy of the inputs.
    pub stage: String,
    /// None for a table with no time column, and for the rollback of a swap.
    pub days: Option<Days>,
    /// The words after `backstitch backfill` that resume it.
    pub flags: Vec<String>,
    /// None for runs that are no backfill.
    #[serde(default)]
    pub job: Option<Job>,
    #[serde(default)]
    pub group: Option<Group>,
    /// The Git commit that the project was at.
    #[serde(default)]
    pub commit: Option<String>,
}

impl Spec {
    /// A new run of this process, with no tables or days yet.
    pub fn new(env: &Env, kind: RunKind) -> Self {
        Spec {
            kind,
            who: env.who.clone(),
            started: env.clock.started,
            pinned_day: env.clock.pinned,
            shadow: String::new(),
            stage: String::new(),
            days: None,
            flags: Vec::new(),
            job: None,
            group: None,
            commit: env.commit(),
        }
    }

    /// The windows of a model count from the moment when its run began.
    pub fn clock(&self) -> Clock {
        Clock { started: self.started, pinned: self.pinned_day }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Days {
    pub range: Span,
    /// `--until`, if it was given.
    pub asked_until: Option<Moment>,
    pub unit: Unit,
    pub zone: String,
    pub time_column: String,
}

/// How a backfill reads its model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub method: Method,
    /// Its chunks come from the model's own window, not from a cut of the whole query.
    pub by_own_window: bool,
    /// The columns by which its chunks are hashed or, in a replay, merged.
    pub key: Vec<String>,
    pub time_type: Option<TimeType>,
    /// `--from` or `begin`, before any widening.
    pub asked_from: Option<Moment>,
    pub extent: Extent,
    /// The model's code, as `plan` knows it.
    pub code: String,
    /// Set if it keeps the live rows, and changes only some of their columns.
    #[serde(default)]
    pub columns: Option<RewrittenColumns>,
}

/// By their names in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RewrittenColumns {
    /// Those that are added, given new values, or removed.
    pub changed: Vec<String>,
    /// The live table's own, that the new values are made of.
    pub read: Vec<String>,
}

/// What a checked shadow holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u64,
    /// On disk, if the engine tells.
    pub bytes: Option<u64>,
}

/// Which of the model's rows a run builds, besides what its range says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    /// Rows before the range, and rows with no time, are not the run's. Otherwise the first chunk takes them.
    pub closed_start: bool,
    pub closed_end: bool,
    /// The window that the whole query is rendered for, if the model takes one.
    pub window: Option<Span>,
    /// Stretches of the range that a repair leaves as they are.
    pub skips: Vec<Span>,
    /// Stretches that are built too, as their rows would otherwise be missed or doubled.
    #[serde(default)]
    pub joined: Vec<Span>,
}

/// Tables that are published together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub id: String,
    /// The table whose ledger commits the group.
    pub leader: Relation,
    /// All of them, parents first. Only the leader lists them.
    pub members: Vec<Relation>,
}

impl Group {
    /// `members`, led by the first. None if that table is alone.
    pub fn of(members: Vec<Relation>) -> Option<Self> {
        let [leader, _, ..] = &members[..] else { return None };
        let sorted: std::collections::BTreeSet<_> = members.iter().collect();
        let id = crate::hash::of(serde_json::json!(sorted).to_string())[..16].to_owned();
        Some(Group { id, leader: leader.clone(), members })
    }

    /// What the ledger of one member records of this group.
    pub fn for_member(&self, leader: Relation, is_leader: bool) -> Self {
        let members = if is_leader { self.members.clone() } else { Vec::new() };
        Group { id: self.id.clone(), leader, members }
    }
}

/// The live table's rows on one side of the range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutsideRows {
    /// Rows with no time count as earlier.
    Earlier,
    Later,
}

impl OutsideRows {
    pub const BOTH: [OutsideRows; 2] = [OutsideRows::Earlier, OutsideRows::Later];
}

/// Short checksums by name, such as those of a table's days. In an event, an empty one takes its name out.
pub type Checksums = BTreeMap<String, String>;

/// How many buckets a key's hash has.
pub const BUCKETS: u32 = 65_536;

/// The hash buckets from `first` up to, but not including, `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Buckets {
    pub first: u32,
    pub end: u32,
}

impl Buckets {
    pub const ALL: Buckets = Buckets { first: 0, end: BUCKETS };

    pub fn overlap(self, other: Buckets) -> Option<Buckets> {
        let (first, end) = (self.first.max(other.first), self.end.min(other.end));
        (first < end).then_some(Buckets { first, end })
    }

    /// The stretches of these buckets that none of `others` covers, in order.
    pub fn minus(self, others: &[Buckets]) -> Vec<Buckets> {
        let mut others = others.to_vec();
        others.sort_unstable();
        let (mut left, mut first) = (Vec::new(), self.first);
        for other in others {
            left.push(Buckets { first, end: other.first.min(self.end) });
            first = first.max(other.end);
        }
        left.push(Buckets { first, end: self.end });
        left.retain(|buckets| buckets.first < buckets.end);
        left
    }
}

/// What one chunk covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Part {
    Time(Span),
    Key { buckets: Buckets },
}

impl Part {
    pub const ALL: Part = Part::Key { buckets: Buckets::ALL };

    pub fn span(self) -> Option<Span> {
        match self {
            Part::Time(span) => Some(span),
            Part::Key { .. } => None,
        }
    }

    pub fn buckets(self) -> Option<Buckets> {
        match self {
            Part::Key { buckets } => Some(buckets),
            Part::Time(_) => None,
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Part::Time(span) => span.fmt(f),
            Part::ALL => f.write_str("all rows"),
            Part::Key { buckets } => write!(f, "buckets {}..{}", buckets.first, buckets.end),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRecord {
    #[serde(flatten)]
    pub part: Part,
    pub rows: u64,
    /// How many earlier rows a merge replaced.
    #[serde(default)]
    pub replaced: u64,
}

/// What brings `before` up to `now`.
pub fn changes(before: &Checksums, now: &Checksums) -> Checksums {
    let changed = now.iter().filter(|(name, now)| before.get(*name) != Some(now));
    let gone = before.keys().filter(|name| !now.contains_key(*name));
    let changed = changed.map(|(name, now)| (name.clone(), now.clone()));
    changed.chain(gone.map(|name| (name.clone(), String::new()))).collect()
}

/// Splits `checksums` over several events, as a statement's length is limited.
pub fn in_batches(checksums: Checksums) -> impl Iterator<Item = Checksums> {
    const MOST_IN_AN_EVENT: usize = 1000;
    let mut all = checksums.into_iter();
    std::iter::from_fn(move || Some(all.by_ref().take(MOST_IN_AN_EVENT).collect::<Checksums>()))
        .take_while(|batch| !batch.is_empty())
}

/// A table that holds what a publish took out of the live one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldTable {
    pub name: String,
    pub rows: u64,
    /// Tells it from another table that has taken its name.
    #[serde(default)]
    pub checksum: Option<String>,
}

/// A view that is published with a group. None means no view.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewRecord {
    pub view: Relation,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// The state of a parent's shadow: its run, how often that has changed finished rows, and its moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub run: i64,
    pub changes: usize,
    #[serde(default)]
    pub moments: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Started(Box<Spec>),
    /// The shadow exists. The fingerprint is of the SQL that fills it.
    Ready {
        fingerprint: String,
        /// The table that an edit read, before edits had a `Job`.
        source: Option<Digest>,
        /// A checksum of how the live rows are rewritten, if they are.
        #[serde(default)]
        rendered: Option<String>,
        /// What `now()` and its kin stood for in every chunk, before there was `Pinned`.
        #[serde(default)]
        clock: BTreeMap<String, String>,
    },
    /// The live table before any input was read: by day, or by the engine's version of it.
    Watched {
        days: Checksums,
    },
    /// The chunks from here on read their inputs at a new moment, at which those that are done hold too.
    Pinned {
        clock: Option<ClockReading>,
        has_digests: bool,
        /// What `run_started_at` is in them.
        #[serde(default)]
        started: Option<Timestamp>,
    },
    /// The inputs at that moment.
    Digested {
        digests: Checksums,
    },
    /// The shadow has all of the run's rows, as they were at that moment.
    Filled,
    /// The shadow is built on these states of its parents' shadows.
    Follows {
        parents: BTreeMap<String, Revision>,
    },
    Extended {
        until: Moment,
    },
    /// These stretches become a part of the run.
    Joined {
        spans: Vec<Span>,
    },
    /// The shadow's moment no longer holds, and these parts are to be filled again.
    Reopened {
        spans: Vec<Span>,
        #[serde(default)]
        buckets: Vec<Buckets>,
    },
    /// No chunk is kept. The shadow is about to be dropped, and made anew.
    Emptied,
    /// The stage holds this chunk, and the rows that it replaces may be gone.
    Staged(ChunkRecord),
    /// One statement is about to write this chunk into a shadow of `before` rows.
    Writing {
        part: Part,
        before: u64,
    },
    Chunk(ChunkRecord),
    /// The shadow's rows on this side are being replaced by the live table's.
    Keeping {
        side: OutsideRows,
    },
    Kept {
        side: OutsideRows,
        digest: Digest,
    },
    RunningHooks,
    RanHooks,
    /// The shadow has this many rows, after a change that is no chunk.
    Recounted {
        rows: u64,
    },
    /// The shadow has passed its checks. `empty` lists the days that the model has no rows for.
    Checked {
        seconds: f64,
        rows: u64,
        empty: Vec<Window>,
        #[serde(default)]
        size: Option<Size>,
        /// The live rows that the model's query had no match for, if they were joined to it.
        #[serde(default)]
        unmatched: Option<u64>,
    },
    /// It has passed its tests too, and waits for `swap`.
    Waiting,
    Swapping {
        old: Option<OldTable>,
        #[serde(default)]
        views: Vec<ViewRecord>,
        /// The same for all the tables that go live together.
        #[serde(default)]
        at: Option<Timestamp>,
    },
    /// In a leader's ledger: every table of the group is to be swapped, whatever happens.
    Committed,
    Swapped,
    /// In a leader's ledger, where the swap is no transaction: so many statements of hooks have run after it.
    RanPublishHooks {
        statements: usize,
    },
    /// The live table as the publish left it.
    Sealed(Seal),
    /// A swap that had begun was taken back.
    Unswapped,
    /// Written before the rename.
    Moved {
        from: String,
        to: String,
    },
    Dropped {
        name: String,
    },
    /// Views that show the shadows to children and tests. Written before they are made.
    MadeViews {
        views: Vec<Relation>,
    },
    DroppedViews,
    /// Written with `Finished` and with `Aborted`, by the clock that gave the run its start.
    Ended {
        at: Timestamp,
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

/// The engine's clock at one instant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClockReading {
    /// Since 1970.
    Microseconds(i64),
    /// `current_timestamp` as text, on an engine that is not known.
    Text(String),
}
