//! One match of a regular expression.

use super::{Args, Py, Res, Value, as_int, as_str, invalid, none, record, tuple, unsupported};
use fancy_regex::Regex;
use std::ops::Range;
use std::sync::Arc;

pub type Groups = Vec<Option<Range<usize>>>;

pub struct Match {
    pub text: Value,
    pub regex: Arc<Regex>,
    pub groups: Groups,
    pub whole: Range<usize>,
}

impl Match {
    pub fn group(&self, at: usize) -> Option<&str> {
        self.text.as_str()?.get(self.groups[at].clone()?)
    }

    pub fn captured(&self, default: &Value) -> Vec<Value> {
        (1..self.groups.len())
            .map(|at| self.group(at).map_or(default.clone(), Value::from))
            .collect()
    }

    fn index(&self, key: &Value) -> Res<usize> {
        let at = match key.as_str() {
            Some(name) => self.regex.capture_names().position(|known| known == Some(name)),
            None => usize::try_from(as_int(key)?).ok(),
        };
        at.filter(|at| *at < self.groups.len()).ok_or_else(|| invalid("no such group"))
    }

    pub fn expand(&self, template: &str) -> Res<String> {
        let (mut out, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('\\') {
            out += before;
            let digits = after.bytes().take_while(u8::is_ascii_digit).count();
            let reference = match after.strip_prefix("g<") {
                Some(named) => named.split_once('>'),
                None => ((1..=2).contains(&digits) && !after.starts_with('0'))
                    .then(|| after.split_at(digits)),
            };
            if let Some((key, after)) = reference {
                out += self
                    .group(self.index(&key.parse::<u32>().map_or(key.into(), Value::from))?)
                    .unwrap_or_default();
                rest = after;
                continue;
            }
            let mut chars = after.chars();
            match chars.next() {
                Some('n') => out.push('\n'),
                Some('t') => out.push('\t'),
                Some('r') => out.push('\r'),
                Some('\\') => out.push('\\'),
                Some(c) if !c.is_ascii_alphanumeric() => out.extend(['\\', c]),
                _ => return Err(unsupported(format!("the replacement `{template}`"))),
            }
            rest = chars.as_str();
        }
        Ok(out + rest)
    }
}

impl Py for Match {
    fn kind(&self) -> &'static str {
        "re.Match"
    }

    fn methods(&self) -> &'static str {
        "group groups groupdict start end span"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        let group = |key: &Value| Ok(Value::from(self.group(self.index(key)?)));
        if name == "group" && args.positional.len() > 1 {
            return Ok(tuple(args.positional.iter().map(group).collect::<Res<Vec<_>>>()?));
        }
        let [argument] = args.optional(["default"])?;
        match name {
            "group" => group(&argument.unwrap_or(0.into())),
            "groups" => Ok(tuple(self.captured(&argument.unwrap_or_else(none)))),
            "groupdict" => {
                let named = self
                    .regex
                    .capture_names()
                    .skip(1)
                    .zip(self.captured(&argument.unwrap_or_else(none)));
                Ok(record(named.filter_map(|(name, value)| Some((name?, value)))))
            }
            _ => {
                let text = as_str(&self.text)?;
                let span = self.groups[self.index(&argument.unwrap_or(0.into()))?].clone();
                let span = span.map_or([-1, -1], |span| {
                    [span.start, span.end].map(|at| text[..at].chars().count() as i64)
                });
                Ok(if name == "span" {
                    tuple(span)
                } else {
                    span[usize::from(name == "end")].into()
                })
            }
        }
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        Ok(Some(self.group(self.index(key)?).into()))
    }
}
