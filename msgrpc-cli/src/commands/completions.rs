//! `msgrpc completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::error::Result;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  source <(msgrpc completions bash)
  msgrpc completions fish > ~/.config/fish/completions/msgrpc.fish";

/// Print the script that completes this command in a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to write it for
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result {
        // Writing straight to a closed pipe would panic inside the generator.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "msgrpc", &mut script);
        output::verbatim(&script)
    }
}
