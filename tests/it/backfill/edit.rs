//! E1 to E3: column edits.

use super::shop::{self, DAILY, FIRST_SEEN, assert_rows};
use crate::on_engines;
use crate::support::Lab;

pub const DAILY_EDIT: &str = "analyses/append_diff_column_edit_queries/daily.sql";
pub const TIMES_100: &str =
    "select day, events, total * 100 as total, events + 1 as more from {{ ref('daily') }}";

pub fn edited() -> String {
    format!(
        "select day, events, total * 100, events + 1 from ({DAILY} union all select null, 0, 1) as d"
    )
}

fn set_up(lab: &Lab) {
    shop::set_up(lab);
    lab.execute(&[&format!("create table $schema.daily as {DAILY} union all select null, 0, 1")]);
}

fn e2_an_edit_is_applied_once(lab: Lab) {
    set_up(&lab);
    lab.write("profiles.yml", &lab.read("profiles.yml").replace("dev", "prod"));
    lab.write(DAILY_EDIT, TIMES_100);
    lab.backstitch(&["edit", "--dry-run"]).ok().says("adds more");
    assert_eq!(lab.tables(), ["daily", "events"]);

    // A file stands where the folder should be, so the move fails.
    lab.write("old", "");
    lab.backstitch(&["edit", "--period", "20d", "--yes"]).exits(2).says("could not be moved");
    assert_rows(&lab, "daily", &edited());
    std::fs::remove_file(lab.dir.join("old")).unwrap();
    lab.backstitch(&["edit", "--yes"]).ok().says("already edited");
    assert_rows(&lab, "daily", &edited());
    assert_eq!(lab.read("old/append_diff_column_edited_queries/daily.sql"), TIMES_100);
    assert!(!lab.dir.join(DAILY_EDIT).exists());

    lab.backstitch(&["rollback", "daily", "--yes"]).ok();
    assert_rows(&lab, "daily", &format!("{DAILY} union all select null, 0, 1"));
}
on_engines!(e2_an_edit_is_applied_once);

fn e1_e3_bad_edits_are_refused(lab: Lab) {
    set_up(&lab);
    lab.execute(&[
        &format!("create table $schema.first_seen as {FIRST_SEEN}"),
        "create view $schema.seen as select day, total from $schema.daily",
    ]);
    let old = lab.rows("select * from $schema.daily");
    let edit = |sql: &str, more: &[&str]| {
        lab.write(DAILY_EDIT, sql);
        lab.backstitch(&[&["edit", "--yes"], more].concat())
    };
    edit("select * from {{ ref('daily') }} where events > 0", &[])
        .exits(1)
        .says("gives 31 rows, and shop.daily has 32");
    edit("select {{ no_such_macro() }} from {{ ref('daily') }}", &[])
        .exits(2)
        .says("no_such_macro");
    let renamed = "select day, events as visits, total * 100 as total from {{ ref('daily') }}";
    edit(renamed, &[]).exits(1).says("--allow-drop events");
    assert_eq!(lab.rows("select * from $schema.daily"), old);

    lab.write(
        "analyses/append_diff_column_edit_queries/first_seen.sql",
        "select *, 1 as one from {{ ref('first_seen') }}",
    );
    let done = edit(renamed, &["--allow-drop", "events", "--json"]).ok().json();
    assert_eq!([&done["edits"][0]["model"], &done["edits"][1]["model"]], ["daily", "first_seen"]);
    // Away from prod the file stays, and a new remark or layout does not make it a new edit.
    edit(
        &format!("{{# Cents. #}}\r\n-- Cents.\r\n{}\r\n", renamed.replace(" from", "\r\nFROM")),
        &[],
    )
    .ok()
    .says("already edited");
    assert_eq!(lab.rows("select total from $schema.seen where day is null"), ["100"]);
}
on_engines!(e1_e3_bad_edits_are_refused: postgres);
