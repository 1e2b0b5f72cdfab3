//! Ctrl-C: a flag for those about to start something, and a cancel for statements under way.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Canceller, Fault, SqlError, SqlResult};
use crate::error::{Error, Result};
use crate::sync::lock;

#[derive(Default)]
pub struct Interrupt {
    state: Mutex<InterruptState>,
    raised: Condvar,
}

#[derive(Default)]
struct InterruptState {
    is_raised: bool,
    running: Vec<Arc<Canceller>>,
}

impl Interrupt {
    fn state(&self) -> MutexGuard<'_, InterruptState> {
        lock(&self.state)
    }

    pub fn is_raised(&self) -> bool {
        self.state().is_raised
    }

    /// Returns once every statement under way has ended.
    pub fn raise(&self) {
        self.state().is_raised = true;
        self.raised.notify_all();
        // A cancel that arrives just ahead of its statement does nothing, so it is repeated.
        loop {
            let running = self.state().running.clone();
            if running.is_empty() {
                return;
            }
            running.iter().for_each(|cancel| cancel());
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    pub fn check(&self) -> Result<()> {
        self.sleep(Duration::ZERO)
    }

    pub fn sleep(&self, time: Duration) -> Result<()> {
        let waited = self.raised.wait_timeout_while(self.state(), time, |state| !state.is_raised);
        if waited.unwrap_or_else(PoisonError::into_inner).0.is_raised {
            Err(Error::interrupted())
        } else {
            Ok(())
        }
    }

    /// Runs a statement that `cancel` can stop.
    pub fn around<T>(
        &self,
        cancel: Canceller,
        statement: impl FnOnce() -> SqlResult<T>,
    ) -> SqlResult<T> {
        let cancel = Arc::new(cancel);
        {
            let mut state = self.state();
            if state.is_raised {
                return Err(SqlError::new(Fault::Cancelled, "interrupted"));
            }
            state.running.push(cancel.clone());
        }
        let result = statement();
        self.state().running.retain(|other| !Arc::ptr_eq(other, &cancel));
        result
    }
}
