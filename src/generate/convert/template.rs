//! A model's file as Jinja tags with SQL between them, and the way back to it from the rendered SQL.
//!
//! The file is rendered with a comment on each side of every word, which holds that word's offset.

use std::collections::HashSet;
use std::ops::Range;

use super::text_edit::apply;
use crate::analysis::is_clock;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::sql::scan::{self, TokenKind};
use crate::words::is_listed;

const MARK: &str = "/*backstitch:";
const BOM: char = '\u{feff}';

pub struct ModelSource<'t> {
    node: &'t Node,
    pub text: &'t str,
    pub tags: Vec<Tag<'t>>,
    /// The text with each tag as blanks, or as one word if it prints something.
    sql: String,
}

pub struct Tag<'t> {
    pub bytes: Range<usize>,
    kind: TagKind,
    /// Without the delimiters. It starts at `code_start`.
    pub code: &'t str,
    pub code_start: usize,
    /// It lies in an `if` or a `for`.
    pub is_nested: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TagKind {
    /// It prints SQL: an expression, or all of a `raw` or `filter` block.
    Printing,
    /// It prints none: a comment, `config()`, `do`, or all of a `set` or `macro` block.
    Silent,
    /// A part of an `if` or a `for`.
    Branch,
}

impl<'t> ModelSource<'t> {
    pub fn new(node: &'t Node, text: &'t str) -> Self {
        let (tags, mut sql) = (tags(text), text.replacen(BOM, "   ", 1));
        for Tag { bytes, kind, .. } in &tags {
            let filler = if *kind == TagKind::Printing { "x" } else { " " };
            sql.replace_range(bytes.clone(), &filler.repeat(bytes.len()));
        }
        ModelSource { node, text, tags, sql }
    }

    /// Where the text starts, after any byte order mark.
    pub fn start(&self) -> usize {
        self.text.len() - self.text.trim_start_matches(BOM).len()
    }

    /// Where the query starts, after the config and the comments above it.
    pub fn query_start(&self) -> usize {
        let first_word = scan::code(&self.sql).next().map_or(self.text.len(), |token| token.start);
        let branches = self.tags.iter().filter(|tag| tag.kind == TagKind::Branch);
        branches.map(|tag| tag.bytes.start).fold(first_word, usize::min)
    }

    /// The offsets at which an item of a `from` clause can start or end.
    fn words(&self) -> impl Iterator<Item = Range<usize>> {
        let is_word = |token: &scan::Token| {
            matches!(token.kind, TokenKind::Word | TokenKind::Quoted) || "()".contains(token.text)
        };
        scan::code(&self.sql).filter(is_word).map(|token| token.span())
    }

    pub fn marked(&self) -> String {
        let mark = |word: Range<usize>| {
            let (start, end) = (word.start, word.end);
            [(start..start, format!("{MARK}<{start}*/")), (end..end, format!("{MARK}>{end}*/"))]
        };
        let marks = self.words().filter(|word| !self.is_prefix(word)).flat_map(mark);
        apply(self.text, marks.collect())[self.start()..].to_owned()
    }

    /// As the `r` of `r'\d'`, which says how to read that string.
    fn is_prefix(&self, word: &Range<usize>) -> bool {
        self.text[word.end..].starts_with('\'')
    }

    /// A refusal that points at this offset in the file.
    pub fn refusal(&self, at: usize, reason: &str) -> Error {
        let line = self.text[..at].matches('\n').count() + 1;
        Error::refused(format!("{} cannot be converted: {reason}", self.node.name)).at(
            &self.node.original_file_path,
            line,
            self.text.trim_start_matches(BOM),
        )
    }
}

/// A rendering, and where its words stand in the file.
pub struct SourceMap {
    pub sql: String,
    /// Each holds an offset in the SQL, and then one in the file.
    starts: Vec<(usize, usize)>,
    ends: Vec<(usize, usize)>,
}

impl SourceMap {
    /// `marked` is the rendering of [`ModelSource::marked`], and `plain` that of the file itself.
    pub fn new(template: &ModelSource, marked: &str, plain: &str) -> Result<Self> {
        let mut pieces = marked.split(MARK);
        let sql = pieces.next().unwrap_or_default().to_owned();
        let mut map = SourceMap { sql, starts: Vec::new(), ends: Vec::new() };
        for piece in pieces {
            let (mark, rest) = piece.split_once("*/").unwrap_or(("", piece));
            let offset = mark.get(1..).and_then(|offset| offset.parse().ok());
            let marks = if mark.starts_with('<') { &mut map.starts } else { &mut map.ends };
            marks.extend(offset.map(|offset| (map.sql.len(), offset)));
            map.sql.push_str(rest);
        }
        let code = |sql: &str| -> String {
            let sql = scan::without_final_semicolon(sql).replace(BOM, " ");
            scan::code(&sql).map(|token| token.text).collect()
        };
        if code(&map.sql) != code(plain) {
            let reason = "its SQL cannot be traced to its Jinja, or is not the same each time";
            return Err(template.refusal(template.query_start(), reason));
        }
        map.require_all_seen(template)?;
        Ok(map)
    }

    /// The proof is of this rendering. A branch that it did not take may only hold columns and conditions.
    fn require_all_seen(&self, template: &ModelSource) -> Result<()> {
        const RESHAPING: &str = "distinct except fetch from group having intersect join limit \
                                 over qualify sample select tablesample top union";
        let seen: HashSet<usize> = self.starts.iter().map(|(_, offset)| *offset).collect();
        let is_unproved = |word: &Range<usize>| {
            let text = template.text[word.clone()].to_lowercase();
            let may_be_anything =
                text.contains('{') && !text.trim_start_matches(['{', '-', ' ']).starts_with("var(");
            !seen.contains(&word.start)
                && (may_be_anything || is_listed(RESHAPING, &text) || is_clock(&text))
        };
        match template.words().find(is_unproved) {
            Some(word) => {
                let text = template.text[word.clone()].lines().next().unwrap_or_default();
                let reason = format!(
                    "`{text}` is in a branch that this target and these vars do not take, so it is not proved"
                );
                Err(template
                    .refusal(word.start, &reason)
                    .hint("move that branch into a model that this one reads"))
            }
            None => Ok(()),
        }
    }

    /// The stretch of the file that gave just these bytes of the SQL, if it has no branch.
    pub fn source_of(&self, template: &ModelSource, bytes: &Range<usize>) -> Option<Range<usize>> {
        let (_, start) = self.starts.iter().rfind(|(at, _)| *at == bytes.start)?;
        let (_, end) = self.ends.iter().find(|(at, _)| *at == bytes.end)?;
        let source = *start..*end;
        let splits = |tag: &Tag| tag.kind == TagKind::Branch && source.contains(&tag.bytes.start);
        (!source.is_empty() && !template.tags.iter().any(splits)).then_some(source)
    }

    /// How often the word at this offset of the file was rendered.
    pub fn count(&self, offset: usize) -> usize {
        self.starts.iter().filter(|(_, start)| *start == offset).count()
    }

    /// The offset in the file of the last word that starts at or before this byte of the SQL.
    pub fn near(&self, at: usize) -> usize {
        self.starts.iter().rfind(|(start, _)| *start <= at).map_or(0, |(_, offset)| *offset)
    }
}

/// A block whose inside is not the model's own SQL counts as one tag.
fn tags(text: &str) -> Vec<Tag<'_>> {
    let (mut tags, mut at, mut depth) = (Vec::new(), 0, 0_usize);
    while let Some(mut tag) = next_tag(text, at) {
        tag.is_nested = depth > 0;
        if text[tag.bytes.start..].starts_with("{%") {
            match keyword(&tag) {
                "if" | "for" => depth += 1,
                "endif" | "endfor" => depth = depth.saturating_sub(1),
                "elif" | "else" | "break" | "continue" => {}
                word => {
                    let prints = matches!(word, "raw" | "filter");
                    tag.kind = if prints { TagKind::Printing } else { TagKind::Silent };
                    let is_assignment = word == "set" && tag.code.contains('=');
                    if !is_assignment && word != "do" {
                        tag.bytes.end =
                            block_end(text, word, tag.bytes.end).unwrap_or(tag.bytes.end);
                    }
                }
            }
        }
        at = tag.bytes.end;
        tags.push(tag);
    }
    tags
}

fn keyword<'t>(tag: &Tag<'t>) -> &'t str {
    tag.code.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default()
}

fn block_end(text: &str, keyword: &str, from: usize) -> Option<usize> {
    let closing = format!("end{keyword}");
    let closes = |(at, _): &(usize, &str)| {
        text[from + at + 2..].trim_start_matches(['-', '+']).trim_start().starts_with(&closing)
    };
    let (at, _) = text[from..].match_indices("{%").find(closes)?;
    Some(next_tag(text, from + at)?.bytes.end)
}

fn next_tag(text: &str, from: usize) -> Option<Tag<'_>> {
    let opens = |(at, _): &(usize, &str)| text[from + at + 1..].starts_with(['{', '%', '#']);
    let start = from + text[from..].match_indices('{').find(opens)?.0;
    let inside = &text[start + 2..];
    let closed_by = |closing: &str| outermost(inside).find(|at| inside[*at..].starts_with(closing));
    let (length, kind) = match &text[start..start + 2] {
        "{#" => (inside.find("#}")?, TagKind::Silent),
        "{%" => (closed_by("%}")?, TagKind::Branch),
        _ => (closed_by("}}")?, TagKind::Printing),
    };
    let rest = inside[..length].trim_start_matches(['-', '+']).trim_start();
    let code =
        if kind == TagKind::Silent { "" } else { rest.trim_end_matches(['-', '+']).trim_end() };
    let code_start = start + 2 + length - rest.len();
    let tag = Tag { bytes: start..start + length + 4, kind, code, code_start, is_nested: false };
    Some(if tag.config_arguments().is_some() { Tag { kind: TagKind::Silent, ..tag } } else { tag })
}

impl Tag<'_> {
    /// If it is a call of `config`: the byte range in the file of all that is between the parentheses.
    pub fn config_arguments(&self) -> Option<Range<usize>> {
        let call = self.code.strip_prefix("do").unwrap_or(self.code).trim_start();
        let arguments = call.strip_prefix("config")?.trim_start().strip_prefix('(')?;
        let end = self.code_start + self.code.len();
        arguments.ends_with(')').then(|| end - arguments.len()..end - 1)
    }
}

/// The offsets in this Jinja code that are outside all of its strings and brackets.
pub fn outermost(code: &str) -> impl Iterator<Item = usize> {
    let (mut depth, mut quote, mut is_escaped) = (0_usize, None, false);
    code.char_indices().filter_map(move |(at, c)| {
        let was_outside = depth == 0 && quote.is_none();
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) => quote = Some(open).filter(|_| c != open),
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside.then_some(at)
    })
}
