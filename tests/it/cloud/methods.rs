//! Every method, a group with a view and a test in it, and `diff`, `swap` and `edit`.

use super::shop::{self, DAILY, TODAY, change_events, one_shot, run};
use super::{Cloud, Service, on_each_service};

on_each_service!(methods);

fn methods(cloud: &Cloud) {
    shop::set_up(cloud);
    let all = ["daily+", "by_time", "by_key", "by_slice", "by_replay"];
    for model in &all[1..] {
        let explained = cloud.lab.backstitch(&["explain", model, "--json", "--today", TODAY]).ok();
        assert_eq!(explained.json()["models"][0]["method"], model["by_".len()..], "{explained}");
    }
    run(cloud, &[&["backfill", "--period", "10d"], &all[..]].concat()).ok();
    for (query, expected) in [
        (
            "select id, previous from $schema.by_key",
            "select id, lag(amount) over (partition by user_id order by id) from $schema.events",
        ),
        (
            "select id, so_far from $schema.by_slice",
            "select id, sum(amount) over (order by id rows unbounded preceding) from $schema.events",
        ),
        (
            "select user_id, millis from $schema.by_replay",
            "select user_id, min(seconds) * 1000 from $schema.events \
             where ts < timestamp '2024-03-12 15:00:00' group by 1",
        ),
    ] {
        cloud.assert_same_rows(query, expected);
    }
    let has_right_rows = || {
        cloud.assert_same_rows(DAILY, &one_shot(TODAY));
        cloud.assert_same_rows(
            "select user_id, total from $schema.by_user",
            "select user_id, sum(amount) from $schema.events \
             where day >= date '2024-03-02' and day < date '2024-03-13' and amount > 0 and user_id not in (2, 3) group by 1",
        );
        cloud.assert_same_rows(
            "select id, amount from $schema.by_time",
            "select id, amount from $schema.events",
        );
    };
    has_right_rows();
    assert_eq!(cloud.sql("select distinct label from $schema.by_user"), ["it's"]);

    change_events(cloud);
    run(cloud, &["backfill", "daily+", "by_time", "--no-swap", "--period", "30d"]).ok();
    let diff = cloud.lab.backstitch(&["diff", "daily+", "by_time", "--fail-on-diff"]);
    diff.exits(1).says("tables differ");
    run(cloud, &["swap", "daily+", "by_time"]).ok();
    has_right_rows();

    run(cloud, &["backfill", "merged", "--until", "2024-03-03"]).ok();
    cloud.assert_same_rows(
        "select user_id, last_day from $schema.merged",
        "select user_id, max(day) from $schema.events where day < date '2024-03-03' group by 1",
    );

    if cloud.service == Service::BigQuery {
        let days = "select extract(date from ts at time zone 'Asia/Tokyo') as day, count(*) as n \
                    from `local`.`$schema`.`events` group by 1";
        let model = format!("{{{{ config(materialized='table') }}}} {days}");
        cloud.lab.write("models/local_days.sql", &model);
        run(cloud, &["backfill", "local_days", "--period", "10d"]).ok().says("time, proved");
        cloud.assert_same_rows("select day, n from $schema.local_days", days);
    }

    cloud.lab.write(
        "analyses/append_diff_column_edit_queries/daily.sql",
        "select day, user_id, total, total * 2 as doubled from {{ ref('daily') }}",
    );
    run(cloud, &["edit", "--period", "10d"]).ok();
    cloud.assert_same_rows(
        &DAILY.replace("total", "doubled"),
        &one_shot(TODAY).replace("(amount)", "(amount) * 2"),
    );
}
