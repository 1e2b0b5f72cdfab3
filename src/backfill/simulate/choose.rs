//! Which column tells the arrival of each input's rows, and the calendar that follows from that.

use indexmap::IndexSet;

use super::ArrivalFlag;
use super::arrival::{Arrival, ArrivalReason, Survey, Value};
use super::input_list::{RowSource, SimulatedInput};
use super::inputs::loaded_at_field;
use super::past::Past;
use super::schedule::Calendar;
use super::subject::SimulatedModel;
use crate::analysis::{InputColumn, Origin};
use crate::backfill::error::RunResult;
use crate::backfill::model::Form;
use crate::error::Error;
use crate::sql::scan::{self, Token};
use crate::sql::time::TimeType;
use crate::warehouse::{Column, find};
use crate::window::Unit;
use crate::words::is_listed;

const CLAUSE_WORDS: &str = "and from group having join on or order qualify select union where";
/// Parts of the names of columns that tell when a row was written.
const LOAD_WORDS: [&str; 7] = ["load", "ingest", "sync", "updat", "modif", "insert", "receiv"];

/// What may stand for the arrival of one input's rows: each a name and its SQL.
#[derive(Default)]
struct Candidates {
    filtered: Vec<(String, String)>,
    /// The column of a high-water mark, which may be an id.
    marked: Vec<(String, String)>,
    event_times: Vec<(String, String)>,
    /// Later runs read only some of its rows.
    are_filtered: bool,
}

/// Gives each input its arrival, if it has one.
pub fn arrivals(past: &mut Past, subject: &SimulatedModel) -> RunResult<Calendar> {
    let words = filter_words(&subject.first_sql, &subject.later_sql);
    let mut leading = Vec::new();
    // A view comes after the inputs that it reads, and its arrival goes before theirs.
    for at in (0..past.inputs.all.len()).rev() {
        let candidates = Candidates::of(past, subject, &past.inputs.all[at], &words);
        let Some(arrival) = arrival_of(past, at, &candidates)? else { continue };
        let is_filtered = arrival.basis == ArrivalReason::Filter || candidates.are_filtered;
        leading.extend((is_filtered || arrival.basis == ArrivalReason::Flag).then_some(at));
        past.inputs.all[at].arrival = Some(arrival);
    }
    if leading.is_empty() {
        leading = (0..past.inputs.all.len()).collect();
    }
    calendar(past, subject, &leading)
}

fn flag_for<'p>(past: &Past<'p, '_>, at: usize) -> Option<&'p ArrivalFlag> {
    past.options.arrivals.iter().find(|flag| past.inputs.all[at].is_called(&flag.input))
}

fn arrival_of(past: &mut Past, at: usize, candidates: &Candidates) -> RunResult<Option<Arrival>> {
    let (flag, input) = (flag_for(past, at), &past.inputs.all[at]);
    let declared = match flag {
        Some(flag) => match column_of(past, input, &flag.column) {
            Some(column) => Some((ArrivalReason::Flag, column)),
            None => return Ok(None),
        },
        None if past.inputs.is_timed_above(at) => return Ok(None),
        None => input.node.and_then(loaded_at_field).map(|field| {
            let column = column_of(past, input, &field);
            (
                ArrivalReason::LoadedAtField,
                column.unwrap_or_else(|| (field.clone(), format!("({field})"))),
            )
        }),
    };
    let label = input.label();
    let (rows, zone) = (past.all_rows(at)?, past.zone.clone());
    let mut survey = Survey::new(past.session, rows, zone);
    let values = candidates.values(&mut survey, declared)?;
    // If later runs filter on a column that stands still, the event time would bring them no row.
    let has_filter = values.iter().any(|(basis, _)| *basis == ArrivalReason::Filter);
    let may_serve = |basis: ArrivalReason| match flag {
        Some(_) => basis == ArrivalReason::Flag,
        None => !has_filter || basis != ArrivalReason::EventTime,
    };
    for (at, (basis, value)) in values.iter().enumerate().filter(|(_, it)| may_serve(it.0)) {
        let is_declared = matches!(basis, ArrivalReason::Flag | ArrivalReason::LoadedAtField);
        let event = values.get(at + 1).filter(|_| is_declared).map(|(_, event)| event.clone());
        if let Some(arrival) = survey.arrival(*basis, value.clone(), event)? {
            return Ok(Some(arrival));
        }
    }
    let Some(ArrivalFlag { column, .. }) = flag else { return Ok(None) };
    let reason = format!(
        "`{column}` of {label} holds no times or numbers that would bring rows on two days"
    );
    Err(Error::refused(reason).into())
}

/// Another column than the present one that may tell the arrival of an input's rows. One that has an
/// arrival already needs a load time to do better.
pub fn better_arrival(input: &SimulatedInput) -> Option<String> {
    let present = input.arrival.as_ref().map(|arrival| &arrival.value.name);
    let mut times = input.columns.iter().filter(|it| is_a_time(it) && Some(&it.name) != present);
    let load_time = times.clone().find(|column| names_a_load(&column.name));
    load_time.or(times.next().filter(|_| present.is_none())).map(|column| column.name.clone())
}

fn names_a_load(name: &str) -> bool {
    LOAD_WORDS.iter().any(|word| name.to_lowercase().contains(word))
}

/// By its type alone.
fn is_a_time(column: &Column) -> bool {
    !matches!(TimeType::of(&column.data_type), None | Some(TimeType::Epoch | TimeType::Text))
}

fn is_declared(past: &Past, input: &SimulatedInput) -> bool {
    input.node.and_then(loaded_at_field).is_some()
        || past.options.arrivals.iter().any(|flag| input.is_called(&flag.input))
}

fn column_of(past: &Past, input: &SimulatedInput, name: &str) -> Option<(String, String)> {
    let column = find(&input.columns, name.trim_matches(['"', '`']))?;
    Some((column.name.clone(), past.session.engine.quote(&column.name)))
}

impl Candidates {
    /// Those that hold times, the best first. Only a mark or the `declared` one may hold mere numbers.
    fn values(
        &self,
        survey: &mut Survey,
        declared: Option<(ArrivalReason, (String, String))>,
    ) -> RunResult<Vec<(ArrivalReason, Value)>> {
        let listed = (declared.iter().map(|(basis, column)| (*basis, column, true)))
            .chain(self.filtered.iter().map(|column| (ArrivalReason::Filter, column, false)))
            .chain(self.marked.iter().map(|column| (ArrivalReason::Filter, column, true)))
            .chain(self.event_times.iter().map(|column| (ArrivalReason::EventTime, column, false)));
        let mut values = Vec::<(ArrivalReason, Value)>::new();
        for (basis, (name, sql), may_be_a_number) in listed {
            if values.iter().all(|(own, value)| (*own, &value.name) != (basis, name)) {
                let value =
                    survey.value(name, sql)?.filter(|it| may_be_a_number || it.kind.is_some());
                values.extend(value.map(|value| (basis, value)));
            }
        }
        Ok(values)
    }

    fn of(
        past: &Past,
        subject: &SimulatedModel,
        input: &SimulatedInput,
        words: &IndexSet<String>,
    ) -> Self {
        if !input.is_at_the_bottom() && !is_declared(past, input) {
            return Candidates::default();
        }
        let column = |name: &str| column_of(past, input, name);
        let own = |columns: &[InputColumn]| -> Vec<(String, String)> {
            let own = columns.iter().filter(|it| it.table.may_be(&input.relation));
            own.filter_map(|it| column(&it.column)).collect()
        };
        let mut filtered: Vec<_> = words.iter().filter_map(|word| column(word)).collect();
        // The analysis knows only tables by their names.
        if let (Origin::Columns(deciding), RowSource::Table(_)) = (&subject.later_rows, &input.rows)
        {
            let deciding = own(deciding);
            filtered.retain(|column| deciding.contains(column));
        }
        filtered.sort_by_key(|(name, _)| !names_a_load(name));
        let analysis = &subject.analysis;
        let event_time = input.node.and_then(|node| column(node.setting("event_time").as_str()?));
        let marked = analysis.mark.as_ref().map_or_else(Vec::new, |mark| own(&mark.source));
        let mut columns = filtered.iter().filter_map(|(name, _)| find(&input.columns, name));
        Candidates {
            are_filtered: !marked.is_empty() || columns.any(is_a_time),
            filtered,
            marked,
            event_times: event_time.into_iter().chain(own(&analysis.time_source)).collect(),
        }
    }
}

/// The names in the clauses that later runs add or change, and then the names that those stand for.
fn filter_words(first: &str, later: &str) -> IndexSet<String> {
    let tokens: Vec<Token> = scan::code(later).collect();
    let texts = |sql| scan::code(sql).map(|token| token.text.to_lowercase()).collect::<Vec<_>>();
    let (first, later) = (texts(first), texts(later));
    let starts_a_clause = |at: &usize| is_listed(CLAUSE_WORDS, &later[*at]);
    let names = |tokens: &[Token]| -> Vec<String> {
        tokens.iter().filter_map(Token::name).map(|name| name.to_lowercase()).collect()
    };
    let mut words = IndexSet::new();
    for change in similar::capture_diff_slices(similar::Algorithm::Myers, &first, &later) {
        let added = change.new_range();
        if change.tag() != similar::DiffTag::Equal && !added.is_empty() {
            let start = (0..=added.start).rev().find(starts_a_clause).unwrap_or(0);
            let end = (added.end..later.len()).find(starts_a_clause).unwrap_or(later.len());
            words.extend(names(&tokens[start..end]));
        }
    }
    let mut known = 0;
    while let Some(word) = words.get_index(known).cloned() {
        let is_its_alias =
            |at: &usize| later[*at - 1] == "as" && names(&tokens[*at..=*at]) == [word.as_str()];
        for alias in (1..tokens.len()).filter(is_its_alias) {
            words.extend(names(item_before(&tokens[..alias - 1])));
        }
        known += 1;
    }
    words
}

/// The item of a select list with which `tokens` end. Nothing for a subquery or the value of a `cast`.
fn item_before<'t, 's>(tokens: &'t [Token<'s>]) -> &'t [Token<'s>] {
    let mut depth = 0;
    let start = tokens.iter().rposition(|token| {
        depth += i32::from(token.text == ")") - i32::from(token.text == "(");
        depth < 0
            || token.is_word("select")
            || token.is_word("from")
            || (depth == 0 && token.text == ",")
    });
    start
        .filter(|at| depth == 0 && !tokens[*at].is_word("from"))
        .map_or(&[], |at| &tokens[at + 1..])
}

/// `leading` are the inputs whose days the runs follow.
fn calendar(past: &mut Past, subject: &SimulatedModel, leading: &[usize]) -> RunResult<Calendar> {
    let names_a_period = |token: Token| {
        let text = token.text.to_lowercase();
        ["month", "week", "year", "quarter", "doy", "%m"].iter().any(|word| text.contains(word))
    };
    let mut calendar = Calendar {
        begin: subject.begin.map(|begin| begin.date()),
        needs_every_day: subject.goes_by_the_clock,
        minds_years: scan::code(&subject.later_sql).any(names_a_period),
        starts_empty: subject.reads_itself,
        ..Calendar::default()
    };
    let mut longest_delay = None;
    for at in leading {
        let (rows, zone) = (past.all_rows(*at)?, past.zone.clone());
        let Some(arrival) = &past.inputs.all[*at].arrival else { continue };
        for (day, rows) in &arrival.days {
            *calendar.days.entry(*day).or_default() += rows;
        }
        calendar.is_by_day |= arrival.value.kind.is_some_and(|kind| kind.is_by_day());
        longest_delay = longest_delay.max(arrival.longest_delay);
        let mut survey = Survey::new(past.session, rows, zone);
        if subject.model.form == Form::Batches(Unit::Hour) {
            calendar.last_hour = calendar.last_hour.max(survey.last_row(arrival)?);
        } else if subject.reads_itself {
            calendar.out_of_order = calendar.out_of_order.max(survey.last_out_of_order(arrival)?);
        }
    }
    Ok(Calendar { latest_rows: longest_delay.map(|(_, day)| day), ..calendar })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_followed_through_an_alias() {
        let first = "select id, shown from (select id, shown, cast(raw_at as date) as day from t) as v where id > 0";
        let later = format!("{first} and day > (select max(day) from own)");
        let words = filter_words(first, &later);
        assert!(words.contains("day") && words.contains("raw_at"), "{words:?}");
        assert!(!words.contains("shown") && !words.contains("id"), "{words:?}");
    }
}
