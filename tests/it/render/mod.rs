mod against_dbt;
mod backfill_view;
mod dotenv;
mod errors;
mod fallback;
mod group;
mod jinja;
mod look_ups;
mod staleness;
mod starts;
mod windows;

use std::sync::Arc;

use backstitch::project::Project;
use backstitch::ui::Ui;
use backstitch::window::Clock;

use crate::support::Lab;

/// The lab's project, loaded in this process, with no dbt left waiting.
fn load(lab: &Lab) -> Project {
    drop(load_cold(lab));
    load_cold(lab)
}

fn load_cold(lab: &Lab) -> Project {
    Project::load(&lab.project_options(), Arc::new(Ui::new(false, true, false))).unwrap()
}

fn clock() -> Clock {
    Clock { started: jiff::Timestamp::now(), pinned: None }
}

/// Puts a script in place of the lab's dbt that notes each start. `before` is more of the script.
#[cfg(unix)]
fn count_dbt_starts(lab: &mut Lab, before: &str) {
    use std::os::unix::fs::PermissionsExt;
    let (dbt, log) = (lab.dbt.display(), lab.dir.join("calls.log"));
    lab.write(
        "bin/dbt",
        &format!("#!/bin/sh\necho \"$1\" >> '{}'\n{before}\nexec '{dbt}' \"$@\"\n", log.display()),
    );
    lab.write(
        "bin/python",
        &format!("#!/bin/sh\nexec '{}' \"$@\"\n", lab.dbt.with_file_name("python").display()),
    );
    lab.write("calls.log", "");
    for script in ["bin/dbt", "bin/python"] {
        std::fs::set_permissions(lab.dir.join(script), PermissionsExt::from_mode(0o755)).unwrap();
    }
    lab.dbt = lab.dir.join("bin/dbt");
}

/// How often dbt has compiled since this was last asked.
fn compiles(lab: &Lab) -> usize {
    const LOG: &str = "target/backstitch/logs/dbt.log";
    let count = lab.read(LOG).matches("compile` ").count();
    lab.write(LOG, "");
    count
}
