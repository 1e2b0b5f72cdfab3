//! Carries out a plan's steps, with its tables locked: first it prepares shadows, then it publishes them.

mod carry_over;
mod catch_up;
mod check;
pub(super) mod discard;
mod journal;
mod last_look;
mod mark;
mod moves;
pub(super) mod old_tables;
mod one_snapshot;
pub(super) mod publish;
pub(super) mod recover;
pub(super) mod replace_rows;
mod runner;
pub(super) mod scratch_views;
pub(super) mod shadow;
mod workers;
mod write_chunk;

pub(super) use self::last_look::last_look;
pub(super) use self::runner::{Prepared, Runner, chunk_sql};
pub(super) use self::workers::Fill;
pub(super) use self::write_chunk::{Chunk, ChunkWriter};
