//! Telling whitespace and comments from changes.

use crate::sql::scan::{self, TokenKind};
use crate::warehouse::Dialect;

pub fn means_the_same(dialect: &dyn Dialect, a: &str, b: &str) -> bool {
    let [a, b] = &[a, b].map(|sql| dialect.respelled(sql.into()));
    let code = |sql| scan::code(scan::without_final_semicolon(sql)).map(|token| token.text);
    a == b || code(a).eq(code(b))
}

pub fn all_mean_the_same(dialect: &dyn Dialect, a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| means_the_same(dialect, a, b))
}

/// For code that cannot be rendered. An SQL comment counts if it holds Jinja, which still runs.
pub fn is_same_template(dialect: &dyn Dialect, a: &str, b: &str) -> bool {
    let code = |sql| {
        let tokens = scan::tokens(sql).filter(|token| match token.kind {
            TokenKind::Space => false,
            TokenKind::Comment => token.text.contains(['{', '}']),
            _ => true,
        });
        tokens.map(|token| token.text)
    };
    // With Jinja in it, the engine's own strings and comments cannot be respelled.
    let is_standard = |code: &str| dialect.respelled(code.into()) == code;
    a == b || (is_standard(a) && is_standard(b) && code(a).eq(code(b)))
}

/// Whether `sql` is what dbt compiled on an earlier day. With `has_clock`, dates and ids may differ.
pub fn matches_compiled(dialect: &dyn Dialect, compiled: &str, sql: &str, has_clock: bool) -> bool {
    let [compiled, sql] = &[compiled, sql].map(|sql| dialect.respelled(sql.into()));
    let is_stamp = |text: &str| {
        let dash_at = |at| text.as_bytes().get(at) == Some(&b'-');
        match text.starts_with('\'') {
            true => {
                (dash_at(5) && dash_at(8)) || (dash_at(9) && dash_at(14)) || text.contains("d/")
            }
            false => text.len() == 10 && text.parse::<u64>().is_ok(),
        }
    };
    let code = |sql| {
        scan::code(sql).map(|token| if has_clock && is_stamp(token.text) { "" } else { token.text })
    };
    code(compiled).eq(code(sql))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::stamp::SplitTemplate;
    use crate::warehouse::dialect::of_adapter;

    #[test]
    fn only_whitespace_and_comments_are_cosmetic() {
        assert!(means_the_same(
            of_adapter("postgres"),
            "select a,b -- x\r\nfrom t;",
            "select /* y */ a, b from t"
        ));
        assert!(!means_the_same(of_adapter("postgres"), "select 'a b'", "select 'a  b'"));
        assert!(!means_the_same(of_adapter("postgres"), "select '-- a'", "select '-- b'"));
        assert!(!means_the_same(of_adapter("postgres"), "select 1 -- a\n, 2", "select 1 -- a , 2"));
        assert!(is_same_template(
            of_adapter("postgres"),
            "select {{ f() }} -- a",
            "select\n{{f()}}"
        ));
        assert!(!is_same_template(
            of_adapter("postgres"),
            "-- {% set n = 1 %}",
            "-- {% set n = 2 %}"
        ));
    }

    #[test]
    fn an_engine_has_its_own_strings_and_comments() {
        for (adapter, mark) in [("bigquery", "#"), ("snowflake", "//")] {
            let dialect = of_adapter(adapter);
            for (a, b, expected) in [
                (r"'it\'s -- x', 10", r"'it\'s -- x', 20", false),
                ("@ don't\n'a  b'", "@ don't\n'a b'", false),
                ("1 @ c\n, 2", "1 @ c , 2", false),
                ("1 @ it's\n, 2", "1 @ other\n,  2", true),
            ] {
                let (a, b) = (a.replace('@', mark), b.replace('@', mark));
                assert_eq!(means_the_same(dialect, &a, &b), expected, "{a}");
                assert_eq!(
                    SplitTemplate::new(dialect, &a) == SplitTemplate::new(dialect, &b),
                    expected
                );
                assert!(!is_same_template(dialect, &a, &b), "{a}");
            }
        }
    }

    #[test]
    fn a_window_that_has_moved_on_is_no_change() {
        let (was, is) = ("day >= '2024-06-01' and n > 1", "day >= '2024-06-02' and n > 1");
        assert!(matches_compiled(of_adapter("postgres"), was, is, true));
        assert!(!matches_compiled(of_adapter("postgres"), was, is, false));
        assert!(!matches_compiled(of_adapter("postgres"), was, &is.replace("> 1", "> 2"), true));
    }
}
