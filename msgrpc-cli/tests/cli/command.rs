//! Running the command.

use std::process::Command;

/// The command, without the `MSGRPC_*` variables of whoever runs the tests.
pub fn msgrpc<'a>(words: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_msgrpc"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("MSGRPC_")) {
        command.env_remove(name);
    }
    command.args(words);
    command
}

/// What a command left behind.
#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ended { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Ended {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self.stdout
    }

    /// The standard error of a command that must have ended with `status` and said each of `phrases` there.
    #[track_caller]
    pub fn failure(self, status: i32, phrases: &[&str]) -> String {
        assert_eq!(self.status, Some(status), "{self:#?}");
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
        self.stderr
    }
}
