//! The last words of `demo`.

use std::path::Path;

use super::{BOLD, GREEN, count};
use crate::sql::shell_word;

pub fn ending(dir: &Path, checks: &[(&str, u64)], has_own_dbt: bool) -> String {
    let mut text = format!("\n{BOLD}Compared with one query over the whole year{BOLD:#}\n");
    for (model, rows) in checks {
        text += &format!("  {model}: {}, {GREEN}all equal{GREEN:#}\n", count(*rows, "row"));
    }
    text += "Since then, make_drift.sql has changed some old purchases, which no daily run will notice.\n";
    // After `cargo run`, there is no `backstitch` on PATH yet.
    let here = std::env::current_exe().ok().filter(|_| which::which("backstitch").is_err());
    let alias = here
        .map(|program| format!("  alias backstitch={}\n", shell_word(&program.to_string_lossy())));
    let activate = if has_own_dbt { "  source .venv/bin/activate\n" } else { "" };
    text + &format!(
        "\n{BOLD}Try next{BOLD:#}\n  cd {}\n{activate}{}  \
         backstitch check fct_purchases       # which days have drifted?\n  \
         backstitch simulate fct_purchases    # are its daily runs right?\n  \
         backstitch backfill fct_purchases+   # rebuild it, with its children\n  \
         backstitch rollback fct_purchases+   # put the old tables back\n",
        shell_word(&dir.to_string_lossy()),
        alias.unwrap_or_default(),
    )
}
