//! The first pass: respells what Jinja2 parses and minijinja does not. No line moves.

use crate::render::fault::{Res, invalid, unsupported};
use crate::render::python::string::is_space;
use crate::words::is_listed;

/// Keeps the parser's recursion, and ours, well inside the stack.
const MOST_TOKENS_IN_A_TAG: usize = 200_000;
const MOST_OPERATORS_IN_A_CHAIN: usize = 2_000;

pub fn respell(source: &str) -> Res<String> {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    if source.contains(|c: char| is_space(c) && !c.is_whitespace()) {
        return Err(unsupported("a control character that Python counts as space"));
    }
    let (mut out, mut rest) = (String::with_capacity(source.len() + 64), source.as_str());
    let opens = |text: &str| {
        text.match_indices('{')
            .map(|(at, _)| at)
            .find(|at| text[at + 1..].starts_with(['{', '%', '#']))
    };
    while let Some(at) = opens(rest) {
        let length = if rest[at..].starts_with("{#") {
            rest[at + 2..].find("#}").map_or(rest.len() - at, |end| end + 4)
        } else if let Some(after) = after_lone_word(&rest[at..], "raw") {
            let end = after
                .match_indices("{%")
                .find_map(|(at, _)| after_lone_word(&after[at..], "endraw"));
            rest.len() - at - end.unwrap_or_default().len()
        } else {
            let start = at + 2 + usize::from(rest[at + 2..].starts_with(['-', '+']));
            out += &rest[..start];
            rest = tag(&rest[start..], rest[at..].starts_with("{%"), &mut out)?;
            continue;
        };
        out += &rest[..at + length];
        rest = &rest[at + length..];
    }
    Ok(out + rest)
}

/// What follows `{% word %}`.
fn after_lone_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let inside = text.strip_prefix("{%")?.trim_start_matches(['-', '+']).trim_start();
    inside.strip_prefix(word)?.trim_start().trim_start_matches(['-', '+']).strip_prefix("%}")
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || (!c.is_ascii() && !c.is_whitespace())
}

/// Copies the inside of one tag, and returns the rest of the source from its closing mark on.
fn tag<'a>(mut rest: &'a str, is_statement: bool, out: &mut String) -> Res<&'a str> {
    let ends: &[&str] = if is_statement { &["%}", "-%}", "+%}"] } else { &["}}", "-}}"] };
    let (mut keyword, mut previous) = ("", "");
    let (mut depth, mut count, mut in_type, mut in_default) = (0, 0, false, false);
    let mut chains = vec![0];
    if !is_statement {
        // Jinja2 takes a tuple without parentheses.
        out.push('(');
    }
    while let Some(first) = rest.chars().next() {
        let is_end = |text: &str| depth == 0 && ends.iter().any(|end| text.starts_with(end));
        if is_end(rest) {
            break;
        }
        let length = match first {
            '\'' | '"' => string_length(rest),
            _ if is_word(first) => word_length(rest),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        if first.is_whitespace() {
            out.push(if first == '\n' { first } else { ' ' });
            continue;
        }
        let follows_value = previous.ends_with([')', ']', '}', '\'', '"'])
            || (previous.ends_with(is_word)
                && count > usize::from(is_statement)
                && !is_listed("and or not in if else", previous));
        if keyword == "macro" && depth == 1 && matches!(first, ':' | '=' | ',' | ')') {
            in_type = first == ':' && !in_default;
            in_default = first == '=' || (in_default && first == ':');
        }
        match first {
            _ if in_type => {}
            '\'' | '"' => {
                out.push_str(&literal(&unescape(token.get(1..length - 1).unwrap_or_default())?));
                out.extend(token.matches('\n'));
            }
            ':' if is_statement && is_end(rest.trim_start()) => {}
            '+' if !follows_value => out.push_str(" - - "),
            _ if is_statement && count == 0 => {
                keyword = token;
                out.push_str(if token == "do" { "do discard(" } else { token });
            }
            _ => out.push_str(token),
        }
        match first {
            '(' | '[' | '{' => chains.push(0),
            ')' | ']' | '}' if depth > 0 => drop(chains.pop()),
            _ => {}
        }
        depth = chains.len() - 1;
        chains[depth] = if first == ',' { 0 } else { chains[depth] + 1 };
        (previous, count) = (token, count + 1);
        if count > MOST_TOKENS_IN_A_TAG || chains[depth] > MOST_OPERATORS_IN_A_CHAIN {
            return Err(unsupported("so long an expression"));
        }
    }
    if keyword == "do" || !is_statement {
        out.push_str(if count == 0 { "," } else { ")" });
    }
    Ok(rest)
}

/// A name, or a number with any sign in its exponent.
fn word_length(text: &str) -> usize {
    let length = text.find(|c| !is_word(c)).unwrap_or(text.len());
    let has_exponent =
        text.starts_with(|c: char| c.is_ascii_digit()) && text[..length].ends_with(['e', 'E']);
    length + usize::from(has_exponent && text[length..].starts_with('+'))
}

fn string_length(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() && bytes[at] != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len().min(at + 1)
}

/// Python's escapes, among which an unknown one keeps its backslash.
fn unescape(text: &str) -> Res<String> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        out += before;
        let (digits, radix, length) = match after.chars().next().unwrap_or('\\') {
            '0'..='7' => {
                let length =
                    after.bytes().take(3).take_while(|c| (b'0'..=b'7').contains(c)).count();
                (after.get(..length), 8, length)
            }
            'x' => (after.get(1..3), 16, 3),
            'u' => (after.get(1..5), 16, 5),
            'U' => (after.get(1..9), 16, 9),
            c if c == 'N' || !c.is_ascii() => {
                return Err(unsupported(format!("the escape `\\{c}`")));
            }
            c => {
                match "abfnrtv\\'\"".find(c) {
                    Some(at) => out += &"\x07\x08\x0c\n\r\t\x0b\\'\""[at..=at],
                    None if c == '\n' => {}
                    None => out.extend(['\\', c]),
                }
                rest = after.get(1..).unwrap_or_default();
                continue;
            }
        };
        let code =
            digits.and_then(|digits| char::from_u32(u32::from_str_radix(digits, radix).ok()?));
        out.push(code.ok_or_else(|| invalid("a bad escape in a string"))?);
        rest = &after[length..];
    }
    Ok(out + rest)
}

/// `text` as a minijinja string, on one line.
pub fn literal(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}
