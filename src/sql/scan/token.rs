//! Cuts SQL into tokens, so that names can be told from strings and comments.

use std::ops::Range;

use sqlparser::tokenizer::{Token as Parsed, Whitespace};

use super::lexer::{Lexed, Standard, in_word, lex_leniently};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    Space,
    Comment,
    String,
    /// A name in double quotes or backticks.
    Quoted,
    /// A keyword, a bare name or a number.
    Word,
    /// One character.
    Symbol,
    /// All the text from a quote that is never closed. It may hold anything.
    Unknown,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn is_word(&self, word: &str) -> bool {
        self.kind == TokenKind::Word && self.text.eq_ignore_ascii_case(word)
    }

    /// The name that this token spells. Bare names fold to lower case.
    pub fn name(&self) -> Option<String> {
        match self.kind {
            TokenKind::Word => Some(self.text.to_ascii_lowercase()),
            TokenKind::Quoted => {
                let (mark, rest) = self.text.split_at(1);
                Some(rest.strip_suffix(mark).unwrap_or(rest).replace(&mark.repeat(2), mark))
            }
            _ => None,
        }
    }
}

/// Every token of `sql`; together they spell it exactly.
pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let Lexed { tokens: parsed, end, .. } = lex_leniently(sql, &Standard);
    let (mut tokens, mut plain_start) = (Vec::with_capacity(parsed.len()), 0);
    let enclosed = parsed.iter().filter_map(|(parsed, bytes)| enclosed(&parsed.token, sql, bytes));
    let rest = Token { kind: TokenKind::Unknown, text: &sql[end..], start: end };
    for token in enclosed.chain([rest]) {
        tokens.extend(plain_tokens(sql, plain_start..token.start));
        tokens.extend((!token.text.is_empty()).then_some(token));
        plain_start = token.span().end;
    }
    tokens.into_iter()
}

/// A string, a quoted name or a comment.
fn enclosed<'a>(parsed: &Parsed, sql: &'a str, bytes: &Range<usize>) -> Option<Token<'a>> {
    let (kind, start) = match parsed {
        Parsed::Word(word) if word.quote_style.is_some() => (TokenKind::Quoted, bytes.start),
        Parsed::Whitespace(
            Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_),
        ) => (TokenKind::Comment, bytes.start),
        Parsed::SingleQuotedString(_)
        | Parsed::EscapedStringLiteral(_)
        | Parsed::DollarQuotedString(_) => (TokenKind::String, bytes.start),
        Parsed::HexStringLiteral(_) => {
            (TokenKind::String, bytes.start + sql[bytes.clone()].find('\'')?)
        }
        _ => return None,
    };
    Some(Token { kind, text: &sql[start..bytes.end], start })
}

/// Spaces, words and single symbols, whatever an engine would make of `::` or `1.5`.
pub(super) fn plain_tokens(
    sql: &str,
    Range { mut start, end }: Range<usize>,
) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let rest = &sql[start..end];
        let run = |keep: fn(char) -> bool| rest.find(|c| !keep(c)).unwrap_or(rest.len());
        let (kind, length) = match rest.chars().next()? {
            first if first.is_whitespace() => (TokenKind::Space, run(char::is_whitespace)),
            first if in_word(first) && first != '$' => (TokenKind::Word, run(in_word)),
            first => (TokenKind::Symbol, first.len_utf8()),
        };
        let token = Token { kind, text: &rest[..length], start };
        start += length;
        Some(token)
    })
}

/// The tokens that the engine acts on: no spaces, no comments.
pub fn code(sql: &str) -> impl Iterator<Item = Token<'_>> {
    tokens(sql).filter(|token| !matches!(token.kind, TokenKind::Space | TokenKind::Comment))
}

/// Whether each quote in `sql` is closed. What is said of its tokens otherwise proves nothing.
pub fn is_readable(sql: &str) -> bool {
    lex_leniently(sql, &Standard).error.is_none()
}

/// `sql` with some byte ranges replaced. One that overlaps an earlier one is skipped.
pub fn edited(sql: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
    let (mut edited, mut copied) = (String::with_capacity(sql.len()), 0);
    for (span, text) in edits {
        if let Some(between) = sql.get(copied..span.start) {
            edited.extend([between, &text]);
            copied = span.end;
        }
    }
    edited + &sql[copied..]
}

pub fn without_final_semicolon(sql: &str) -> &str {
    match sql.contains(';').then(|| code(sql).last()).flatten() {
        Some(token) if token.text == ";" => &sql[..token.start],
        _ => sql,
    }
}
