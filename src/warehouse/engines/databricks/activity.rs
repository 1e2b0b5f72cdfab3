//! Finds a run's statements in the query history. One goes on after its client has died.

use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::warehouse::api::{self, items, text};
use crate::warehouse::{Activity, Connection, SqlResult};

/// Of 1,000 statements each, newest first.
const MOST_PAGES: usize = 10;
const LOOKS_FOR_OUR_OWN: usize = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// The longest that a warehouse lets a statement run by default.
const LONGEST_STATEMENT_MILLIS: i64 = 48 * 3_600_000;

pub fn of(connection: &mut dyn Connection, tag: &str) -> SqlResult<Option<Activity>> {
    let Some(own) = own_latest(connection)? else { return Ok(None) };
    let (now, label) = (started(&own), format!("/* backstitch {tag} */"));
    let since = json!({"start_time_ms": now - LONGEST_STATEMENT_MILLIS});
    let filter = json!({"user_ids": [own["user_id"]], "query_start_time_range": since});
    let (mut listing, mut tagged) = (json!({"filter_by": filter, "max_results": 1000}), Vec::new());
    for _ in 0..MOST_PAGES {
        let page = api::ask(connection, "history", listing)?;
        let is_tagged = |statement: &&Json| text(&statement["query_text"]).starts_with(&label);
        tagged.extend(items(&page["res"]).filter(is_tagged).cloned());
        if page["has_next_page"] != true {
            break;
        }
        listing = json!({"page_token": page["next_page_token"], "max_results": 1000});
    }
    let id = |statement: &Json| text(&statement["query_id"]).to_owned();
    let is_running =
        |it: &&Json| !matches!(text(&it["status"]), "FINISHED" | "FAILED" | "CANCELED");
    Ok(tagged.iter().max_by_key(|statement| started(statement)).map(|latest| Activity {
        latest_query: id(latest),
        silent_for: Duration::from_millis((now - started(latest)).try_into().unwrap_or(0)),
        running: tagged.iter().filter(is_running).map(id).collect(),
    }))
}

pub fn end(connection: &mut dyn Connection, id: &str) -> SqlResult<()> {
    api::ask(connection, "cancel", json!({"statement": id})).map(drop)
}

/// Sends a statement, and finds it in the history, which shows that the history has caught up, and
/// gives our user and the service's clock. None if it is not listed in time.
fn own_latest(connection: &mut dyn Connection) -> SqlResult<Option<Json>> {
    let mark = format!("backstitch {}", jiff::Timestamp::now().as_nanosecond());
    connection.query(&format!("select '{mark}'"))?;
    for _ in 0..LOOKS_FOR_OUR_OWN {
        let page = api::ask(connection, "history", json!({"max_results": 1000}))?;
        let own = items(&page["res"]).find(|it| text(&it["query_text"]).contains(&mark));
        if own.is_some() || page.is_null() {
            return Ok(own.cloned());
        }
        std::thread::sleep(BETWEEN_LOOKS);
    }
    Ok(None)
}

fn started(statement: &Json) -> i64 {
    statement["query_start_time_ms"].as_i64().unwrap_or(0)
}
