//! Comparing two tables in the warehouse, against the same comparison in memory.

use std::collections::BTreeMap;

use backstitch::compare::{CompareSettings, Counts, Pair, Rules, Side, TableDiff, compare};
use backstitch::sql::time::{TimeColumn, TimeType};
use backstitch::ui;
use backstitch::warehouse::{
    Access, Canceller, Connection, Fault, Rows, SqlError, SqlResult, Warehouse,
};
use backstitch::window::Zone;
use serde_json::json;

use crate::on_engines;
use crate::support::{Engine, Lab};
use crate::warehouse::project;

const MARKUP: &str = "<script>x</script> | `a` @ann";

#[derive(Clone, PartialEq)]
struct Order {
    id: Option<u32>,
    day: Option<u32>,
    cents: u32,
    note: Option<&'static str>,
}

/// Keys repeat and go NULL, a row is doubled, a day is emptied, and some rows have no day.
fn orders() -> [Vec<Order>; 2] {
    let order = |n: u32| Order {
        id: (!n.is_multiple_of(20)).then_some(n / 2),
        day: (n < 56).then_some(n / 8 + 1),
        cents: n * 101,
        note: n.is_multiple_of(3).then_some(""),
    };
    let old: Vec<_> = (0..60).map(order).collect();
    let mut new = old.clone();
    for at in [0, 2, 3, 35, 58] {
        new[at].cents += 7;
    }
    new[5].note = Some(MARKUP);
    new.push(old[50].clone());
    new.push(Order { id: Some(99), day: Some(9), ..order(1) });
    new.retain(|order| order.day != Some(2));
    [old, new]
}

fn side(label: &str, orders: &[Order], more: &str) -> Side<'static> {
    let or_null = |value: Option<String>| value.unwrap_or("null".into());
    let row = |Order { id, day, cents, note }: &Order| {
        let id = or_null(id.map(|id| id.to_string()));
        let day = or_null(day.map(|day| format!("date '2024-06-0{day}'")));
        let note = or_null(note.map(|note| format!("'{note}'")));
        format!("({id}, {day}, {}.{:02}, {note})", cents / 100, cents % 100)
    };
    let rows = orders.iter().map(row).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "(select id, d as kind, cast(a as decimal(9, 2)) as \"a <b>\", cast(n as varchar) as note, \
         true as flag, json '[1]' as doc, {more} from (values {rows}) v (id, d, a, n))"
    );
    Side::new(label, sql)
}

fn without(ours: &[Order], theirs: &[Order]) -> Vec<Order> {
    let mut ours = ours.to_vec();
    for order in theirs {
        ours.iter().position(|own| own == order).map(|at| ours.remove(at));
    }
    ours
}

fn counts_in_memory(old: &[Order], new: &[Order]) -> Counts {
    let mut by_key = BTreeMap::<_, [u64; 2]>::new();
    for (side, unmatched) in [without(old, new), without(new, old)].iter().enumerate() {
        unmatched.iter().for_each(|order| by_key.entry(order.id).or_default()[side] += 1);
    }
    let mut counts = Counts::default();
    for [old, new] in by_key.into_values() {
        let changed = old.min(new);
        counts += Counts { added: new - changed, removed: old - changed, changed };
    }
    counts
}

/// Finds the first few comparisons of rows too big, and lets nothing be written.
struct Cramped<'c>(&'c mut dyn Connection, usize);

impl Connection for Cramped<'_> {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        panic!("a diff only reads, but it sent {sql}")
    }
    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        if sql.contains("row_number") && self.1 > 0 {
            self.1 -= 1;
            return Err(SqlError::new(Fault::TooBig, "out of memory"));
        }
        self.0.query(sql)
    }
    fn canceller(&self) -> Canceller {
        self.0.canceller()
    }
    fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

fn date_column(name: &str) -> TimeColumn {
    TimeColumn { name: name.into(), kind: TimeType::Date, zone: Zone::utc() }
}

fn counts_rows_and_sums_each_day(lab: Lab) {
    let project = project(&lab, "");
    let warehouse = Warehouse::new(&project, Access::Read);
    let (dialect, mut session) = (warehouse.dialect(), warehouse.connect().unwrap());
    let [old, new] = orders();
    let sum = |terms: [&str; 3]| terms.map(|term| dialect.as_float(term)).join(" + ");
    let (up, down) = (sum(["0.1", "0.2", "0.3"]), sum(["0.3", "0.2", "0.1"]));
    let (mut by_id, keyless_rules) =
        (Rules::new(&CompareSettings::default()), Rules::new(&CompareSettings::default()));
    by_id.keys = vec![vec!["no_such_column".into()], vec!["kind".into()], vec!["ID".into()]];
    let sides = [
        side("live", &old, &format!("{up} as x, cast(1 as integer) as n, 'a' as gone")),
        side("shadow", &new, &format!("{down} as x, cast(1 as bigint) as n, 2 as fresh")),
    ];
    let mut pair = Pair::new(MARKUP.into(), sides, Some(date_column("kind")), &by_id);
    let mut diff = |pair: &Pair, refusals| {
        compare(&mut Cramped(&mut *session, refusals), &warehouse, pair).map_err(|it| it.error)
    };

    let whole = diff(&pair, 0).unwrap();
    assert_eq!(whole.rows.counts, counts_in_memory(&old, &new));
    assert_eq!(
        json!(whole.rows.changed_columns),
        json!([{"name": "a <b>", "rows": 5}, {"name": "note", "rows": 1}])
    );
    let (added, removed) = (&whole.added_columns[0].name, &whole.removed_columns[0].name);
    assert_eq!([added, removed, &whole.retyped_columns[0].name], ["fresh", "gone", "n"]);
    assert_eq!(whole.summed_columns, ["a <b>", "x", "n", "fresh"]);
    assert_eq!(whole.days.len(), 9);
    for entry in &whole.days {
        let day = entry.day.map(|day| day.day() as u32);
        let [old, new] = [&old, &new]
            .map(|all| all.iter().filter(|order| order.day == day).cloned().collect::<Vec<_>>());
        assert_eq!(entry.counts, counts_in_memory(&old, &new), "{day:?}");
        for (totals, orders) in [(&entry.old, old), (&entry.new, new)] {
            let cents = orders.iter().map(|order| order.cents).reduce(|a, b| a + b);
            let expected = (orders.len() as u64, cents.map(|cents| f64::from(cents) / 100.0));
            assert_eq!((totals.rows, totals.sums[0]), expected, "{day:?}");
        }
    }

    let chunked = diff(&pair, if lab.engine == Engine::Trino { 1 } else { 2 }).unwrap();
    assert!(chunked.chunks > 1);
    assert_eq!(json!([chunked.rows.counts, chunked.days]), json!([whole.rows.counts, whole.days]));
    assert!(diff(&pair, 99).unwrap_err().hint.unwrap().contains("one day is too much"));

    (pair.rules, pair.time) = (&keyless_rules, None);
    let [removed, added] = [without(&old, &new), without(&new, &old)].map(|rows| rows.len() as u64);
    let keyless = diff(&pair, 0).unwrap();
    assert_eq!(keyless.rows.counts, Counts { added, removed, changed: 0 });
    assert!(diff(&pair, 1).unwrap_err().hint.unwrap().contains("event_time"));
    if lab.engine == Engine::Trino {
        return;
    }

    let mut of = |old: &str, new: &str| {
        let [old, new] = [old, new].map(|sql| Side::new("t", format!("({sql})")));
        diff(&Pair::new("plain".into(), [old, new], None, &keyless_rules), 0).unwrap()
    };
    let nothing = "select 1 as a where false";
    assert_eq!(of(nothing, "select 1 as a").rows.counts.added, 1);
    assert_eq!(of("select 1 as a", "select 1 as b").rows.counts.total(), 2);
    let (empty, same) = (of(nothing, nothing), of("select 1 as a", "select 1 as a"));
    assert!(empty.is_same() && same.is_same() && !whole.is_same());
    if lab.engine == Engine::DuckDb {
        data_stays_text_in_every_format(&[same, whole, empty]);
    }
}
on_engines!(counts_rows_and_sums_each_day);

/// Sixty rows on six days, from the number `n`.
fn numbered(values: &str) -> Side<'static> {
    let numbers = (0..60).map(|n| format!("({n}, date '2024-06-0{}')", 1 + n / 10));
    let numbers = numbers.collect::<Vec<_>>().join(", ");
    Side::new("t", format!("(select n as order_id, {values} from (values {numbers}) v (n, d))"))
}

fn digests_spare_the_rows_and_the_rest_says_where(lab: Lab) {
    let project = project(&lab, "");
    let warehouse = Warehouse::new(&project, Access::Read);
    let (dialect, mut session) = (warehouse.dialect(), warehouse.connect().unwrap());
    let mut diff = |old: &str, new: &str, settings: &CompareSettings, refusals| {
        let mut rules = Rules::new(settings);
        rules.keys = vec![vec!["order_id".into()]];
        let sides = [old, new].map(numbered);
        let pair = Pair::new("t".into(), sides, Some(date_column("d")), &rules);
        compare(&mut Cramped(&mut *session, refusals), &warehouse, &pair).unwrap()
    };
    let (usual, float) = (CompareSettings::default(), |value: &str| dialect.as_float(value));
    let odd = format!(
        "case n when 0 then {} when 1 then {} when 2 then {} when 3 then null else {} end",
        float("'NaN'"),
        float("'-Infinity'"),
        float("0"),
        float("n - 30"),
    );

    // Each comparison of rows would be refused here.
    let noisy = |terms: [&str; 3]| format!("({odd}) * ({}) as x", terms.map(float).join(" + "));
    let old = format!("d, {}, cast(n as integer) as small", noisy(["0.1", "0.2", "0.3"]));
    let new = format!("d, {}, cast(n as bigint) as small", noisy(["0.3", "0.2", "0.1"]));
    assert_eq!(diff(&old, &new, &usual, 99).rows.counts.total(), 0);
    let ignoring =
        CompareSettings { ignore_columns: vec!["STAMP".into()], ..CompareSettings::default() };
    let stamped = diff("d, 1 as stamp", "d, 2 as stamp", &ignoring, 99);
    assert!(stamped.is_same() && stamped.ignored_columns[0].name == "stamp");

    let beyond =
        format!("d, ({odd}) * case n when 45 then 1.000000002e0 when 1 then -1 else 1 end as x");
    let found = diff(&format!("d, {odd} as x"), &beyond, &usual, 0);
    assert_eq!(json!(found.differing_days()), json!(["2024-06-01", "2024-06-05"]));

    // Two rows trade their days, so that no count changes.
    let traded = "case n when 1 then date '2024-06-04' when 31 then date '2024-06-01' \
                  when 11 then null else d end as d";
    let found = diff("d", traded, &usual, 0);
    assert_eq!(
        json!(found.differing_days()),
        json!([null, "2024-06-01", "2024-06-02", "2024-06-04"])
    );
    assert_eq!(found.days.iter().map(|day| day.moved_away).sum::<u64>(), 3);

    let columns = "d, 'shop' as system, case when n % 7 = 0 then 'J''P' else 'US' end as country";
    let (old, new) = (
        format!("{columns}, n as amount"),
        format!("{columns}, case when n % 7 = 0 then -1 else n end as amount"),
    );
    let text = |diff: TableDiff| anstream::adapter::strip_str(&ui::diff::text(&[diff])).to_string();
    let found = diff(&old, &new, &usual, 0);
    assert_eq!(found.summed_columns, ["amount"]);
    assert!(text(found).contains("all 9 changed rows have country = 'J''P'\n"));
    let withheld = diff(&old, &new, &CompareSettings { no_samples: true, ..usual }, 0);
    assert_eq!(withheld.rows.counts.changed, 9);
    assert!(!json!(withheld).to_string().contains("J'"));
}
on_engines!(digests_spare_the_rows_and_the_rest_says_where);

fn data_stays_text_in_every_format(diffs: &[TableDiff]) {
    let text = anstream::adapter::strip_str(&ui::diff::text(diffs)).to_string();
    insta::assert_snapshot!("text", text);
    insta::assert_snapshot!("markdown", ui::diff::markdown(diffs));

    let page = ui::diff::html(diffs);
    assert!(page.contains("&lt;script&gt;x") && page.contains("<polyline"));
    for unwanted in ["<script", "<b>", "//", "src=", "url(", "NaN"] {
        assert!(!page.contains(unwanted), "{unwanted} in {page}");
    }
    let many = ui::diff::markdown(&vec![diffs[1].clone(); 500]);
    assert!(many.len() < 65_536 && many.contains("500 of 500 tables differ"));
}
