//! `modules.re`, for the patterns that mean the same to Python and to `fancy_regex`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use fancy_regex::Regex;

use super::re_match::{Groups, Match};
use super::{
    Args, Py, Res, Value, as_str, cast, function, generator, int_or, invalid, list, module, none,
    object, ops, text, tuple, unsupported,
};
use crate::render::limits;
use crate::sync::lock;
use crate::words::is_listed;

const METHODS: &str = "search match fullmatch findall finditer sub subn split";
const FLAGS: [(&str, i64, char); 4] = [
    ("I IGNORECASE", 2, 'i'),
    ("M MULTILINE", 8, 'm'),
    ("S DOTALL", 16, 's'),
    ("U UNICODE", 32, 'u'),
];

pub fn re() -> Value {
    module("modules.re", |name| {
        if let Some((_, bit, _)) = FLAGS.iter().find(|(names, ..)| is_listed(names, name)) {
            return Some((*bit).into());
        }
        let name = name.to_owned();
        (is_listed(METHODS, &name) || is_listed("compile escape", &name))
            .then(|| function(move |args| call(&name, args)))
    })
}

fn call(name: &str, mut args: Args) -> Res {
    let pattern = if args.positional.is_empty() {
        args.take("pattern")
    } else {
        Some(args.positional.remove(0))
    };
    let pattern = pattern.unwrap_or_default();
    let before_flags = match name {
        "escape" => {
            let escaped =
                |c| ["()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c).then_some('\\'), Some(c)];
            return args.give(text::made(
                as_str(&pattern)?.chars().flat_map(escaped).flatten().collect(),
            )?);
        }
        "compile" => 0,
        "split" => 2,
        "sub" | "subn" => 3,
        _ => 1,
    };
    let flags = if args.positional.len() > before_flags {
        args.positional.pop()
    } else {
        args.take("flags")
    };
    let pattern = match cast::<Pattern>(&pattern) {
        Some(compiled) if flags.is_none() => compiled.clone(),
        _ => Pattern::new(as_str(&pattern)?, int_or(flags, 0)?)?,
    };
    if name == "compile" { args.give(object(pattern)) } else { pattern.invoke(name, args) }
}

/// The pattern in `fancy_regex`'s spelling.
fn translate(pattern: &str, multiline: bool) -> Option<String> {
    let (mut out, mut chars) = (String::new(), pattern.chars());
    // Where the character class that we are in began.
    let mut class = None;
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match (c, class) {
            ('\\', _) => match chars.next()? {
                'Z' => out += r"\z",
                'w' => out += r"[\p{L}\p{N}_]",
                'W' => out += r"[^\p{L}\p{N}_]",
                's' => out += r"[\s\x1c-\x1f]",
                'S' => out += r"[^\s\x1c-\x1f]",
                c @ ('A' | 'b' | 'B' | '1'..='9') if class.is_none() => out.extend(['\\', c]),
                c @ ('d' | 'D' | 'n' | 'r' | 't' | 'f' | 'v' | 'x' | 'u') => out.extend(['\\', c]),
                c if c.is_ascii_alphanumeric() => return None,
                c => out += &format!("\\x{{{:x}}}", c as u32),
            },
            ('[', None) => {
                out.push('[');
                if rest.starts_with('^') {
                    out.extend(chars.next());
                }
                class = Some(out.len());
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class = None;
            }
            ('-', Some(_)) if rest.starts_with('-') => return None,
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', c]),
            ('$', None) if !multiline => out += r"(?=\n?\z)",
            ('{', None) if rest.starts_with(',') => return None,
            ('(', None) if rest.starts_with('?') => {
                let known = ["?:", "?=", "?!", "?<=", "?<!", "?P<", "?P=", "?i)", "?s)", "?i:"];
                known.iter().find(|start| rest.starts_with(**start))?;
                out.push(c);
            }
            _ => out.push(c),
        }
    }
    Some(out)
}

#[derive(Clone)]
struct Pattern {
    source: String,
    translated: String,
}

fn compile(pattern: String) -> Res<Arc<Regex>> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    if let Some(regex) = lock(&COMPILED).get(&pattern) {
        return Ok(regex.clone());
    }
    // Compiling costs as much as making a good deal of text.
    limits::bytes(50_000)?;
    let regex =
        Arc::new(Regex::new(&pattern).map_err(|cause| invalid(format!("a bad pattern: {cause}")))?);
    let mut compiled = lock(&COMPILED);
    if compiled.len() >= 256 {
        compiled.clear();
    }
    compiled.insert(pattern, regex.clone());
    Ok(regex)
}

impl Pattern {
    fn new(source: &str, flags: i64) -> Res<Pattern> {
        let letters: String = FLAGS
            .iter()
            .filter(|(_, bit, _)| flags & bit != 0)
            .map(|(.., letter)| letter)
            .collect();
        let (body, flags) =
            source.strip_prefix("(?m)").map_or((source, flags), |body| (body, flags | 8));
        let body = translate(body, flags & 8 != 0).filter(|_| flags & !58 == 0);
        let body =
            body.ok_or_else(|| unsupported(format!("the pattern `{source}` with these flags")))?;
        let lines = if flags & 8 != 0 && !letters.contains('m') { "m" } else { "" };
        Ok(Pattern { source: source.into(), translated: format!("(?{letters}{lines}:{body})") })
    }

    /// Up to `most` matches, or all for 0.
    fn find(&self, text: &Value, (before, after): (&str, &str), most: i64) -> Res<Vec<Match>> {
        let regex = compile(format!("{before}{}{after}", self.translated))?;
        let (haystack, mut at, mut found) = (as_str(text)?, 0, Vec::new());
        limits::bytes(haystack.len())?;
        while at <= haystack.len() && (most == 0 || (found.len() as i64) < most) {
            limits::step()?;
            let captures = regex
                .captures_from_pos(haystack, at)
                .map_err(|_| unsupported("so much backtracking"))?;
            let Some(captures) = captures else { break };
            let groups: Groups = captures.iter().map(|group| Some(group?.range())).collect();
            let whole = groups[0].clone().unwrap_or_default();
            at = whole.end;
            if whole.is_empty() {
                // Python would now look for a longer match at the same place, which only these can give.
                let may_be_longer =
                    ["|", "*?", "??", "}?"].iter().any(|mark| self.source.contains(mark));
                if most != 1 && may_be_longer && at < haystack.len() {
                    return Err(unsupported("an empty match of this pattern"));
                }
                at += haystack[at..].chars().next().map_or(1, char::len_utf8);
            }
            found.push(Match { text: text.clone(), regex: regex.clone(), groups, whole });
        }
        Ok(found)
    }

    fn substitute(&self, args: Args) -> Res<(Value, usize)> {
        let ([replacement, text], [most]) = args.bind(["repl", "string"], ["count"])?;
        let matches = self.find(&text, ("", ""), int_or(most, 0)?)?;
        let (text, count, mut out, mut copied) = (as_str(&text)?, matches.len(), String::new(), 0);
        for found in matches {
            out += &text[copied..found.whole.start];
            copied = found.whole.end;
            match replacement.as_str() {
                Some(template) => out += &found.expand(template)?,
                None => out += as_str(&ops::call(&replacement, Args::of([object(found)]))?)?,
            }
            limits::fits(out.len())?;
        }
        Ok((text::made(out + &text[copied..])?, count))
    }
}

impl Py for Pattern {
    fn kind(&self) -> &'static str {
        "re.Pattern"
    }

    fn methods(&self) -> &'static str {
        METHODS
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        match name {
            "sub" => Ok(self.substitute(args)?.0),
            "subn" => self.substitute(args).map(|(text, count)| tuple([text, count.into()])),
            "split" => {
                let ([text], [most]) = args.bind(["string"], ["maxsplit"])?;
                let (mut parts, mut copied) = (Vec::new(), 0);
                for found in self.find(&text, ("", ""), int_or(most, 0)?)? {
                    parts.push(as_str(&text)?[copied..found.whole.start].into());
                    parts.extend(found.captured(&none()));
                    copied = found.whole.end;
                }
                parts.push(as_str(&text)?[copied..].into());
                Ok(list(parts))
            }
            "findall" | "finditer" => {
                let matches = self.find(&args.exactly(["string"])?[0], ("", ""), 0)?.into_iter();
                if name == "finditer" {
                    return Ok(generator(matches.map(|found| Ok(object(found)))));
                }
                Ok(list(matches.map(|found| match found.groups.len() {
                    count @ (1 | 2) => found.group(count - 1).unwrap_or_default().into(),
                    _ => tuple(found.captured(&"".into())),
                })))
            }
            _ => {
                let anchors = (
                    if name == "search" { "" } else { r"\A" },
                    if name == "fullmatch" { r"\z" } else { "" },
                );
                Ok(self
                    .find(&args.exactly(["string"])?[0], anchors, 1)?
                    .pop()
                    .map_or_else(none, object))
            }
        }
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        if name == "pattern" {
            Ok(Some(self.source.as_str().into()))
        } else {
            Err(self.lacks(name))
        }
    }
}
