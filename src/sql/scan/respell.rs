//! Rewrites an engine's own strings and comments as the standard's, which `tokens` reads. The SQL
//! means what it did: no backslash stands before a quote, and each comment ends where it seems to.

use sqlparser::dialect::{
    DatabricksDialect, Dialect, PostgreSqlDialect, RedshiftSqlDialect, SnowflakeDialect,
};
use sqlparser::tokenizer::{Token, Whitespace};

use super::edited;
use super::lexer::{GoogleSql, in_word, lex_leniently};

/// An engine's rules for strings and comments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lexicon {
    BigQuery,
    /// Its comments nest too.
    Databricks,
    /// DuckDB's too. Its comments nest.
    Postgres,
    Redshift,
    Snowflake,
}

impl Lexicon {
    /// Text that the engine could not read is left as it is.
    pub fn respell(self, sql: String) -> String {
        let dialect: &dyn Dialect = match self {
            Lexicon::BigQuery => &GoogleSql,
            Lexicon::Databricks => &DatabricksDialect,
            Lexicon::Postgres if sql.matches("/*").count() < 2 => return sql,
            Lexicon::Postgres => &PostgreSqlDialect {},
            Lexicon::Redshift if !sql.contains("\\'") && sql.matches("/*").count() < 2 => {
                return sql;
            }
            Lexicon::Redshift => &RedshiftSqlDialect {},
            Lexicon::Snowflake => &SnowflakeDialect,
        };
        let mut edits = Vec::new();
        for (parsed, mut bytes) in lex_leniently(&sql, dialect).tokens {
            let text = &sql[bytes.clone()];
            let respelled = match parsed.token {
                Token::Whitespace(Whitespace::SingleLineComment { prefix, .. })
                    if prefix != "--" =>
                {
                    format!(" -- {text}")
                }
                Token::Whitespace(Whitespace::MultiLineComment(body))
                    if matches!(
                        self,
                        Lexicon::Databricks | Lexicon::Postgres | Lexicon::Redshift
                    ) && body.contains("*/") =>
                {
                    format!("/*{} */", body.replace("/*", "/ *").replace("*/", "* /"))
                }
                Token::SingleQuotedString(_) | Token::DoubleQuotedString(_)
                    if self == Lexicon::Databricks =>
                {
                    let prefix =
                        &sql[sql[..bytes.start].trim_end_matches(in_word).len()..bytes.start];
                    let escaped =
                        respelled_escape(&unescaped_quotes(text, r"\u0027"), r#"\""#, r"\u0022");
                    match prefix.eq_ignore_ascii_case("r") {
                        // A raw string has no escapes, so it ends where the tokenizer has gone on.
                        true if escaped != text => break,
                        true => continue,
                        false => escaped,
                    }
                }
                Token::SingleQuotedString(_)
                    if matches!(self, Lexicon::Redshift | Lexicon::Snowflake) =>
                {
                    unescaped_quotes(text, "''")
                }
                Token::SingleQuotedString(_)
                | Token::DoubleQuotedString(_)
                | Token::TripleSingleQuotedString(_)
                | Token::TripleDoubleQuotedString(_)
                    if self == Lexicon::BigQuery =>
                {
                    let start = sql[..bytes.start].trim_end_matches(in_word).len();
                    let prefix = &sql[start..bytes.start];
                    bytes.start = start;
                    bigquery_string(prefix, text)
                }
                _ => continue,
            };
            edits.push((bytes, respelled));
        }
        edited(&sql, edits)
    }
}

/// `text` with `quote` for each `\'`.
fn unescaped_quotes(text: &str, quote: &str) -> String {
    respelled_escape(text, r"\'", quote)
}

fn respelled_escape(text: &str, escape: &str, spelling: &str) -> String {
    let between_backslashes = text.split(r"\\").map(|part| part.replace(escape, spelling));
    between_backslashes.collect::<Vec<_>>().join(r"\\")
}

/// The string in single quotes, with none inside. `prefix` is the word that touches it.
fn bigquery_string(prefix: &str, string: &str) -> String {
    const QUOTE: &str = r"\x27";
    let is_triple = string.starts_with("'''") || string.starts_with("\"\"\"");
    let mark = if is_triple { "'''" } else { "'" };
    let body = string.get(mark.len()..string.len() - mark.len()).unwrap_or_default();
    let is_raw = ["r", "rb", "br"].contains(&&*prefix.to_lowercase());
    let (prefix, body) = match is_raw && body.contains('\'') {
        true => (prefix.to_lowercase().replace('r', ""), body.replace('\\', r"\\")),
        false => (prefix.to_owned(), unescaped_quotes(body, QUOTE)),
    };
    format!("{prefix}{mark}{}{mark}", body.replace('\'', QUOTE))
}

#[cfg(test)]
mod tests {
    use crate::warehouse::dialect::of_adapter;

    #[test]
    fn strings_and_comments_end_where_the_engine_ends_them() {
        for (adapter, sql, expected) in [
            (
                "bigquery",
                r#"'it\'s', "it's \"x\"", 'a\\', `it's`"#,
                r#"'it\x27s', 'it\x27s \"x\"', 'a\\', `it's`"#,
            ),
            (
                "bigquery",
                r#"r"\d'", R'\d', or"a'", """a'b""""#,
                r#"'\\d\x27', R'\d', or'a\x27', '''a\x27b'''"#,
            ),
            (
                "bigquery",
                "1 -# it's\n'#' -- \"\n/* \" */ 'open",
                "1 - -- # it's\n'#' -- \"\n/* \" */ 'open",
            ),
            (
                "snowflake",
                r#"'it\'s', 'it''s', "it's", $$\'$$ // it's"#,
                r#"'it''s', 'it''s', "it's", $$\'$$  -- // it's"#,
            ),
            ("bigquery", r#"r'\'', b'\'', "", '''a'''"#, r"'\\\x27', b'\x27', '', '''a'''"),
            (
                "databricks",
                r#"'it\'s', "\"x\\", r'\d', /* /* ' */ */ r'\', '\\'"#,
                r#"'it\u0027s', "\u0022x\\", r'\d', /* / * ' * /  */ r'\', '\\'"#,
            ),
            ("duckdb", "/* a /* it's */ b */ '/* /* */'", "/* a / * it's * / b  */ '/* /* */'"),
            ("redshift", r"'it\'s', 'a\\', 1 // 2", r"'it''s', 'a\\', 1 // 2"),
            ("postgres", r"'a\', 1 # 2", r"'a\', 1 # 2"),
        ] {
            let respelled = of_adapter(adapter).respelled(sql.into());
            assert_eq!(respelled, expected);
            assert_eq!(of_adapter(adapter).respelled(respelled), expected);
        }
    }
}
