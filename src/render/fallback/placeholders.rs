//! A model's SQL with a gap wherever a window's value is printed, so that chunks need no dbt.

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};

use crate::project::{Vars, Yaml};
use crate::render::Request;
use crate::window::add_days;

/// Far enough to change the year, the month, the day and the weekday.
const SHIFT_IN_DAYS: i64 = -403;

/// A window's value for another window; None for a var that is the same in every chunk.
fn shifted_value(name: &str, value: &Yaml) -> Option<Yaml> {
    match value {
        _ if name == "append_diff_today" => None,
        Yaml::Int(offset) => Some(Yaml::Int(offset.saturating_add(SHIFT_IN_DAYS))),
        // The day ends a range, as in `-7d/2024-06-01`, and starts a timestamp.
        Yaml::Text(text) => {
            let (prefix, rest) = text.split_at(text.find('/').map_or(0, |at| at + 1));
            let (day, time) = rest.split_at_checked("2024-06-01".len())?;
            let day = add_days(day.parse::<Date>().ok()?, SHIFT_IN_DAYS);
            Some(Yaml::Text(format!("{prefix}{day}{time}")))
        }
        _ => None,
    }
}

pub fn varies(name: &str, value: &Yaml) -> bool {
    shifted_value(name, value).is_some()
}

/// `request`, for quite another window.
pub fn shifted(request: &Request) -> Request {
    let var = |(name, value): (&String, &Yaml)| {
        (name.clone(), shifted_value(name, value).unwrap_or(value.clone()))
    };
    let earlier = |instant: Timestamp| {
        instant.checked_add(SignedDuration::from_hours(SHIFT_IN_DAYS * 24)).unwrap_or(instant)
    };
    let batch = request.batch.map(|(start, end)| (earlier(start), earlier(end)));
    Request { vars: request.vars.iter().map(var).collect(), batch, ..request.clone() }
}

/// Two sets of placeholders, one before every real value and one after. A model that compares or
/// reshapes a value gives different SQL for them.
pub fn drafts(request: &Request) -> Vec<Request> {
    let draft = |(mark, second): (&str, i64)| {
        let names =
            request.vars.iter().filter(|(name, value)| varies(name, value)).map(|(name, _)| name);
        let vars =
            names.map(|name| (name.clone(), Yaml::Text(format!("{mark}Backstitch-{name}{mark}"))));
        let instant = |second| Timestamp::from_second(second).unwrap_or_default();
        let batch = request.batch.map(|_| (instant(second), instant(second + 40_000_000)));
        Request { vars: vars.collect::<Vars>(), batch, ..Request::default() }
    };
    let drafts = [("!", -1_234_567_891), ("~~", 7_654_321_987)].map(draft);
    if drafts[0].vars.is_empty() && request.batch.is_none() { Vec::new() } else { drafts.into() }
}

/// The compile of one draft.
pub struct CompiledDraft {
    draft: Request,
    sql: String,
}

impl CompiledDraft {
    /// Some if each draft's SQL gives the other's, and gives `real_sql` for `real`.
    pub fn new(
        real: &Request,
        real_sql: &str,
        drafts: Vec<Request>,
        sqls: Vec<String>,
    ) -> Option<CompiledDraft> {
        let mut stencils =
            drafts.into_iter().zip(sqls).map(|(draft, sql)| CompiledDraft { draft, sql });
        let (first, second) = (stencils.next()?, stencils.next()?);
        (first.fill(&second.draft) == second.sql && first.fill(real) == real_sql).then_some(first)
    }

    pub fn fill(&self, request: &Request) -> String {
        let vars = self
            .draft
            .vars
            .iter()
            .filter_map(|(name, mark)| mark.text().zip(request.vars.get(name)?.text()));
        let printed = |instant: Timestamp| instant.strftime("%Y-%m-%d %H:%M:%S+00:00").to_string();
        let bounds = self
            .draft
            .batch
            .zip(request.batch)
            .into_iter()
            .flat_map(|(marks, real)| [(marks.0, real.0), (marks.1, real.1)]);
        let bounds = bounds.map(|(mark, real)| (printed(mark), printed(real)));
        vars.chain(bounds).fold(self.sql.clone(), |sql, (mark, value)| sql.replace(&mark, &value))
    }
}
