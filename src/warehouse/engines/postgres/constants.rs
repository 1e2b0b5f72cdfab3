//! Postgres prints a view's constants with casts, some in places where the parser takes none.

use crate::sql::scan::{self, Token, TokenKind};
use crate::words::is_listed;

/// What may follow `::interval` as a part of the type.
const TYPE_SUFFIXES: &str = "( [ year month day hour minute second";

/// The same query, with `interval '6 days'` for `'6 days'::interval`, and no cast on a zone's name.
pub fn as_people_write_them(sql: &str) -> String {
    let tokens: Vec<Token> = scan::code(sql).collect();
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    let (mut plain, mut copied) = (String::with_capacity(sql.len()), 0);
    for (at, string) in tokens.iter().enumerate() {
        let is_cast =
            string.kind == TokenKind::String && text(at + 1) == ":" && text(at + 2) == ":";
        if !is_cast || is_listed(TYPE_SUFFIXES, text(at + 4)) {
            continue;
        }
        let constant = match text(at + 3) {
            "interval" => format!("interval {}", string.text),
            "text" if at > 0 && text(at - 1) == "ZONE" => string.text.to_owned(),
            _ => continue,
        };
        plain.extend([&sql[copied..string.start], &constant]);
        copied = tokens[at + 3].span().end;
    }
    plain + &sql[copied..]
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_constants_are_respelled() {
        for (printed, expected) in [
            ("RANGE '6 days'::interval PRECEDING", "RANGE interval '6 days' PRECEDING"),
            ("(ts - '1 year 2 mons'::interval)", "(ts - interval '1 year 2 mons')"),
            ("(ts AT TIME ZONE 'UTC'::text), 'a'::text", "(ts AT TIME ZONE 'UTC'), 'a'::text"),
            ("'1'::interval day, '{}'::interval[]", "'1'::interval day, '{}'::interval[]"),
        ] {
            assert_eq!(super::as_people_write_them(printed), expected);
        }
    }
}
