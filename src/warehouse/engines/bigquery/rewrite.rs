//! Backstitch puts queries inside others, under aliases. GoogleSQL has two rules against that,
//! so each statement is rewritten here before it is sent.

use std::ops::Range;

use super::BigQuery;
use crate::sql::scan::{self, Token, TokenKind};
use crate::warehouse::Spelling;

/// Text to put in the place of some other.
type TextEdit = (Range<usize>, String);

/// `with recursive` may stand only at the top of a query, so each such clause is moved there.
pub fn with_recursion_on_top(sql: &str) -> String {
    rewritten(sql, recursion_edits)
}

/// The same for one statement of any engine, which has been respelled.
pub fn recursion_on_top(statement: &str) -> String {
    scan::edited(statement, recursion_edits(&TokenizedSql::of(statement)))
}

fn recursion_edits(statement: &TokenizedSql) -> Vec<TextEdit> {
    let Some(top) = statement.top_of_query() else { return Vec::new() };
    let (mut edits, mut clauses) = (Vec::<TextEdit>::new(), Vec::new());
    for at in top + 1..statement.tokens.len() {
        let start = statement.tokens[at].start;
        let is_moved = edits.last().is_some_and(|(moved, _)| moved.contains(&start));
        if let Some(ctes) = statement.recursive_ctes(at).filter(|_| !is_moved) {
            edits.push((start..ctes.end, String::new()));
            // A query that a statement reads twice needs its CTEs once.
            let ctes = &statement.sql[ctes];
            clauses.extend((!clauses.contains(&ctes)).then_some(ctes));
        }
    }
    if !edits.is_empty() {
        let own = ["with", "recursive"].iter().zip(top..);
        let own = own.take_while(|(word, at)| statement.is(*at, word)).count();
        let span = statement.tokens[top].start..statement.tokens[top + own].start;
        let joint = if own > 0 { "," } else { "" };
        edits.push((span, format!("with recursive {}{joint}\n", clauses.join(",\n"))));
    }
    edits
}

/// In ``select `day` from t as day`` the name means the whole row, as it does if the table is called
/// `day`. Backstitch puts backticks round columns and none round its aliases, so such a table gets
/// another alias, unless anything else may refer to it.
pub fn with_columns_unhidden(sql: &str) -> String {
    rewritten(sql, |statement| {
        let follows_from =
            |at: &usize| statement.is(at - 1, "from") && !statement.is(at - 2, "distinct");
        let tables = (2..statement.tokens.len()).filter(follows_from);
        tables.filter_map(|at| statement.new_alias(at)).collect()
    })
}

/// `script` as it was, if `edits` has none for any of its statements.
fn rewritten(script: &str, edits: impl Fn(&TokenizedSql) -> Vec<TextEdit>) -> String {
    let respelled = BigQuery.respelled(script.into());
    let statements = scan::statements(&respelled);
    let edited = statements.iter().map(|sql| scan::edited(sql, edits(&TokenizedSql::of(sql))));
    match edited.collect::<Vec<_>>() {
        edited if edited == statements => script.into(),
        edited => edited.join(";"),
    }
}

struct TokenizedSql<'s> {
    sql: &'s str,
    tokens: Vec<Token<'s>>,
    /// How many parentheses are open round each token. They are outside themselves.
    depths: Vec<usize>,
}

impl<'s> TokenizedSql<'s> {
    fn of(sql: &'s str) -> Self {
        let (tokens, mut open): (Vec<_>, usize) = (scan::code(sql).collect(), 0);
        let mut depth = |token: &Token| {
            open = open.saturating_sub((token.text == ")").into());
            let depth = open;
            open += usize::from(token.text == "(");
            depth
        };
        TokenizedSql { sql, depths: tokens.iter().map(&mut depth).collect(), tokens }
    }

    fn is(&self, at: usize, text: &str) -> bool {
        self.tokens.get(at).is_some_and(|token| token.text.eq_ignore_ascii_case(text))
    }

    fn closing(&self, opening: usize) -> Option<usize> {
        let is_outside = |at: &usize| self.depths[*at] <= self.depths[opening];
        self.is(opening, "(").then(|| (opening + 1..self.tokens.len()).find(is_outside))?
    }

    fn top_of_query(&self) -> Option<usize> {
        let starts = |at: &usize| self.is(*at, "select") || self.is(*at, "with");
        (0..self.tokens.len()).filter(|at| self.depths[*at] == 0).find(starts)
    }

    /// Where the CTEs are, if `with recursive` starts at this token.
    fn recursive_ctes(&self, at: usize) -> Option<Range<usize>> {
        if !self.is(at, "with") || !self.is(at + 1, "recursive") {
            return None;
        }
        // Each is a name, perhaps its columns, `as` and a query in parentheses.
        let end_of = |name: usize| self.closing(self.closing(name + 1).unwrap_or(name) + 2);
        let mut end = end_of(at + 2)?;
        while self.is(end + 1, ",") {
            end = end_of(end + 2)?;
        }
        Some(self.tokens[at + 2].start..self.tokens[end].span().end)
    }

    /// The last token of the subquery or the name in backticks that starts at this one.
    fn end_of_table(&self, start: usize) -> Option<usize> {
        let mut end = start;
        while self.is(end + 1, ".") {
            end += 2;
        }
        let is_quoted = self.tokens.get(end).is_some_and(|last| last.kind == TokenKind::Quoted);
        self.closing(start).or((is_quoted && end > start).then_some(end))
    }

    /// For the table that starts at this token, if its name hides a column.
    fn new_alias(&self, start: usize) -> Option<TextEdit> {
        const NEW: &str = "backstitch_unhidden";
        const CLAUSES: [&str; 7] = [")", "where", "group", "order", "limit", "union", "for"];
        let end = self.end_of_table(start)?;
        let (named_at, edit) = match self.tokens.get(end + 2) {
            Some(alias) if self.is(end + 1, "as") && alias.kind == TokenKind::Word => {
                (end + 2, (alias.span(), NEW.into()))
            }
            _ if end + 1 == self.tokens.len() || CLAUSES.iter().any(|it| self.is(end + 1, it)) => {
                let after = self.tokens[end].span().end;
                (end, (after..after, format!(" as {NEW}")))
            }
            _ => return None,
        };
        let name = self.tokens[named_at].name()?;
        let is_within = |at: &usize| self.depths[*at] >= self.depths[start];
        let before = (0..start).rev().take_while(is_within);
        let after = (named_at + 1..self.tokens.len()).take_while(is_within);
        let is_a_use = |at: &usize| {
            let follows = |text| at.checked_sub(1).is_some_and(|last| self.is(last, text));
            self.tokens[*at].name().is_some_and(|own| own.eq_ignore_ascii_case(&name))
                && (self.is(at + 1, ".") || !["as", "."].into_iter().any(follows))
        };
        let uses: Vec<usize> = before.chain(after).filter(is_a_use).collect();
        let is_column =
            |at: &usize| self.tokens[*at].kind == TokenKind::Quoted && !self.is(at + 1, ".");
        (!uses.is_empty() && uses.iter().all(is_column)).then_some(edit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recursion_moves_to_the_top_of_each_statement() {
        let (ctes, words) = ("a as (select (1)), b as (select ';')", |sql: &str| {
            sql.split_whitespace().collect::<Vec<_>>().join(" ")
        });
        for (sql, expected) in [
            (
                "begin; insert into t (x) select x from (with recursive $ select x from b) as m; end",
                "begin; insert into t (x) with recursive $ select x from ( select x from b) as m; end",
            ),
            (
                "with t as (select 1) select 1 from (WITH RECURSIVE $ select 2), (with recursive $ select 3)",
                "with recursive $, t as (select 1) select 1 from ( select 2), ( select 3)",
            ),
            ("with recursive $ select 1", "with recursive $ select 1"),
            (
                r"select 'it\'s (with recursive a as (b)'",
                r"select 'it\'s (with recursive a as (b)'",
            ),
            ("select (with recursive a as (", "select (with recursive a as ("),
        ] {
            let moved = with_recursion_on_top(&sql.replace('$', ctes));
            assert_eq!(words(&moved), expected.replace('$', ctes));
        }
    }

    #[test]
    fn only_an_alias_that_hides_a_column_is_replaced() {
        for marked in [
            "select `Chunk` as `chunk` from (select 1 as chunk) as [chunk|$]",
            "select sum(`daily`) from `p`.`d`.`daily`[| as $] where true",
            "delete from `p`.`d`.`day`[| as $] where `day` < 1",
            "select `t` from `d`.`a` as [t|$] union all select `t` from `d`.`t`[| as $]",
            "select `t`, t.id from `d`.`a` as t",
            "delete from `d`.`t` where `t` > `d`.`t`.`id`",
            "select `id` from `d`.`a` where `id` is distinct from `a`.`id`",
            "select `t`.id, to_json_string(t) from `d`.`t`",
            "select `t` from (select * from `d`.`a` as t) as `t`",
        ] {
            let side = |nth: usize| -> String {
                let pieces = marked.split(['[', ']']);
                pieces.map(|piece| piece.split('|').nth(nth).unwrap_or(piece)).collect()
            };
            assert_eq!(
                with_columns_unhidden(&side(0)),
                side(1).replace('$', "backstitch_unhidden")
            );
        }
    }
}
