//! The diff of a model's SQL that a plan shows.

use similar::TextDiff;

pub fn diff(was: &str, is: &str) -> String {
    let [was, is] = [was, is].map(|sql| {
        let lines = sql.lines().map(str::trim_end).filter(|line| !line.is_empty());
        lines.flat_map(|line| [line, "\n"]).collect::<String>()
    });
    let mut config = TextDiff::configure();
    let lines = config.timeout(std::time::Duration::from_secs(1)).diff_lines(&was, &is);
    lines.unified_diff().context_radius(2).to_string()
}

/// `diffs` are of a daily run and then of a full refresh. The second is shown if it has a change of its own.
pub fn joined(diffs: &[String]) -> String {
    let [daily, full] = diffs else { return diffs.concat() };
    let mut changes = full.lines().filter(|line| line.starts_with(['+', '-']));
    match changes.all(|change| daily.lines().any(|line| line == change)) {
        true => daily.clone(),
        false => format!("{daily}@@ and in a full refresh @@\n{full}"),
    }
}

#[cfg(test)]
mod tests {
    use super::{diff, joined};

    #[test]
    fn a_change_that_only_a_full_refresh_runs_is_shown_too() {
        let daily = diff("select a\nwhere new", "select b\nwhere new");
        let same = diff("select a", "select b");
        assert_eq!(joined(&[daily.clone(), same]), daily);
        let more = diff("select a\nwhere year > 2020", "select b\nwhere year > 2023");
        let both = joined(&[daily.clone(), more]);
        assert!(both.starts_with(&daily) && both.contains("+where year > 2023"), "{both}");
    }
}
