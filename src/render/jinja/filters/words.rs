//! The filters that give text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::render::limits;
use crate::render::python::json::JsonOptions;
use crate::render::python::string::{self, is_space};
use crate::render::python::{
    Args, Res, Value, as_int, as_str, flag, given, int_or, invalid, ops, record, repr, text,
    to_str, tuple, unsupported,
};

pub fn apply(name: &str, value: &Value, args: Args) -> Res {
    let method =
        |name, args| text::like(value, to_str(&string::invoke(&to_str(value)?, name, args)?)?);
    match name {
        "string" => args.give(text::like(value, to_str(value)?)?),
        "lower" | "upper" | "capitalize" => method(name, args),
        "trim" => method("strip", Args::of(args.optional(["chars"])?.into_iter().flatten())),
        "center" => {
            method(name, Args::of([args.optional(["width"])?[0].take().unwrap_or(80.into())]))
        }
        "title" => args.give(title(&to_str(value)?)),
        "replace" => {
            let ([old, new], [count]) = args.bind(["old", "new"], ["count"])?;
            string::replace(
                &to_str(value)?,
                &to_str(&old)?,
                &to_str(&new)?,
                int_or(given(count), -1)?,
            )
        }
        "format" if args.positional.is_empty() || args.named.is_empty() => {
            let values =
                if args.named.is_empty() { tuple(args.positional) } else { record(args.named) };
            ops::binary("%", &text::like(value, to_str(value)?)?, &values)
        }
        "indent" => indent(value, args),
        "truncate" if !value.is_safe() => truncate(as_str(value)?, args),
        "wordcount" if to_str(value)?.is_ascii() => {
            let text = to_str(value)?;
            args.give(
                text.split(|c: char| !c.is_alphanumeric() && c != '_')
                    .filter(|word| !word.is_empty())
                    .count(),
            )
        }
        // Past one line, or with a dict's keys to sort, it is more than `repr`.
        "pprint" if repr(value).is_ok_and(|text| text.len() <= 80 && !text.contains('{')) => {
            args.give(repr(value)?)
        }
        "escape" | "e" => args.give(text::escape(value)?),
        "forceescape" => args.give(text::escape(&to_str(value)?.into())?),
        "safe" => args.give(Value::from_safe_string(to_str(value)?)),
        "urlencode" => {
            const ENCODED: &AsciiSet =
                &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b'/');
            args.give(text::made(utf8_percent_encode(as_str(value)?, ENCODED).to_string())?)
        }
        "tojson" => {
            let indent =
                given(args.optional(["indent"])?[0].take()).as_ref().map(as_int).transpose()?;
            let json =
                JsonOptions { sort_keys: true, indent: indent.map(|width| width.max(0) as usize) }
                    .text(value)?;
            let for_html = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", c as u32));
            Ok(Value::from_safe_string("<>&'".chars().fold(json, for_html)))
        }
        _ => Err(unsupported(format!("the filter `{name}`"))),
    }
}

fn title(text: &str) -> String {
    let words = text.split_inclusive(|c| is_space(c) || "-({[<".contains(c));
    let capitalized = words.map(|word| {
        let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
        first.to_uppercase() + &rest.to_lowercase()
    });
    capitalized.collect()
}

fn indent(value: &Value, args: Args) -> Res {
    let [width, first, blank] = args.optional(["width", "first", "blank"])?;
    let margin = match width {
        Some(margin) if margin.as_str().is_some() => margin,
        width => ops::binary("*", &" ".into(), &int_or(width, 4)?.into())?,
    };
    let (margin, first, blank) = (as_str(&margin)?, flag(first), flag(blank));
    let source = format!("{}\n", as_str(value)?);
    let lines = string::lines(&source, false);
    limits::fits(margin.len().saturating_mul(lines.len()))?;
    let indented = lines.into_iter().enumerate().map(|(at, line)| {
        let has_margin = if at == 0 { first } else { blank || !line.is_empty() };
        [if has_margin { margin } else { "" }, line].concat()
    });
    text::like(value, indented.collect::<Vec<_>>().join("\n"))
}

fn truncate(text: &str, args: Args) -> Res {
    let [length, cut_words, end, leeway] =
        args.optional(["length", "killwords", "end", "leeway"])?;
    let (length, leeway) = (int_or(length, 255)?, int_or(given(leeway), 5)?);
    let end = end.as_ref().map_or(Ok("..."), as_str)?;
    let room = usize::try_from(length.saturating_sub(end.chars().count() as i64))
        .ok()
        .filter(|_| leeway >= 0);
    let room = room.ok_or_else(|| invalid("the length leaves no room for the ending"))?;
    if text.chars().count() as i64 <= length.saturating_add(leeway) {
        return Ok(text.into());
    }
    let kept: String = text.chars().take(room).collect();
    let whole_words = kept.rsplit_once(' ').filter(|_| !flag(cut_words));
    text::made([whole_words.map_or(kept.as_str(), |(words, _)| words), end].concat())
}
