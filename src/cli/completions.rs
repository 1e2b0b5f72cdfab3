use clap::CommandFactory;

use super::{Cli, Context};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstitch completions zsh > ~/.zfunc/_backstitch")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "backstitch", &mut script);
    context.ui.verbatim(&String::from_utf8_lossy(&script));
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// A command's words as a shell would split them, up to any redirection.
    fn words(line: &str) -> Vec<&str> {
        let pieces = line.split(['\'', '"']).enumerate();
        let words = pieces.flat_map(|(at, piece)| match at % 2 {
            0 => piece.split_whitespace().collect(),
            _ => vec![piece],
        });
        words.take_while(|word| ![">", "|", "#"].contains(word)).collect()
    }

    #[test]
    fn each_commands_help_has_an_example_that_parses() {
        let mut cli = Cli::command();
        cli.build();
        for command in cli.get_subcommands().filter(|command| command.get_name() != "help") {
            let name = command.get_name();
            let help = command.clone().render_long_help().to_string();
            let lines = help.lines().skip_while(|line| !line.starts_with("Example"));
            let examples: Vec<_> = lines.filter(|line| line.starts_with("  backstitch ")).collect();
            assert!(examples.iter().any(|line| words(line)[1] == name), "{name} has no example");
            for example in examples {
                let error = Cli::try_parse_from(words(example)).err();
                assert_eq!(error.map(|error| error.to_string()), None, "{example}");
            }
        }
    }
}
