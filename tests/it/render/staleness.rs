//! An edit to any input shows in the next render. Each value here passes through dbt's parse.

use crate::support::Lab;

#[test]
#[ignore = "needs tests/run"]
fn no_edit_is_answered_from_a_stale_cache() {
    let Some(lab) = Lab::duckdb() else { return };
    let project = |value| {
        lab.write("dbt_project.yml", &format!("name: lab\nprofile: lab\nvars: {{word: {value}}}\n"))
    };
    let own_macro =
        |value| lab.write("macros/own.sql", &format!("{{% macro own() %}}{value}{{% endmacro %}}"));
    let package = |value| {
        lab.write(
            "dbt_packages/p/macros/p.sql",
            &format!("{{% macro theirs() %}}{value}{{% endmacro %}}"),
        )
    };
    let keys = lab.target_keys();
    lab.write(
        "profiles.yml",
        &format!("lab: {{target: a, outputs: {{a: {{{keys}}}, b: {{{keys}}}}}}}"),
    );
    lab.write("packages.yml", "packages: [{local: dbt_packages/p}]\n");
    lab.write("dbt_packages/p/dbt_project.yml", "name: p\n");
    lab.write("models/m.sql", "{{ config(alias=own() ~ p.theirs() ~ var('word') ~ env_var('LAB_WORD') ~ target.name) }}{{ this.name }}");
    let render = |word, more: &[&str]| {
        lab.run(lab.backstitch_command(&["render", "m"]).args(more).env("LAB_WORD", word)).ok()
    };
    own_macro("a");
    package("a");
    project("a");
    assert_eq!(render("a", &[]).stdout, "aaaaa");
    assert_eq!(render("a", &[]).stderr, "", "a warm render parses nothing");
    own_macro("b");
    assert_eq!(render("a", &[]).stdout, "baaaa");
    package("b");
    assert_eq!(render("a", &[]).stdout, "bbaaa");
    project("b");
    assert_eq!(render("a", &[]).stdout, "bbbaa");
    assert_eq!(render("b", &[]).stdout, "bbbba");
    assert_eq!(render("b", &["-t", "b"]).stdout, "bbbbb");
    assert_eq!(render("b", &["-t", "b", "--vars", "word: c"]).stdout, "bbcbb");
}

#[test]
#[ignore = "needs tests/run"]
fn variables_that_name_a_schema_count_wherever_they_are_read() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.write(
        "macros/schema.sql",
        "{% macro generate_schema_name(name, node) %}{{ env_var('LAB_' ~ 'OWN', 'a') }}{% endmacro %}",
    );
    lab.write(
        "models/sources.yml",
        "sources: [{name: raw, schema: \"{{ env_var('LAB_' ~ 'RAW', 'a') }}\", tables: [{name: t}]}]",
    );
    lab.write("models/m.sql", "{{ this.schema }}{{ source('raw', 't').schema }}");
    let render = |env: &[(&str, &str)]| {
        lab.run(lab.backstitch_command(&["render", "m"]).envs(env.to_vec())).ok().stdout
    };
    assert_eq!(render(&[]), "aa");
    assert_eq!(render(&[("LAB_OWN", "b")]), "ba");
    assert_eq!(render(&[("LAB_OWN", "b"), ("LAB_RAW", "b")]), "bb");
}

#[test]
#[ignore = "needs tests/run"]
fn only_what_the_parse_read_makes_it_stale() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.write(
        "macros/pick.sql",
        "{% macro pick(name) %}{{ env_var('LAB_' ~ name, 'none') }}{% endmacro %}
        {% macro unused() %}{{ env_var('LAB_JOB') }} {{ run_started_at }}{% endmacro %}",
    );
    lab.write(
        "models/m.sql",
        "{{ config(alias=pick('WORD'), begin='2024-01-01') }}{{ this.name }}",
    );
    let render = |env: &[(&str, &str)]| {
        let output = lab.run(lab.backstitch_command(&["render", "m"]).envs(env.to_vec())).ok();
        (output.stdout, output.stderr.contains("Parsing"))
    };
    // Stands in for the passing of time.
    let age = || {
        let path = "target/backstitch/parse.stamp";
        let mut stamp: serde_json::Value = serde_json::from_str(&lab.read(path)).unwrap();
        stamp["time"] = stamp["time"].as_i64().map(|time| time - 1).into();
        lab.write(path, &stamp.to_string());
    };
    assert_eq!(render(&[]), ("none".into(), true));
    age();
    assert_eq!(render(&[("LAB_JOB", "7")]), ("none".into(), false));
    assert_eq!(render(&[("LAB_WORD", "b")]), ("b".into(), true));

    lab.write("catalogs.yml", "catalogs: []\n");
    assert!(render(&[("LAB_WORD", "b")]).1);

    lab.write(
        "models/m.sql",
        "{{ config(begin=modules.datetime.datetime.now().isoformat()) }}{{ model.config.begin }}",
    );
    let (first, _) = render(&[]);
    age();
    assert!(render(&[]).0 > first);
}
