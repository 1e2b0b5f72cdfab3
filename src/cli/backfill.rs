use super::Context;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_context: &Context, _args: Args) -> Result<()> {
    Err(Error::failed("`backfill` is not built yet"))
}
