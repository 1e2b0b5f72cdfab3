//! `strftime` and `strptime`, for the directives that are the same on every machine.

use jiff::civil;

use super::datetime::DateTime;
use super::zone::offset_text;
use super::{Res, invalid, unsupported};
use crate::words::is_listed;

pub fn format(moment: &DateTime, pattern: &str) -> Res<String> {
    let fixed = moment.zone.as_ref().and_then(|zone| zone.fixed.as_ref());
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        let length = if after.starts_with('-') { 2 } else { 1 };
        let directive = after.get(..length).unwrap_or_default();
        out += before;
        out += &match directive {
            "f" => format!("{:06}", moment.wall.subsec_nanosecond() / 1000),
            "z" => fixed.map(|fixed| offset_text(fixed.offset, "")).unwrap_or_default(),
            "Z" => fixed.map(|fixed| fixed.abbreviation.clone()).unwrap_or_default(),
            "y" => format!("{:02}", moment.wall.year() % 100),
            _ if moment.wall.year() >= 1000
                && is_listed(
                    "Y m d H M S I p j a A b B e F T R u w U W V G % -d -m -H -I -M -S -j",
                    directive,
                ) =>
            {
                jiff::fmt::strtime::format(format!("%{directive}"), moment.wall)?
            }
            _ => return Err(unsupported(format!("`%{directive}` for this date"))),
        };
        rest = &after[length..];
    }
    Ok(out + rest)
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Reads each number greedily. Where Python would go back and try a shorter one, this fails instead.
pub fn parse(text: &str, pattern: &str) -> Res<civil::DateTime> {
    let mismatch = || invalid(format!("`{text}` does not match the format `{pattern}`"));
    let lower = text.to_ascii_lowercase();
    let (mut rest, mut pattern) = (lower.as_str(), pattern.chars().peekable());
    let mut fields = [1900, 1, 1, 0, 0, 0, 0];
    while let Some(c) = pattern.next() {
        if c.is_whitespace() {
            while pattern.next_if(|c| c.is_whitespace()).is_some() {}
            rest = rest.strip_prefix(char::is_whitespace).ok_or_else(mismatch)?.trim_start();
            continue;
        }
        if c != '%' {
            rest = rest.strip_prefix(c.to_ascii_lowercase()).ok_or_else(mismatch)?;
            continue;
        }
        let directive = pattern.next().unwrap_or(' ');
        if "bB".contains(directive) {
            let names = MONTHS.iter().map(|name| if directive == 'b' { &name[..3] } else { name });
            (fields[1], rest) = (1..)
                .zip(names)
                .find_map(|(month, name)| Some((month, rest.strip_prefix(name)?)))
                .ok_or_else(mismatch)?;
            continue;
        }
        let (field, shortest, longest) = match directive {
            'Y' => (0, 4, 4),
            'y' => (0, 2, 2),
            'f' => (6, 1, 6),
            _ => (
                1 + "mdHMS"
                    .find(directive)
                    .ok_or_else(|| unsupported(format!("parsing `%{directive}`")))?,
                1,
                2,
            ),
        };
        let length = rest.bytes().take(longest).take_while(u8::is_ascii_digit).count();
        let number: i32 =
            rest[..length].parse().ok().filter(|_| length >= shortest).ok_or_else(mismatch)?;
        rest = &rest[length..];
        fields[field] = match directive {
            'y' => number + if number < 69 { 2000 } else { 1900 },
            'f' => number * 10_i32.pow(6 - length as u32),
            _ => number,
        };
    }
    if !rest.is_empty() {
        return Err(mismatch());
    }
    super::datetime::wall_time(fields.map(i64::from))
}
