//! A moment that is being held: its clock, its pins and its copy.

use super::pin::Pin;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::ClockReading;
use crate::backfill::model::PinnedClock;
use crate::backfill::session::Session;
use crate::sql::Relation;

/// The inputs and the clock, held still.
#[derive(Default)]
pub struct PinnedMoment {
    pub pin: Pin,
    pub clock: PinnedClock,
    pub reading: Option<ClockReading>,
    /// The table that holds a copy of some inputs.
    pub(super) copy: Option<Relation>,
}

impl PinnedMoment {
    /// Lets go of the inputs, and drops any copy. Returns the clock.
    pub fn release(self, session: &mut Session) -> RunResult<PinnedClock> {
        self.copy.iter().try_for_each(|copy| session.drop_table(copy))?;
        Ok(self.clock)
    }
}
