//! What surrounds an installation. `tests/install` tests the packages themselves.
#![cfg(unix)]

use std::os::unix::fs::{PermissionsExt, symlink};

use backstitch::project::{ProjectOptions, Yaml};

use crate::support::Lab;

/// Each layout is as its installer leaves it. `$` is the environment's folder.
#[test]
fn dbts_own_python_is_found_after_each_installer() {
    let lab = Lab::offline();
    let program = |path: &str, text: &str| {
        lab.write(path, text);
        std::fs::set_permissions(lab.dir.join(path), PermissionsExt::from_mode(0o755)).unwrap();
    };
    program("system/python3", "");
    for (installer, start, is_linked) in [
        ("venv", "#!$/bin/python", false),
        ("pipx", "#!$/bin/python -E", true),
        ("uv tools", "#!/bin/sh\n'''exec' '$/bin/python' \"$0\" \"$@\"\n' '''", true),
        ("conda", "#!$/bin/python", false),
        ("conda with a long path", "#!/usr/bin/env python", false),
        ("moved", "#!/nowhere/bin/python", false),
    ] {
        let home = lab.dir.join(installer);
        let script = start.replace("$/", &format!("{}/", home.display()));
        program(&format!("{installer}/bin/dbt"), &format!("{script}\nimport sys\n"));
        // The link must not be followed: the Python behind it does not see the environment.
        symlink(lab.dir.join("system/python3"), home.join("bin/python")).unwrap();
        let on_path = home.join(if is_linked { "links" } else { "bin" });
        if is_linked {
            std::fs::create_dir(&on_path).unwrap();
            symlink(home.join("bin/dbt"), on_path.join("dbt")).unwrap();
        }
        let path = format!("{}/system:{}", lab.dir.display(), on_path.display());
        let options = ProjectOptions {
            cwd: lab.dir.clone(),
            env: [("PATH".into(), path)].into(),
            ..ProjectOptions::default()
        };
        let python = options.find_dbt().unwrap().adapter_python(&options.env).unwrap();
        assert_eq!(python, home.join("bin/python"), "{installer}");
    }
}

#[test]
fn flags_from_dbt_get_a_tip() {
    let lab = Lab::offline();
    for (flag, tip) in [
        ("--to", "ends with --until"),
        ("-s", "no flag before"),
        ("--full-refresh", "leave it out"),
    ] {
        lab.backstitch(&["backfill", "orders", flag]).exits(2).says(tip);
    }
}

#[test]
fn shells_complete_commands_and_flags() {
    let lab = Lab::offline();
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        lab.backstitch(&["completions", shell]).ok().says("snapshot").says("in-place");
    }
    lab.write("complete.bash", &lab.backstitch(&["completions", "bash"]).ok().stdout);
    for (typed, offered) in [("snap", "snapshot"), ("backfill --in-", "--in-place")] {
        let script = format!(
            "source complete.bash; COMP_WORDS=(backstitch {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _backstitch backstitch ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}
            echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(lab.run(lab.command("bash").args(["-c", &script])).ok().stdout.trim(), offered);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn pre_commit_hooks_fail_until_the_files_are_written() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.write("models/orders.sql", "select 1 as id");
    let hooks = Yaml::parse("hooks", include_str!("../../.pre-commit-hooks.yaml")).unwrap();
    let Yaml::List(hooks) = hooks else { panic!("the hooks are no list") };
    let entries: Vec<String> = hooks.iter().filter_map(|hook| hook.get("entry").text()).collect();
    assert_eq!(entries.len(), 2);
    // Vendoring comes first, so that dbt parses once.
    for entry in entries.iter().rev() {
        let words: Vec<&str> = entry.strip_prefix("backstitch ").unwrap().split(' ').collect();
        lab.backstitch(&words).exits(1);
        lab.backstitch(&words[..1]).ok();
        lab.backstitch(&words).ok();
    }
}
