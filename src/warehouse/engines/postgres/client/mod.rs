//! Postgres, over its own protocol.

mod login;
mod settings;
mod tls;

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use postgres::types::Type;
use postgres::{Client, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::login::words;
pub use self::login::{is_for_libpq, speaks_login};
use super::fault;
use crate::error::Result;
use crate::project::Project;
use crate::warehouse::{Access, Canceller, Column, Connection, Fault, Rows, SqlError, SqlResult};

pub struct PostgresSession {
    client: Client,
    tls: MakeRustlsConnect,
    cancelled: Arc<AtomicBool>,
    is_lost: bool,
    /// The server's spelling of each type and modifier seen so far.
    type_names: HashMap<(u32, i32), String>,
}

impl PostgresSession {
    pub fn open(project: &Project, access: Access) -> Result<Self> {
        let (client, tls) = login::connect(project, access)?;
        let (cancelled, type_names) = Default::default();
        Ok(PostgresSession { client, tls, cancelled, is_lost: false, type_names })
    }

    fn rows(&mut self, sql: &str) -> Result<Rows, postgres::Error> {
        // Preparing runs nothing. It gives the types, which the text protocol's reply lacks.
        let statement = self.client.prepare(sql)?;
        let columns = self.name_types(statement.columns())?;
        let text = |row: &postgres::SimpleQueryRow, at: usize, column: &postgres::Column| {
            let value = row.try_get(at).ok()??;
            Some(if *column.type_() == Type::BOOL {
                (value == "t").to_string()
            } else {
                value.into()
            })
        };
        let rows = self.client.simple_query(sql)?.into_iter().filter_map(|message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            let columns = statement.columns().iter().enumerate();
            Some(columns.map(|(at, column)| text(&row, at, column)).collect())
        });
        Ok(Rows { columns, rows: rows.collect() })
    }

    fn name_types(&mut self, columns: &[postgres::Column]) -> Result<Vec<Column>, postgres::Error> {
        let key = |column: &postgres::Column| (column.type_().oid(), column.type_modifier());
        let new: Vec<_> =
            columns.iter().map(key).filter(|key| !self.type_names.contains_key(key)).collect();
        if !new.is_empty() {
            let ask = |(oid, modifier): &_| format!("select format_type({oid}, {modifier});");
            let replies = self.client.simple_query(&new.iter().map(ask).collect::<String>())?;
            let names = replies.iter().filter_map(|message| match message {
                SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
                _ => None,
            });
            self.type_names.extend(new.into_iter().zip(names));
        }
        let named = columns.iter().map(|column| Column {
            name: column.name().to_owned(),
            data_type: self.type_names.get(&key(column)).cloned().unwrap_or_default(),
        });
        Ok(named.collect())
    }

    fn run<T>(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<T, postgres::Error>,
    ) -> SqlResult<T> {
        self.cancelled.store(false, Ordering::SeqCst);
        call(self).map_err(|error| {
            let is_broken = error.is_closed()
                || self.client.is_closed()
                || error.source().is_some_and(|cause| {
                    let io = cause.downcast_ref::<std::io::Error>();
                    io.is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidInput)
                });
            let fault = match error.as_db_error() {
                Some(db) => match db.code().code() {
                    "57014" if self.cancelled.load(Ordering::SeqCst) => Fault::Cancelled,
                    _ if matches!(db.severity(), "FATAL" | "PANIC") => Fault::Lost,
                    code => fault::of(code, db.message()),
                },
                None if is_broken => Fault::Lost,
                None => Fault::User,
            };
            self.is_lost |= fault == Fault::Lost;
            let reason =
                error.as_db_error().and_then(|db| fault::reason(db.code().code(), db.message()));
            SqlError::new(fault, words(&error)).because(reason)
        })
    }
}

impl Connection for PostgresSession {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        let replies = self.run(|session| session.client.simple_query(sql))?;
        Ok(replies.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::CommandComplete(count) => Some(*count),
            _ => None,
        }))
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        self.run(|session| session.rows(sql))
    }

    fn canceller(&self) -> Canceller {
        let (token, tls) = (self.client.cancel_token(), self.tls.clone());
        let cancelled = self.cancelled.clone();
        Arc::new(move || {
            cancelled.store(true, Ordering::SeqCst);
            // A server that cannot be reached will fail the statement by itself.
            let _ = token.cancel_query(tls.clone());
        })
    }

    fn is_closed(&self) -> bool {
        self.is_lost || self.client.is_closed()
    }
}
