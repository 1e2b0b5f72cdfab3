//! Finds what a query reads from its tokens alone, so that it works on SQL that does not parse.

use std::ops::Range;

use super::alias::has_alias;
use super::tables::path_in_call;
use super::{Token, TokenKind, code, edited};
use crate::words::is_listed;

/// Words that end a `from` clause.
const CLAUSE_ENDS: &str = "fetch group having limit offset order qualify returning where window";
const SET_OPERATORS: &str = "except intersect minus union";
/// Words that start a query with the name of a table.
const TABLE_QUERIES: &str = "describe pivot pivot_longer pivot_wider summarize table unpivot";

/// One part of a dotted name, without its quotes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NamePart {
    pub text: String,
    pub is_quoted: bool,
}

/// A place where a query reads a table or a view by name.
#[derive(Debug, Clone)]
pub struct TableRead {
    pub name: Vec<NamePart>,
    pub span: Range<usize>,
    /// The last part of the name as SQL, unless the query gives the table an alias.
    pub implied_alias: Option<String>,
    /// It asks for other rows than a plain read gives, as `only` and `for version as of` do.
    pub has_modifier: bool,
    /// A CTE elsewhere in the query has this name, and an engine may take the name for that.
    pub may_be_cte: bool,
}

#[derive(Debug, Default)]
pub struct Reads {
    pub tables: Vec<TableRead>,
    /// The table functions that it calls, by their dotted names in lower case.
    pub functions: Vec<String>,
    /// What else stands in a `from`, such as a file's path.
    pub others: Vec<String>,
}

/// What is known of the text between two brackets.
#[derive(Default)]
struct Level {
    is_query: bool,
    in_from: bool,
    in_with: bool,
    is_recursive: bool,
    /// The CTEs that can be read from here on.
    ctes: Vec<String>,
    /// The CTE whose query this is.
    defines: Option<String>,
}

struct Scanner<'a> {
    tokens: Vec<Token<'a>>,
    level: Level,
    outer: Vec<Level>,
    expects_table: bool,
    all_ctes: Vec<String>,
    found: Reads,
}

pub fn reads(sql: &str) -> Reads {
    let mut scanner = Scanner {
        tokens: code(sql).collect(),
        level: Level { is_query: true, ..Level::default() },
        outer: Vec::new(),
        expects_table: false,
        all_ctes: Vec::new(),
        found: Reads::default(),
    };
    let mut at = 0;
    while at < scanner.tokens.len() {
        at = scanner.step(at);
    }
    if scanner.tokens.last().is_some_and(|last| last.kind == TokenKind::Unknown) {
        scanner.found.others.push("text behind a quote that is never closed".into());
    }
    for table in &mut scanner.found.tables {
        table.may_be_cte = is_one_of(&table.name, &scanner.all_ctes);
    }
    scanner.found
}

/// The parts of a name such as `shop."Orders"`.
pub fn name_parts(name: &str) -> Vec<NamePart> {
    code(name).filter(|token| token.text != ".").flat_map(|token| parts_of(&token)).collect()
}

fn parts_of(token: &Token) -> Vec<NamePart> {
    let quoted = |text: &str| NamePart { text: text.into(), is_quoted: true };
    match token.name().filter(|_| token.kind == TokenKind::Quoted) {
        Some(path) if token.text.starts_with('`') => path.split('.').map(quoted).collect(),
        Some(name) => vec![quoted(&name)],
        None => vec![NamePart { text: token.text.into(), is_quoted: false }],
    }
}

fn is_one_of(name: &[NamePart], ctes: &[String]) -> bool {
    matches!(name, [only] if ctes.contains(&only.text.to_lowercase()))
}

impl<'a> Scanner<'a> {
    fn text(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    fn is(&self, at: usize, words: &str) -> bool {
        is_listed(words, &self.text(at).to_ascii_lowercase())
    }

    fn is_name(&self, at: usize) -> bool {
        self.tokens
            .get(at)
            .is_some_and(|token| matches!(token.kind, TokenKind::Word | TokenKind::Quoted))
    }

    /// Takes what starts at a token, and returns the index of the next.
    fn step(&mut self, at: usize) -> usize {
        if let Some(body) = self.cte_body(at) {
            self.open_cte(at);
            return body + 1;
        }
        let expects_table = std::mem::take(&mut self.expects_table);
        match self.text(at) {
            "(" | "[" | "{" => {
                self.open(Level { in_from: expects_table, ..Level::default() });
                self.expects_table = expects_table;
            }
            ")" | "]" | "}" => self.close(),
            "," => self.expects_table = self.level.in_from,
            ";" => self.level = Level { is_query: true, ..Level::default() },
            _ if expects_table && !self.starts_query(at) => return self.table_factor(at),
            _ => self.keyword(at),
        }
        at + 1
    }

    fn open(&mut self, level: Level) {
        self.outer.push(std::mem::replace(&mut self.level, level));
    }

    fn close(&mut self) {
        if let Some(outer) = self.outer.pop() {
            let closed = std::mem::replace(&mut self.level, outer);
            self.level.ctes.extend(closed.defines);
        }
    }

    fn starts_query(&self, at: usize) -> bool {
        self.is(at, "from select values with") || self.starts_table_query(at)
    }

    /// `table orders`, or DuckDB's `pivot orders on ...`.
    fn starts_table_query(&self, at: usize) -> bool {
        let before = at.wrapping_sub(1);
        let is_first = at == 0
            || self.is(before, "( all")
            || self.is(before, SET_OPERATORS)
            || (self.level.in_with && self.text(before) == ")");
        is_first && self.is(at, TABLE_QUERIES) && self.is_name(at + 1)
    }

    fn keyword(&mut self, at: usize) {
        let before = at.wrapping_sub(1);
        let is_a_name =
            self.text(before) == "." || (self.is(before, "as") && !self.starts_query(at));
        if is_a_name {
            return;
        }
        if self.is(at, "select values") || self.is(at, SET_OPERATORS) {
            self.start_clause(false);
        } else if self.is(at, "join") || (self.is(at, "from") && self.starts_from_clause(at)) {
            self.start_clause(true);
            self.expects_table = true;
        } else if self.starts_table_query(at) {
            self.start_clause(false);
            self.expects_table = true;
        } else if self.is(at, CLAUSE_ENDS) && !self.is(before, "with") {
            self.level.in_from = false;
        }
    }

    fn start_clause(&mut self, is_from: bool) {
        (self.level.is_query, self.level.in_with, self.level.in_from) = (true, false, is_from);
    }

    /// Not so in `extract(day from ts)`, `is distinct from` or `nth_value(x, 2) from last over`.
    fn starts_from_clause(&self, at: usize) -> bool {
        let [before, two_before] = [1, 2].map(|back| at.wrapping_sub(back));
        let compares = self.is(before, "distinct") && self.is(two_before, "is not");
        let counts_rows = self.is(at + 1, "first last") && self.is(at + 2, "ignore over respect");
        let comes_first = self.text(before) == "(" && !self.is(two_before, "trim");
        (self.level.is_query || comes_first) && !compares && !counts_rows
    }

    /// If a CTE's name is at this token, the parenthesis that opens its query.
    fn cte_body(&self, at: usize) -> Option<usize> {
        let before = at.wrapping_sub(1);
        let may_start =
            self.is(before, "with recursive") || (self.level.in_with && self.text(before) == ",");
        if !may_start || !self.is_name(at) || self.is(at, "recursive") {
            return None;
        }
        let mut next = self.past_list(at + 1);
        if self.is(next, "using") {
            next = self.past_list(next + 2);
        }
        if !self.is(next, "as") {
            return None;
        }
        let body = (next + 1..).find(|at| !self.is(*at, "not materialized"))?;
        (self.text(body) == "(").then_some(body)
    }

    fn past_list(&self, at: usize) -> usize {
        match self.text(at) {
            "(" => (at..).find(|at| matches!(self.text(*at), ")" | "")).map_or(at, |end| end + 1),
            _ => at,
        }
    }

    fn open_cte(&mut self, at: usize) {
        let name = self.tokens[at].name().unwrap_or_default().to_lowercase();
        self.start_clause(false);
        self.level.in_with = true;
        self.level.is_recursive |= self.is(at - 1, "recursive");
        if self.level.is_recursive {
            self.level.ctes.push(name.clone());
        }
        self.all_ctes.push(name.clone());
        self.open(Level { defines: Some(name), ..Level::default() });
    }

    fn table_factor(&mut self, at: usize) -> usize {
        if let Some(path) = path_in_call(&self.tokens[at..]) {
            let alias = code(path).last().map_or("", |last| last.text);
            return self.table(name_parts(path), alias.into(), at..at + 4);
        }
        let is_prefix = self.is(at, "lateral only")
            || (self.is(at, "table") && self.text(at + 1) == "(")
            || self.text(at + 1) == ":"
            || self.text(at) == ":";
        if is_prefix {
            self.expects_table = true;
            return at + 1;
        }
        if !self.is_name(at) {
            self.found.others.push(self.text(at).into());
            return at + 1;
        }
        let (name, end) = self.dotted_name(at);
        if self.text(end) == "(" {
            let parts: Vec<String> = name.iter().map(|part| part.text.to_lowercase()).collect();
            self.found.functions.push(parts.join("."));
            return end;
        }
        let alias = match (self.text(end - 1), name.last()) {
            (path, Some(last)) if path.starts_with('`') => format!("`{}`", last.text),
            (last, _) => last.into(),
        };
        self.table(name, alias, at..end)
    }

    /// The name that starts at a token, and the index after it.
    fn dotted_name(&self, at: usize) -> (Vec<NamePart>, usize) {
        let (mut name, mut end) = (parts_of(&self.tokens[at]), at + 1);
        // BigQuery takes `my-project` with no quotes.
        while self.text(end) == "-" && self.is_name(end + 1) {
            name[0].text += &format!("-{}", self.text(end + 1));
            end += 2;
        }
        while self.text(end) == "." {
            // Snowflake's `shop..orders` leaves out the schema `public`.
            if self.text(end + 1) == "." {
                name.push(NamePart { text: "public".into(), is_quoted: false });
                end += 1;
            }
            if !self.is_name(end + 1) {
                break;
            }
            name.extend(parts_of(&self.tokens[end + 1]));
            end += 2;
        }
        (name, end)
    }

    fn table(&mut self, name: Vec<NamePart>, alias: String, tokens: Range<usize>) -> usize {
        let Range { start, end } = tokens;
        if self.outer.iter().chain([&self.level]).any(|level| is_one_of(&name, &level.ctes)) {
            return end;
        }
        let before = start.wrapping_sub(1);
        let has_alias = has_alias(&self.tokens, start..end);
        let after_alias = end + usize::from(has_alias) + usize::from(self.is(end, "as"));
        self.found.tables.push(TableRead {
            name,
            span: self.tokens[start].start..self.tokens[end - 1].span().end,
            implied_alias: (!has_alias).then_some(alias),
            has_modifier: self.is(before, "only") || self.is_past(end) || self.is_past(after_alias),
            may_be_cte: false,
        });
        end
    }

    /// Whether a clause that asks for an earlier version of a table starts at this token.
    fn is_past(&self, at: usize) -> bool {
        (self.is(at, "for") && self.is(at + 1, "system system_time timestamp version"))
            || (self.is(at, "timestamp version") && self.is(at + 1, "as"))
            || (self.is(at, "at before changes") && self.text(at + 1) == "(")
    }
}

/// `sql` with new text, a name or a query in parentheses, in the place of some of the tables that it reads.
/// Each keeps the name by which the query knows it.
pub fn replace_reads(sql: &str, replacements: &[(&TableRead, String)]) -> String {
    let tokens: Vec<Token> = code(sql).collect();
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for (read, text) in replacements {
        let Some(alias) = &read.implied_alias else {
            edits.push((read.span.clone(), text.clone()));
            continue;
        };
        edits.push((read.span.clone(), format!("{text} as {alias}")));
        edits.extend(column_prefixes(&tokens, &read.name).map(|span| (span, alias.clone())));
    }
    edited(sql, edits)
}

/// Where a column is named with the schema of `table`: the `shop.orders` of `shop.orders.id`.
fn column_prefixes<'t>(
    tokens: &'t [Token],
    table: &'t [NamePart],
) -> impl Iterator<Item = Range<usize>> + 't {
    let is_dot = |at: usize| tokens.get(at).is_some_and(|token| token.text == ".");
    let spells = |at: usize, part: &NamePart| {
        tokens[at].name().is_some_and(|name| name.to_lowercase() == part.text.to_lowercase())
    };
    (2..tokens.len()).filter(move |at| is_dot(at - 1) && is_dot(at + 1)).filter_map(move |last| {
        let [.., schema, name] = table else { return None };
        let has_database = last >= 4 && is_dot(last - 3);
        let first = if has_database { last - 4 } else { last - 2 };
        (spells(last, name) && spells(last - 2, schema))
            .then(|| tokens[first].start..tokens[last].span().end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(sql: &str) -> String {
        let Reads { tables, functions, others } = reads(sql);
        let dotted = |read: &TableRead| {
            read.name.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(".")
        };
        let calls = functions.iter().map(|name| format!("{name}()"));
        tables.iter().map(dotted).chain(calls).chain(others).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn finds_what_stands_in_each_from() {
        for (sql, expected) in [
            ("select 1 from a, s.b x join (c join \"D d\" on f(1, 2)) on true, e", "a s.b c D d e"),
            ("select extract(day from ts), trim(from x) from a where b is distinct from c", "a"),
            ("select (select 1 from a), x from b group by x, y order by x, y", "a b"),
            ("with a as (select * from a), b (n) as (table a) select * from b, c", "a c"),
            ("select * from (with a as (select 1) select * from a) as inside, a", "a"),
            ("with recursive a as (select 1 union all select * from a) select * from a", ""),
            ("from a asof join (from b) using (id) select x, y", "a b"),
            ("with p as (pivot s.a on x, y using sum(z)) from p", "s.a"),
            (
                "select * from `p.d.a`, my-p.d.b, identifier('d.c'), d..e",
                "p.d.a my-p.d.b d.c d.public.e",
            ),
            (
                "from (values (1), (2)) v, lateral f(a, b), table(s.g(1)), 'a.csv'",
                "f() s.g() 'a.csv'",
            ),
            ("select t.from, 'from x' from a -- join b", "a"),
        ] {
            assert_eq!(found(sql), expected, "{sql}");
        }
    }

    #[test]
    fn a_replaced_table_keeps_its_name_in_the_query() {
        for (sql, expected) in [
            ("select db.s.a.id, s.a.* from db.s.a", "select a.id, a.* from T as a"),
            (
                "from s.a x, s.a as y (n) left join \"A\" on b",
                "from T x, T as y (n) left join T as \"A\" on b",
            ),
            ("from `p.d.a` tablesample system (1)", "from T as `a` tablesample system (1)"),
        ] {
            let tables = reads(sql).tables;
            let replacements: Vec<_> = tables.iter().map(|read| (read, "T".to_owned())).collect();
            assert_eq!(replace_reads(sql, &replacements), expected);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_can_be_scanned(
            sql in r#"((from|with|as|join|table|identifier|using|a|日|[().,:;`"'-]|'') ?){0,14}"#
        ) {
            let tables = reads(&sql).tables;
            let replacements: Vec<_> = tables.iter().map(|read| (read, "T".to_owned())).collect();
            assert_eq!(replace_reads(&sql, &replacements).contains('T'), !tables.is_empty());
        }
    }
}
