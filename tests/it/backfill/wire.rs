//! Runs in this process, with a hand on the wire and the clock, for moments that cannot be hit from outside.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstitch::backfill::{Backfill, Edit, EditOptions, Options, Progress, Site};
use backstitch::project::{self, Project};
use backstitch::render::Mode;
use backstitch::warehouse::{Access, Canceller, Connection, Interrupt, Rows, SqlResult, Warehouse};
use backstitch::window::{Clock, Window};
use jiff::civil::date;

use super::shop::{self, DAILY, assert_rows};
use crate::on_engines;
use crate::support::Lab;

/// Gets each statement, whether it is a write, and a way to send SQL on the same session.
pub type Tap =
    Arc<dyn Fn(&str, bool, &mut dyn FnMut(&str) -> SqlResult<()>) -> SqlResult<()> + Send + Sync>;

struct Tapped(Box<dyn Connection>, Tap);

impl Connection for Tapped {
    fn execute(&mut self, sql: &str) -> SqlResult<Option<u64>> {
        let mut rows = None;
        self.1(sql, true, &mut |sql| self.0.execute(sql).map(|count| rows = count)).map(|()| rows)
    }

    fn query(&mut self, sql: &str) -> SqlResult<Rows> {
        let mut rows = Rows::default();
        self.1(sql, false, &mut |sql| self.0.query(sql).map(|found| rows = found)).map(|()| rows)
    }

    fn canceller(&self) -> Canceller {
        self.0.canceller()
    }

    fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    fn tag(&mut self, tag: &str) {
        self.0.tag(tag);
    }
}

struct Silent;

impl Progress for Silent {
    fn start(&self, _: u64, _: u64) {}
    fn chunk(&self, _: Window, _: Option<u64>, _: Duration) {}
    fn end(&self) {}
}

impl backstitch::log::Log for Silent {
    fn debug(&self, _: &str) {}
    fn info(&self, _: &str) {}
    fn warn(&self, _: &str) {}
    fn hide(&self, _: Vec<String>) {}
}

pub fn load(lab: &Lab) -> Project {
    let options =
        project::Options { cwd: lab.dir.clone(), dbt: Some(lab.dbt.clone()), ..Default::default() };
    Project::load(&options, Arc::new(Silent)).unwrap()
}

/// Surroundings on 2024-02-01, with no waiting, in which every statement passes through `tap`.
pub fn site<'a>(
    project: &'a Project,
    warehouse: &'a Warehouse<'a>,
    interrupt: &'a Interrupt,
    tap: Tap,
) -> Site<'a> {
    let clock = Clock { started: jiff::Timestamp::now(), pinned: Some(date(2024, 2, 1)) };
    let mut site = Site::new(project, warehouse, clock, interrupt, &Silent);
    site.connect = Box::new(move || Ok(Box::new(Tapped(warehouse.connect()?, tap.clone()))));
    (site.pace.first_retry, site.pace.silence, site.pace.trust) =
        (Duration::ZERO, Duration::ZERO, Duration::ZERO);
    (site.pace.pulse, site.pace.lock_patience) =
        (Duration::from_secs(3600), Duration::from_secs(30));
    site
}

pub fn options(period: &str) -> Options {
    Options {
        period: Some(period.parse().unwrap()),
        threads: Some(1),
        renderer: Mode::Native,
        ..Options::default()
    }
}

/// Sends `extra` once, just before the first statement that holds `words`.
fn once_before(words: &'static str, extra: &'static str) -> Tap {
    let done = AtomicBool::new(false);
    Arc::new(move |sql, _, send| {
        if sql.contains(words) && !done.swap(true, Ordering::SeqCst) {
            send(extra)?;
        }
        send(sql)
    })
}

fn things_that_change_during_a_run(lab: Lab) {
    shop::set_up(&lab);
    let offsets = "select cast(happened_at as date) as day, id from $events where cast(happened_at as date) \
                   between current_date + {{ var('append_diff_start', -7) }} and current_date + {{ var('append_diff_end', 0) }}";
    shop::model(&lab, "offsets", "materialized='table'", offsets);
    lab.write(super::edit::DAILY_EDIT, super::edit::TIMES_100);
    let (project, interrupt) = (load(&lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let backfill = |site: &Site, model: &str, options| {
        let site = Site {
            connect: Box::new(|| (site.connect)()),
            today: Box::new(|zone| (site.today)(zone)),
            who: String::new(),
            ..*site
        };
        Backfill::plan(&site, project.manifest.model(model).unwrap(), options)
            .and_then(Backfill::run)
    };
    let tapped = |tap| site(&project, &warehouse, &interrupt, tap);

    // W4: midnight passes as the first chunk is written.
    let today = Arc::new(Mutex::new(date(2024, 1, 31)));
    let clock = today.clone();
    let mut at_midnight = tapped(Arc::new(move |sql, _, send| {
        if sql.contains("as chunk") {
            *clock.lock().unwrap() = date(2024, 2, 1);
        }
        send(sql)
    }));
    at_midnight.today = Box::new(move |_| *today.lock().unwrap());
    assert_eq!(backfill(&at_midnight, "daily", options("30d")).unwrap().chunks, 2);
    assert_rows(&lab, "daily", DAILY);

    // W4: the engine's midnight falls between asking it for the day and sending the second chunk.
    let (chunks, straddled) = (Mutex::new(0), AtomicBool::new(false));
    let late = tapped(Arc::new(move |sql, _, send| {
        *chunks.lock().unwrap() += usize::from(sql == "commit");
        match sql.contains("backstitch_today")
            && *chunks.lock().unwrap() == 2
            && !straddled.swap(true, Ordering::SeqCst)
        {
            true => send("select current_date - 1"),
            false => send(sql),
        }
    }));
    backfill(&late, "offsets", options("20d")).unwrap();
    assert_rows(&lab, "offsets", "select cast(happened_at as date), id from $schema.events");

    // B6 and W4: the daily job writes between the last check and the swap.
    let todays =
        tapped(once_before("analyze", "insert into shop.daily values ('2024-02-01', 1, 1)"));
    assert_eq!(backfill(&todays, "daily", options("20d")).unwrap().after.unwrap().rows, 32);
    let with_todays = format!("{DAILY} union all select '2024-02-01', 1, 1");
    assert_rows(&lab, "daily", &with_todays);
    let older =
        tapped(once_before("analyze", "insert into shop.daily values ('2023-01-01', 1, 1)"));
    assert!(
        backfill(&older, "daily", options("20d"))
            .unwrap_err()
            .message
            .contains("rows outside the range")
    );
    assert_eq!(lab.rows("select count(*) from $schema.daily"), ["33"]);
    backfill(
        &older,
        "daily",
        Options { outside: Some(backstitch::backfill::Outside::Drop), ..options("20d") },
    )
    .unwrap();
    assert_rows(&lab, "daily", &with_todays);

    // E3: it changes a value, though not the number of rows, during an edit.
    let (writes, no_options) = (
        tapped(once_before("analyze", "update shop.daily set total = 5 where day = '2024-02-01'")),
        EditOptions::default(),
    );
    let edit = || Edit::plan_all(&writes, &no_options).unwrap().pop().unwrap().run();
    assert!(edit().unwrap_err().message.contains("was written to during the edit"));
    // E2: two jobs have both planned the edit before either runs it.
    let overlapping = Edit::plan_all(&writes, &no_options).unwrap().pop().unwrap();
    edit().unwrap();
    overlapping.run().unwrap();
    assert_eq!(lab.rows("select total from $schema.daily where day = '2024-02-01'"), ["500"]);
}
on_engines!(things_that_change_during_a_run: postgres);
