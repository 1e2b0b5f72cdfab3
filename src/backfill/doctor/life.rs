//! The steps of a table's life. The source has ten orders on two days. The live table starts with no
//! amounts on the second day, so its total shows which version is live.

use std::ops::Range;

use jiff::civil::{Date, date};

use super::scratch::Scratch;
use crate::backfill::ledger::ledger_beside;
use crate::backfill::model::{Renderers, expand};
use crate::backfill::moment::Pin;
use crate::backfill::session::Session;
use crate::backfill::{Backfill, Options, Sizing, Undoing, diff};
use crate::compare::CompareSettings;
use crate::error::{Error, Result};
use crate::render::Mode;
use crate::warehouse::{Connection, Pinning};
use crate::window::{Unit, Window};

const DAYS: [Date; 2] = [date(2024, 3, 1), date(2024, 3, 2)];
const STALE_TOTAL: u64 = 5;
const RIGHT_TOTAL: u64 = 10;

pub(super) struct TrialTable<'s, 'a>(pub &'s Scratch<'a>);

impl<'a> TrialTable<'_, 'a> {
    fn session(&self) -> Result<Session<'a>> {
        Session::open(self.0.env)
    }

    /// A query for the orders with these ids.
    fn orders(&self, ids: Range<usize>, amounts_by_day: [u8; 2]) -> String {
        let integer = self.0.engine.integer_type();
        let row = |id: usize| {
            let (day, amount) = (DAYS[id / 5], amounts_by_day[id / 5]);
            format!(
                "select cast({id} as {integer}) as id, date '{day}' as happened_on, \
                 cast({amount} as {integer}) as amount"
            )
        };
        ids.map(row).collect::<Vec<_>>().join(" union all ")
    }

    pub fn create(&self) -> Result<String> {
        let mut session = self.session()?;
        self.0.drop_tables(&mut session)?;
        // The last order comes after the pin.
        session.create_as(&self.0.source, &self.orders(0..9, [1, 1]))?;
        session.create_as(&self.0.live, &self.orders(0..10, [1, 0]))?;
        Ok("a source and a table".into())
    }

    /// The scratch tables have a ledger of their own, so this asks about the real one.
    pub fn ledger(&self) -> Result<String> {
        let (engine, mut session) = (self.0.engine, self.session()?);
        let ledger = ledger_beside(engine, &self.0.live.sibling(""));
        if engine.kind(&mut session, &ledger)?.is_none() {
            return Ok(format!("the first backfill makes {ledger}"));
        }
        if let Some(grant) = engine.ledger_grant(&mut session, &ledger)? {
            return Err(Error::failed(format!("this role may not use {ledger}")).hint(grant));
        }
        session.columns(&ledger)?;
        Ok(ledger.to_string())
    }

    pub fn pin(&self) -> Result<String> {
        let (Scratch { env, engine, source, .. }, mut session) = (self.0, self.session()?);
        let query = format!("select count(*) from {}", session.name(source));
        let expanded = expand(&mut session, &Renderers::new(env, Mode::Native), source, &query)?;
        let pin = Pin::take(&mut session, &expanded.inputs, &[])?;
        let last_order = self.orders(9..10, [1, 1]);
        session.execute(&format!("insert into {} {last_order}", session.name(source)))?;
        if !pin.is_complete() {
            return Ok("none for a table like this, so chunks read a copy".into());
        }
        if matches!(engine.pinning(), Pinning::FileLock) {
            return Ok("the file's lock".into());
        }
        let pinned = pin.apply(*engine, &query);
        match pin.read(&mut session, |session| Ok(session.value(&pinned)?))?.as_deref() {
            Some("9") => Ok("a later insert is not seen".into()),
            _ => Err(our_fault("a pinned read does not give the rows of its moment")),
        }
    }

    fn backfill(&self, options: Options) -> Result<()> {
        let options = Options { period: Some(Sizing::Fixed(Unit::Day.times(1))), ..options };
        Backfill::plan(self.0.env, &self.0.selected, options)?.run().map(drop)
    }

    fn require_total(&self, wanted: u64, detail: &str) -> Result<String> {
        let found = self.session()?.count(&self.0.live, "amount = 1")?;
        match found == wanted {
            true => Ok(detail.into()),
            false => Err(our_fault(&format!(
                "the live table's total is {found}, and should be {wanted}"
            ))),
        }
    }

    pub fn fill(&self) -> Result<String> {
        self.backfill(Options { no_swap: true, ..Options::default() })?;
        self.require_total(STALE_TOTAL, "a shadow, in daily chunks")
    }

    pub fn compare(&self) -> Result<String> {
        let diffs = diff(self.0.env, &self.0.selected, &CompareSettings::default())?;
        let days: Vec<_> = diffs.iter().flat_map(|diff| diff.differing_days()).collect();
        match days == [Some(DAYS[1])] {
            true => Ok("found the one day that differs".into()),
            false => Err(our_fault(&format!(
                "only {} differs, and the comparison gave {days:?}",
                DAYS[1]
            ))),
        }
    }

    pub fn swap(&self) -> Result<String> {
        self.backfill(Options::default())?;
        self.require_total(RIGHT_TOTAL, "the new rows are live")
    }

    pub fn roll_back(&self) -> Result<String> {
        Undoing::rollback(self.0.env, &self.0.selected)?.run()?;
        self.require_total(STALE_TOTAL, "the old rows are back")
    }

    pub fn repair(&self) -> Result<String> {
        let Window { from, until } = Window::day(DAYS[1]);
        let (from, until) = (Some(from.into()), Some(until.into()));
        self.backfill(Options { from, until, in_place: true, ..Options::default() })?;
        self.require_total(RIGHT_TOTAL, "one day, in place")
    }
}

fn our_fault(message: &str) -> Error {
    Error::failed(message).hint("do not backfill on this engine, and report this with `--json`")
}
