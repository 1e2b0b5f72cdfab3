//! A digest is a count and a hash of the columns that a query reads of one input: for each day or bucket
//! of an input that is cut, and one for an input that is read whole.
//!
//! | name | value |
//! | --- | --- |
//! | `INPUT` | how the input is digested; for a window with its own moment, the engine's identity of it |
//! | `INPUT PART` | the digest of a day, of the rows with no time (`-`), of some buckets, or of `all` |
//! | `INPUT version` | the engine's version of the input, which spares a scan while it stays the same |
//! | `clock` | the clock, at the grain at which the query uses it |

use jiff::civil::Date;

use super::pin::{Pin, is_among};
use super::stale::AffectedRows;
use super::{CutQuery, Moments, PinnedMoment};
use crate::analysis::{TableName, TimeCut};
use crate::backfill::conditions::{any, within};
use crate::backfill::env::Safeguard;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Buckets, Checksums, Run};
use crate::backfill::model::{Cutter, Input, limit_of};
use crate::backfill::session::Session;
use crate::hash;
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::warehouse::{Column, Fault, find};
use crate::window::{Span, Window, add_days};

const BUCKETS_IN_A_DIGEST: u32 = 256;
const CLOCK: &str = "clock";
const NO_TIME: &str = "-";
const VERSION: &str = "version";

/// What the chunks read of one input.
pub(super) struct DigestScope<'s> {
    pub input: &'s Input,
    pub columns: Vec<Column>,
    pub condition: String,
    split: Split,
}

#[derive(Debug)]
enum Split {
    None,
    Days(TimeColumn),
    /// By the hash of these values.
    Buckets(Vec<String>),
}

impl<'s> DigestScope<'s> {
    /// Which of its columns holds the time by which it is cut.
    pub fn time_column(&self) -> Option<usize> {
        let Split::Days(time) = &self.split else { return None };
        self.columns.iter().position(|column| column.name == time.name)
    }

    pub fn all_of(input: &'s Input) -> Self {
        DigestScope {
            input,
            columns: input.columns.clone(),
            condition: "true".into(),
            split: Split::None,
        }
    }

    /// For the chunks of `times`.
    pub fn of(cut: CutQuery, input: &'s Input, times: &[TimeRange]) -> Self {
        let (query, mut scope) = (cut.query, DigestScope::all_of(input));
        let is_it = |name: &&TableName| {
            query.reads.find(name).is_some_and(|found| found.relation == input.relation)
        };
        let names: Vec<&TableName> = query.inputs.keys().filter(is_it).collect();
        let Some(name) = names.first() else { return scope };
        let read: Option<Vec<&[String]>> =
            names.iter().map(|name| query.analysis.columns_read(name)).collect();
        let is_read = |column: &Column| {
            let mut read = read.iter().flatten().copied().flatten();
            read.any(|name| name.eq_ignore_ascii_case(&column.name))
        };
        // A model's own window is rendered anew for each chunk, and its later runs may read more.
        if scope.columns.iter().any(is_read) && !matches!(cut.cutter, Cutter::OwnWindow) {
            scope.columns.retain(is_read);
        }
        if let Some((time_cut, time)) = proved_by_time(cut).zip(cut.time) {
            let dialect = cut.model.env.dialect();
            let spell = |value, kind| dialect.time_literal(value, kind);
            let of_times =
                |times: &TimeRange| time_cut.condition_on(name, &limit_of(time, *times), &spell);
            let conditions: Option<Vec<String>> = times.iter().map(of_times).collect();
            scope.condition = conditions.map_or(scope.condition, any);
            let bounded = time_cut.inputs().into_iter().find(|cut| is_it(&&cut.table));
            let column = bounded.and_then(|cut| cut.column);
            scope.split =
                column.and_then(|name| time_of(cut, input, &name)).map_or(Split::None, Split::Days);
        } else if let Cutter::Key(key_cut) = cut.cutter {
            scope.split = key_cut.key_of(name).map_or(Split::None, Split::Buckets);
        }
        scope
    }

    /// Short, as it is stored for each day.
    fn name(&self) -> String {
        hash::of(self.input.relation.sql())[..8].to_owned()
    }
}

fn proved_by_time<'c>(cut: CutQuery<'c>) -> Option<&'c TimeCut> {
    match cut.cutter {
        Cutter::Time(time_cut) => Some(time_cut),
        Cutter::OwnWindow if !cut.model.reads_itself => cut.query.analysis.time.as_ref().ok(),
        _ => None,
    }
}

/// The column `name` of `input`, if it is certain how it holds its time.
fn time_of(cut: CutQuery, input: &Input, name: &str) -> Option<TimeColumn> {
    let (column, time) = (find(&input.columns, name)?, cut.time?);
    let is_of_one_type = find(&cut.query.columns, &time.name)?.data_type == column.data_type;
    let kind = match TimeType::of(&column.data_type)? {
        _ if is_of_one_type && cut.query.analysis.time_type.is_none() => time.kind,
        TimeType::Epoch | TimeType::Text => return None,
        kind => kind,
    };
    Some(TimeColumn { name: column.name.clone(), kind, zone: time.zone.clone() })
}

/// Takes the digests of one run, and says what a change to each of them reaches.
pub struct Digester<'d> {
    cut: CutQuery<'d>,
    moments: Moments,
    scopes: Vec<DigestScope<'d>>,
    /// Where a digest is halved if it is too big for one query.
    days: Option<Window>,
}

impl<'d> Digester<'d> {
    pub fn new(cut: CutQuery<'d>, moments: Moments, run: &Run) -> Self {
        let (own, times) = (cut.own_tables(), run.times());
        let is_digested = |input: &&Input| match moments {
            Moments::One => input.is_named,
            Moments::EachWindow => !input.is_view && !is_among(input, &own),
        };
        let inputs = cut.query.reads.tables.iter().filter(is_digested);
        let inputs =
            inputs.filter(|input| !is_among(input, std::slice::from_ref(&cut.model.shadow)));
        let mut scopes: Vec<DigestScope> =
            inputs.map(|input| DigestScope::of(cut, input, &times)).collect();
        // Such a cut is compared with one query afterwards, unless each window may have its own moment.
        let follows_its_window =
            moments == Moments::EachWindow || cut.query.analysis.window_limits_time;
        if matches!(cut.cutter, Cutter::OwnWindow)
            && proved_by_time(cut).is_none()
            && follows_its_window
        {
            scopes.iter_mut().for_each(|scope| scope.split = by_own_window(cut, scope.input));
        }
        Digester { cut, moments, scopes, days: run.range().map(Span::days) }
    }

    /// None if some input is not known or cannot be read whole. `before` are those of the last moment.
    pub fn take(
        &self,
        session: &mut Session,
        moment: &PinnedMoment,
        before: Option<&Checksums>,
    ) -> RunResult<Option<Checksums>> {
        let (mut digests, has_one_moment) = (Checksums::new(), self.moments == Moments::One);
        if has_one_moment && self.cut.query.reads.gap.is_some() {
            return Ok(None);
        }
        for scope in &self.scopes {
            let table = &scope.input.relation;
            if !has_one_moment && let Some(identity) = session.engine.identity(session, table)? {
                digests.insert(scope.name(), short(identity));
                continue;
            }
            match self.of_input(session, &moment.pin, scope, before) {
                Ok(own) => digests.extend(own),
                Err(failure) if matches!(failure.fault, Some(Fault::User | Fault::TooBig)) => {
                    let cause = failure.error.message.lines().next().unwrap_or_default();
                    session.env.info(&format!(
                        "{table} cannot be digested, so a resume may start over: {cause}"
                    ));
                    if has_one_moment {
                        return Ok(None);
                    }
                }
                Err(failure) => return Err(failure),
            }
        }
        if has_one_moment && session.env.applies(Safeguard::Clock) {
            digests.insert(CLOCK.into(), short(self.clock_digest(moment)));
        }
        Ok(Some(digests))
    }

    /// A stamp that the chunks are cut by cannot be set afterwards.
    fn clock_digest(&self, moment: &PinnedMoment) -> String {
        let is_the_time = |(name, _): &(String, String)| {
            self.cut.time.is_some_and(|time| time.name.eq_ignore_ascii_case(name))
        };
        let stamp = moment.clock.stamps().into_iter().find(is_the_time);
        moment.clock.digest() + &stamp.map(|(_, value)| value).unwrap_or_default()
    }

    fn of_input(
        &self,
        session: &mut Session,
        pin: &Pin,
        scope: &DigestScope,
        before: Option<&Checksums>,
    ) -> RunResult<Checksums> {
        let name = scope.name();
        let (how, version_name) = (
            short(format!("{:?}", (&scope.columns, split_key(&scope.split)))),
            format!("{name} {VERSION}"),
        );
        let version = pin.version_of(&scope.input.relation);
        let version = version.map(|version| short(format!("{version} {how} {}", scope.condition)));
        if let Some(before) = before
            .filter(|before| version.is_some() && before.get(&version_name) == version.as_ref())
        {
            let own = before.iter().filter(|(key, _)| key.starts_with(&name));
            return Ok(own.map(|(key, value)| (key.clone(), value.clone())).collect());
        }
        let mut digests = Checksums::from([(name.clone(), how)]);
        digests.extend(version.map(|version| (version_name, version)));
        for (part, digest) in parts(session, pin, scope, TimeRange::ALL, self.days)? {
            // Values that are no day may be spread over both halves of a query.
            let all = digests.entry(format!("{name} {part}")).or_default();
            *all = short(format!("{all}{digest}"));
        }
        Ok(digests)
    }

    /// The rows of the model that may differ if the digest called `name` does.
    pub fn reach(&self, name: &str) -> AffectedRows {
        let found = name.split_once(' ').and_then(|(input, part)| {
            Some((self.scopes.iter().find(|scope| scope.name() == input)?, part))
        });
        let reach = found.and_then(|(scope, part)| match (&scope.split, part) {
            (_, VERSION) => Some(AffectedRows::Nothing),
            (Split::Days(_), NO_TIME) => Some(AffectedRows::Times(Span::UNDATED)),
            (Split::Days(column), day) => self.times_of(scope.input, column, day.parse().ok()?),
            (Split::Buckets(_), nth) => {
                let first = nth.parse::<f64>().ok()? as u32 * BUCKETS_IN_A_DIGEST;
                Some(AffectedRows::Keys(Buckets { first, end: first + BUCKETS_IN_A_DIGEST }))
            }
            (Split::None, _) => None,
        });
        reach.unwrap_or(AffectedRows::Everything)
    }

    fn times_of(&self, input: &Input, column: &TimeColumn, day: Date) -> Option<AffectedRows> {
        let day = Some(day).filter(|day| (1001..9000).contains(&day.year())).map(Window::day)?;
        let Some(time_cut) = proved_by_time(self.cut) else {
            return Some(AffectedRows::Times(day.into()));
        };
        let [from, until] = [day.from, day.until].map(|bound| column.value_at(bound.into()));
        let (from, until) = time_cut.reach(&input.relation, &column.name, from, until)?;
        let time = self.cut.time?;
        Some(AffectedRows::Times(Span { from: time.moment_of(from), until: time.moment_of(until) }))
    }
}

/// A window of the model reads the same days of the input that its time comes from.
fn by_own_window(cut: CutQuery, input: &Input) -> Split {
    let mut sources = cut.query.analysis.time_source.iter();
    let source = sources.find(|source| source.table.may_be(&input.relation));
    source.and_then(|source| time_of(cut, input, &source.column)).map_or(Split::None, Split::Days)
}

fn split_key(split: &Split) -> Vec<String> {
    match split {
        Split::None => Vec::new(),
        Split::Days(time) => {
            vec![time.name.clone(), time.kind.name().into(), time.zone.name().into()]
        }
        Split::Buckets(values) => values.clone(),
    }
}

/// The digest of each part of the input's own `times`. If that is too big, it is halved within `days`.
fn parts(
    session: &mut Session,
    pin: &Pin,
    scope: &DigestScope,
    times: TimeRange,
    days: Option<Window>,
) -> RunResult<Vec<(String, String)>> {
    let (engine, mut condition) = (session.engine, scope.condition.clone());
    let (part, grouping) = match &scope.split {
        Split::None => ("'all'".to_owned(), ""),
        Split::Days(time) => {
            condition = format!("({condition}) and {}", within(engine, time, times));
            (engine.day(time), " group by 1")
        }
        Split::Buckets(values) => {
            (format!("floor({} / {BUCKETS_IN_A_DIGEST})", engine.key_hash(values)), " group by 1")
        }
    };
    let (digest, table) = (engine.digest(&scope.columns), session.name(&scope.input.relation));
    let query =
        format!("select {part}, count(*), {digest} from {table} where {condition}{grouping}");
    let query = pin.apply(engine, &query);
    let halves = days.filter(|days| days.days() > 1 && matches!(scope.split, Split::Days(_)));
    match (pin.read(session, |session| Ok(session.query_anew(&query)?)), halves) {
        (Err(failure), Some(days)) if failure.is(Fault::TooBig) => {
            let middle = add_days(days.from, days.days() / 2);
            let earlier = TimeRange { until: Some(middle.into()), ..times };
            let later = TimeRange { from: Some(middle.into()), with_nulls: false, ..times };
            let mut all =
                parts(session, pin, scope, earlier, Some(Window { until: middle, ..days }))?;
            all.extend(parts(session, pin, scope, later, Some(Window { from: middle, ..days }))?);
            Ok(all)
        }
        (rows, _) => {
            let named = |row: Vec<Option<String>>| {
                (row[0].clone().unwrap_or(NO_TIME.into()), format!("{:?}", &row[1..]))
            };
            Ok(rows?.rows.into_iter().map(named).collect())
        }
    }
}

fn short(text: String) -> String {
    hash::of(text)[..16].to_owned()
}
