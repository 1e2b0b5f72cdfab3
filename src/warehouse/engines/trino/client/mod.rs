//! Trino and Presto, over their HTTP protocol: post a statement, then follow `nextUri` to the end.

mod headers;
mod request;
mod server;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::value::RawValue;
use ureq::http::Method;

pub use self::headers::Family;
use self::request::send;
pub use self::server::{Server, speaks_login};
use super::fault;
use crate::sql::scan;
use crate::sync::lock;
use crate::warehouse::{Canceller, Column, Connection, Fault, Rows, SqlError, SqlResult};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    next_uri: Option<String>,
    columns: Option<Vec<PageColumn>>,
    /// Raw, so that numbers keep the server's digits.
    data: Option<Vec<Vec<Box<RawValue>>>>,
    update_count: Option<u64>,
    error: Option<QueryError>,
    /// Every page has one: a proxy's own JSON must not pass for a finished query.
    #[serde(rename = "id")]
    _id: String,
}

#[derive(Deserialize)]
struct PageColumn {
    name: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueryError {
    message: Option<String>,
    error_name: String,
    failure_info: Option<JavaException>,
}

/// A Java exception.
#[derive(Deserialize)]
struct JavaException {
    message: Option<String>,
    cause: Option<Box<JavaException>>,
}

impl QueryError {
    /// The message, then what its causes add: "Failed to commit" alone does not say why.
    fn words(&self) -> String {
        let mut words = self.message.clone().unwrap_or(self.error_name.clone());
        let causes = std::iter::successors(self.failure_info.as_ref(), |c| c.cause.as_deref());
        for more in causes.filter_map(|cause| cause.message.as_deref()) {
            if !words.contains(more) {
                words = format!("{words}\n{more}");
            }
        }
        words
    }
}

#[derive(Default)]
struct Running {
    cancelled: AtomicBool,
    next_uri: Mutex<Option<String>>,
}

pub struct TrinoSession {
    server: Server,
    running: Arc<Running>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum KeepRows {
    Nothing,
    Few,
    All,
}

/// Why a request gave no page.
struct RequestFailure {
    words: String,
    can_retry: bool,
    retry_after: Option<Duration>,
}

impl TrinoSession {
    /// A posted statement does not start before it is first polled.
    fn post(&mut self, sql: &str) -> SqlResult<Page> {
        self.running.cancelled.store(false, Ordering::SeqCst);
        let uri = format!("{}/v1/statement", self.server.address);
        let first = self.fetch(Method::POST, &uri, scan::without_final_semicolon(sql));
        first.map_err(|miss| {
            self.error(if miss.can_retry { Fault::Transient } else { Fault::User }, miss.words)
        })
    }

    /// Tests the address and the login, which the server checks before it takes a statement.
    /// It checks session properties and roles only if the statement `runs`.
    fn greet(&mut self, runs: bool) -> SqlResult<()> {
        const GREETING: &str = "select 1";
        if runs {
            return self.query(GREETING).map(drop);
        }
        let page = self.post(GREETING)?;
        *lock(&self.running.next_uri) = page.next_uri;
        abandon(&self.server, &self.running);
        page.error.map_or(Ok(()), |error| Err(self.error(Fault::User, error.words())))
    }

    fn run(&mut self, sql: &str, keep: KeepRows) -> SqlResult<(Rows, Option<u64>)> {
        let mut page = self.post(sql)?;
        let (mut rows, mut count) = (Rows::default(), None);
        loop {
            *lock(&self.running.next_uri) = page.next_uri.clone();
            if let Some(error) = page.error {
                let words = error.words();
                let reason = fault::reason(&error.error_name, &words);
                return Err(self
                    .error(fault::of(&error.error_name, &words), words)
                    .because(reason));
            }
            count = page.update_count.or(count);
            if let Some(columns) = page.columns.filter(|_| rows.columns.is_empty()) {
                let column = |PageColumn { name, r#type }| Column { name, data_type: r#type };
                rows.columns = columns.into_iter().map(column).collect();
            }
            let data = page.data.into_iter().flatten().filter(|_| keep != KeepRows::Nothing);
            rows.rows.extend(data.map(|row| row.iter().map(|value| text(value)).collect()));
            if keep == KeepRows::Few {
                rows.require_few().inspect_err(|_| abandon(&self.server, &self.running))?;
            }
            let Some(uri) = page.next_uri else { return Ok((rows, count)) };
            page = self.fetch(Method::GET, &uri, "").map_err(|miss| {
                abandon(&self.server, &self.running);
                self.error(Fault::Lost, format!("lost track of the query: {}", miss.words))
            })?;
        }
    }

    fn is_cancelled(&self) -> bool {
        self.running.cancelled.load(Ordering::SeqCst)
    }

    fn error(&self, fault: Fault, message: String) -> SqlError {
        SqlError::new(if self.is_cancelled() { Fault::Cancelled } else { fault }, message)
    }

    fn fetch(&mut self, method: Method, uri: &str, body: &str) -> Result<Page, RequestFailure> {
        let mut retries = 0;
        loop {
            if self.is_cancelled() {
                return Err(RequestFailure {
                    words: "cancelled".into(),
                    can_retry: false,
                    retry_after: None,
                });
            }
            let miss = match self.fetch_once(method.clone(), uri, body) {
                Err(miss) if miss.can_retry && retries < self.server.retries => miss,
                outcome => return outcome,
            };
            let backoff = Duration::from_millis(50 << retries.min(7));
            let until = Instant::now() + miss.retry_after.unwrap_or(backoff);
            while Instant::now() < until && !self.is_cancelled() {
                std::thread::sleep(Duration::from_millis(25));
            }
            retries += 1;
        }
    }

    fn fetch_once(
        &mut self,
        method: Method,
        uri: &str,
        body: &str,
    ) -> Result<Page, RequestFailure> {
        let broken = |cause: ureq::Error| {
            let words = cause.to_string();
            let is_ours = matches!(cause, ureq::Error::Http(_) | ureq::Error::BadUri(_));
            RequestFailure {
                can_retry: !is_ours && !words.contains("certificate"),
                words,
                retry_after: None,
            }
        };
        let mut reply = send(&self.server, method, uri, body).map_err(broken)?;
        let bytes = reply.body_mut().with_config().limit(1 << 28).read_to_vec().map_err(broken)?;
        let status = reply.status().as_u16();
        if let (200, Ok(page)) = (status, serde_json::from_slice(&bytes)) {
            self.server.headers.absorb(reply.headers());
            return Ok(page);
        }
        let seconds =
            reply.headers().get("Retry-After").and_then(|v| v.to_str().ok()?.parse().ok());
        let start: String = String::from_utf8_lossy(&bytes).trim().chars().take(300).collect();
        Err(RequestFailure {
            words: format!("HTTP {} {start}", reply.status()).trim_end().to_owned(),
            can_retry: matches!(status, 429 | 502..=504) || (status == 200 && start.is_empty()),
            retry_after: seconds.map(|seconds: u64| Duration::from_secs(seconds.min(240))),
        })
    }
}

/// Tells the server to stop the query. If that is lost too, it stops for want of polls.
fn abandon(server: &Server, running: &Running) {
    let uri = lock(&running.next_uri).clone();
    if let Some(uri) = uri {
        let _ = send(server, Method::DELETE, &uri, "");
    }
}

fn text(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

impl Connection for TrinoSession {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        Ok(self.run(sql, KeepRows::Nothing)?.1)
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        Ok(self.run(sql, KeepRows::All)?.0)
    }

    fn query_bounded(&mut self, sql: &str) -> SqlResult<Rows> {
        Ok(self.run(sql, KeepRows::Few)?.0)
    }

    fn canceller(&self) -> Canceller {
        let (server, running) = (self.server.clone(), self.running.clone());
        Arc::new(move || {
            running.cancelled.store(true, Ordering::SeqCst);
            abandon(&server, &running);
        })
    }

    fn is_closed(&self) -> bool {
        false
    }

    fn tag(&mut self, tag: &str) {
        self.server.headers.set_source(format!("backstitch {tag}"));
    }
}

impl Server {
    pub fn session(&self) -> TrinoSession {
        TrinoSession { server: self.clone(), running: Arc::default() }
    }
}
