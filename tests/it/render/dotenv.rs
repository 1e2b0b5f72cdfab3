//! `.env` and `vars.yml`, which dbt reads from 1.12 on.

use crate::support::{Lab, need};

const DOTENV: &str = "\u{feff}# 設定\r\nexport LAB_SCHEMA = first # a comment\r\nnot a setting\r\n\
    LAB_A=two words$x#y\r\nLAB_B=\"a\\tb\r\n${LAB_A} ${LAB_NONE:-c}\" # d\r\nLAB_C='it\\'s \\n'\r\nLAB_D=\r\n\
    LAB_E=\"never closed\r\nTZ=ignored";
const MODEL: &str = "{{ this.schema }} {{ var('word', 'unset') }} {{ env_var('TZ') }}
    {% for name in 'ABCDE' %}[{{ env_var('LAB_' ~ name, 'unset') }}]{% endfor %}";

fn write_project(lab: &Lab) {
    let profile = lab.read("profiles.yml");
    let schema = "schema: \"{{ env_var('LAB_SCHEMA', 'shop') }}\"";
    lab.write("profiles.yml", &profile.replace("schema: shop", schema));
    lab.write(".env", DOTENV);
    lab.write("vars.yml", "vars: {word: one, append_diff_timezone: Asia/Tokyo}\n");
    lab.write("models/m.sql", MODEL);
}

#[test]
#[ignore = "needs tests/run"]
fn an_edit_to_dotenv_or_the_vars_file_shows_in_the_next_render() {
    let Some(lab) = Lab::duckdb() else { return };
    write_project(&lab);
    let render = |renderer| lab.backstitch(&["render", "m", "--renderer", renderer]).ok().stdout;
    let dbts = render("dbt");
    assert!(dbts.starts_with("first one UTC") && dbts.contains("[two words$x#y]"), "{dbts}");
    assert_eq!(render("native"), dbts);
    let project = super::load_cold(&lab);
    assert_eq!(project.zone(project.manifest.model("m").unwrap()).unwrap().name(), "Asia/Tokyo");

    lab.write(".env", "LAB_SCHEMA=second\n");
    lab.write("vars.yml", "vars: {word: two}\n");
    assert!(render("native").starts_with("second two"));
}

#[test]
#[ignore = "needs tests/run"]
fn an_older_dbt_reads_neither_file() {
    let (Some(mut lab), Some(dbt)) = (Lab::duckdb(), need("OLDEST_DBT")) else { return };
    lab.dbt = dbt.into();
    write_project(&lab);
    let ours = lab.backstitch(&["render", "m", "--renderer", "native"]).ok().stdout;
    assert!(ours.starts_with("shop unset UTC") && !ours.contains("two words"), "{ours}");
}
