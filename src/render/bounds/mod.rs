//! Values for a model's own window vars. The SQL may include its end or leave out its start, and
//! compare dates or timestamps. So each way to write a bound is rendered in turn, until the SQL's
//! filters cut exactly at the window's edge.

mod filters;
mod value;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use serde::{Deserialize, Serialize};

use self::filters::{Filter, Filters, Values};
use self::value::{ORIGIN, WindowEnd};
use crate::error::{Error, Result};
use crate::warehouse::Column;
use crate::window::{Moment, Unit, Window, add_days};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const SECOND: SignedDuration = SignedDuration::from_secs(1);
/// The step between two values of a timestamp column.
const TICK: SignedDuration = SignedDuration::from_micros(1);
const LAST_INSTANTS: [&str; 3] = ["23:59:59.999999", "23:59:59.999", "23:59:59"];

/// How one edge of a window is written for a var.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    /// It names the day before the edge, as an inclusive end and an exclusive start must.
    pub is_day_before: bool,
    /// What follows the date, such as ` 23:59:59`.
    pub time: String,
    /// The SQL stops at `23:59:59` or the like, short of midnight.
    pub skips_last_second: bool,
}

impl Bound {
    pub fn text(&self, edge: Date) -> String {
        format!("{}{}", add_days(edge, -i64::from(self.is_day_before)), self.time)
    }

    fn new(is_day_before: bool, time: String) -> Self {
        Bound { is_day_before, time, skips_last_second: false }
    }
}

/// The model whose vars are being read.
pub struct BoundsModel<'a> {
    pub model: &'a str,
    pub adapter: &'a str,
    pub vars: [&'a str; 2],
    /// ` ` or `T`, if the vars' usual values have a time of day.
    pub time_separator: Option<char>,
    /// A window whose bounds are unlikely to be near a date in the model's own text.
    pub window: Window,
    /// The SQL of each branch, for these values of the two vars.
    pub render: &'a dyn Fn([String; 2]) -> Result<Vec<String>>,
    /// The columns of a table, spelled as in the SQL. None if they cannot be had.
    pub columns_of: &'a dyn Fn(&str) -> Option<Vec<Column>>,
}

/// How well one way to write a bound serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fit {
    Exact {
        skips_last_second: bool,
    },
    /// Each filter reads a day or more beyond the edge, on purpose.
    Margin,
    Wrong,
}

/// The 11th of one month to the 18th of the next, not long before `today`.
pub fn sample_window(today: Date) -> Window {
    let month = |days_ago: i64| add_days(today, -days_ago).first_of_month();
    Window { from: add_days(month(120), 10), until: add_days(month(60), 17) }
}

impl BoundsModel<'_> {
    /// The ways to write an edge itself, the likelier first.
    pub fn plain_bounds(&self) -> [Bound; 2] {
        let timed = format!("{}00:00:00", self.time_separator.unwrap_or(' '));
        let mut plain = [String::new(), timed].map(|time| Bound::new(false, time));
        plain.rotate_left(usize::from(self.time_separator.is_some()));
        plain
    }

    fn candidates(&self) -> Vec<Bound> {
        let separator = self.time_separator.unwrap_or(' ');
        let mut times = LAST_INSTANTS.map(|time| format!("{separator}{time}")).to_vec();
        times.insert(if self.time_separator.is_some() { times.len() } else { 0 }, String::new());
        let earlier = times.into_iter().map(|time| Bound::new(true, time));
        self.plain_bounds().into_iter().chain(earlier).collect()
    }

    /// The start and the end. `usual` is a way to write both with which the model renders.
    pub fn bounds(&self, usual: &Bound) -> Result<[Bound; 2]> {
        let start = self.choose(WindowEnd::Start, |start| [start.clone(), usual.clone()])?;
        let end = self.choose(WindowEnd::End, |end| [start.clone(), end.clone()])?;
        Ok([start, end])
    }

    fn choose(&self, side: WindowEnd, pair: impl Fn(&Bound) -> [Bound; 2]) -> Result<Bound> {
        let (mut first, mut with_margin) = (None::<Filters>, None);
        for bound in self.candidates() {
            let [start, end] = pair(&bound);
            let values = [start.text(self.window.from), end.text(self.window.until)];
            // Jinja that parses a var takes it in one form only.
            let Ok(branches) = (self.render)(values) else { continue };
            let filters = match self.filters(&branches, side) {
                Ok(filters) => filters,
                // A time of day breaks SQL that prints the var as a number.
                Err(_) if first.is_some() => continue,
                Err(error) => return Err(error),
            };
            match self.fit(&filters) {
                Fit::Exact { skips_last_second } => {
                    // Moving the bound to suit one filter would spoil another that was right.
                    let was_right = |filter| self.cuts_at_edge(filter, &filters.tables);
                    if bound.is_day_before && first.iter().flat_map(|it| &it.all).any(was_right) {
                        break;
                    }
                    return Ok(Bound { skips_last_second, ..bound });
                }
                Fit::Margin if !bound.is_day_before => drop(with_margin.get_or_insert(bound)),
                Fit::Margin | Fit::Wrong => {}
            }
            first.get_or_insert(filters);
        }
        with_margin.ok_or_else(|| self.refusal(side, &first.unwrap_or_default()))
    }

    fn filters(&self, branches: &[String], side: WindowEnd) -> Result<Filters> {
        let mut filters = Filters::default();
        for sql in branches {
            let found = filters::find(sql, self.window, self.adapter).map_err(|cause| {
                self.cannot_tell(side).note(format!("its SQL could not be read: {cause}"))
            })?;
            filters.all.extend(found.all.into_iter().filter(|filter| filter.side == side));
            filters.tables.extend(found.tables);
        }
        Ok(filters)
    }

    fn fit(&self, filters: &Filters) -> Fit {
        let understood = filters.all.iter().filter(|filter| filter.limit.is_some());
        let excesses: Vec<_> = understood.map(|it| self.excesses(it, &filters.tables)).collect();
        let is_end = filters.all.iter().any(|filter| filter.side == WindowEnd::End);
        let is_exact = |excess: &SignedDuration| {
            excess.is_zero() || (is_end && excess.is_negative() && -*excess < SECOND)
        };
        let mut all = excesses.iter().flatten();
        if excesses.is_empty() || all.clone().any(|it| it.is_negative() && !is_exact(it)) {
            Fit::Wrong
        } else if excesses.iter().any(|of_filter| of_filter.iter().all(is_exact)) {
            Fit::Exact { skips_last_second: all.any(SignedDuration::is_negative) }
        } else if all.all(|excess| *excess >= DAY) {
            Fit::Margin
        } else {
            Fit::Wrong
        }
    }

    fn cuts_at_edge(&self, filter: &Filter, tables: &[String]) -> bool {
        filter.limit.is_some() && self.excesses(filter, tables).iter().all(SignedDuration::is_zero)
    }

    /// How far beyond the edge the filter reads, for each kind of value that its column may hold.
    fn excesses(&self, filter: &Filter, tables: &[String]) -> Vec<SignedDuration> {
        let limit = filter.limit.unwrap_or(ORIGIN);
        let excess = |unit: Option<Unit>| {
            let beyond = cut(limit, filter.cuts_after, unit).duration_since(ORIGIN);
            if filter.side == WindowEnd::End { beyond } else { -beyond }
        };
        let either = vec![excess(Some(Unit::Day)), excess(None)];
        let of_values = |values: &Values| match values {
            Values::Starts(unit) => vec![excess(Some(*unit))],
            Values::Instants => vec![excess(None)],
            // The warehouse is asked only where the type makes a difference.
            Values::OfColumn(name) if either[0] != either[1] => {
                let types = self.types_of(name, tables);
                let of_type = |data_type: &String| match data_type.as_str() {
                    "date" => vec![either[0]],
                    _ if data_type.contains("time") => vec![either[1]],
                    _ => either.clone(),
                };
                types.iter().flat_map(of_type).collect()
            }
            Values::OfColumn(_) | Values::Unknown => either.clone(),
        };
        let known: Vec<_> = filter.values.iter().flat_map(of_values).collect();
        if known.is_empty() { either } else { known }
    }

    /// The types of the inputs' columns of this name. A table that cannot be read may hold any.
    fn types_of(&self, name: &str, tables: &[String]) -> Vec<String> {
        let of_table = |table: &String| match (self.columns_of)(table) {
            Some(columns) => (columns.into_iter())
                .filter(|column| column.name.to_lowercase() == name)
                .map(|column| column.data_type.to_lowercase())
                .collect(),
            None => vec![String::new()],
        };
        tables.iter().flat_map(of_table).collect()
    }

    fn cannot_tell(&self, side: WindowEnd) -> Error {
        let (var, edge) = self.var_and_edge(side);
        Error::refused(format!("cannot tell whether {} includes the {edge} `{var}`", self.model))
            .hint("filter with `column >= start and column < end`, or set `meta.append_diff.until_var` to `exclusive` or `inclusive`")
    }

    fn refusal(&self, side: WindowEnd, filters: &Filters) -> Error {
        let (var, edge) = self.var_and_edge(side);
        let mut quoted: Vec<&str> = filters.all.iter().map(|filter| filter.sql.as_str()).collect();
        quoted.sort();
        quoted.dedup();
        let cause = match filters.all.iter().any(|filter| filter.limit.is_some()) {
            true => format!(
                "no value of `{var}` makes its filters cut at the {edge} of a day, so chunks would lose or repeat rows"
            ),
            false if quoted.is_empty() => format!("its SQL compares no column with `{var}`"),
            false => format!("its SQL computes on `{var}` in a way that is not understood"),
        };
        let error = self.cannot_tell(side).note(cause);
        quoted.into_iter().take(3).fold(error, |error, sql| error.note(format!("it has {sql}")))
    }

    fn var_and_edge(&self, side: WindowEnd) -> (&str, &str) {
        match side {
            WindowEnd::Start => (self.vars[0], "start"),
            WindowEnd::End => (self.vars[1], "end"),
        }
    }
}

/// The first instant on the later side of a comparison with `limit`. `unit` is None for instants.
fn cut(limit: DateTime, cuts_after: bool, unit: Option<Unit>) -> DateTime {
    let first = if cuts_after { limit.saturating_add(TICK) } else { limit };
    unit.map_or(first, |unit| unit.ceil(Moment(first)).0)
}

#[cfg(test)]
mod tests;
