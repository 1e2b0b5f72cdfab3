//! Cuts SQL into tokens, so that names can be told from strings and comments, and finds the tables
//! in text that need not parse. sqlparser's tokenizer says where each string, quoted name and comment
//! ends, by the standard's rules; [`Lexicon`] brings an engine's own to those.

mod alias;
mod lexer;
mod reads;
mod respell;
mod tables;
mod token;

pub use self::lexer::{Lexed, lex};
pub use self::reads::{NamePart, Reads, TableRead, name_parts, reads, replace_reads};
pub use self::respell::Lexicon;
pub use self::tables::{Piece, may_hide, mentions, pieces, replace_relation, replace_table};
pub use self::token::{
    Token, TokenKind, code, edited, is_readable, tokens, without_final_semicolon,
};

/// The statements of a script, without their semicolons.
pub fn statements(script: &str) -> Vec<&str> {
    let ends = code(script)
        .filter(|token| token.text == ";")
        .map(|token| token.start)
        .chain([script.len()]);
    let mut start = 0;
    let pieces = ends.map(|end| &script[std::mem::replace(&mut start, end + 1)..end]);
    pieces.filter(|piece| code(piece).next().is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored fingerprints are made of these tokens.
    #[test]
    fn tokens_end_where_they_always_have() {
        for (sql, expected) in [
            ("a::b>=1.5e3 -- it's\r\n/* ' */$1", "a|:|:|b|>|=|1|.|5e3|$|1"),
            (r#"n'a''b' x'1F' 0x1F "c""d" `e.f` g$h"#, r#"n|'a''b'|x|'1F'|0x1F|"c""d"|`e.f`|g$h"#),
            (r"'\' e'\'' E'\xC2''\000' date'1'", r"'\'|e'\''|E'\xC2''\000'|date|'1'"),
            ("$$'$$ $a$ $$ $a$ (日本)._id 1._x '", "$$'$$|$a$ $$ $a$|(|日本|)|.|_id|1|.|_x|'"),
            ("{# don't #} a", "{|#|don|'t #} a"),
            ("{# all/*.csv #} a", "{|#|all"),
        ] {
            assert_eq!(code(sql).map(|token| token.text).collect::<Vec<_>>().join("|"), expected);
        }
    }

    #[test]
    fn text_behind_an_open_quote_may_read_anything() {
        let sql = r#"select 'it\'s' from "shop"."orders""#;
        let orders =
            crate::sql::Relation { database: None, schema: "shop".into(), name: "orders".into() };
        assert!(!is_readable(sql) && is_readable("select (a)._b, 'it''s'"));
        assert!(may_hide(sql, &orders) && !mentions(sql, &orders).is_empty());
        assert_eq!(reads(sql).others, ["text behind a quote that is never closed"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn tokens_spell_any_text(sql in r#"[a-eEx01_日 \r\n'"`$\\/*;.-]{0,24}"#) {
            assert_eq!(tokens(&sql).map(|token| token.text).collect::<String>(), sql);
        }
    }
}
