//! A bare string or NULL in a subquery's select list has the type `unknown`, which no outer query can
//! cast, compare or insert. Backstitch puts every model in a subquery, so it gives each the type that
//! it has in a table: text of its own length.

use std::ops::Range;

use crate::sql::scan::{self, Token, TokenKind};
use crate::words::is_listed;

/// A branch of one of these takes the types of the others.
const SET_OPERATORS: &str = "except intersect minus union";

/// What two parentheses hold, less what inner ones do.
#[derive(Default)]
struct Level {
    is_a_table: bool,
    in_select_list: bool,
    has_set_operator: bool,
    literals: Vec<Range<usize>>,
}

/// `statement` with a cast on each such literal. A view keeps the text that its author gave it.
pub fn typed(statement: &str) -> String {
    let tokens: Vec<Token> = scan::code(statement).collect();
    if tokens.iter().take(4).any(|token| token.is_word("view")) {
        return statement.into();
    }
    let text = |at: usize| tokens.get(at).map_or(String::new(), |token| token.text.to_lowercase());
    let (mut levels, mut found) = (vec![Level::default()], Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let (word, before) = (text(at), text(at.wrapping_sub(1)));
        let Some(level) = levels.last_mut() else { break };
        match word.as_str() {
            "(" => {
                let follows_from = is_listed("as from join , (", &before) && !level.in_select_list;
                let is_a_table = follows_from && (before != "(" || level.is_a_table);
                levels.push(Level { is_a_table, ..Level::default() });
            }
            ")" => {
                let level =
                    levels.pop().filter(|level| level.is_a_table && !level.has_set_operator);
                let is_a_branch = is_listed(SET_OPERATORS, &text(at + 1));
                found.extend(level.filter(|_| !is_a_branch).into_iter().flat_map(|it| it.literals));
            }
            "select" | "from" => level.in_select_list = word == "select",
            _ if is_listed(SET_OPERATORS, &word) => level.has_set_operator = true,
            _ if token.kind == TokenKind::String || word == "null" => {
                let is_name = tokens.get(at + 1).is_some_and(|next| next.name().is_some());
                let has_alias =
                    text(at + 1) == "as" || (is_name && is_listed(", from )", &text(at + 2)));
                if level.in_select_list && is_listed("select distinct ,", &before) && has_alias {
                    level.literals.push(token.span());
                }
            }
            _ => {}
        }
    }
    let cast =
        |span: Range<usize>| (span.clone(), format!("cast({} as varchar)", &statement[span]));
    scan::edited(statement, found.into_iter().map(cast).collect())
}

#[cfg(test)]
mod tests {
    /// `[x]` is a literal that gets a cast.
    #[test]
    fn only_a_literal_that_a_table_would_type_is_cast() {
        for marked in [
            "select * from (with c as (select ['a'] as a, [null] b from t) select *, ['c'] as c from c) as m",
            "select * from ((select distinct ['a'] as a)) as m join (select ['b'] \"b\") as n on true",
            "select * from (select 'a' as a from t union all select null as a from u) as m",
            "select * from ((select null as a) union all (select 1 as a)) as m",
            "select * from (select date '2024-01-01' as d, 'a' || b as c, coalesce(e, 'x') as e from t) as m",
            "select 'a' as a from t where d in (select '2024-01-01' as d) and e = (select null as e)",
            "insert into t (select null as flag)",
            "create or replace view v as (select 'a' as a) with no schema binding",
        ] {
            let expected = marked.replace('[', "cast(").replace(']', " as varchar)");
            assert_eq!(super::typed(&marked.replace(['[', ']'], "")), expected);
        }
    }
}
