//! `'%s' % value` and `'{}'.format(value)`.

use super::sequence::Tuple;
use super::{
    Args, Dict, Py, PyValue, Res, Value, as_object, cast, expected, invalid, kind, ops, repr, text,
    to_str, unsupported, view,
};
use crate::render::limits;

/// What both styles say about one value.
#[derive(Default)]
struct Spec {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    zeros: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    code: Option<char>,
}

fn take(rest: &mut &str, among: &str) -> Option<char> {
    let first = rest.chars().next().filter(|c| among.contains(*c))?;
    *rest = &rest[1..];
    Some(first)
}

fn take_number(rest: &mut &str) -> Res<usize> {
    let mut number = 0;
    while let Some(digit) = take(rest, "0123456789") {
        number = number * 10 + (digit as usize - '0' as usize);
        if number > 10_000 {
            return Err(unsupported("so wide a format"));
        }
    }
    Ok(number)
}

impl Spec {
    fn parse(text: &str) -> Res<Spec> {
        let (mut spec, mut chars) = (Spec::default(), text.chars());
        let first = chars.next();
        let mut rest = if chars.as_str().starts_with(['<', '>', '^', '=']) {
            spec.fill = first;
            chars.as_str()
        } else {
            text
        };
        spec.align = take(&mut rest, "<>^=");
        spec.sign = take(&mut rest, "+- ");
        spec.zeros = take(&mut rest, "0").is_some();
        spec.width = take_number(&mut rest)?;
        spec.grouping = take(&mut rest, ",_");
        spec.precision = take(&mut rest, ".").map(|_| take_number(&mut rest)).transpose()?;
        spec.code = take(&mut rest, "sdxXobfeE%g");
        if rest.is_empty() { Ok(spec) } else { Err(unsupported(format!("the format `{text}`"))) }
    }

    fn pad(&self, sign: &str, body: &str, usual: char) -> String {
        let missing = self.width.saturating_sub(sign.len() + body.chars().count());
        let fill = |count| {
            self.fill.unwrap_or(if self.zeros { '0' } else { ' ' }).to_string().repeat(count)
        };
        match self.align.unwrap_or(usual) {
            '<' => [sign, body, &fill(missing)].concat(),
            '^' => [&fill(missing / 2), sign, body, &fill(missing - missing / 2)].concat(),
            '=' => [sign, &fill(missing), body].concat(),
            _ => [&fill(missing), sign, body].concat(),
        }
    }

    fn text(&self, text: &str) -> String {
        self.pad(
            "",
            &text.chars().take(self.precision.unwrap_or(usize::MAX)).collect::<String>(),
            '<',
        )
    }

    fn number(&self, value: &Value) -> Res<String> {
        let whole = match view(value) {
            PyValue::Int(whole) => Some(whole),
            PyValue::Bool(whole) => Some(whole.into()),
            _ => None,
        };
        let (is_negative, mut body) = match (whole, self.code, self.precision) {
            (Some(whole), None | Some('d'), None) => (whole < 0, whole.unsigned_abs().to_string()),
            (Some(whole), Some('x'), None) => (whole < 0, format!("{:x}", whole.unsigned_abs())),
            (Some(whole), Some('X'), None) => (whole < 0, format!("{:X}", whole.unsigned_abs())),
            (Some(whole), Some('o'), None) => (whole < 0, format!("{:o}", whole.unsigned_abs())),
            (Some(whole), Some('b'), None) => (whole < 0, format!("{:b}", whole.unsigned_abs())),
            _ => {
                let number = ops::as_float(value)?;
                (number.is_sign_negative(), self.fraction(number.abs())?)
            }
        };
        if let Some(mark) = self.grouping {
            if self.zeros
                || self.fill == Some('0')
                || self.code.is_some_and(|code| "xXob".contains(code))
            {
                return Err(unsupported("this grouping of digits"));
            }
            let digits = body.find(|c: char| !c.is_ascii_digit()).unwrap_or(body.len());
            (1..digits)
                .rev()
                .filter(|at| (digits - at) % 3 == 0)
                .for_each(|at| body.insert(at, mark));
        }
        let sign = if is_negative { Some('-') } else { self.sign.filter(|sign| *sign != '-') };
        Ok(self.pad(&String::from_iter(sign), &body, if self.zeros { '=' } else { '>' }))
    }

    fn fraction(&self, number: f64) -> Res<String> {
        let places = self.precision.unwrap_or(6);
        Ok(match self.code {
            _ if !number.is_finite() => return Err(ops::too_large()),
            None if self.precision.is_none() => text::float(number),
            Some('f') => format!("{number:.places$}"),
            Some('%') => format!("{:.places$}%", number * 100.0),
            Some('e') => text::with_signed_exponent(&format!("{number:.places$e}")),
            Some('E') => text::with_signed_exponent(&format!("{number:.places$e}")).to_uppercase(),
            Some('g') => general(number, places.max(1)),
            _ => return Err(unsupported("this format of a number")),
        })
    }
}

/// The `g` format: so many significant digits, without trailing zeros.
fn general(number: f64, digits: usize) -> String {
    let trim = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
            .to_owned()
    };
    let scientific = format!("{number:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i64>().unwrap_or_default() {
        power if (-4..digits as i64).contains(&power) => {
            trim(&format!("{number:.*}", (digits as i64 - 1 - power) as usize))
        }
        power => format!("{}e{power:+03}", trim(mantissa)),
    }
}

pub fn percent(pattern: &str, operand: &Value) -> Res<String> {
    let mut values =
        cast::<Tuple>(operand).map_or(std::slice::from_ref(operand), |tuple| &tuple.0).iter();
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        out += before;
        rest = after;
        if take(&mut rest, "%").is_some() {
            out.push('%');
            continue;
        }
        let value = match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((name, after)) => {
                (rest, values) = (after, [].iter());
                let dict = cast::<Dict>(operand).ok_or_else(|| expected("a dict", operand))?;
                dict.get(&name.into())?
                    .ok_or_else(|| invalid(format!("the dict has no key `{name}`")))?
            }
            None => {
                values.next().cloned().ok_or_else(|| invalid("too few values for the format"))?
            }
        };
        let flags: String = std::iter::from_fn(|| take(&mut rest, "-+ 0")).collect();
        let mut spec = Spec { width: take_number(&mut rest)?, ..Spec::default() };
        spec.precision = take(&mut rest, ".").map(|_| take_number(&mut rest)).transpose()?;
        spec.align = flags.contains('-').then_some('<');
        let code = take(&mut rest, "srdixXofeEg").ok_or_else(|| unsupported("this `%` format"))?;
        if "sr".contains(code) {
            spec.align = spec.align.or(Some('>'));
            out += &spec.text(&if code == 's' { to_str(&value)? } else { repr(&value)? });
        } else {
            spec.sign = ['+', ' '].into_iter().find(|sign| flags.contains(*sign));
            spec.zeros = flags.contains('0') && spec.align.is_none();
            spec.code = Some(if code == 'i' { 'd' } else { code });
            out += &match view(&value) {
                PyValue::Float(number) if spec.code == Some('d') && number.abs() < 1e38 => {
                    spec.number(&(number as i128).into())?
                }
                _ => spec.number(&value)?,
            };
        }
        limits::fits(out.len())?;
    }
    if values.next().is_some() && !as_object(operand).is_some_and(Py::is_mapping) {
        return Err(invalid("too many values for the format"));
    }
    Ok(out + rest)
}

pub fn braces(pattern: &str, args: &Args) -> Res<String> {
    Fields { args, counted: 0, numbered: false }.fill(pattern, true)
}

struct Fields<'a> {
    args: &'a Args,
    counted: usize,
    numbered: bool,
}

impl Fields<'_> {
    fn fill(&mut self, pattern: &str, may_nest: bool) -> Res<String> {
        let (mut out, mut rest) = (String::new(), pattern);
        while let Some(at) = rest.find(['{', '}']) {
            let (mark, after) = rest[at..].split_at(1);
            out += &rest[..at];
            if let Some(after) = after.strip_prefix(mark) {
                out += mark;
                rest = after;
                continue;
            }
            let mut depth = 1;
            let end = after.find(|c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                depth == 0
            });
            let end =
                end.filter(|_| mark == "{").ok_or_else(|| invalid("a lone brace in the format"))?;
            let (field, spec) = after[..end].split_once(':').unwrap_or((&after[..end], ""));
            let value = match field.split_once('!') {
                None => self.value(field)?,
                Some((field, "s")) => to_str(&self.value(field)?)?.into(),
                Some((field, "r")) => repr(&self.value(field)?)?.into(),
                Some(_) => return Err(unsupported(format!("the field `{field}`"))),
            };
            out +=
                &formatted(&value, &if may_nest { self.fill(spec, false)? } else { spec.into() })?;
            limits::fits(out.len())?;
            rest = &after[end + 1..];
        }
        Ok(out + rest)
    }

    fn value(&mut self, field: &str) -> Res {
        let (name, mut path) = field.split_at(field.find(['.', '[']).unwrap_or(field.len()));
        let found = if field.is_empty() {
            self.counted += 1;
            self.args.positional.get(self.counted - 1)
        } else if let Ok(at) = name.parse::<usize>() {
            self.numbered = true;
            self.args.positional.get(at)
        } else {
            self.args.named.iter().find(|(key, _)| key == name).map(|(_, value)| value)
        };
        let found = found.filter(|_| !(self.numbered && self.counted > 0));
        let mut value =
            found.cloned().ok_or_else(|| invalid(format!("no value for `{{{field}}}`")))?;
        while !path.is_empty() {
            if let Some((key, rest)) = path.strip_prefix('[').and_then(|path| path.split_once(']'))
            {
                (value, path) =
                    (ops::item(&value, &key.parse::<u32>().map_or(key.into(), Value::from))?, rest);
            } else {
                let after = path
                    .strip_prefix('.')
                    .ok_or_else(|| invalid(format!("a bad field `{field}`")))?;
                let (name, rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
                (value, path) = (ops::attr(&value, name)?, rest);
            }
        }
        Ok(value)
    }
}

fn formatted(value: &Value, spec: &str) -> Res<String> {
    if spec.is_empty() {
        return to_str(value);
    }
    if matches!(kind(value), "date" | "datetime" | "time") {
        return to_str(&ops::call_method(value, "strftime", Args::of([spec.into()]))?);
    }
    match (value.as_str(), Spec::parse(spec)?) {
        (Some(text), spec @ Spec { sign: None, grouping: None, code: None | Some('s'), .. })
            if spec.align != Some('=') =>
        {
            Ok(spec.text(text))
        }
        (_, spec) => spec.number(value),
    }
}
