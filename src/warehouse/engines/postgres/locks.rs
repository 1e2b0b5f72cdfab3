//! The advisory lock that keeps other runs away, and the table locks of a swap.

use super::snippets::block;
use crate::sql::{Relation, literal, quote};
use crate::warehouse::{Connection, Fault, SqlResult};

/// How long a swap may keep a reader waiting while it waits itself, in milliseconds. It is less
/// than `deadlock_timeout`, so we give way before Postgres would end a reader's query.
const LONGEST_WAIT: &str = "(select greatest(1, least(500, setting::integer / 2)) \
                            from pg_settings where name = 'deadlock_timeout')";

pub fn try_for_run(
    connection: &mut dyn Connection,
    table: &Relation,
    who: &str,
) -> SqlResult<Option<String>> {
    let (key, name) = (advisory_key(table), literal(&format!("backstitch {who}")));
    let taken = connection.query(&format!(
        "select pg_try_advisory_lock({key}), set_config('application_name', {name}, false)"
    ))?;
    if taken.scalar() == Some("true") {
        share_in_run(connection, table)?;
        return connection.execute(&format!("select pg_advisory_unlock({key})")).map(|_| None);
    }
    let holder = connection.query(&format!(
        "select application_name from pg_locks join pg_stat_activity using (pid) \
         where locktype = 'advisory' and granted and (classid::bigint << 32 | objid::bigint) = {key} \
         order by length(application_name) desc"
    ))?;
    Ok(Some(holder.scalar().unwrap_or_default().trim_start_matches("backstitch").trim().to_owned()))
}

pub fn share_in_run(connection: &mut dyn Connection, table: &Relation) -> SqlResult<()> {
    connection.execute(&format!("select pg_advisory_lock_shared({})", advisory_key(table)))?;
    // From Postgres 14, on most systems, this ends a dead run's statement, and with it the lock.
    match connection.execute("set client_connection_check_interval = '500ms'") {
        Err(error) if error.fault != Fault::User => Err(error),
        _ => Ok(()),
    }
}

fn advisory_key(table: &Relation) -> u64 {
    let hash =
        crate::hash::of(format!("backstitch {}.{}", quote(&table.schema), quote(&table.name)));
    u64::from_str_radix(&hash[..15], 16).unwrap_or_default()
}

/// Autovacuum gives way only to a lock that has waited for `deadlock_timeout`, which the swap's
/// others never do. Neither readers nor writers queue behind this one.
pub fn against_vacuums(tables: &[Relation]) -> String {
    let tables: Vec<_> = tables.iter().map(Relation::sql).collect();
    block(&format!(
        "declare
    before text := current_setting('lock_timeout');
begin
    perform set_config('lock_timeout', (setting::bigint + 500)::text, true)
        from pg_settings where name = 'deadlock_timeout';
    lock table {} in share update exclusive mode;
    perform set_config('lock_timeout', before, true);
end",
        tables.join(", ")
    ))
}

/// Readers go on meanwhile.
pub fn against_writers(tables: &[Relation]) -> String {
    let lock = |table: &Relation| format!("lock table {} in exclusive mode", table.sql());
    all_or_none(tables.iter().map(lock))
}

/// One statement that runs all of `locks`, or fails with `Fault::Locked` holding none.
///
/// A reader locks tables in the order of its query. If ours differs, each side may hold what the
/// other waits for. So only the first lock is worth a long wait. When a later one is not free,
/// all are let go, and the next round asks for that one first.
pub fn all_or_none(locks: impl Iterator<Item = String>) -> String {
    let locks: Vec<_> = locks.map(|lock| literal(&lock)).collect();
    block(&format!(
        "declare
    locks text[] := array[{}];
    longest integer := {LONGEST_WAIT};
    deadline timestamptz;
    patience integer;
    wanted text;
begin
    for round in 1..16 loop
        deadline := clock_timestamp() + longest * interval '1 ms';
        begin
            foreach wanted in array locks loop
                patience := extract(epoch from deadline - clock_timestamp()) * 1000;
                if wanted <> locks[1] then
                    patience := least(patience, 4 * 1.4 ^ round);
                end if;
                perform set_config('lock_timeout', greatest(patience, 1)::text, true);
                execute wanted;
            end loop;
            perform set_config('lock_timeout', longest::text, true);
            return;
        exception when lock_not_available or deadlock_detected then
            if wanted = locks[1] or round = 16 then
                raise;
            end if;
            locks := wanted || array_remove(locks, wanted);
        end;
    end loop;
end",
        locks.join(", ")
    ))
}
