//! When the rows of one input arrive, going by one of its columns.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use serde::Serialize;

use crate::backfill::conditions::within;
use crate::backfill::error::RunResult;
use crate::backfill::session::{Session, read_count};
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::warehouse::{Connection, Engine, Fault};
use crate::window::{Moment, Zone, add_days, days_between, parse_date};

const ARRIVAL: &str = "backstitch_arrival";
const EVENT: &str = "backstitch_event";
/// Rows that are only numbered arrive over this many days, in two lots a day.
const NUMBERED_DAYS: i64 = 30;
/// The seconds since 1970 that are taken for a time and not for an id: 1979 to 2096.
const EPOCHS: std::ops::Range<f64> = 3e8..4e9;

/// Why a column stands for the arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ArrivalReason {
    Flag,
    LoadedAtField,
    Filter,
    EventTime,
}

/// A column or an expression of an input.
#[derive(Debug, Clone)]
pub struct Value {
    /// For people.
    pub name: String,
    pub sql: String,
    /// None for a number that holds no time.
    pub kind: Option<TimeType>,
}

pub struct Arrival {
    pub basis: ArrivalReason,
    pub value: Value,
    /// What later runs choose rows by, or else the event time, if that is another column.
    pub event: Option<Value>,
    /// How many rows arrive on each day.
    pub days: BTreeMap<Date, u64>,
    /// The most days by which a row came after its `event`, and the day on which it came.
    pub longest_delay: Option<(i64, Date)>,
    /// The day of the earliest `event`.
    pub first_event: Option<Date>,
    /// For numbered rows: the greatest number of each half day.
    lots: Vec<String>,
    zone: Zone,
}

/// Which rows have arrived.
#[derive(Debug, Clone, Copy)]
pub struct Arrived {
    pub before: Moment,
    /// Rows with no arrival count as old ones.
    pub with_undated: bool,
    /// As if each row arrived at the time of its event.
    pub without_delay: bool,
}

/// All the rows of an input, for the queries that measure them.
pub struct Survey<'s, 'a> {
    session: &'s mut Session<'a>,
    /// Fit to follow `from`.
    rows: String,
    zone: Zone,
    /// Rows of later days never arrive, and numbered rows end on this one.
    last_day: Date,
}

impl<'s, 'a> Survey<'s, 'a> {
    pub fn new(session: &'s mut Session<'a>, rows: String, zone: Zone) -> Self {
        Survey { last_day: session.env.clock.today(&zone), session, rows, zone }
    }

    /// None if `sql` is no time and no number, or does not run on this input.
    pub fn value(&mut self, name: &str, sql: &str) -> RunResult<Option<Value>> {
        let from = format!("from {} as input", self.rows);
        let columns = match self.session.describe(&format!("select {sql} as {ARRIVAL} {from}")) {
            Err(error) if error.fault == Fault::User => return Ok(None),
            columns => columns?,
        };
        let kind = match columns.first().and_then(|column| TimeType::of(&column.data_type)) {
            Some(kind @ (TimeType::Epoch | TimeType::Text)) => {
                let greatest = self.session.value(&format!("select max({sql}) {from}"))?;
                let time = greatest.and_then(|greatest| time_type(kind, &greatest));
                if kind == TimeType::Text && time.is_none() {
                    return Ok(None);
                }
                time
            }
            None => return Ok(None),
            kind => kind,
        };
        Ok(Some(Value { name: name.into(), sql: sql.into(), kind }))
    }

    /// None if the rows would all arrive on one day.
    pub fn arrival(
        &mut self,
        basis: ArrivalReason,
        value: Value,
        event: Option<Value>,
    ) -> RunResult<Option<Arrival>> {
        let event = event.filter(|event| !event.name.eq_ignore_ascii_case(&value.name));
        let mut arrival = Arrival {
            basis,
            value,
            event,
            days: BTreeMap::new(),
            longest_delay: None,
            first_event: None,
            lots: Vec::new(),
            zone: self.zone.clone(),
        };
        if let Some(kind) = arrival.value.kind {
            self.count_days(&mut arrival, kind)?;
        }
        // Ids may look like the seconds of one day.
        if arrival.days.len() < 2 && arrival.value.kind.is_none_or(|kind| kind == TimeType::Epoch) {
            (arrival.value.kind, arrival.days) = (None, BTreeMap::new());
            self.count_lots(&mut arrival)?;
        }
        Ok(Some(arrival).filter(|arrival| arrival.days.len() > 1))
    }

    fn count_days(&mut self, arrival: &mut Arrival, kind: TimeType) -> RunResult<()> {
        let engine = self.session.engine;
        let day = |name: &str, kind| engine.day(&arrival.column(name, kind));
        let event_kind = arrival.event.as_ref().and_then(|event| event.kind);
        let event_day = event_kind.map_or_else(|| day(ARRIVAL, kind), |kind| day(EVENT, kind));
        let [on, earliest] = ["on_day", "earliest"].map(|name| engine.as_text(name, "date"));
        let days = self.session.query(&format!(
            "select {on}, {earliest}, arrived from (select {} as on_day, min({event_day}) as earliest, \
             count(*) as arrived from {} group by 1) as days",
            day(ARRIVAL, kind),
            self.pairs(arrival),
        ))?;
        let mut delays = BTreeMap::new();
        for row in days.texts() {
            let [day, earliest, count] = &row[..] else { continue };
            let Some(day) = parse_date(day).ok().filter(|day| *day <= self.last_day) else {
                continue;
            };
            arrival.days.insert(day, read_count(Some(count))?);
            delays.extend(parse_date(earliest).map(|earliest| (day, earliest)));
        }
        arrival.first_event = delays.values().min().copied();
        // The first day's load may hold all of history.
        let delays = delays.iter().skip(1).map(|(day, event)| (days_between(*event, *day), *day));
        arrival.longest_delay = delays.max().filter(|(days, _)| *days > 0);
        Ok(())
    }

    fn count_lots(&mut self, arrival: &mut Arrival) -> RunResult<()> {
        let (number, pairs) = (self.session.engine.quote(ARRIVAL), self.pairs(arrival));
        let lots = self.session.query(&format!(
            "select max({number}), count(*) from (select {number}, ntile({}) over (order by {number}) \
             as lot from {pairs} where {number} is not null) as lots group by lot order by lot",
            2 * NUMBERED_DAYS
        ))?;
        let lots: Vec<Vec<String>> = lots.texts().filter(|lot| lot.len() == 2).collect();
        let first_day = add_days(self.last_day, 1 - lots.len().div_ceil(2) as i64);
        for (at, lot) in lots.into_iter().enumerate() {
            *arrival.days.entry(add_days(first_day, at as i64 / 2)).or_default() +=
                read_count(Some(&lot[1]))?;
            arrival.lots.push(lot[0].clone());
        }
        Ok(())
    }

    /// When the last row arrived that an earlier one had passed, or tied with, in its `event`.
    pub fn last_out_of_order(&mut self, arrival: &Arrival) -> RunResult<Option<Moment>> {
        if arrival.event.is_none() {
            return Ok(None);
        }
        let [time, event] = [ARRIVAL, EVENT].map(|name| self.session.engine.quote(name));
        let loads = format!(
            "select {time}, min({event}) as low, max({event}) as high from {} where {time} is not null group by 1",
            self.pairs(arrival)
        );
        let marks = format!(
            "select {time}, low, max(high) over (order by {time} rows between unbounded preceding \
             and 1 preceding) as mark from ({loads}) as loads"
        );
        self.last_arrival(arrival, &format!("({marks}) as marks where low <= mark and"))
    }

    pub fn last_row(&mut self, arrival: &Arrival) -> RunResult<Option<Moment>> {
        self.last_arrival(arrival, &format!("{} where", self.pairs(arrival)))
    }

    /// One more condition may follow `rows`.
    fn last_arrival(&mut self, arrival: &Arrival, rows: &str) -> RunResult<Option<Moment>> {
        let Some(kind) = arrival.value.kind else { return Ok(None) };
        let (engine, time) = (self.session.engine, arrival.column(ARRIVAL, kind));
        let by_now =
            within(engine, &time, TimeRange::of_days(None, Some(add_days(self.last_day, 1))));
        let query = format!("select max({}) from {rows} {by_now}", engine.quote(ARRIVAL));
        Ok(self.session.value(&query)?.and_then(|text| moment_of(&time, &text)))
    }

    /// What follows `from` for each row's arrival and event.
    fn pairs(&self, arrival: &Arrival) -> String {
        let named =
            |value: &Value, name| format!("{} as {}", value.sql, self.session.engine.quote(name));
        let event = arrival.event.iter().map(|event| named(event, EVENT));
        let values: Vec<String> =
            [named(&arrival.value, ARRIVAL)].into_iter().chain(event).collect();
        format!("(select {} from {} as input) as pairs", values.join(", "), self.rows)
    }
}

impl Arrival {
    pub fn condition(&self, engine: &dyn Engine, arrived: Arrived) -> String {
        let on_time =
            self.event.as_ref().filter(|event| arrived.without_delay && event.kind.is_some());
        let Value { sql, kind, .. } = on_time.unwrap_or(&self.value);
        let has_arrived = match kind {
            Some(kind) => {
                let times =
                    TimeRange { from: None, until: Some(arrived.before), with_nulls: false };
                within(engine, &self.column(ARRIVAL, *kind), times)
                    .replace(&engine.quote(ARRIVAL), sql)
            }
            None => self
                .last_number(arrived.before)
                .map_or("false".into(), |last| format!("{sql} <= {last}")),
        };
        match arrived.with_undated {
            true => format!("({has_arrived} or {sql} is null)"),
            false => has_arrived,
        }
    }

    fn last_number(&self, before: Moment) -> Option<&String> {
        let start = DateTime::from(*self.days.keys().next()?);
        let lots = usize::try_from(start.duration_until(before.0).as_hours() / 12).ok()?;
        self.lots.iter().take(lots).next_back()
    }

    fn column(&self, name: &str, kind: TimeType) -> TimeColumn {
        TimeColumn { name: name.into(), kind, zone: self.zone.clone() }
    }
}

/// How numbers or text hold a time, going by the greatest. None if they hold none.
fn time_type(kind: TimeType, greatest: &str) -> Option<TimeType> {
    let (kind, number) = (kind.refined_by(greatest), greatest.parse::<f64>().unwrap_or_default());
    let is_a_time = match kind {
        TimeType::Epoch => EPOCHS.contains(&number),
        TimeType::EpochMillis => EPOCHS.contains(&(number / 1000.0)),
        TimeType::Text => greatest.get(..10).is_some_and(|day| day.parse::<Date>().is_ok()),
        _ => true,
    };
    is_a_time.then_some(kind)
}

/// From a value as the engine prints it.
fn moment_of(time: &TimeColumn, text: &str) -> Option<Moment> {
    let instant = match time.kind {
        kind if kind.is_by_day() => {
            return parse_date(text.get(..10).unwrap_or(text)).ok().map(Moment::from);
        }
        TimeType::Epoch => Timestamp::from_second(text.parse().ok()?).ok()?,
        TimeType::EpochMillis => Timestamp::from_millisecond(text.parse().ok()?).ok()?,
        TimeType::Timestamptz => text.replace(" UTC", "Z").parse().ok()?,
        _ => return text.parse().ok().map(|value| time.moment_of(value)),
    };
    Some(time.zone.moment_of(instant))
}
