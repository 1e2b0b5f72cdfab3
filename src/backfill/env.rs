//! All that a run takes from its surroundings, so that tests can replace the clock and the wire.

use std::sync::OnceLock;
use std::time::Duration;

use jiff::civil::Date;

use super::scan_limit::ScanLimit;
use crate::error::Result;
use crate::project::{Node, Project};
use crate::sql::{Relation, shell_word};
use crate::warehouse::{Connection, Dialect, Interrupt, Warehouse};
use crate::window::{Clock, Zone};

pub struct Env<'a> {
    pub project: &'a Project,
    pub warehouse: &'a Warehouse<'a>,
    pub connect: Box<dyn Fn() -> Result<Box<dyn Connection>> + Sync + 'a>,
    pub clock: Clock,
    /// Asked again and again, as midnight may pass during a run.
    pub today: Box<dyn Fn(&Zone) -> Date + Sync + 'a>,
    /// The user, the machine and the process, for telling others who holds a table.
    pub who: String,
    /// The flags that chose this project and target, for the commands that hints print.
    pub global_flags: Vec<String>,
    pub interrupt: &'a Interrupt,
    pub progress: &'a dyn Progress,
    pub pace: Pace,
    /// Only tests set this.
    pub switched_off: Option<Safeguard>,
    /// Set by a backfill with `--max-bytes`.
    pub(crate) scan_limit: OnceLock<ScanLimit>,
    pub(crate) commit: OnceLock<Option<String>>,
}

impl<'a> Env<'a> {
    pub fn new(
        project: &'a Project,
        warehouse: &'a Warehouse<'a>,
        clock: Clock,
        interrupt: &'a Interrupt,
        progress: &'a dyn Progress,
    ) -> Self {
        let user = project
            .env
            .get("USER")
            .or(project.env.get("USERNAME"))
            .map_or(String::new(), |user| format!("{user}@"));
        Env {
            project,
            warehouse,
            connect: Box::new(|| warehouse.connect()),
            clock,
            today: Box::new(move |zone| {
                Clock { started: jiff::Timestamp::now(), ..clock }.today(zone)
            }),
            who: format!(
                "{user}{} (process {})",
                gethostname::gethostname().to_string_lossy(),
                std::process::id()
            ),
            global_flags: Vec::new(),
            interrupt,
            progress,
            pace: Pace::default(),
            switched_off: None,
            scan_limit: OnceLock::new(),
            commit: OnceLock::new(),
        }
    }

    /// The Git commit that the project is at, if it is in a repository.
    pub(super) fn commit(&self) -> Option<String> {
        let head = || Some(crate::review::Commit::head(&self.project.file.root, None)?.id);
        self.commit.get_or_init(head).clone()
    }

    /// A command line of Backstitch that works on this same project and target.
    pub fn command<S: AsRef<str>>(&self, words: impl IntoIterator<Item = S>) -> String {
        let words = words.into_iter().map(|word| shell_word(word.as_ref()));
        let flags = self.global_flags.iter().map(|word| shell_word(word));
        format!("backstitch {}", words.chain(flags).collect::<Vec<_>>().join(" "))
    }

    /// The same for dbt, which lacks some of our flags.
    pub(super) fn dbt_command(&self, words: &[&str]) -> String {
        let (mut program, mut words) = ("dbt", words.to_vec());
        for pair in self.global_flags.chunks_exact(2) {
            match pair[0].as_str() {
                "--dbt" => program = &pair[1],
                "--python" | "--today" => {}
                flag => words.extend([flag, &pair[1]]),
            }
        }
        [program].into_iter().chain(words).map(shell_word).collect::<Vec<_>>().join(" ")
    }

    /// `table` as reports call it: with its database, if the project has its schema in another one too.
    pub(super) fn label(&self, table: &Relation) -> String {
        let is_elsewhere = |node: &Node| {
            node.resource_type == "model"
                && node.schema == table.schema
                && node.database != table.database
        };
        match table
            .database
            .as_ref()
            .filter(|_| self.project.manifest.nodes.values().any(is_elsewhere))
        {
            Some(database) => format!("{database}.{table}"),
            None => table.to_string(),
        }
    }

    /// The model that builds `table`.
    pub(super) fn model_of(&self, table: &Relation) -> Option<&'a Node> {
        let dialect = self.dialect();
        let key = |name: &str| dialect.name_key(&dialect.stored_name(name));
        let is_in_its_schema = |model: &&Node| model.relation().sibling("") == table.sibling("");
        self.project
            .manifest
            .models()
            .filter(|model| key(&model.alias) == key(&table.name))
            .find(is_in_its_schema)
    }

    /// What commands call `table`.
    pub(super) fn label_of(&self, table: &Relation) -> String {
        self.model_of(table).map_or(table.name.clone(), Node::label)
    }

    pub(super) fn dialect(&self) -> &'static dyn Dialect {
        self.warehouse.dialect()
    }

    pub(super) fn applies(&self, safeguard: Safeguard) -> bool {
        self.switched_off != Some(safeguard)
    }

    pub(super) fn info(&self, text: &str) {
        self.project.log.info(text);
    }

    pub(super) fn warn(&self, text: &str) {
        self.project.log.warn(text);
    }

    /// Waits before try number `tries + 1`, each time twice as long, up to `longest`.
    pub(super) fn back_off(&self, tries: u32, longest: Duration) -> Result<()> {
        let wait = (self.pace.first_retry * 2u32.pow(tries.min(12))).min(longest);
        // Threads that failed together must not come back together.
        let jitter = f64::from(jiff::Timestamp::now().subsec_nanosecond() / 1000 % 1000) / 2000.0;
        self.interrupt.sleep(wait.mul_f64(0.75 + jitter))
    }
}

/// A rule that a test can switch off, to show that the test would catch its loss.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Safeguard {
    /// All chunks read their inputs through one pin.
    Pin,
    /// Chunks read a copy of the inputs that cannot be pinned.
    Copy,
    /// A finished chunk whose inputs have another digest at a new moment is filled again.
    Digests,
    /// The clock counts among those inputs.
    Clock,
    /// A column that is only a stamp is set to the final moment.
    Stamps,
    /// A write to the live table calls for a new moment.
    LastLook,
    /// Only a model whose next run catches up is published over such a write.
    CatchingUp,
    /// The days of the rows that wait for the next run join a range.
    WaitingRows,
    /// So do the days of the live rows that have the keys of new ones.
    MovedKeys,
    /// A table that has been written since its publish is not rolled back.
    Rollback,
    /// After a hook has changed the shadow, a new moment makes every chunk stale.
    Hooks,
}

/// How long a run waits for things.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub first_retry: Duration,
    /// How often a transient error is tried again.
    pub retries: u32,
    /// How long the swap keeps trying for its locks.
    pub swap_patience: Duration,
    /// How long the sessions of a killed run may take to end.
    pub lock_patience: Duration,
    /// How long a run that started as one query may take before it is split.
    pub longest_query: Duration,
    /// How long a transaction that quick chunks share may go on taking more.
    pub shared_commit: Duration,
    /// After a chunk that took this long for few rows, the next ones are worth more cores.
    pub slow_chunk: Duration,
    /// How long the holder of a lease may add nothing to the engine's list of queries, which shows that it lives.
    pub heartbeat: Duration,
    /// The silence in that list after which it counts as dead.
    pub silence: Duration,
    /// How often it writes to the ledger.
    pub checkpoint: Duration,
    /// The silence in the ledger after which it counts as dead. Trino abandons a query after 5 minutes.
    pub lease: Duration,
    /// How long one look at the ledger shows that no one has taken over. A takeover waits until it has passed.
    pub trust: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Pace {
            first_retry: Duration::from_millis(250),
            retries: 8,
            swap_patience: seconds(300),
            lock_patience: seconds(2),
            longest_query: seconds(1800),
            shared_commit: Duration::from_millis(200),
            slow_chunk: Duration::from_millis(100),
            heartbeat: seconds(3),
            silence: seconds(12),
            checkpoint: seconds(60),
            lease: seconds(420),
            trust: seconds(10),
        }
    }
}

/// Where a run says how far it has come.
pub trait Progress: Sync {
    /// Starts showing the fill of one table. It ends when the result is dropped.
    fn start(&self, fill: FillStart) -> Box<dyn FillProgress + '_>;
}

pub struct FillStart {
    pub model: String,
    /// Other tables are filled in the same run, so each line must name its model.
    pub is_in_group: bool,
    /// What `total` and `done` count: `days` or `buckets`.
    pub noun: &'static str,
    pub total: f64,
    pub done: f64,
    /// The first and the last chunk also take all that lies beyond their days.
    pub is_unbounded: bool,
}

pub trait FillProgress: Sync {
    fn chunk(&self, name: &str, size: f64, rows: Option<u64>, took: Duration);
}
