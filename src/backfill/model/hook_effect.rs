//! What one statement of a hook does to the rows of its model.

use crate::sql::Relation;
use crate::sql::scan::{self, Piece, Token};
use crate::words::is_listed;

/// Statements that leave every table's rows as they are.
const HARMLESS: &str = "analyze begin checkpoint cluster comment commit grant optimize reindex reset \
                        revoke show start vacuum";
/// Words of an `alter table` that change its columns, and so its rows.
const RESHAPING: [&str; 3] = ["column", "rename", "type"];
/// The words that may come before the name of the table that a statement writes.
const LEADING: &str = "alter create delete drop exists external from global iceberg if ignore insert into local \
                       materialized merge not only or overwrite recursive replace secure table temp temporary \
                       transient truncate unlogged update view volatile";
/// After one of these, a statement names the tables that it only reads.
const READING: &str = "as clone copy like on references select set using values where with";
/// Parts of the names of settings that tune or label a query, and leave its rows alone.
const TUNING: &str = "application cach checkpoint commit cost distribution enable_ insertion_order jit label \
                      mem messages parallel priority progress query_ role spill temp_ thread timeout \
                      worker writer";

/// What one statement of a hook does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It grants or indexes, and the swap carries those over.
    CarriedOver,
    Harmless,
    ChangesOwnRows,
    /// It prepares something that the model's query may need.
    ChangesInput,
    Unknown,
}

/// `inputs` are the bare names of the tables that the model reads.
pub fn effect(statement: &str, live: &Relation, inputs: &[String]) -> Effect {
    let code: Vec<Token> = scan::code(statement).collect();
    let word = |at: usize| code.get(at).map(|token| token.text.to_lowercase()).unwrap_or_default();
    let has =
        |words: &[&str]| code.iter().any(|token| words.iter().any(|word| token.is_word(word)));
    let pieces = scan::pieces(statement);
    let text = |at: usize| pieces.get(at).map_or("", |piece| piece.text.as_str());
    // The table that it writes is the first dotted name after the keywords.
    let goes_on = |at: usize| matches!(text(at + 1), "." | "-");
    let starts_a_name = |at: &usize| !is_listed(LEADING, text(*at)) || goes_on(*at);
    let first = (0..pieces.len()).find(starts_a_name).unwrap_or(pieces.len());
    let mut last = first;
    while goes_on(last) {
        last += 2;
    }
    let (written, is_bare) = (text(last), last == first);
    let start = pieces.get(first).map(|piece| piece.place.start);
    let mentions: Vec<usize> =
        scan::mentions(statement, live).iter().map(|place| place.start).collect();
    let is_own = (start.is_some() && mentions.first() == start.as_ref())
        || (is_bare && written == live.name.to_lowercase());
    let is_input = inputs.iter().any(|input| input.to_lowercase() == written);
    let may_be_own = written == "identifier" || is_a_later_target(&pieces, &mentions);
    match word(0).as_str() {
        "grant" | "comment" => Effect::CarriedOver,
        "create" | "drop" if (1..4).any(|at| word(at) == "index") => Effect::CarriedOver,
        first if is_listed(HARMLESS, first) => Effect::Harmless,
        "select" | "with"
            if !has(&["delete", "update", "insert", "merge"]) && !calls_a_routine(&code) =>
        {
            Effect::Harmless
        }
        "use" if word(1) == "warehouse" => Effect::Harmless,
        "set" | "pragma" => of_a_setting(&code),
        "alter" if word(1) == "session" && word(2) == "unset" => Effect::Harmless,
        "alter" if word(1) == "session" => of_a_setting(&code),
        "delete" | "update" | "insert" | "merge" if is_own && !is_bare => Effect::ChangesOwnRows,
        "alter" if is_own && is_reshaping(&code) => Effect::Unknown,
        "alter" if is_own && has(&["add"]) && has(&["primary", "unique", "foreign"]) => {
            Effect::CarriedOver
        }
        "alter" if is_own && has(&["swap"]) => Effect::Unknown,
        "alter" if !is_input && (is_own || !may_be_own) => Effect::Harmless,
        "delete" | "update" | "insert" | "merge" | "truncate" | "create" | "drop" | "alter" => {
            match () {
                _ if is_own || may_be_own => Effect::Unknown,
                _ if is_input || has(&["function", "macro"]) => Effect::ChangesInput,
                _ => Effect::Harmless,
            }
        }
        _ => Effect::Unknown,
    }
}

/// Whether a mention may be written, as in `truncate a, b`, `insert all into b` or `swap with b`.
fn is_a_later_target(pieces: &[Piece], mentions: &[usize]) -> bool {
    let reading = pieces.iter().find(|piece| is_listed(READING, &piece.text));
    let is_target = |start: &usize| {
        let before = &pieces[..pieces.partition_point(|piece| piece.place.start < *start)];
        reading.is_none_or(|word| *start < word.place.start)
            || before.iter().rev().take(2).any(|piece| is_listed("into swap", &piece.text))
    };
    mentions.iter().any(is_target)
}

fn of_a_setting(code: &[Token]) -> Effect {
    let words = code.iter().map(|token| token.text.to_lowercase()).filter(|word| word != "@");
    let mut words =
        words.skip_while(|word| is_listed("alter global local pragma session set", word));
    let mut name = words.next().unwrap_or_default();
    // Trino's have their catalog first. Any other with a dot is the user's own.
    if code.get(1).is_some_and(|scope| scope.is_word("session"))
        && words.next().as_deref() == Some(".")
    {
        name = words.next().unwrap_or_default();
    }
    let is_alone = code.iter().filter(|token| token.text == "=").count() <= 1;
    match is_alone && TUNING.split_whitespace().any(|part| name.contains(part)) {
        true => Effect::Harmless,
        false => Effect::ChangesInput,
    }
}

fn is_reshaping(code: &[Token]) -> bool {
    let has = |word: &str| code.iter().any(|token| token.is_word(word));
    let is_constraint = [
        "constraint",
        "primary",
        "unique",
        "foreign",
        "check",
        "null",
        "statistics",
        "optimization",
    ]
    .into_iter()
    .any(has);
    (RESHAPING.into_iter().any(has) || has("add") || has("drop")) && !is_constraint
}

/// A `select` with no `from` is there for what its function does.
fn calls_a_routine(code: &[Token]) -> bool {
    !code.iter().any(|token| token.is_word("from")) && code.iter().any(|token| token.text == "(")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_statement_is_sorted_by_what_it_does_to_rows() {
        let live =
            Relation { database: Some("db".into()), schema: "shop".into(), name: "orders".into() };
        for (statement, expected) in [
            ("grant select on db.shop.orders to bi", Effect::CarriedOver),
            ("alter table db.shop.orders add primary key (id)", Effect::CarriedOver),
            ("create unique index if not exists i on shop.orders (id)", Effect::CarriedOver),
            ("analyze shop.orders", Effect::Harmless),
            ("select 1", Effect::Harmless),
            ("insert into audit.log select count(*) from shop.orders", Effect::Harmless),
            (
                r#"DELETE FROM "db"."shop"."orders" where id in (select id from raw.erased)"#,
                Effect::ChangesOwnRows,
            ),
            ("-- why\nupdate shop.orders set email = null", Effect::ChangesOwnRows),
            ("create temp table scratch as select 1", Effect::ChangesInput),
            ("set time zone 'Asia/Tokyo'", Effect::ChangesInput),
            ("set variable cutoff = 3", Effect::ChangesInput),
            ("set app.member = '3'", Effect::ChangesInput),
            ("set local work_mem to '1GB'", Effect::Harmless),
            ("set session iceberg.query_partition_filter_required = false", Effect::Harmless),
            ("set time zone 'America/Costa_Rica'", Effect::ChangesInput),
            ("delete from temp.scratch", Effect::ChangesInput),
            ("use warehouse large", Effect::Harmless),
            ("alter session set query_tag = 'dbt'", Effect::Harmless),
            ("alter session set timezone = 'Asia/Tokyo'", Effect::ChangesInput),
            ("alter session set query_tag = 'dbt' week_start = 7", Effect::ChangesInput),
            ("alter table shop.orders add search optimization", Effect::Harmless),
            ("create or replace transient table scratch as select 1", Effect::ChangesInput),
            ("create table backup.orders clone shop.orders", Effect::Harmless),
            ("delete from `db.shop.orders` where id < 5", Effect::ChangesOwnRows),
            ("delete from identifier('db.shop.orders')", Effect::ChangesOwnRows),
            ("insert or ignore into shop.orders values (1)", Effect::ChangesOwnRows),
            ("delete from identifier($name)", Effect::Unknown),
            ("insert all into a values (n) into shop.orders select 1 n", Effect::Unknown),
            ("truncate a, shop.orders", Effect::Unknown),
            ("alter table shop.next swap with shop.orders", Effect::Unknown),
            ("alter table shop.orders swap with shop.next", Effect::Unknown),
            ("create or replace transient table shop.orders as select 1", Effect::Unknown),
            ("drop table shop.orders", Effect::Unknown),
            ("truncate table orders", Effect::Unknown),
            ("alter table shop.orders drop column email", Effect::Unknown),
            ("with gone as (select 1) delete from shop.orders", Effect::Unknown),
            ("call erase_users()", Effect::Unknown),
            ("select erase_users()", Effect::Unknown),
        ] {
            assert_eq!(effect(statement, &live, &["scratch".into()]), expected, "{statement}");
        }
    }
}
