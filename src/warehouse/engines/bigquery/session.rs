//! A session that can count, check and copy all rows of a table with `require_partition_filter`.

use serde_json::{Value as Json, json};

use super::layout::Layout;
use super::{BigQuery, rewrite, table};
use crate::error::Result;
use crate::project::Project;
use crate::sql::{Relation, scan};
use crate::warehouse::connector::{Connector, Login};
use crate::warehouse::{Canceller, Connection, Rows, Spelling, SqlResult, api};

pub const AS_OF: &str = " for system_time as of ";

pub struct BigQuerySession {
    bridge: Box<dyn Connection>,
    /// A source's requirement is someone else's guard on the bill, and is left alone.
    models: Vec<Relation>,
}

impl Connector for BigQuery {
    fn connect(&self, login: &Login) -> Result<Box<dyn Connection>> {
        Ok(Box::new(BigQuerySession::over((login.bridge)()?, login.project)))
    }
}

impl BigQuerySession {
    fn over(bridge: Box<dyn Connection>, project: &Project) -> Self {
        BigQuerySession {
            bridge,
            models: project.manifest.models().map(|model| model.relation()).collect(),
        }
    }

    fn send<T>(
        &mut self,
        sql: &str,
        mut send: impl FnMut(&mut dyn Connection, &str) -> SqlResult<T>,
    ) -> SqlResult<T> {
        let BigQuerySession { bridge, models } = self;
        if sql.starts_with(api::MARK) {
            return send(bridge.as_mut(), sql);
        }
        let is_ours = |table: &Relation| {
            models.iter().any(|it| it.schema == table.schema && table.name.starts_with(&it.name))
        };
        send_adapted(bridge.as_mut(), sql, is_ours, send)
    }
}

/// Sends `sql`, rewritten for GoogleSQL. Each time that BigQuery asks for a filter on a table that
/// `may_filter`, which it does before it runs anything, sends it again with one that keeps every row.
pub fn send_adapted<T>(
    connection: &mut dyn Connection,
    sql: &str,
    may_filter: impl Fn(&Relation) -> bool,
    mut send: impl FnMut(&mut dyn Connection, &str) -> SqlResult<T>,
) -> SqlResult<T> {
    let (mut sql, mut filtered) = (rewrite::with_recursion_on_top(sql), Vec::new());
    loop {
        let unhidden = rewrite::with_columns_unhidden(&sql);
        let outcome = match send(connection, &unhidden) {
            // There is no such column, so the model does mean the whole row.
            Err(error) if unhidden != sql && error.message.contains("Unrecognized name") => {
                send(connection, &sql)
            }
            outcome => outcome,
        };
        match outcome.as_ref().err().and_then(|error| unfiltered_table(&error.message)) {
            Some(table) if may_filter(&table) && !filtered.contains(&table) => {
                let layout = Layout::of_table(&table::get(connection, &table)?);
                let Some(column) = layout.partition_column() else { return outcome };
                sql = with_filter(&sql, &table, column);
                filtered.push(table);
            }
            _ => return outcome,
        }
    }
}

fn unfiltered_table(message: &str) -> Option<Relation> {
    let (_, rest) = message.split_once("Cannot query over table '")?;
    let (table, _) = rest.split_once("' without a filter")?;
    let mut parts = table.rsplitn(3, ['.', ':']).map(str::to_owned);
    Some(Relation { name: parts.next()?, schema: parts.next()?, database: parts.next() })
}

fn with_filter(sql: &str, table: &Relation, column: &str) -> String {
    let every_row = format!("({0} is null or {0} is not null)", BigQuery.quote(column));
    let table = &Relation { database: None, ..table.clone() };
    let mentions = scan::mentions(sql, table);
    let Some(first) = mentions.first() else { return sql.into() };
    // A statement sees a table at one time only, so if one read of it is pinned, all are.
    if sql[first.end..].starts_with(AS_OF) {
        let mut filtered = sql.to_owned();
        for mention in mentions.iter().rev() {
            let end = sql[mention.end..].find(')').map_or(sql.len(), |at| mention.end + at);
            filtered.insert_str(end, &format!(" where {every_row}"));
        }
        return filtered;
    }
    let rows = format!("(select * from {} where {every_row})", &sql[first.clone()]);
    let reading =
        |part: &str| scan::replace_table(part, table, &rows, &BigQuery.quote(&table.name));
    let (head, rest) = sql.split_at(first.end);
    match (&sql[..first.start], rest.strip_prefix(" where ")) {
        ("delete from ", Some(condition)) => {
            format!("{head} where {every_row} and ({}\n)", reading(condition))
        }
        (before, _) if before.ends_with("insert into ") => format!("{head}{}", reading(rest)),
        _ => reading(sql),
    }
}

impl Connection for BigQuerySession {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        self.send(sql, |bridge, sql| bridge.execute(sql))
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        self.send(sql, |bridge, sql| bridge.query(sql))
    }

    fn query_bounded(&mut self, sql: &str) -> SqlResult<Rows> {
        self.bridge.query_bounded(sql)
    }

    fn canceller(&self) -> Canceller {
        self.bridge.canceller()
    }

    fn is_closed(&self) -> bool {
        self.bridge.is_closed()
    }

    fn tag(&mut self, tag: &str) {
        self.bridge.tag(tag);
    }
}

/// The columns of `query` and the bytes that it would read. As it reads none, any table may be
/// given the filter that it requires.
pub fn dry_run(connection: &mut dyn Connection, query: &str) -> SqlResult<Json> {
    let ask = |connection: &mut dyn Connection, sql: &str| {
        api::ask(connection, "dry_run", json!({"sql": sql}))
    };
    send_adapted(connection, query, |_| true, ask)
}
