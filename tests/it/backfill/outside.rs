//! B6: rows outside the range, and results that are empty.

use super::shop::{self, DAILY, FIRST_SEEN, LAST_SEEN, assert_rows, backfill};
use crate::on_engines;
use crate::support::{Engine, Lab};

fn b6_rows_outside_the_range(lab: Lab) {
    shop::set_up(&lab);
    lab.execute(&[
        &format!(
            "create table $schema.daily as select day, -events as events, total from ({DAILY}) as d"
        ),
        "insert into $schema.daily values (null, 0, 0)",
    ]);
    let old = lab.rows("select * from $schema.daily");
    let middle = "daily --from 2024-01-11 --until 2024-01-21 --period 5d";
    backfill(&lab, middle)
        .exits(1)
        .says("rows outside the range: 11 before 2024-01-11")
        .says("--outside keep");
    assert_eq!(lab.rows("select * from $schema.daily"), old);

    lab.execute(&[
        "delete from $schema.events where cast(happened_at as date) = date '2024-01-13'",
    ]);
    backfill(&lab, &format!("{middle} --outside keep"))
        .ok()
        .says("Had rows and now have none: 2024-01-13");
    let inside = "day >= date '2024-01-11' and day < date '2024-01-21'";
    let kept = format!(
        "select day, case when {inside} then events else -events end, total from ({DAILY}) as d union all select null, 0, 0"
    );
    assert_rows(&lab, "daily", &kept);
    if lab.engine == Engine::Trino {
        return;
    }

    backfill(&lab, "daily --from 2023-01-01 --until 2023-02-01 --outside drop")
        .exits(1)
        .says("gives no rows");
    assert_rows(&lab, "daily", &kept);
    backfill(&lab, &format!("{middle} --outside drop --restart")).ok();
    assert_rows(&lab, "daily", &format!("select * from ({DAILY}) as d where {inside}"));

    // Kept rows are the past of a model that reads itself, and lose to newer rows in one that merges.
    for (table, one_shot) in [("first_seen", FIRST_SEEN), ("last_seen", LAST_SEEN)] {
        lab.execute(&[&format!("create table $schema.{table} as {one_shot}")]);
        backfill(
            &lab,
            &format!("{table} --from 2024-01-11 --until 2024-01-21 --period 5d --outside keep"),
        )
        .ok();
        assert_rows(&lab, table, one_shot);
    }
}
on_engines!(b6_rows_outside_the_range);
