//! What a swap carries over, and what it refuses.

use super::{FACTS, RIGHT, as_admin, run_each, set_up, write_model};
use crate::cloud::shop::run;
use crate::cloud::{Cloud, on_each_service};

on_each_service!(a_swap_keeps_or_refuses, redshift: Redshift);

/// Each as `table|privilege|grantee`, without the owner's.
fn grants(cloud: &Cloud) -> Vec<String> {
    let others = "namespace_name = '$schema' and identity_name <> 'tests' \
        and relation_name !~ 'ledger|replaced|rolled'";
    let grantee = "replace(identity_name, '$schema', '')";
    cloud.sql(&format!(
        "select relation_name, privilege_type, {grantee} from svv_relation_privileges where {others} union all \
         select relation_name, column_name, {grantee} from svv_column_privileges where {others}"
    ))
}

fn a_swap_keeps_or_refuses(cloud: &Cloud) {
    set_up(cloud);
    as_admin(cloud, "create role $schema_role");
    as_admin(cloud, "create group $schema_group");
    run_each(
        cloud,
        "create table $schema.facts diststyle key distkey (id) sortkey (day) as select id, day, -1 as amount from $schema.events;
         alter table $schema.facts alter column id encode zstd;
         alter table $schema.facts add unique (id);
         comment on column $schema.facts.id is 'It\\'s the key';
         grant select on $schema.facts to role $schema_role;
         grant insert on $schema.facts to group $schema_group;
         grant select (day) on $schema.facts to analyst;
         create view $schema.days as select day from $schema.facts;
         create view $schema.amounts as select id, amount from $schema.facts;
         create view $schema.stacked as select sum(amount) as total from $schema.amounts;
         create view $schema.late as select id, amount from $schema.facts with no schema binding;
         grant select on $schema.stacked to analyst;
         comment on view $schema.stacked is 'By hand';
         alter default privileges in schema $schema grant select on tables to public",
    );
    let config = "materialized='table', event_time='day', grants={'update': ['analyst']}";
    write_model(cloud, "facts", config, "select id, day, amount from $events");
    write_model(
        cloud,
        "fresh",
        "materialized='table', dist='all', sort='id'",
        "select id from $events",
    );
    // Its text takes several rows of the ledger.
    let long = format!("select id from {{{{ ref('facts') }}}} -- {}", "\\ é".repeat(20_000));
    write_model(cloud, "unbound", "materialized='view', bind=false", &long);
    let mut expected = grants(cloud);
    let stale = cloud.sql(FACTS);

    run(cloud, &["backfill", "facts+", "fresh", "--period", "8d"]).ok();
    cloud.assert_same_rows(FACTS, RIGHT);
    // The type of `amount` has changed, so two views were made again.
    cloud.assert_same_rows(
        "select * from $schema.stacked",
        "select sum(amount) from $schema.events",
    );
    cloud.assert_same_rows("select * from $schema.late", "select id, amount from $schema.events");
    expected.extend(
        ["facts|UPDATE|analyst", "fresh|SELECT|public", "unbound|SELECT|public"].map(String::from),
    );
    expected.sort();
    assert_eq!(grants(cloud), expected);
    let layout = |table: &str| {
        cloud.sql(&format!(
            "select a.attname, c.reldiststyle, a.attisdistkey, a.attsortkeyord, format_encoding(a.attencodingtype), \
             col_description(c.oid, a.attnum) from pg_attribute a join pg_class c on c.oid = a.attrelid \
             where c.oid = '$schema.{table}'::regclass and a.attname in ('id', 'day')"
        ))
    };
    assert_eq!(layout("facts"), ["day|1|false|1|none|NULL", "id|1|true|0|zstd|It's the key"]);
    assert_eq!(layout("fresh"), ["id|8|false|1|none|NULL"]);
    assert_eq!(
        cloud.sql(
            "select obj_description('$schema.facts'::regclass), obj_description('$schema.stacked'::regclass), \
             pg_get_viewdef('$schema.unbound'::regclass) like '%no schema binding%', pg_get_constraintdef(oid) \
             from pg_constraint where conrelid = '$schema.facts'::regclass"
        ),
        ["NULL|By hand|true|UNIQUE (id)"]
    );

    cloud.sql("revoke select on $schema.facts from role $schema_role");
    run(cloud, &["rollback", "facts+", "fresh"]).ok();
    assert_eq!(cloud.sql(FACTS), stale);
    assert_eq!(cloud.sql("select * from $schema.stacked"), ["-128"]);
    assert!(!grants(cloud).contains(&"facts|SELECT|_role".into()));

    cloud.sql("insert into $schema.events select * from $schema.events where id = 1");
    run(cloud, &["backfill", "facts"]).exits(2).says("its rows break UNIQUE (id)");
    run(cloud, &["abort", "facts"]).ok();

    write_model(cloud, "facts", config, "select id, day from $events");
    run_each(
        cloud,
        "create materialized view $schema.stored as select id from $schema.facts;
         create table $schema.child (id bigint references $schema.facts (id));
         create rls policy known with (n int) using (n in (select id from $schema.facts));
         attach masking policy round on $schema.stacked (total) to public;
         alter table $schema.facts row level security on",
    );
    let refusal = run(cloud, &["backfill", "facts"]).exits(1).says("has row-level security");
    refusal
        .says("the materialized view")
        .says("a foreign key of")
        .says(".late would break")
        .says(".stacked has the masking policy round")
        .says("the policy known may look values up");
    cloud.sql("attach masking policy hide on $schema.facts (amount) to role $schema_role");
    write_model(cloud, "facts", config, "select id, day, 7 as amount from $events");
    run(cloud, &["backfill", "facts", "--in-place"]).ok();
    assert_eq!(cloud.sql("select distinct amount from $schema.facts"), ["7"]);
    cloud.sql("attach masking policy blur on $schema.facts (amount) to public");
    run(cloud, &["backfill", "facts", "--in-place"]).exits(1).says("the masking policy blur");
    for (column, words) in
        [("id int identity(1, 1)", "identity column"), ("id int not null", "`not null`")]
    {
        run_each(
            cloud,
            &format!("drop table if exists $schema.fresh; create table $schema.fresh ({column})"),
        );
        run(cloud, &["backfill", "fresh"]).exits(1).says(words);
    }
}
