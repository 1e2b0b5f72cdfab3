//! Reaching the engine that a profile names.

mod api;
pub mod batch;
mod bridge;
mod connection;
mod connector;
pub mod dialect;
mod engine;
mod engines;
mod interrupt;
mod late_writes;
mod logged;
mod names;
mod statements;
mod table_config;
mod time_choice;
mod time_condition;
mod tls;
mod view_policies;
mod view_probe;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use self::bridge::Bridge;
pub use self::connection::{
    Canceller, Column, Connection, DriverError, Fault, Reason, Rows, SqlError, SqlResult,
};
pub use self::connector::Access;
use self::connector::{Connector, Login};
pub use self::dialect::{Catalog, CatalogQueries, Dialect, Driver, Habits, RelationKind, Spelling};
pub use self::engine::{
    Activity, ChunkScript, Commit, Definitions, Engine, Estimates, Exchange, Exclusion,
    Expressions, Fill, Locks, Obstacles, Pinning, Pins, Privilege, Privileges, Publication,
    Publish, RowWrites, SessionLocks, Snapshots, Swap, TablePin, ViewChange,
};
pub use self::interrupt::Interrupt;
use self::logged::Logged;
pub use self::names::{Location, Names, Splice, WrittenName};
pub use self::statements::drop_empty_schema;
pub use self::table_config::TableConfig;
pub use self::time_choice::{TimeChoice, find};
pub use self::time_condition::within;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::sql::time::{TimeColumn, TimeType};
use crate::sync::lock;

/// The source of sessions. Making one is free: nothing starts or connects before `connect`.
pub struct Warehouse<'p> {
    project: &'p Project,
    access: Access,
    bridge: Mutex<Option<Arc<Bridge>>>,
    connector: Box<dyn Connector>,
    /// Held while a DuckDB file is lent, so that other threads wait for it to come back.
    loan: Mutex<()>,
    loans: AtomicUsize,
    has_used_python: AtomicBool,
}

thread_local! {
    static IS_LENDING: Cell<bool> = const { Cell::new(false) };
}

impl<'p> Warehouse<'p> {
    pub fn new(project: &'p Project, access: Access) -> Self {
        Warehouse {
            project,
            access,
            bridge: Mutex::default(),
            connector: engines::connector_of(&project.target),
            loan: Mutex::default(),
            loans: AtomicUsize::default(),
            has_used_python: AtomicBool::default(),
        }
    }

    /// How tables are rebuilt on this target, or a refusal if they cannot be.
    pub fn engine(&self) -> Result<&'static dyn Engine> {
        let target = &self.project.target;
        engines::engine_of(target).ok_or_else(|| {
            Error::failed(format!("Backstitch makes no shadow tables on {}", target.adapter))
                .hint("`backstitch backfill --via-dbt` serves every adapter")
        })
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        dialect::of_adapter(&self.project.target.adapter)
    }

    /// Each row's day in SQL. Without an engine of ours, only where the column needs no zone.
    pub fn day_sql(&self, time: &TimeColumn) -> Option<String> {
        if let Ok(engine) = self.engine() {
            return Some(engine.day(time));
        }
        let column = self.dialect().quote(&time.name);
        let as_date = format!("cast({column} as date)");
        match time.kind {
            TimeType::Date | TimeType::LocalTimestamp => Some(as_date),
            TimeType::Timestamp if time.zone.name() == "UTC" => Some(as_date),
            TimeType::Text => Some(format!("substr({column}, 1, 10)")),
            TimeType::MonthText => Some(format!("({column} || '-01')")),
            TimeType::DayNumber | TimeType::DayText => Some(column),
            _ => None,
        }
    }

    pub fn connect(&self) -> Result<Box<dyn Connection>> {
        let bridge = || Ok(Box::new(self.bridge_session()?) as Box<dyn Connection>);
        let login = Login { project: self.project, access: self.access, bridge: &bridge };
        Ok(Box::new(Logged {
            session: self.connector.connect(&login)?,
            dialect: self.dialect(),
            log: self.project.log.clone(),
        }))
    }

    /// Whether a session has been asked of the dbt adapter.
    pub fn has_used_python(&self) -> bool {
        self.has_used_python.load(Ordering::SeqCst)
    }

    fn bridge_session(&self) -> Result<bridge::BridgeSession> {
        self.has_used_python.store(true, Ordering::SeqCst);
        let _loan = self.wait_for_loan();
        let mut running = lock(&self.bridge);
        let alive = running.take().filter(|bridge| bridge.is_alive());
        let bridge = alive.map_or_else(|| Bridge::start(self.project, self.access), Ok)?;
        running.insert(bridge).session()
    }

    /// Runs `call`, which starts dbt. One process at a time can open a DuckDB file or a local
    /// Spark's metastore, so there every session is closed first, and a running statement fails.
    pub fn with_connections_closed<T>(&self, call: impl FnOnce() -> T) -> T {
        if !self.connector.holds_a_file() {
            return call();
        }
        let _loan = self.wait_for_loan();
        self.loans.fetch_add(1, Ordering::SeqCst);
        if let Some(bridge) = lock(&self.bridge).take() {
            bridge.stop();
        }
        let was_lending = IS_LENDING.replace(true);
        let result = call();
        IS_LENDING.set(was_lending);
        result
    }

    /// How often `with_connections_closed` has closed every session.
    pub fn loans(&self) -> usize {
        self.loans.load(Ordering::SeqCst)
    }

    fn wait_for_loan(&self) -> Option<MutexGuard<'_, ()>> {
        (!IS_LENDING.get()).then(|| lock(&self.loan))
    }
}
