//! The query that gives a live table's rows with new values in some columns, and the counts that verify its key.

use super::values::Refill;
use crate::backfill::conditions::{any, in_buckets};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Buckets;
use crate::backfill::model::Substitute;
use crate::backfill::session::{Session, read_count};
use crate::sql::{Relation, subquery};
use crate::warehouse::{Column, Engine, Fault, find};
use crate::window::Span;

const LIVE: &str = "backstitch_live";
const NEW: &str = "backstitch_new";
const MATCHED: &str = "backstitch_matched";

/// A count that is too big for the engine is halved, down to this many buckets of keys.
const FEWEST_BUCKETS: u32 = 256;

pub fn stored_value(engine: &dyn Engine, column: &Column) -> String {
    format!("{LIVE}.{}", engine.quote(&column.name))
}

fn new_value(engine: &dyn Engine, column: &Column) -> String {
    format!("{NEW}.{}", engine.quote(&column.name))
}

pub fn over_live(engine: &dyn Engine, table: &Relation, values: &str) -> String {
    format!("select {values}\nfrom {} as {LIVE}", engine.relation_sql(table))
}

#[derive(Clone)]
pub struct RefillSql {
    engine: &'static dyn Engine,
    table: Relation,
    /// The new table's columns, each with its value.
    values: Vec<(Column, String)>,
    /// Each column of the key, as the table has it and as the model gives it.
    key: Vec<(Column, Column)>,
    /// What is read of the model's query besides the key.
    joined: Vec<Column>,
    /// One of those that the table lacks, which is NULL in each row with no match.
    added: Option<Column>,
    /// For each of those with a new type: the condition that an old value is not the same in it.
    altered: Vec<String>,
    /// A key with a NULL matches too, which is dearer.
    pub matches_nulls: bool,
}

impl RefillSql {
    /// `live` are the table's columns, and `given` the model's. Those that the model has not keep their place at the end.
    pub fn new(
        session: &mut Session,
        refill: &Refill,
        table: &Relation,
        (live, given): (&[Column], &[Column]),
    ) -> RunResult<Self> {
        let engine = session.engine;
        let both = |name: &String| Some((find(live, name)?.clone(), find(given, name)?.clone()));
        let mut sql = RefillSql {
            engine,
            table: table.clone(),
            values: Vec::new(),
            key: refill.key.iter().filter_map(both).collect(),
            joined: Vec::new(),
            added: None,
            altered: Vec::new(),
            matches_nulls: false,
        };
        let kept = |stored: &Column| (stored.clone(), stored_value(engine, stored));
        for column in given {
            let (name, stored) = (column.name.to_lowercase(), find(live, &column.name));
            let value = match refill.formulas.get(&name) {
                Some(formula) => Some((column.clone(), formula.sql.clone())),
                None if refill.changed.contains_key(&name) => {
                    Some((column.clone(), sql.join(session, column, stored)?))
                }
                None => stored.map(kept),
            };
            sql.values.extend(value);
        }
        let is_left_over = |stored: &&Column| {
            find(given, &stored.name).is_none()
                && !refill.changed.contains_key(&stored.name.to_lowercase())
        };
        sql.values.extend(live.iter().filter(is_left_over).map(kept));
        Ok(sql)
    }

    /// The value of a column that comes from the model's query. A row with no match keeps what it has.
    fn join(
        &mut self,
        session: &mut Session,
        column: &Column,
        stored: Option<&Column>,
    ) -> RunResult<String> {
        self.joined.push(column.clone());
        let new = new_value(self.engine, column);
        let Some(stored) = stored else {
            self.added = Some(column.clone());
            return Ok(new);
        };
        let old = stored_value(self.engine, stored);
        let or_else =
            |old: &str| format!("case when {NEW}.{MATCHED} is null then {old} else {new} end");
        if stored.data_type == column.data_type {
            return Ok(or_else(&old));
        }
        let cast = format!("cast({old} as {})", column.data_type);
        let is_altered = format!("cast({cast} as {}) <> {old}", stored.data_type);
        match session.describe(&over_live(self.engine, &self.table, &is_altered)) {
            Err(error) if error.fault == Fault::User => {
                self.altered.push(format!("{old} is not null"));
                Ok(new)
            }
            described => {
                described?;
                self.altered.push(is_altered);
                Ok(or_else(&cast))
            }
        }
    }

    /// For messages. Empty if nothing is joined.
    pub fn key(&self) -> String {
        self.key.iter().map(|(stored, _)| &*stored.name).collect::<Vec<_>>().join(", ")
    }

    /// Whether the model's query is joined, by a key that lacks `column`.
    pub fn joins_without(&self, column: Option<&str>) -> bool {
        !self.key.is_empty() && self.key.iter().all(|(stored, _)| Some(&*stored.name) != column)
    }

    pub fn columns(&self) -> Vec<Column> {
        self.values.iter().map(|(column, _)| column.clone()).collect()
    }

    /// The table's rows, for as long as no column comes from the model's query.
    pub fn own_rows(&self) -> String {
        let named = |(column, value): &(Column, String)| {
            format!("{value} as {}", self.engine.quote(&column.name))
        };
        let values: Vec<String> = self.values.iter().map(named).collect();
        over_live(self.engine, &self.table, &values.join(", "))
    }

    /// `header` and `window` are those of the model's whole query.
    pub fn substitute(&self, header: Option<String>, window: Option<Span>) -> Substitute {
        if self.joined.is_empty() {
            return Substitute::Sql { sql: self.own_rows(), header };
        }
        let (before, after) = self.around_the_model("true");
        Substitute::Around { before: self.own_rows() + &before, window, after }
    }

    /// The texts before and after the model's query, which join those of its rows that meet `condition`.
    fn around_the_model(&self, condition: &str) -> (String, String) {
        let engine = self.engine;
        let read = self.key.iter().map(|(_, given)| given).chain(&self.joined);
        let names: Vec<String> = read.map(|column| engine.quote(&column.name)).collect();
        let same = |(stored, given): &(Column, Column)| {
            let (old, new) = (stored_value(engine, stored), new_value(engine, given));
            if self.matches_nulls { engine.same_key(&old, &new) } else { format!("{old} = {new}") }
        };
        let on: Vec<String> = self.key.iter().map(same).collect();
        let filter =
            if condition == "true" { String::new() } else { format!(" where {condition}") };
        (
            format!("\nleft join (select {}, 1 as {MATCHED} from ", names.join(", ")),
            format!(" as model{filter}) as {NEW}\non {}", on.join(" and ")),
        )
    }

    /// Whether a row of `query`, which has the model's columns, has the key of a live row.
    pub fn has_a_match(&self, session: &mut Session, query: &str) -> RunResult<bool> {
        let keys = RefillSql { joined: Vec::new(), ..self.clone() };
        let (before, after) = keys.around_the_model("true");
        let (rows, query) = (over_live(self.engine, &self.table, "1"), subquery(query));
        let first = format!("{rows}{before}{query}{after}\nwhere {NEW}.{MATCHED} = 1 limit 1");
        Ok(!session.query_anew(&first)?.rows.is_empty())
    }

    /// How many live rows `query`, the model's, has no match for, and how many of those would not keep a value.
    pub fn count_unmatched(
        &self,
        session: &mut Session,
        shadow: &Relation,
        query: &str,
    ) -> RunResult<[u64; 2]> {
        let engine = self.engine;
        let (rows, suspect) = match self.added.as_ref().filter(|_| self.altered.is_empty()) {
            Some(added) => (shadow, format!("{} is null", stored_value(engine, added))),
            None => (&self.table, "true".into()),
        };
        let first_suspect = format!("{} where {suspect} limit 1", over_live(engine, rows, "1"));
        if self.joined.is_empty() || session.query_anew(&first_suspect)?.rows.is_empty() {
            return Ok([0, 0]);
        }
        let old: Vec<_> = self.key.iter().map(|(stored, _)| stored_value(engine, stored)).collect();
        let new: Vec<_> = self.key.iter().map(|(_, given)| engine.quote(&given.name)).collect();
        let counts = format!("count(*), count(case when {} then 1 end)", any(self.altered.clone()));
        by_buckets(session, Buckets::ALL, &|buckets| {
            let (before, after) = self.around_the_model(&among(engine, &new, buckets));
            format!(
                "{}{before}{}{after}\nwhere {NEW}.{MATCHED} is null and {suspect} and {}",
                over_live(engine, rows, &counts),
                subquery(query),
                among(engine, &old, buckets)
            )
        })
    }
}

/// How a key's values fall in some rows. NULL counts as one value.
pub struct KeyCount {
    /// The rows beyond the first of each value.
    pub repeats: u64,
    pub has_nulls: bool,
}

impl KeyCount {
    /// Of the rows that follow `from` in a query, which have `columns`.
    pub fn of(
        session: &mut Session,
        from: &str,
        columns: &[Column],
        key: &[String],
    ) -> RunResult<Self> {
        if key.is_empty() {
            return Ok(KeyCount { repeats: 0, has_nulls: false });
        }
        let engine = session.engine;
        let key = key.iter().filter_map(|name| find(columns, name));
        let key: Vec<String> = key.map(|column| engine.quote(&column.name)).collect();
        let listed = key.join(", ");
        let has_null = any(key.iter().map(|name| format!("{name} is null")));
        let [repeats, nulls] = by_buckets(session, Buckets::ALL, &|buckets| {
            let rows = format!("{from} where {}", among(engine, &key, buckets));
            match &key[..] {
                // Engines count the values of one column much faster than they group by it.
                [only] => format!(
                    "select count(*) - count(distinct {only}) - least(count(*) - count({only}), 1), \
                     count(*) - count({only}) from {rows}"
                ),
                _ => format!(
                    "select cast(coalesce(sum(copies - 1), 0) as {}), count(case when {has_null} then 1 end) \
                     from (select {listed}, count(*) as copies from {rows} group by {listed}) as keyed",
                    engine.integer_type()
                ),
            }
        })?;
        Ok(KeyCount { repeats, has_nulls: nulls > 0 })
    }
}

fn among(engine: &dyn Engine, key: &[String], buckets: Buckets) -> String {
    if buckets == Buckets::ALL { "true".into() } else { in_buckets(engine, key, buckets) }
}

/// Sums the two counts that `query` gives for some buckets of keys.
fn by_buckets(
    session: &mut Session,
    buckets: Buckets,
    query: &dyn Fn(Buckets) -> String,
) -> RunResult<[u64; 2]> {
    match session.query_anew(&query(buckets)) {
        Err(error)
            if error.fault == Fault::TooBig && buckets.end - buckets.first > FEWEST_BUCKETS =>
        {
            let middle = buckets.first.midpoint(buckets.end);
            let first = by_buckets(session, Buckets { end: middle, ..buckets }, query)?;
            let second = by_buckets(session, Buckets { first: middle, ..buckets }, query)?;
            Ok([first[0] + second[0], first[1] + second[1]])
        }
        rows => {
            let row = rows?.texts().next().unwrap_or_default();
            let count = |at: usize| read_count(row.get(at).map(String::as_str));
            Ok([count(0)?, count(1)?])
        }
    }
}
