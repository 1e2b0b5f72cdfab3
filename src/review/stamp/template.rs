//! A Jinja template of SQL, without its comments, its layout and its `config()` calls.

use crate::sql::scan::{self, TokenKind};
use crate::warehouse::Dialect;

/// Stands for a tag while the SQL around it is read. It is a word, so that `a{{ b }}` stays one.
const TAG: &str = "__jinja__";

#[derive(PartialEq)]
pub struct SplitTemplate {
    /// The SQL's tokens, a space apart.
    pub sql: String,
    /// The Jinja tags, a line each.
    pub jinja: String,
}

impl SplitTemplate {
    pub fn new(dialect: &dyn Dialect, code: &str) -> Self {
        let code = code.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        // In a raw block or after an escaped quote, text cannot be told from layout.
        let exact = || SplitTemplate { sql: String::new(), jinja: code.clone() };
        if code.contains("endraw") {
            return exact();
        }
        let (mut sql, mut jinja, mut rest) = (String::new(), String::new(), code.as_str());
        while let Some(start) = next_tag(rest) {
            sql += &rest[..start];
            let Some((tag, after)) = read_tag(&rest[start..]) else { return exact() };
            rest = after;
            if tag.starts_with("{#") || is_config_call(&tag) {
                if tag[2..].starts_with('-') {
                    sql.truncate(sql.trim_end().len());
                }
                if tag[..tag.len() - 2].ends_with('-') {
                    rest = rest.trim_start();
                }
            } else {
                sql += TAG;
                jinja += &(tag + "\n");
            }
        }
        sql += rest;
        if sql.contains("\\'") {
            return exact();
        }
        let sql = dialect.respelled(sql);
        let tokens = scan::tokens(&sql).filter(|token| match token.kind {
            TokenKind::Space => false,
            TokenKind::Comment => token.text.contains(TAG),
            _ => true,
        });
        SplitTemplate { sql: tokens.flat_map(|token| [token.text, " "]).collect(), jinja }
    }
}

fn next_tag(text: &str) -> Option<usize> {
    let braces = text.match_indices('{').map(|(at, _)| at);
    braces.into_iter().find(|at| text[at + 1..].starts_with(['{', '%', '#']))
}

/// The tag that `text` starts with, less the spaces that part no words, and what follows it.
fn read_tag(text: &str) -> Option<(String, &str)> {
    if let Some(comment) = text.strip_prefix("{#") {
        let end = 2 + comment.find("#}")? + 2;
        return Some((text[..end].to_owned(), &text[end..]));
    }
    let closing = if text.starts_with("{{") { "}}" } else { "%}" };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tag, mut quote, mut is_escaped, mut depth) = (text[..2].to_owned(), None, false, 0);
    for (at, c) in text.char_indices().skip(2) {
        match (quote, c) {
            (Some(_), _) if std::mem::take(&mut is_escaped) => {}
            (Some(_), '\\') => is_escaped = true,
            (Some(mark), _) => quote = (c != mark).then_some(mark),
            (None, _) if depth == 0 && text[at..].starts_with(closing) => {
                return Some((tag + closing, &text[at + 2..]));
            }
            (None, '\'' | '"') => quote = Some(c),
            (None, '{') => depth += 1,
            (None, '}') => depth -= 1,
            (None, _) if c.is_whitespace() => {
                if tag.ends_with(is_word) && text[at + c.len_utf8()..].starts_with(is_word) {
                    tag.push(' ');
                }
                continue;
            }
            _ => {}
        }
        tag.push(c);
    }
    None
}

fn is_config_call(tag: &str) -> bool {
    tag.trim_start_matches(['{', '-']).starts_with("config(")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same(a: &str, b: &str) -> bool {
        let dialect = crate::warehouse::dialect::of_adapter("postgres");
        let (a, b) = (SplitTemplate::new(dialect, a), SplitTemplate::new(dialect, b));
        (a.sql, a.jinja) == (b.sql, b.jinja)
    }

    #[test]
    fn comments_layout_and_config_do_not_count() {
        for (a, b) in [
            ("select {{ f( 1, 'x' ) }} -- a\r\n", "\u{feff}{# it's b #}select\n  {{f(1,'x')}}"),
            ("{{ config(meta={'a': {'b': '}}'}}) }} select 1", "select /* one */ 1"),
            ("{% if a  and\n b %} 1 {% endif %}", "{%if a and b%}\n1\n{%endif%}"),
        ] {
            assert!(is_same(a, b), "{a}");
        }
    }

    #[test]
    fn all_else_does() {
        for (a, b) in [
            ("{# it's #} select 'a b'", "{# it's #} select 'a  b'"),
            ("{{ f('a b') }}", "{{ f('a  b') }}"),
            ("{{ a }} {{ b }}", "{{ a }}{{ b }}"),
            ("-- {{ a }}", "{{ a }}"),
            ("-- {% set n = 1 %}", "-- {% set n = 2 %}"),
            ("a {#- x -#} b", "a {# x #} b"),
            ("{% raw %}'{# a #}'{% endraw %}", "{% raw %}'{# b #}'{% endraw %}"),
            (r"'it\'s -- a'", r"'it\'s -- b'"),
            ("{{ 日本", "{{ 語"),
        ] {
            assert!(!is_same(a, b), "{a}");
        }
    }
}
