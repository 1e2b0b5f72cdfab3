//! `demo`, and the commands that it says to try next.

use crate::on_engines;
use crate::support::Lab;

fn the_demo_and_its_next_steps(lab: Lab) {
    lab.backstitch(&["demo", "."]).exits(2).says("is not empty");
    let demo = lab
        .backstitch(&["demo", "my demo"])
        .ok()
        .says("daily_sales: 1,460 rows, all equal")
        .says("reads itself");
    let next: Vec<&str> =
        demo.stdout.lines().filter_map(|line| line.strip_prefix("  backstitch ")).collect();
    assert!(next.len() >= 4, "{demo}");
    for line in next {
        let mut arguments: Vec<&str> = line.split('#').next().unwrap().split_whitespace().collect();
        arguments
            .extend(["backfill", "rollback", "check"].contains(&arguments[0]).then_some("--yes"));
        let output =
            lab.run(lab.backstitch_command(&arguments).current_dir(lab.dir.join("my demo")));
        match arguments[..] {
            ["check", ..] => output.exits(1).says("drift on 4 days"),
            _ => output.ok(),
        };
    }
}
on_engines!(the_demo_and_its_next_steps: duckdb);
