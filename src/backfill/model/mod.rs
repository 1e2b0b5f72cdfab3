//! A dbt model as a source of rows: its SQL, how that is cut, and how chunks are written.

mod chunk_sql;
mod clock;
mod columns;
mod cost;
mod cutter;
mod dated_inputs;
mod deletions;
mod examine;
mod facts;
mod fingerprint;
mod header_effect;
mod hooks;
mod inputs;
mod later_runs;
mod method;
mod own_reads;
mod query;
mod renderers;
mod row_key;
mod shape;
mod source;
mod stand_in;
mod strategy;
mod substitute;

pub(super) use self::chunk_sql::{ChunkSql, cut_by_time, key_values, limit_of};
pub(super) use self::clock::{PinnedClock, read_clock};
pub(super) use self::columns::Columns;
pub use self::cost::InputCost;
pub(super) use self::cutter::Cutter;
pub use self::cutter::Proof;
pub(super) use self::deletions::Deletions;
pub(super) use self::fingerprint::{checksum_of, fingerprint, stored_fingerprint};
pub(super) use self::header_effect::HeaderEffect;
pub use self::hooks::HookChoice;
pub(super) use self::hooks::{
    HookEffects, HookScope, Hooks, changes_before_later_runs, keeps_state, shown, statements_of,
};
pub use self::inputs::with_views_written_out;
pub(super) use self::inputs::{Gap, Input, Inputs, expand, expand_model, rehearse_names};
pub(super) use self::later_runs::LaterRuns;
pub(super) use self::method::{Choice, MethodConstraints, choose};
pub(super) use self::own_reads::OwnReads;
pub(super) use self::query::{Query, TimeHint, time_type_in, typed};
pub(super) use self::renderers::Renderers;
pub(super) use self::row_key::{row_key, row_keys};
pub(super) use self::shape::Shape;
pub(super) use self::source::{Form, Model, Setting, Substitute, require_table_model};
pub(super) use self::stand_in::StandIn;
pub(super) use self::strategy::{Merge, Strategy, first_batch, key_columns};
