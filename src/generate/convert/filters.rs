//! Puts the window around each input where the model's file names it, and on the output if that needs it.

use std::collections::BTreeMap;

use super::template::{ModelSource, SourceMap};
use super::text_edit::TextEdit;
use crate::analysis::{DailyCut, DailyFilter, DailyRange};
use crate::error::Result;
use crate::generate::names::{as_written, identifier, in_jinja, is_bare};
use crate::generate::newline_of;
use crate::render::ephemeral_name;
use crate::sql::scan;
use crate::sql::time::{TimeColumn, TimeType};
use crate::warehouse::dialect::of_adapter;
use crate::window::Unit;

pub fn edits(
    template: &ModelSource,
    map: &SourceMap,
    cut: &DailyCut,
    time: &TimeColumn,
    adapter: &str,
) -> Result<Vec<TextEdit>> {
    // A loop renders one place several times.
    let mut by_place = BTreeMap::<Option<(usize, usize)>, Vec<&DailyFilter>>::new();
    for filter in &cut.filters {
        let source = map.source_of(template, &filter.bytes);
        by_place.entry(source.map(|bytes| (bytes.start, bytes.end))).or_default().push(filter);
    }
    let (mut edits, mut is_exact) = (Vec::new(), cut.is_exact);
    for (offset, filters) in by_place {
        let offset = offset.filter(|(start, _)| map.count(*start) == filters.len());
        match offset.zip(closing(&filters, &map.sql, adapter)) {
            Some(((start, end), closing)) => {
                let touches = template.text[end..]
                    .starts_with(|c: char| !c.is_whitespace() && !"),".contains(c));
                edits.push((start..start, "(select * from ".into()));
                edits.push((end..end, closing + if touches { " " } else { "" }));
            }
            None => {
                if let Some(filter) = filters.iter().find(|filter| filter.is_driving) {
                    let reason = format!(
                        "a macro or a loop reads `{}`, where no filter can be put on it alone",
                        filter.label
                    );
                    return Err(template.refusal(map.near(filter.bytes.start), &reason).hint(
                        "read it in a CTE of its own, and give that CTE's name to the macro",
                    ));
                }
                is_exact = false;
            }
        }
    }
    if !is_exact {
        let sql = of_adapter(adapter).quote(&time.name);
        let range = DailyRange { sql, kind: time.kind, grain: Unit::Day, before: 0, after: 0 };
        let (start, end) = (template.query_start(), template.text.trim_end().len());
        let newline = newline_of(template.text);
        edits.insert(0, (start..start, format!("select * from ({newline}")));
        edits.push((
            end..end,
            format!("{newline}) as with_margins{newline}where {}", call(&range, adapter)),
        ));
    }
    Ok(edits)
}

/// What follows the input, if it can be the same for all of these.
fn closing(filters: &[&DailyFilter], sql: &str, adapter: &str) -> Option<String> {
    let (first, others) = filters.split_first()?;
    let is_used =
        |filter: &&DailyFilter| filter.alias.as_deref().is_some_and(|alias| qualifies(alias, sql));
    let alias = match &first.alias {
        _ if others.iter().any(|other| other.ranges != first.ranges) => return None,
        _ if others.iter().any(|other| other.alias != first.alias) => {
            (!filters.iter().any(is_used)).then(|| " as in_window".into())?
        }
        Some(alias) => format!(" as {}", plainest(alias, is_used(first), adapter)),
        None => String::new(),
    };
    let calls: Vec<String> = first.ranges.iter().map(|range| call(range, adapter)).collect();
    Some(match &calls[..] {
        [only] => format!(" where {only}){alias}"),
        _ => format!(" where ({})){alias}", calls.join(") or (")),
    })
}

fn name_of(alias: &str) -> String {
    scan::code(alias).next().and_then(|token| token.name()).unwrap_or_default()
}

/// Whether `sql` may have `alias.column`.
fn qualifies(alias: &str, sql: &str) -> bool {
    let (name, tokens) = (name_of(alias), scan::code(sql).collect::<Vec<_>>());
    tokens.windows(2).any(|pair| {
        pair[1].text == "." && pair[0].name().is_some_and(|word| word.eq_ignore_ascii_case(&name))
    })
}

/// An alias as the author would write it: without dbt's quotes, or its prefix for an ephemeral model.
fn plainest(alias: &str, is_used: bool, adapter: &str) -> String {
    let name = name_of(alias);
    let short = name.strip_prefix(&ephemeral_name("")).filter(|_| !is_used).unwrap_or(&name);
    let is_the_same =
        is_bare(adapter, short) && (!is_used || of_adapter(adapter).stored_name(short) == short);
    if is_the_same { short.into() } else { alias.into() }
}

fn call(DailyRange { sql, kind, grain, before, after }: &DailyRange, adapter: &str) -> String {
    let is_a_name = scan::code(sql).count() == 1 && !name_of(sql).is_empty();
    let sql = if is_a_name {
        identifier(adapter, &as_written(adapter, name_of(sql)))
    } else {
        sql.clone()
    };
    let arguments = [
        Some(in_jinja(&sql)),
        (*kind != TimeType::Timestamp).then(|| format!("type='{}'", kind.name())),
        (*grain != Unit::Day).then(|| format!("grain='{grain}'")),
        (*before > 0).then(|| format!("before={before}")),
        (*after > 0).then(|| format!("after={after}")),
    ];
    format!(
        "{{{{ append_diff_window({}) }}}}",
        arguments.into_iter().flatten().collect::<Vec<_>>().join(", ")
    )
}
