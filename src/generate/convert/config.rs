//! Sets keys in a model's `config()`, in the layout that it has. That call overrules all YAML.

use std::ops::Range;

use serde_json::Value as Json;

use super::template::{ModelSource, Tag, outermost};
use super::text_edit::TextEdit;
use crate::error::Result;
use crate::generate::names::as_jinja;
use crate::generate::newline_of;

/// `materialized` is the first.
pub type ConfigSettings = Vec<(&'static str, Json)>;

struct Call<'t> {
    tag: &'t Tag<'t>,
    /// Where the first argument is, or would be.
    start: usize,
    arguments: Vec<Argument<'t>>,
    /// It is written `config({'key': value})`.
    is_dict: bool,
}

struct Argument<'t> {
    key: &'t str,
    start: usize,
    value: Range<usize>,
}

pub fn edits(template: &ModelSource, mut settings: ConfigSettings) -> Result<Vec<TextEdit>> {
    let (text, newline) = (template.text, newline_of(template.text));
    let calls: Vec<Call> = template.tags.iter().filter_map(|tag| Call::of(text, tag)).collect();
    let mut edits = Vec::new();

    // dbt merges the `meta` of two calls, so the author's stays as it is.
    let has = |key: &str| calls.iter().any(|call| call.argument(key).is_some());
    let meta: ConfigSettings =
        settings.extract_if(.., |(key, _)| *key == "meta" && has(key)).collect();
    if let Some(call) = calls.iter().rfind(|call| !meta.is_empty() && !call.tag.is_nested) {
        let end = call.tag.bytes.end;
        edits.push((end..end, format!("{newline}{}", new_call(&meta))));
    }

    for call in &calls {
        for (key, value) in &settings {
            let Some(argument) = call.argument(key) else { continue };
            let is_literal = text[argument.value.clone()].trim_matches(['\'', '"']) == "table";
            if call.tag.is_nested || (*key == "materialized" && !is_literal) {
                let reason =
                    format!("its `{key}` is worked out by Jinja, so it may not always be the same");
                return Err(template
                    .refusal(argument.start, &reason)
                    .hint("write it as one plain value first"));
            }
            edits.push((argument.value.clone(), as_jinja(value)));
        }
    }

    settings.retain(|(key, _)| !has(key));
    let plain_calls = calls.iter().filter(|call| !call.tag.is_nested);
    match plain_calls.min_by_key(|call| call.argument("materialized").is_none()) {
        _ if settings.is_empty() => {}
        Some(call) => edits.push(call.adding(text, &settings)),
        None => {
            let start = template.start();
            edits.push((start..start, format!("{}{newline}{newline}", new_call(&settings))));
        }
    }
    Ok(edits)
}

fn new_call(settings: &ConfigSettings) -> String {
    let arguments: Vec<_> =
        settings.iter().map(|(key, value)| format!("{key}={}", as_jinja(value))).collect();
    format!("{{{{ config({}) }}}}", arguments.join(", "))
}

impl<'t> Call<'t> {
    fn of(text: &'t str, tag: &'t Tag<'t>) -> Option<Self> {
        let mut inside = trimmed(text, tag.config_arguments()?);
        let is_dict = text[inside.clone()].starts_with('{') && text[inside.clone()].ends_with('}');
        if is_dict {
            inside = trimmed(text, inside.start + 1..inside.end - 1);
        }
        let code = &text[inside.clone()];
        let commas = outermost(code).filter(|at| code[*at..].starts_with(',')).chain([code.len()]);
        let (mut arguments, mut from) = (Vec::new(), inside.start);
        for end in commas.map(|at| inside.start + at) {
            let whole = trimmed(text, from..end);
            if let Some((key, _)) = text[whole.clone()].split_once(if is_dict { ':' } else { '=' })
            {
                let value = trimmed(text, whole.start + key.len() + 1..whole.end);
                let key = key.trim().trim_matches(['\'', '"']);
                arguments.push(Argument { key, start: whole.start, value });
            }
            from = end + 1;
        }
        Some(Call { tag, start: inside.start, arguments, is_dict })
    }

    fn argument(&self, key: &str) -> Option<&Argument<'t>> {
        self.arguments.iter().find(|argument| argument.key == key)
    }

    /// New arguments go after `materialized`, or else first. They get lines of their own if it has one.
    fn adding(&self, text: &str, settings: &ConfigSettings) -> TextEdit {
        let materialized = self.argument("materialized");
        let neighbour = materialized.map_or(self.start, |argument| argument.start);
        let indent = text[..neighbour].rsplit('\n').next().unwrap_or_default();
        let comma = match indent.trim_matches([' ', '\t', ',']).is_empty() {
            true => format!(",{}{}", newline_of(text), indent.replace(',', " ")),
            false => ", ".into(),
        };
        let written = |(key, value): &(&str, Json)| match self.is_dict {
            true => format!("'{key}': {}", as_jinja(value)),
            false => format!("{key}={}", as_jinja(value)),
        };
        let added = settings.iter().map(written).collect::<Vec<_>>().join(&comma);
        match materialized {
            Some(Argument { value, .. }) => (value.end..value.end, format!("{comma}{added}")),
            None if self.arguments.is_empty() => (self.start..self.start, added),
            None => (self.start..self.start, format!("{added}{comma}")),
        }
    }
}

fn trimmed(text: &str, bytes: Range<usize>) -> Range<usize> {
    let start = bytes.end - text[bytes.clone()].trim_start().len();
    start..start + text[bytes].trim().len()
}
