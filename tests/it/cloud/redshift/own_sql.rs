//! Models in Redshift's own SQL, through `backfill`, `--columns`, `check` and `simulate`.

use super::{set_up, write_model};
use crate::cloud::shop::{TODAY, run};
use crate::cloud::{Cloud, on_each_service};

on_each_service!(its_own_sql_is_simulated_and_refilled, redshift: Redshift);

fn its_own_sql_is_simulated_and_refilled(cloud: &Cloud) {
    set_up(cloud);
    let marked = |columns: &str| {
        let query = format!(
            "select id, 'web' as origin, null as spare, trunc(ts) as day, ts, amount > 3 as is_big, getdate() as loaded_at{columns} from $events \
             {{% if is_incremental() %}} where ts > (select max(ts) from {{{{ this }}}}) {{% endif %}}"
        );
        let config = "materialized='incremental', unique_key='id', incremental_strategy='merge', event_time='day', \
            incremental_predicates=['DBT_INTERNAL_DEST.id >= 0']";
        write_model(cloud, "marked", config, &query);
    };
    marked("");
    write_model(
        cloud,
        "lossy",
        "materialized='incremental', unique_key='user_id'",
        "select user_id, sum(amount) as total, max(ts) as ts from $events \
         {% if is_incremental() %} where ts > (select max(ts) from {{ this }}) {% endif %} group by 1",
    );
    write_model(
        cloud,
        "counted",
        "materialized='table'",
        "with recursive up (n) as (select 1 union all select n + 1 from up where n < 3) select n from up",
    );
    // A boolean cannot be hashed as text, and the view has a name that only the search path finds.
    cloud.sql("create view $schema.sized as select id, amount > 3 as is_big from $schema.events");
    let ranked = "select id, rank() over (partition by is_big order by id) as nth from";
    let header =
        format!("materialized='table', sql_header='set search_path to {};'", cloud.lab.schema);
    write_model(cloud, "ranked", &header, &format!("{ranked} sized"));
    run(cloud, &["backfill", "marked", "counted", "ranked", "--period", "8d"])
        .ok()
        .says("time, proved");
    cloud.assert_same_rows("select * from $schema.ranked", &format!("{ranked} $schema.sized"));
    assert_eq!(cloud.sql("select n from $schema.counted"), ["1", "2", "3"]);
    assert_eq!(cloud.sql("select count(distinct loaded_at) from $schema.marked"), ["1"]);

    let named = "(select cast(user_id as varchar) as name from $events) as named group by name";
    write_model(
        cloud,
        "keyed",
        "materialized='table'",
        &format!("select name, count(*) as n from {named}"),
    );
    run(cloud, &["backfill", "keyed", "--method", "key", "--threads", "2"])
        .ok()
        .says("key, proved");
    cloud.assert_same_rows(
        "select * from $schema.keyed",
        "select user_id, count(*) from $schema.events group by 1",
    );

    let small = run(cloud, &["backfill", "marked"]).ok();
    assert!(!small.stderr.contains("Copying"), "{small}");

    marked(", user_id");
    cloud.sql("update $schema.events set amount = amount + 9");
    run(cloud, &["backfill", "marked", "--columns", "user_id"]).ok();
    cloud.assert_same_rows(
        "select id, day, is_big, user_id from $schema.marked",
        "select id, day, amount > 12, user_id from $schema.events",
    );
    run(cloud, &["check", "marked"]).exits(1).says("is_big");

    let simulate = ["simulate", "marked", "lossy", "--runs", "2", "--json", "--today", TODAY];
    let report = cloud.lab.backstitch(&simulate).exits(1).json();
    let result = |name: &str| {
        let models = report["models"].as_array().unwrap();
        models.iter().find(|model| model["model"] == name).unwrap()["result"].clone()
    };
    assert_eq!([result("marked"), result("lossy")], ["same", "different"], "{report}");
}
