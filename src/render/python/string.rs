//! The methods of `str`.

use super::sequence::Tuple;
use super::text::{self, made};
use super::{
    Args, Res, Value, as_int, as_str, cast, collect, flag, format, given, int_or, invalid, list,
    none, ops, tuple, unsupported,
};
use crate::render::limits;

pub const METHODS: &str = "lower upper replace split strip format join startswith endswith lstrip \
    rstrip capitalize casefold center count encode expandtabs find format_map index isalnum \
    isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle \
    isupper ljust maketrans partition removeprefix removesuffix rfind rindex rjust rpartition \
    rsplit splitlines swapcase title translate zfill";

pub fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

pub fn invoke(text: &str, name: &str, args: Args) -> Res {
    limits::bytes(text.len() / 8)?;
    match name {
        "lower" => args.give(made(text.to_lowercase())?),
        "upper" => args.give(made(text.to_uppercase())?),
        "casefold" if text.is_ascii() => args.give(text.to_lowercase()),
        "swapcase" if text.is_ascii() => {
            let swap = |c: char| {
                if c.is_lowercase() { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() }
            };
            args.give(text.chars().map(swap).collect::<String>())
        }
        "capitalize" => args.give(recase(text, |before| before.is_none())?),
        "title" => args.give(recase(text, |before| !before.is_some_and(is_cased))?),
        "strip" | "lstrip" | "rstrip" => {
            let [chars] = args.optional([""])?.map(given);
            let chars = chars.as_ref().map(as_str).transpose()?;
            let strips = |c| chars.map_or(is_space(c), |chars| chars.contains(c));
            let text = if name == "rstrip" { text } else { text.trim_start_matches(strips) };
            made(if name == "lstrip" { text } else { text.trim_end_matches(strips) }.into())
        }
        "split" | "rsplit" => {
            let [separator, most] = args.optional(["sep", "maxsplit"])?;
            let pieces = usize::try_from(int_or(most, -1)?).map_or(usize::MAX, |most| most + 1);
            let parts = split(
                text,
                given(separator).as_ref().map(as_str).transpose()?,
                pieces,
                name == "rsplit",
            )?;
            limits::items(parts.len()).map(|()| list(parts))
        }
        "splitlines" => {
            let lines = lines(text, flag(args.optional(["keepends"])?[0].take()));
            limits::items(lines.len()).map(|()| list(lines))
        }
        "join" => {
            let parts = collect(&args.exactly([""])?[0])?;
            Ok(text::join(parts.iter().map(|part| Ok(as_str(part)?.to_owned())), text)?.into())
        }
        "replace" => {
            let ([old, new], [count]) = args.bind(["", ""], [""])?;
            replace(text, as_str(&old)?, as_str(&new)?, int_or(count, -1)?)
        }
        "format" => made(format::braces(text, &args)?),
        "startswith" | "endswith" | "find" | "rfind" | "index" | "rindex" | "count" => {
            search(text, name, args)
        }
        "removeprefix" => {
            Ok(text.strip_prefix(as_str(&args.exactly([""])?[0])?).unwrap_or(text).into())
        }
        "removesuffix" => {
            Ok(text.strip_suffix(as_str(&args.exactly([""])?[0])?).unwrap_or(text).into())
        }
        "partition" | "rpartition" => {
            let [separator] = args.exactly([""])?;
            let separator = as_str(&separator)?;
            Ok(tuple(match split(text, Some(separator), 2, name == "rpartition")?[..] {
                [before, after] => [before, separator, after],
                _ if name == "partition" => [text, "", ""],
                _ => ["", "", text],
            }))
        }
        "ljust" | "rjust" | "center" | "zfill" => pad(text, name, args),
        _ => args.give(
            classify(text, name)
                .ok_or_else(|| unsupported(format!("`str.{name}` on this text")))?,
        ),
    }
}

/// Lower case, with a capital wherever `starts_word` says so of the character before.
fn recase(text: &str, starts_word: fn(Option<char>) -> bool) -> Res {
    // Ligatures, digraphs, Georgian and the Greek final sigma have rules of their own.
    if text
        .chars()
        .any(|c| c.to_uppercase().len() > 1 || matches!(c, 'Σ' | 'Ǆ'..='ǌ' | 'Ǳ'..='ǳ' | 'ა'..='ჿ'))
    {
        return Err(unsupported("title case of this text"));
    }
    let befores = [None].into_iter().chain(text.chars().map(Some));
    let recased = text.chars().zip(befores).map(|(c, before)| match starts_word(before) {
        true => c.to_uppercase().to_string(),
        false => c.to_lowercase().to_string(),
    });
    made(recased.collect())
}

pub fn replace(text: &str, old: &str, new: &str, count: i64) -> Res {
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    limits::fits(text.matches(old).take(count).count().saturating_mul(new.len()))?;
    made(text.replacen(old, new, count))
}

fn split<'a>(
    text: &'a str,
    separator: Option<&str>,
    pieces: usize,
    from_end: bool,
) -> Res<Vec<&'a str>> {
    let mut parts = Vec::new();
    match separator {
        Some("") => return Err(invalid("the separator is empty")),
        Some(separator) if from_end => parts.extend(text.rsplitn(pieces, separator)),
        Some(separator) => parts.extend(text.splitn(pieces, separator)),
        None => {
            let mut rest = text;
            loop {
                rest = if from_end {
                    rest.trim_end_matches(is_space)
                } else {
                    rest.trim_start_matches(is_space)
                };
                let cut = match from_end {
                    true => rest.rsplit_once(is_space).map(|(rest, word)| (word, rest)),
                    false => rest.split_once(is_space),
                };
                let Some((word, after)) = cut.filter(|_| parts.len() + 1 < pieces) else { break };
                parts.push(word);
                rest = after;
            }
            parts.extend(Some(rest).filter(|rest| !rest.is_empty()));
        }
    }
    if from_end {
        parts.reverse();
    }
    Ok(parts)
}

pub fn lines(mut text: &str, keep_ends: bool) -> Vec<&str> {
    let ends_line =
        |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let mut lines = Vec::new();
    while let Some((at, end)) = text.match_indices(ends_line).next() {
        let next = at + if text[at..].starts_with("\r\n") { 2 } else { end.len() };
        lines.push(&text[..if keep_ends { next } else { at }]);
        text = &text[next..];
    }
    lines.extend(Some(text).filter(|text| !text.is_empty()));
    lines
}

fn search(text: &str, name: &str, args: Args) -> Res {
    let ([wanted], [start, end]) = args.bind([""], ["", ""])?;
    let (start, end) = (given(start), given(end));
    let (part, skipped) = if start.is_some() || end.is_some() {
        if !wanted.is_true() {
            return Err(unsupported("searching part of a string for nothing"));
        }
        let (whole, start) = (Value::from(text), start.unwrap_or(0.into()));
        let before = ops::slice(&whole, [&none(), &start, &none()])?;
        (ops::slice(&whole, [&start, &end.unwrap_or_else(none), &none()])?, super::len(&before)?)
    } else {
        (text.into(), 0)
    };
    let text = as_str(&part)?;
    if name.ends_with("with") {
        let options =
            cast::<Tuple>(&wanted).map_or(std::slice::from_ref(&wanted), |options| &options.0);
        let options = options.iter().map(as_str).collect::<Res<Vec<_>>>()?;
        let fits = |option| {
            if name == "startswith" { text.starts_with(option) } else { text.ends_with(option) }
        };
        return Ok(options.into_iter().any(fits).into());
    }
    let wanted = as_str(&wanted)?;
    match if name.starts_with('r') { text.rfind(wanted) } else { text.find(wanted) } {
        _ if name == "count" => Ok(text.matches(wanted).count().into()),
        Some(at) => Ok((skipped + text[..at].chars().count()).into()),
        None if name.ends_with("find") => Ok((-1).into()),
        None => Err(invalid("the substring was not found")),
    }
}

fn pad(text: &str, name: &str, args: Args) -> Res {
    let ([width], [fill]) = args.bind([""], [""])?;
    let width = as_int(&width)?.max(0) as usize;
    limits::fits(width)?;
    let missing = width.saturating_sub(text.chars().count());
    let fill = fill.as_ref().map_or(Ok(" "), as_str)?;
    if fill.chars().count() != 1 {
        return Err(invalid("the fill must be one character"));
    }
    let left = match name {
        "zfill" => {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            return made([sign, &"0".repeat(missing), digits].concat());
        }
        "ljust" => 0,
        "rjust" => missing,
        _ => missing / 2 + (missing & width & 1),
    };
    made([&fill.repeat(left), text, &fill.repeat(missing - left)].concat())
}

/// The `is…` methods. None where Rust's Unicode classes are not Python's.
pub fn classify(text: &str, name: &str) -> Option<bool> {
    let all = |test: fn(char) -> Option<bool>| {
        text.chars().try_fold(!text.is_empty(), |so_far, c| Some(test(c)? && so_far))
    };
    fn digit(c: char) -> Option<bool> {
        match c {
            '0'..='9' | '０'..='９' => Some(true),
            '¼'..='¾' => Some(false),
            _ => (!c.is_numeric()).then_some(false),
        }
    }
    fn letter(c: char) -> Option<bool> {
        let is_plain = c < '\u{2b0}'
            || matches!(c, 'Α'..='ω' | 'Ѐ'..='џ' | 'ぁ'..='ゖ' | 'ァ'..='ヺ' | 'ー' | '一'..='鿯' | '가'..='힣');
        (is_plain || !c.is_alphabetic()).then_some(c.is_alphabetic())
    }
    match name {
        "isascii" => Some(text.is_ascii()),
        "isspace" => all(|c| Some(is_space(c))),
        "isdigit" | "isdecimal" => all(digit),
        "isnumeric" => {
            all(|c| if c.is_numeric() { Some(true) } else { (c < '\u{2b0}').then_some(false) })
        }
        "isalpha" => all(letter),
        "isalnum" => all(|c| if c.is_numeric() { Some(true) } else { letter(c) }),
        "islower" => Some(
            text.chars().any(is_cased)
                && text.to_lowercase() == text
                && !text.chars().any(char::is_uppercase),
        ),
        "isupper" => Some(text.chars().any(is_cased) && !text.chars().any(char::is_lowercase)),
        "istitle" if text.is_ascii() => {
            let titled = invoke(text, "title", Args::default()).ok()?;
            Some(text.chars().any(is_cased) && titled.as_str() == Some(text))
        }
        "isidentifier" if text.is_ascii() => all(|c| Some(c.is_alphanumeric() || c == '_'))
            .map(|all| all && !text.starts_with(char::is_numeric)),
        _ => None,
    }
}
