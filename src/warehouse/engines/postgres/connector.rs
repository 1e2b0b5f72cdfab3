//! Our own client where it can log in, and else the adapter's.

use std::sync::atomic::{AtomicBool, Ordering};

use super::client;
use crate::error::Result;
use crate::warehouse::Connection;
use crate::warehouse::connector::{Connector, Login};

#[derive(Default)]
pub struct Client {
    /// Set once the adapter has taken a certificate that we could not.
    needs_libpq: AtomicBool,
}

impl Connector for Client {
    fn connect(&self, login: &Login) -> Result<Box<dyn Connection>> {
        if self.needs_libpq.load(Ordering::Relaxed) || !client::speaks_login(login.project) {
            return (login.bridge)();
        }
        match client::PostgresSession::open(login.project, login.access) {
            Err(ours) if client::is_for_libpq(&ours) => {
                let session = (login.bridge)().map_err(|theirs| {
                    ours.note(format!("{}: {}", theirs.message, theirs.notes.join(" ")))
                })?;
                self.needs_libpq.store(true, Ordering::Relaxed);
                Ok(session)
            }
            session => Ok(Box::new(session?)),
        }
    }
}
