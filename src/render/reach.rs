//! What a model may do, judged from the text of all the code that it can reach.

use std::collections::BTreeSet;

use super::writes::WRITING_METHODS;
use crate::project::manifest::Macro;
use crate::project::{Manifest, Node, Project};
use crate::words::is_listed;

/// The model, its ephemeral parents and the macros that these name: no comments, no `config()`.
pub struct ReachableCode(Vec<String>);

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Each word, with what follows it.
fn words(code: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = code;
    std::iter::from_fn(move || {
        rest = &rest[rest.find(is_word)?..];
        let word;
        (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
        Some((word, rest))
    })
}

/// `code` without its comments and calls of `config`, and those calls.
pub fn split_config(code: &str) -> (String, String) {
    let pieces = code.split("{#").enumerate();
    let code: String = pieces
        .map(|(at, piece)| {
            piece.split_once("#}").filter(|_| at > 0).map_or(piece, |(_, after)| after)
        })
        .collect();
    let (mut body, mut config, mut rest) = (String::new(), String::new(), code.as_str());
    while let Some((_, call)) =
        words(rest).find(|(word, after)| *word == "config" && after.trim_start().starts_with('('))
    {
        let (mut depth, mut quote) = (0, None);
        let end = call.find(|c| {
            match (quote, c) {
                (None, '\'' | '"') => quote = Some(c),
                (None, '(') => depth += 1,
                (None, ')') => depth -= 1,
                _ => quote = quote.filter(|mark| *mark != c),
            }
            depth == 0 && c == ')'
        });
        let Some(end) = end else { break };
        body += &rest[..rest.len() - call.len()];
        config += &call[..=end];
        rest = &call[end + 1..];
    }
    (body + rest, config)
}

/// The Jinja tags of `code`. One that does not end takes all the rest.
fn tags(code: &str) -> impl Iterator<Item = &str> {
    let mut rest = code;
    std::iter::from_fn(move || {
        let mut braces = rest.match_indices('{').map(|(at, _)| at);
        let start = braces.find(|at| rest[at + 1..].starts_with(['{', '%']))?;
        let closing = if rest[start..].starts_with("{{") { "}}" } else { "%}" };
        let inside = &rest[start + 2..];
        let (mut quote, mut is_escaped, mut depth) = (None, false, 0);
        let end = inside.char_indices().find(|&(at, c)| {
            match (quote, c) {
                _ if std::mem::take(&mut is_escaped) => {}
                (Some(_), '\\') => is_escaped = true,
                (Some(mark), _) => quote = (c != mark).then_some(mark),
                (None, _) if depth == 0 && inside[at..].starts_with(closing) => return true,
                (None, '\'' | '"') => quote = Some(c),
                (None, '{') => depth += 1,
                (None, '}') => depth -= 1,
                _ => {}
            }
            false
        });
        let tag;
        (tag, rest) = inside.split_at(end.map_or(inside.len(), |(at, _)| at));
        Some(tag)
    })
}

fn jinja_words(code: &str) -> BTreeSet<String> {
    tags(&split_config(code).0).flat_map(words).map(|(word, _)| word.to_owned()).collect()
}

/// The macros that `code` may call: each that a word of its Jinja names, and so on from those.
///
/// dbt's `depends_on` lacks calls in branches that parsing does not take. This errs the other way.
pub fn macros_of<'m>(manifest: &'m Manifest, code: &str) -> Vec<&'m Macro> {
    let named = |words: &BTreeSet<String>| -> Vec<usize> {
        words.iter().flat_map(|word| manifest.macros_called(word)).copied().collect()
    };
    let first = named(&jinja_words(code));
    let mut found = crate::graph::reachable(first.iter().copied(), |at| {
        let caller = &manifest.macros[at];
        named(caller.words.get_or_init(|| jinja_words(&caller.macro_sql)))
    });
    found.extend(first);
    found.into_iter().map(|at| &manifest.macros[at]).collect()
}

impl ReachableCode {
    pub fn of(project: &Project, node: &Node) -> ReachableCode {
        let (mut nodes, mut at) = (vec![node], 0);
        while let Some(node) = nodes.get(at).copied() {
            for parent in node.depends_on.nodes.iter().filter_map(|id| project.manifest.get(id)) {
                if parent.materialized() == "ephemeral"
                    && !nodes.iter().any(|known| known.unique_id == parent.unique_id)
                {
                    nodes.push(parent);
                }
            }
            at += 1;
        }
        ReachableCode::from_code(
            project,
            nodes.into_iter().map(|node| split_config(&node.raw_code).0).collect(),
        )
    }

    pub fn from_code(project: &Project, mut code: Vec<String>) -> ReachableCode {
        let macros = macros_of(&project.manifest, &code.join("\n"));
        code.extend(macros.iter().map(|found| split_config(&found.macro_sql).0));
        ReachableCode(code)
    }

    pub fn calls(&self, name: &str) -> bool {
        self.0
            .iter()
            .flat_map(|code| words(code))
            .any(|(word, after)| word == name && after.trim_start().starts_with('('))
    }

    /// Whether `name` stands in quotes, as that of a var does.
    pub fn quotes(&self, name: &str) -> bool {
        self.quoted_words().contains(name)
    }

    pub fn quoted_words(&self) -> BTreeSet<String> {
        self.0.iter().flat_map(|code| quoted_words(code)).collect()
    }

    /// The strings that follow `name` in calls such as `var('name', 'default')`.
    pub fn defaults_of(&self, name: &str) -> Vec<String> {
        let default = |after: &str| {
            let rest = after.strip_prefix(['\'', '"'])?.trim_start().strip_prefix(',')?;
            Some(rest.split(['\'', '"']).nth(1)?.to_owned())
        };
        let named = self.0.iter().flat_map(|code| words(code)).filter(|(word, _)| *word == name);
        named.filter_map(|(_, after)| default(after)).collect()
    }

    pub fn sends_sql(&self) -> bool {
        self.calls("execute") || self.calls("add_query")
    }

    /// The words that look like a write, if the code also has the means to send one.
    pub fn write(&self) -> Option<String> {
        if let Some(method) = WRITING_METHODS.split_whitespace().find(|method| self.calls(method)) {
            return Some(method.into());
        }
        let phrase = |code: &String| {
            let lines = code.lines().filter(|line| !line.trim_start().starts_with("--"));
            let code = lines.collect::<Vec<_>>().join("\n").to_lowercase();
            // A word that is called, as in `create(schema=...)`, is no SQL keyword.
            let keywords =
                words(&code).filter(|(word, after)| *word == "set" || !after.starts_with('('));
            let words: Vec<&str> = keywords.map(|(word, _)| word).chain([""; 8]).collect();
            let is_write = |phrase: &&[&str]| match phrase[0] {
                "delete" => phrase[1] == "from",
                "insert" | "merge" => is_listed("into overwrite", phrase[1]),
                "create" | "drop" | "alter" | "truncate" => is_listed(
                    "table view schema index or temp temporary materialized function macro sequence",
                    phrase[1],
                ),
                "update" => {
                    phrase[2..].contains(&"set")
                        && code.contains("update ")
                        && !code.contains(".update(")
                }
                _ => false,
            };
            words.windows(8).find(is_write).map(|phrase| phrase[..2].join(" "))
        };
        self.0.iter().find_map(phrase).filter(|_| self.sends_sql())
    }
}

pub fn quoted_words(code: &str) -> impl Iterator<Item = String> {
    words(code)
        .filter(|(_, after)| after.starts_with(['\'', '"', '\\']))
        .map(|(word, _)| word.to_owned())
}
