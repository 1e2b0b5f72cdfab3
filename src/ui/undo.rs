//! The wording of `rollback` and `abort`.

use super::{BOLD, DIM, GREEN, YELLOW};
use crate::backfill::{TableUndo, Undo};

pub fn text(tables: &[TableUndo], is_done: bool) -> String {
    let mut text: String =
        tables.iter().map(|table| line(&table.undo, &table.table, is_done) + "\n").collect();
    let to_fix = tables.iter().filter(|table| table.fix_command.is_some());
    let models: Vec<&str> = to_fix.map(|table| table.model.as_str()).collect();
    if let Some(command) = tables.iter().find_map(|table| table.fix_command.as_ref()) {
        text += &format!(
            "{YELLOW}Rows of {} may {} missing or stale{YELLOW:#}, and the daily job will not fix them; `{command}` does.\n",
            models.join(", "),
            if is_done { "now be" } else { "then be" }
        );
    }
    text
}

fn line(undo: &Undo, table: &str, is_done: bool) -> String {
    match (undo, is_done) {
        (Undo::Nothing { reason }, _) => format!("Nothing to do: {reason}."),
        (Undo::Rollback { restores, keeps_as, rows_only: false }, false) => format!(
            "{BOLD}Roll back {table}{BOLD:#}: {restores} takes its name, and the present table is kept as {keeps_as}.\n  \
             {DIM}Whatever was inserted, updated or deleted since the swap is undone. The model's SQL is not.{DIM:#}"
        ),
        (Undo::Rollback { restores, keeps_as, rows_only: true }, false) => format!(
            "{BOLD}Roll back the repair of {table}{BOLD:#}: the rows of {restores} go back in, and the present rows of those days are kept in {keeps_as}."
        ),
        (Undo::Rollback { keeps_as, .. }, true) => {
            format!(
                "{GREEN}Rolled back{GREEN:#} {table}; the rows that were live are in {keeps_as}."
            )
        }
        (Undo::Abort { run, kind, drops }, _) => {
            let (give_up, drop) =
                if is_done { ("Gave up", "dropped") } else { ("Give up", "drop") };
            let drops = if drops.is_empty() {
                String::new()
            } else {
                format!(", and {drop} {}", drops.join(" and "))
            };
            format!("{give_up} the unfinished {} of {table} (run {run}){drops}.", kind.label())
        }
        (Undo::FinishSwap { run, kind }, false) => {
            format!(
                "The {} of {table} (run {run}) has begun its swap, so it can only be finished.",
                kind.label()
            )
        }
        (Undo::FinishSwap { run, kind }, true) => format!(
            "{YELLOW}Finished{YELLOW:#} the {} of {table} (run {run}), as its swap had begun: its rows are live.",
            kind.label()
        ),
    }
}
