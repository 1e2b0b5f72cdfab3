//! Finds a run's sessions in the query history, by the comment that `driver.py` puts before each statement.

use std::time::Duration;

use super::Redshift;
use super::lookup::rows;
use crate::warehouse::{Activity, Connection, Expressions, Spelling, SqlResult};

/// What is running is given by session, and includes one that only holds a transaction open.
pub fn of(connection: &mut dyn Connection, tag: &str) -> SqlResult<Option<Activity>> {
    let open = rows(connection, "select distinct xid from svv_transactions")?;
    let open: Vec<&str> = open.iter().map(|[id]| id.as_str()).chain(["-1"]).collect();
    let label = format!("/* backstitch {tag} */");
    let sessions = rows::<4>(
        connection,
        &format!(
            "select session_id, max(query_id), {now} - cast(extract(epoch from max(start_time)) as bigint), \
             max(case when trim(status) in ('planning', 'queued', 'running', 'returning') \
             or transaction_id in ({open}) then 1 else 0 end) from sys_query_history \
             where start_time > dateadd(day, -2, getdate()) and left(query_text, {length}) = {label} \
             group by session_id",
            now = Redshift.epoch_now(),
            open = open.join(", "),
            length = label.chars().count(),
            label = Redshift.literal(&label),
        ),
    )?;
    let number = |text: &String| text.parse::<u64>().unwrap_or(0);
    let latest_query = sessions.iter().map(|[_, query, ..]| number(query)).max();
    let silence = sessions.iter().map(|[_, _, seconds, _]| number(seconds)).min();
    let running = sessions.iter().filter(|[.., is_running]| is_running == "1");
    Ok(latest_query.zip(silence).map(|(latest_query, seconds)| Activity {
        latest_query: latest_query.to_string(),
        silent_for: Duration::from_secs(seconds),
        running: running.map(|[session, ..]| session.clone()).collect(),
    }))
}

/// A cancel would leave the session's transaction open, with its locks. If this fails, the caller waits.
pub fn end(connection: &mut dyn Connection, session: &str) {
    let _ = connection.query(&format!("select pg_terminate_backend({session})"));
}
