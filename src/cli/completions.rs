use super::context::Context;
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch completions zsh > ~/.zfunc/_backstitch")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(context: &Context, args: Args, mut cli: clap::Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "backstitch", &mut script);
    context.ui.verbatim(&String::from_utf8_lossy(&script));
    Ok(())
}
