//! The settings of a model that can change its rows.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::uses::{self, Uses};
use crate::project::{Node, Project};
use crate::review::plan;
use crate::words::is_listed;

/// The config of models, seeds, snapshots and functions that decides which rows a table holds.
const SHAPES_ROWS: &str = "materialized incremental_strategy incremental_predicates predicates unique_key \
    merge_update_columns merge_exclude_columns batch_size begin event_time sql_header meta.append_diff \
    column_types delimiter quote_columns \
    strategy updated_at check_cols hard_deletes invalidate_hard_deletes dbt_valid_to_current snapshot_meta_column_names \
    signature entry_point runtime_version packages";

/// Config and vars that choose the days of one run, and often come from the clock.
pub(super) const CHOOSES_DAYS: &str = "begin lookback append_diff_from append_diff_until append_diff_today \
    append_diff_first_run_flag target_date";

pub(in crate::review) fn shapes_rows(setting: &str) -> bool {
    is_listed(SHAPES_ROWS, setting)
}

/// The settings that shape its rows, and those that its Jinja may read.
pub(super) fn settings(project: &Project, node: &Node, uses: &Uses) -> Json {
    let bodies = crate::render::reach::split_config(&uses.text).0;
    let quoted = uses::quoted_names(&bodies);
    let mut settings = plan::settings(&project.manifest, node);
    settings.retain(|key, _| shapes_rows(key) || quoted.contains(key.as_str()));
    let meta = node.setting("meta").as_object().into_iter().flatten();
    let meta = meta.filter(|(key, _)| quoted.contains(key.as_str()));
    settings.extend(meta.map(|(key, value)| (format!("meta.{key}"), value.clone())));
    settings.retain(|key, _| !is_listed(CHOOSES_DAYS, key));
    let types: BTreeMap<_, _> = plan::contract_types(node);
    let mut all = serde_json::json!([settings, types]);
    all.sort_all_objects();
    all
}
