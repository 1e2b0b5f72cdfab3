//! What only Redshift has.

mod daily_runs;
mod ordinary_user;
mod own_sql;
mod sessions;
mod swaps;

use serde_json::json;

use super::Cloud;

const FACTS: &str = "select id, day, amount from $schema.facts";
const RIGHT: &str = "select id, day, amount from $schema.events";

fn set_up(cloud: &Cloud) {
    cloud.load_events();
    cloud.lab.write("dbt_project.yml", "name: lab\nprofile: lab\n");
}

fn write_model(cloud: &Cloud, name: &str, config: &str, query: &str) {
    let query = query.replace("$events", "{{ source('raw', 'events') }}");
    cloud.lab.write(&format!("models/{name}.sql"), &format!("{{{{ config({config}) }}}}\n{query}"));
}

fn run_each(cloud: &Cloud, script: &str) {
    script.split(';').for_each(|statement| drop(cloud.sql(statement)));
}

fn as_admin(cloud: &Cloud, sql: &str) {
    let sql = sql.replace("$schema", &cloud.lab.schema);
    let reply = cloud.post("sql", &json!({"sql": sql, "user": "admin"}));
    assert!(reply["error"].is_null(), "{reply}");
}
