//! Why the command stops, and with which exit status.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use msgrpc::Value;

use crate::{output, secrets};

pub type Result<T = ()> = std::result::Result<T, Error>;

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const NOT_RUN: u8 = 3;
const MAY_HAVE_RUN: u8 = 4;
/// What a shell reports for a program that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;
/// What a shell reports for a program that SIGPIPE ended.
const OUTPUT_CLOSED: u8 = 141;

/// An exit status, and the lines for standard error. A line break inside one of them is shown as an escape.
#[derive(Debug)]
pub struct Error {
    status: u8,
    lines: Vec<String>,
    /// The failure of a call or a connection, if that is the cause.
    failure: Option<msgrpc::Error>,
}

impl Error {
    fn new(status: u8, lines: Vec<String>) -> Self {
        Self { status, lines, failure: None }
    }

    /// The command has printed why.
    pub fn reported() -> Self {
        Self::new(FAILED, Vec::new())
    }

    /// The command line was valid, but the command did not succeed.
    pub fn failed(message: impl Display) -> Self {
        Self::new(FAILED, vec![format!("error: {message}")])
    }

    /// The command line is wrong, or a file that it names is.
    pub fn usage(message: impl Display) -> Self {
        Self { status: USAGE, ..Self::failed(message) }
    }

    pub fn command_line(error: &clap::Error) -> Self {
        Self::new(USAGE, error.to_string().lines().map(str::to_owned).collect())
    }

    pub fn interrupted(message: impl Display) -> Self {
        Self { status: INTERRUPTED, ..Self::failed(message) }
    }

    /// Standard output could not be written. A broken pipe, as from `head`, needs no message.
    pub fn output(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::new(OUTPUT_CLOSED, Vec::new()),
            _ => Self::failed(format_args!("cannot write to standard output: {cause}")),
        }
    }

    /// Adds what to do next.
    pub fn hint(self, advice: impl Display) -> Self {
        self.with("hint", advice)
    }

    /// Adds a line that begins with `label`.
    pub fn with(mut self, label: &str, text: impl Display) -> Self {
        self.lines.push(format!("{label}: {text}"));
        self
    }

    /// The same as one line of JSON, with a status that says whether the method may have run. `has_left` decides that
    /// for an error which is not the call's own.
    pub fn into_json(self, has_left: bool) -> Self {
        let Some(first) = self.lines.first() else { return self };
        let failure = self.failure.as_ref();
        let may_have_run = failure.map_or(has_left, msgrpc::Error::may_have_run);
        let status = match self.status {
            FAILED if may_have_run => MAY_HAVE_RUN,
            FAILED => NOT_RUN,
            other => other,
        };
        let text = |text: &str| Value::from(secrets::masked(text.to_owned()));
        let message = failure.map_or(first.trim_start_matches("error: "), msgrpc::Error::message);
        let hints = self.lines.iter().filter_map(|line| line.strip_prefix("hint: ")).map(text);
        let fields = [
            ("code", failure.map(|it| it.code_name().into())),
            ("message", Some(text(message))),
            ("mayHaveRun", Some(may_have_run.into())),
            ("data", failure.and_then(msgrpc::Error::data)),
            ("hints", Some(Value::Array(hints.collect()))),
        ];
        let line: Value = fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Self::new(status, vec![line.to_string()])
    }

    pub fn report(self) -> ExitCode {
        self.lines.iter().for_each(output::diagnostic);
        ExitCode::from(self.status)
    }
}

/// A failed call is shown as `Code: message`.
impl From<msgrpc::Error> for Error {
    fn from(error: msgrpc::Error) -> Self {
        Self { status: FAILED, lines: vec![error.to_string()], failure: Some(error) }
    }
}

/// Its lines as one, for where there is no terminal.
impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&secrets::masked(self.lines.join("; ").trim_start_matches("error: ").to_owned()))
    }
}
