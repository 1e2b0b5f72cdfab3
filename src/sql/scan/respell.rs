//! Rewrites BigQuery's and Snowflake's own strings and comments so that `tokens` finds their ends.
//! The SQL means what it did: no string holds a quote, and each comment starts as the standard's does.

/// What an engine has beside the standard's strings and comments.
pub struct Lexicon {
    pub line_comment: &'static str,
    /// Pairs of marks between which all is copied.
    pub verbatim: &'static [&'static str],
    /// The longer ones first.
    pub string_marks: &'static [&'static str],
    pub has_raw_strings: bool,
    /// How a string spells `'`.
    pub quote: &'static str,
}

impl Lexicon {
    pub fn respell(&self, sql: &str) -> String {
        let (mut out, mut rest) = (String::with_capacity(sql.len()), sql);
        while let Some(first) = rest.chars().next() {
            let starts = |mark: &&&str| rest.starts_with(**mark);
            let through = |open: &str, close: &str| {
                rest[open.len()..]
                    .find(close)
                    .map_or(rest.len(), |at| open.len() + at + close.len())
            };
            if let Some(mark) = self.string_marks.iter().find(starts)
                && let Some(body) = body_of(&rest[mark.len()..], mark)
            {
                self.write_string(&mut out, body, mark.len());
                rest = &rest[body.len() + 2 * mark.len()..];
                continue;
            }
            let length = match self.verbatim.iter().find(starts) {
                Some(mark) => through(mark, mark),
                None if rest.starts_with("/*") => through("/*", "*/"),
                None if rest.starts_with("--") => through("--", "\n"),
                None if rest.starts_with(self.line_comment) => {
                    out.push_str(" -- ");
                    through(self.line_comment, "\n")
                }
                None => first.len_utf8(),
            };
            out.push_str(&rest[..length]);
            rest = &rest[length..];
        }
        out
    }

    /// `out` ends with the string's prefix, if it has one. `marks` is 3 if it may span lines.
    fn write_string(&self, out: &mut String, body: &str, marks: usize) {
        let start = out.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let prefix = out[start..].to_lowercase();
        let is_raw = self.has_raw_strings && ["r", "rb", "br"].contains(&prefix.as_str());
        let body = match (body.contains('\''), is_raw) {
            (false, _) => body.to_owned(),
            (true, true) => {
                out.replace_range(start.., &prefix.replace('r', ""));
                body.replace('\\', "\\\\").replace('\'', self.quote)
            }
            (true, false) => {
                let between_backslashes = body.split("\\\\");
                let respelled = |part: &str| part.replace("\\'", "'").replace('\'', self.quote);
                between_backslashes.map(respelled).collect::<Vec<_>>().join("\\\\")
            }
        };
        let mark = "'".repeat(marks);
        *out += &format!("{mark}{body}{mark}");
    }
}

/// What comes before the first `mark` that no backslash escapes.
fn body_of<'a>(rest: &'a str, mark: &str) -> Option<&'a str> {
    let mut letters = rest.char_indices();
    while let Some((at, letter)) = letters.next() {
        if rest[at..].starts_with(mark) {
            return Some(&rest[..at]);
        }
        if letter == '\\' {
            letters.next();
        }
    }
    None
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
            ("postgres", r"'a\', 1 # 2", r"'a\', 1 # 2"),
        ] {
            let respelled = of_adapter(adapter).respelled(sql.into());
            assert_eq!(respelled, expected);
            assert_eq!(of_adapter(adapter).respelled(respelled), expected);
        }
    }
}
