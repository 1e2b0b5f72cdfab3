//! A session on Athena: starts each statement as a query, follows it, and reads its rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::Athena;
use super::fault;
use super::query;
use crate::error::Result;
use crate::sql::scan;
use crate::warehouse::api::{MARK, items, text};
use crate::warehouse::connector::{Connector, Login};
use crate::warehouse::{Canceller, Column, Connection, Fault, Rows, SqlError, SqlResult};

const LONGEST_POLL: Duration = Duration::from_secs(1);

pub struct AthenaSession {
    bridge: Box<dyn Connection>,
    profile: Json,
    is_cancelled: Arc<AtomicBool>,
    tag: String,
}

/// The first line of the queries of the run with this tag.
pub fn label(tag: &str) -> String {
    format!("-- backstitch {tag}\n")
}

/// Athena may not know these statements behind a comment, so dbt-athena puts none before them.
pub fn takes_a_label(sql: &str) -> bool {
    let is_first = |word: &&str| scan::code(sql).next().is_some_and(|first| first.is_word(word));
    !["alter", "drop", "optimize", "vacuum", "msck"].iter().any(is_first)
}

impl Connector for Athena {
    fn connect(&self, login: &Login) -> Result<Box<dyn Connection>> {
        Ok(Box::new(AthenaSession::over((login.bridge)()?)?))
    }
}

impl AthenaSession {
    fn over(mut bridge: Box<dyn Connection>) -> SqlResult<Self> {
        let profile = query::profile(bridge.as_mut())?;
        Ok(AthenaSession { bridge, profile, is_cancelled: Arc::default(), tag: String::new() })
    }

    /// Asks after a query that has started. If that fails, nobody knows how the query ends.
    fn follow(&mut self, operation: &str, arguments: Json) -> SqlResult<Json> {
        query::call(self.bridge.as_mut(), operation, arguments)
            .map_err(|error| SqlError { fault: Fault::Lost, ..error })
    }

    /// Returns the execution once it has succeeded. A stopped one still may, so its end is awaited.
    fn run(&mut self, sql: &str) -> SqlResult<Json> {
        self.is_cancelled.store(false, Ordering::SeqCst);
        let profile = &self.profile;
        let request = json!({
            "QueryString": if takes_a_label(sql) { label(&self.tag) + sql } else { sql.into() },
            "QueryExecutionContext": {"Catalog": profile["database"], "Database": profile["schema"]},
            "WorkGroup": profile["work_group"],
            "ResultConfiguration": profile["s3_staging_dir"].as_str().map(|dir| json!({"OutputLocation": dir})),
        });
        let id = query::call(self.bridge.as_mut(), "start_query_execution", request)?["QueryExecutionId"].take();
        let (mut pause, mut has_stopped) = (Duration::from_millis(30), false);
        loop {
            std::thread::sleep(pause);
            pause = LONGEST_POLL.min(pause * 5 / 4);
            let execution = self.follow("get_query_execution", json!({"QueryExecutionId": id}))?["QueryExecution"].take();
            if execution["Status"]["State"] == "SUCCEEDED" {
                return Ok(execution);
            } else if !query::is_running(&execution) {
                return Err(fault::of_query(&execution["Status"]));
            } else if self.is_cancelled.load(Ordering::SeqCst) && !has_stopped {
                has_stopped = query::stop(self.bridge.as_mut(), text(&id)).is_ok();
            }
        }
    }

    fn rows(&mut self, sql: &str, is_bounded: bool) -> SqlResult<Rows> {
        let execution = self.run(sql)?;
        let (mut found, mut token) = (Rows::default(), Json::Null);
        loop {
            let mut page = self.page(&execution, &token)?;
            let column = |info: &Json| Column {
                name: text(&info["Name"]).into(),
                data_type: text(&info["Type"]).into(),
            };
            found.columns =
                items(&page["ResultSet"]["ResultSetMetadata"]["ColumnInfo"]).map(column).collect();
            let has_heading = token.is_null() && execution["StatementType"] == "DML";
            let row = |row: &Json| {
                items(&row["Data"])
                    .map(|cell| cell["VarCharValue"].as_str().map(str::to_owned))
                    .collect()
            };
            found.rows.extend(items(&page["ResultSet"]["Rows"]).skip(has_heading.into()).map(row));
            if is_bounded {
                found.require_few()?;
            }
            token = page["NextToken"].take();
            if token.is_null() {
                return Ok(found);
            }
        }
    }

    fn page(&mut self, execution: &Json, token: &Json) -> SqlResult<Json> {
        self.follow(
            "get_query_results",
            json!({"QueryExecutionId": execution["QueryExecutionId"], "NextToken": token}),
        )
    }
}

impl Connection for AthenaSession {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        if sql.starts_with(MARK) {
            return self.bridge.execute(sql);
        }
        let execution = self.run(sql)?;
        if execution["StatementType"] != "DML" {
            return Ok(None);
        }
        Ok(self.page(&execution, &Json::Null)?["UpdateCount"].as_u64())
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        if sql.starts_with(MARK) { self.bridge.query(sql) } else { self.rows(sql, false) }
    }

    fn query_bounded(&mut self, sql: &str) -> SqlResult<Rows> {
        self.rows(sql, true)
    }

    fn canceller(&self) -> Canceller {
        let is_cancelled = self.is_cancelled.clone();
        Arc::new(move || is_cancelled.store(true, Ordering::SeqCst))
    }

    fn is_closed(&self) -> bool {
        self.bridge.is_closed()
    }

    fn tag(&mut self, tag: &str) {
        self.tag = tag.to_owned();
    }
}
