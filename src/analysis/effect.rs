//! What one statement of a hook does, as far as its words show.

use crate::analysis;
use crate::sql::Relation;
use crate::sql::scan::{self, Piece, Token, TokenKind};
use crate::words::is_listed;

/// Statements that leave every table's rows as they are.
const HARMLESS: &str = "analyze checkpoint cluster lock optimize reindex reset revoke show vacuum";
/// Words of an `alter table` that change its columns, and so its rows.
const RESHAPING: &str = "add column drop rename type";
const CONSTRAINING: &str = "check constraint foreign null optimization primary statistics unique";
/// The words that may come before the name of the table that a statement writes.
const LEADING: &str = "all alter concurrently create delete drop exists external from global iceberg if ignore \
                       insert into local materialized merge not only or overwrite recursive refresh replace secure \
                       table temp temporary transient truncate unlogged update view volatile";
/// Words by which a change to one table reaches others that it need not name.
const SPREADING: &str = "cascade inherits";
/// Words that a parenthesis may follow, and built-in functions that are usual in hooks.
const CALLS_NOTHING: &str = "any array between bignumeric case char character check conflict current_catalog \
    current_database current_role current_schema current_user current_warehouse datetime default distinct except \
    first float foreign generate_series having identifier insert intersect interval key like map number \
    nvarchar options partition pg_relation_size pg_total_relation_size range returning row row_number session_user \
    set string struct table time timestamp_ltz timestamp_ntz timestamp_tz timestamptz to try_cast unique \
    unnest varying version with";
/// After one of these, `name (` starts a list of columns.
const BEFORE_COLUMNS: &str = "as exists insert into references table view";
/// Parts of the names of settings that tune or label a query, and leave its rows alone.
const TUNING: &str = "application cach checkpoint commit cost distribution enable_ insertion_order jit label \
                      mem messages parallel priority progress query_ role spill temp_ thread timeout \
                      worker writer";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// It grants, comments or indexes, and the swap carries those over.
    CarriedOver,
    /// It writes no rows.
    Harmless,
    /// It deletes, updates or inserts rows of its model's table, and nothing else.
    OwnRows,
    /// It sets something that may change the rows of later statements in its session.
    Setting,
    /// It writes these tables or views, and nothing else.
    Writes(Vec<Target>),
    Unknown,
}

/// The name of a table that is written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub sql: String,
    /// Unquoted and in lower case, as is `qualifier`.
    pub name: String,
    /// The part before the name: a schema, or on DuckDB maybe a database.
    qualifier: Option<String>,
}

impl Target {
    pub fn of(relation: &Relation) -> Self {
        let qualifier = Some(relation.schema.to_lowercase());
        Target { sql: relation.sql(), name: relation.name.to_lowercase(), qualifier }
    }

    pub fn may_be(&self, relation: &Relation) -> bool {
        let is_above = |qualifier: &String| {
            let mut above = relation.database.iter().chain([&relation.schema]);
            above.any(|part| part.to_lowercase() == *qualifier)
        };
        self.name == relation.name.to_lowercase() && self.qualifier.as_ref().is_none_or(is_above)
    }
}

struct StatementTokens<'s> {
    sql: &'s str,
    code: Vec<Token<'s>>,
    pieces: Vec<Piece>,
}

/// `own` is the table of the model whose hook it is.
pub fn effect(statement: &str, own: Option<&Relation>, adapter: &str) -> Effect {
    let (code, pieces) = (scan::code(statement).collect(), scan::pieces(statement));
    let words = StatementTokens { sql: statement, code, pieces };
    let names_own = own.is_some_and(|own| !scan::mentions(statement, own).is_empty());
    match (words.text(0), words.text(1)) {
        _ if !words.is_whole() => Effect::Unknown,
        ("grant" | "comment", _) => Effect::CarriedOver,
        ("create" | "drop", _) if words.starts_with("index", 4) => Effect::CarriedOver,
        ("create" | "drop", _) if words.starts_with("policy", 6) && names_own => Effect::Harmless,
        ("create", "schema" | "statistics") if !words.has("table view clone") => Effect::Harmless,
        ("alter", "default" | "warehouse") | ("use", "warehouse") => Effect::Harmless,
        (first, _) if is_listed(HARMLESS, first) => Effect::Harmless,
        ("alter", "session") if words.text(2) == "unset" => Effect::Harmless,
        ("set" | "pragma", _) | ("alter", "session") => of_a_setting(&words.code),
        ("use", _) => Effect::Setting,
        ("alter", _) => words.of_an_alter(own),
        _ if words.calls_unknown_function(adapter) || words.has_nested_write() => Effect::Unknown,
        ("select" | "with" | "values", _) if !words.has("delete update insert merge into") => {
            Effect::Harmless
        }
        ("delete" | "update" | "insert" | "merge", _) => match words.targets("into") {
            Effect::Writes(targets) if targets.len() == 1 && words.starts_at(own) => {
                Effect::OwnRows
            }
            effect => effect,
        },
        ("truncate", _) => words.targets(","),
        ("drop", _) if words.is_of_a_table() => words.targets(","),
        ("create" | "refresh", _) if words.is_of_a_table() => words.targets("of"),
        _ => Effect::Unknown,
    }
}

impl StatementTokens<'_> {
    fn text(&self, at: usize) -> &str {
        self.pieces.get(at).map_or("", |piece| piece.text.as_str())
    }

    fn has(&self, listed: &str) -> bool {
        let is_one = |token: &Token| is_listed(listed, &token.text.to_lowercase());
        self.code.iter().any(is_one)
    }

    /// Whether `word` is a keyword among the first `count`.
    fn starts_with(&self, word: &str, count: usize) -> bool {
        let mut first = self.code.iter().take(count);
        first.any(|token| token.is_word(word)) && !self.is_of_a_table()
    }

    /// One statement, with its parentheses and strings closed.
    fn is_whole(&self) -> bool {
        let count = |mark: &str| self.code.iter().filter(|token| token.text == mark).count();
        let is_open = |token: &Token| {
            token.kind == TokenKind::String && !token.text[1..].ends_with(['\'', '$'])
        };
        count("(") == count(")") && count(";") == 0 && !self.code.last().is_some_and(is_open)
    }

    fn goes_on(&self, at: usize) -> bool {
        matches!(self.text(at + 1), "." | "-")
    }

    /// Where the first name after the keywords at `from` starts.
    fn name_after(&self, from: usize) -> usize {
        let is_keyword = |at: &usize| {
            let written = &self.sql[self.pieces[*at].span.clone()];
            is_listed(LEADING, &written.to_lowercase()) && !self.goes_on(*at)
        };
        (from..self.pieces.len()).find(|at| !is_keyword(at)).unwrap_or(self.pieces.len())
    }

    fn is_of_a_table(&self) -> bool {
        (0..self.name_after(0)).any(|at| matches!(self.text(at), "table" | "view"))
    }

    /// Whether the first name is `table`, with its schema.
    fn starts_at(&self, table: Option<&Relation>) -> bool {
        let first = self.name_after(0);
        let mention = table.and_then(|table| scan::mentions(self.sql, table).into_iter().next());
        let place = self.pieces.get(first).map(|piece| &piece.span);
        self.goes_on(first) && mention.zip(place).is_some_and(|(a, b)| a.start == b.start)
    }

    /// The first name, and each that follows one of the words `listed`.
    fn targets(&self, listed: &str) -> Effect {
        let first = self.name_after(0);
        let later = (first..self.pieces.len()).filter(|at| is_listed(listed, self.text(*at)));
        let starts = [first].into_iter().chain(later.map(|at| self.name_after(at + 1)));
        match starts.map(|start| self.target_at(start)).collect() {
            Some(targets) if !self.has(SPREADING) => Effect::Writes(targets),
            _ => Effect::Unknown,
        }
    }

    /// None if no plain name stands there.
    fn target_at(&self, first: usize) -> Option<Target> {
        let mut last = first;
        while self.goes_on(last) {
            last += 2;
        }
        let is_computed = is_listed("identifier when first", self.text(last));
        let end = self.pieces.get(last).filter(|piece| piece.is_name && !is_computed)?;
        Some(Target {
            sql: self.sql.get(self.pieces[first].span.start..end.span.end)?.to_owned(),
            name: end.text.clone(),
            qualifier: (last > first).then(|| self.text(last - 2).to_owned()),
        })
    }

    fn of_an_alter(&self, own: Option<&Relation>) -> Effect {
        let moves_rows = self.has("append attach detach exchange inherit swap");
        match () {
            _ if !self.is_of_a_table() || moves_rows => Effect::Unknown,
            _ if !self.starts_at(own) && self.has("rename") => self.targets("to"),
            _ if !self.starts_at(own) => self.targets(""),
            _ if self.has(RESHAPING) && !self.has(CONSTRAINING) => Effect::Unknown,
            _ if self.has("add") && self.has("primary unique foreign") => Effect::CarriedOver,
            _ => Effect::Harmless,
        }
    }

    /// A write in a CTE or a subquery.
    fn has_nested_write(&self) -> bool {
        let starts_one =
            |token: &Token| is_listed("delete insert merge update", &token.text.to_lowercase());
        self.code.windows(2).any(|pair| pair[0].text == "(" && starts_one(&pair[1]))
    }

    fn calls_unknown_function(&self, adapter: &str) -> bool {
        let is_unknown = |at: usize| {
            let mut first = at;
            while first >= 2 && matches!(self.text(first - 1), "." | "-") {
                first -= 2;
            }
            let (name, before) =
                (self.text(at), first.checked_sub(1).map_or("", |at| self.text(at)));
            let is_in_a_schema = at > 0 && self.text(at - 1) == ".";
            let is_known = is_listed(CALLS_NOTHING, name)
                || (analysis::is_random(name) && name != "nextval")
                || !analysis::calls_unknown_function(&format!("{name}()"), adapter);
            let lists_columns =
                is_listed(BEFORE_COLUMNS, before) || first == self.name_after(0) && first > 0;
            !lists_columns && (is_in_a_schema || !is_known)
        };
        let is_call = |at: &usize| self.pieces[*at].is_name && self.text(at + 1) == "(";
        (0..self.pieces.len()).filter(is_call).any(is_unknown)
    }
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
        false => Effect::Setting,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(statement: &str) -> String {
        let live =
            Relation { database: Some("db".into()), schema: "shop".into(), name: "orders".into() };
        match effect(statement, Some(&live), "postgres") {
            Effect::Writes(targets) => {
                targets.iter().map(|target| target.sql.as_str()).collect::<Vec<_>>().join(" ")
            }
            effect => format!("{effect:?}"),
        }
    }

    #[test]
    fn each_statement_is_sorted_by_what_it_writes() {
        for (statement, expected) in [
            ("grant select on db.shop.orders to bi", "CarriedOver"),
            ("alter table db.shop.orders add primary key (id)", "CarriedOver"),
            ("create unique index if not exists i on shop.orders (id)", "CarriedOver"),
            ("analyze shop.orders", "Harmless"),
            ("select 1", "Harmless"),
            ("select count(*), now() from shop.orders where id in (1)", "Harmless"),
            ("create schema if not exists audit", "Harmless"),
            ("set local work_mem to '1GB'", "Harmless"),
            ("set session iceberg.query_partition_filter_required = false", "Harmless"),
            ("use warehouse large", "Harmless"),
            ("alter session set query_tag = 'dbt'", "Harmless"),
            ("alter table shop.orders add search optimization", "Harmless"),
            (r#"DELETE FROM "db"."shop"."orders" where id in (select id from erased)"#, "OwnRows"),
            ("-- why\nupdate shop.orders set email = null", "OwnRows"),
            ("delete from `db.shop.orders` where id < 5", "OwnRows"),
            ("delete from identifier('db.shop.orders')", "OwnRows"),
            ("insert or ignore into shop.orders (id) values (1)", "OwnRows"),
            ("set time zone 'America/Costa_Rica'", "Setting"),
            ("set variable cutoff = 3", "Setting"),
            ("set app.member = '3'", "Setting"),
            ("alter session set timezone = 'Asia/Tokyo'", "Setting"),
            ("alter session set query_tag = 'dbt' week_start = 7", "Setting"),
            ("insert into audit.log (n) select count(*) from shop.orders", "audit.log"),
            ("create table if not exists log (at timestamp(6), who varchar(9))", "log"),
            ("create table index as select 1", "index"),
            ("create temp table scratch as select 1", "scratch"),
            ("delete from temp.scratch", "temp.scratch"),
            (r#"update "table" set n = 1"#, r#""table""#),
            ("create table backup.orders clone shop.orders", "backup.orders"),
            ("create table p partition of raw.events default", "p raw.events"),
            ("refresh materialized view concurrently raw.sums", "raw.sums"),
            ("insert all into a values (n) into shop.orders select 1 n", "a shop.orders"),
            ("merge into a using b on (true) when not matched then insert (n) values (1)", "a"),
            ("truncate a, shop.orders", "a shop.orders"),
            ("alter table a rename to events", "a events"),
            ("delete from orders", "orders"),
            ("drop table if exists my-db.raw.events", "my-db.raw.events"),
            ("delete from identifier($name)", "Unknown"),
            ("drop table a cascade", "Unknown"),
            ("drop schema raw", "Unknown"),
            ("alter table shop.next swap with shop.orders", "Unknown"),
            ("alter table shop.orders drop column email", "Unknown"),
            ("with gone as (select 1) delete from shop.orders", "Unknown"),
            (
                "insert into log with gone as (delete from a returning n) select n from gone",
                "Unknown",
            ),
            ("select 1 as n into raw.events", "Unknown"),
            ("create trigger t after insert on log execute function f()", "Unknown"),
            ("call erase_users()", "Unknown"),
            ("select erase_users()", "Unknown"),
            ("select erase('shop.orders', id) from erased", "Unknown"),
            ("select 1 from a join b on tools.lower(a.id)", "Unknown"),
            ("select 1 - erase(id) from erased", "Unknown"),
            ("select * from table(erase(1))", "Unknown"),
            ("insert into log values (nextval('ids'))", "Unknown"),
            ("update shop.orders set email = mask(email)", "Unknown"),
            ("insert into log values ('open", "Unknown"),
            ("update", "Unknown"),
            ("delete from a.", "Unknown"),
        ] {
            assert_eq!(shown(statement), expected, "{statement}");
        }
    }
}
