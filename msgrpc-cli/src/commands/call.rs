//! `msgrpc call`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use msgrpc::{Bytes, Call, Code, Encoding, PeerBuilder, Reply, Streaming, Target, Value};

use super::progress;
use super::streams::{self, Output};
use crate::args::{self, Member};
use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::network::{Network, Role, Session};

const EXAMPLES: &str = r#"Examples:
  msgrpc call plantServer plant.add 2 -0.5
  msgrpc call plantServer plant.dispense '"batch 17"' --idempotency-key batch-17
  msgrpc call plantServer plant.echo '{"valves": [1, 2]}' --url onp://localhost:8765
  msgrpc call plantServer plant.readSetpoint --key hmi.key --trust keys/
  msgrpc call plantServer plant.upload --input image.bin
  msgrpc call plantServer plant.download 1000000 --output data.bin"#;

/// Call a method, and print its result as one line of JSON
///
/// A deferred method is followed to its outcome, with its progress on standard error. A stream is printed a line an item.
/// A failure is printed there as
/// `Code: message`, with whether the method may have run, and the exit status is 1.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The peer that serves the method
    #[arg(value_parser = args::peer_name)]
    peer: String,
    /// The service's path and the method's name, as they travel: plant.writeSetpoint
    #[arg(value_name = "PATH.METHOD")]
    method: Member,
    /// One JSON value for each argument: 1200, true, '"text"', '{"key": [1, 2]}', or @FILE
    #[arg(value_name = "JSON_ARG", allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// How long to wait for the answer, the ticket or a stream's start, and so how late the method may start
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    /// How long to wait for a ticket's outcome
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = args::duration)]
    ticket_timeout: Duration,
    /// Name the command, so that calling again with this key gives its outcome and does not run it twice
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    idempotency_key: Option<String>,
    /// Run only while the service's owner generation is this one
    #[arg(long, value_name = "GENERATION", value_parser = NonEmptyStringValueParser::new())]
    fence: Option<String>,
    /// Send nothing to a server that cannot count the network's delay against the timeout
    #[arg(long)]
    strict_deadline: bool,
    /// Send JSON on the wire, in place of MsgPack
    #[arg(long)]
    json: bool,
    /// Report a failure as one line of JSON, with the exit status 3 if the method did not run, and 4 if it may have
    #[arg(long)]
    json_errors: bool,
    /// Send this file as the method's stream of bytes; - is standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Write the result here, and bytes as they are; the file appears only once it is complete; - is standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        let mut has_left = false;
        let result = self.call_and_print(&mut has_left).await;
        result.map_err(|error| if self.json_errors { error.into_json(has_left) } else { error })
    }

    async fn call_and_print(&self, has_left: &mut bool) -> Result {
        self.network.check_target(&self.peer)?;
        let arguments = args::json_arguments(&self.arguments)?;
        let input = self.input.as_deref().map(streams::input).transpose()?;
        let output = Output::open(self.output.as_deref())?;
        let session = self.network.connect_with(Role::Caller, |peer| self.configure(peer)).await?;
        let mut interrupt = Interrupt::catch()?;
        *has_left = true;
        let result = match interrupt
            .run_until_signal(self.follow(self.call(&session, arguments, input), output))
            .await
        {
            Some(Ok(Ok(()))) => Ok(()),
            Some(Ok(Err(failure))) => Err(self.explain(&session, &failure).await),
            Some(Err(error)) => Err(error),
            None => Err(self.interrupted()),
        };
        session.close().await;
        result
    }

    fn configure(&self, peer: PeerBuilder) -> PeerBuilder {
        if self.strict_deadline { peer.send_only_clock_deadlines() } else { peer }
    }

    /// The outer error is this command's, and the inner one the call's.
    async fn follow(&self, call: Call<Reply>, output: Output) -> Result<msgrpc::Result<()>> {
        match call.await {
            Ok(Reply::Ticket(ticket)) => {
                match progress::follow(ticket, &self.method, self.input.is_none()).await {
                    Ok(value) => output.value(&value).map(Ok),
                    Err(failure) => Ok(Err(failure)),
                }
            }
            Ok(Reply::Items(items)) => output.items(items).await,
            Ok(Reply::Bytes(bytes)) => output.bytes(bytes).await,
            Ok(_) => Err(Error::failed("the method has answered in a way that this command does not know")),
            Err(failure) => Ok(Err(failure)),
        }
    }

    fn call(&self, session: &Session, arguments: Vec<Value>, input: Option<Streaming<Bytes>>) -> Call<Reply> {
        let encoding = if self.json { Encoding::Json } else { Encoding::MsgPack };
        let client = session.peer().dynamic(Target::new(&self.peer).encoding(encoding));
        let Member { path, name } = &self.method;
        let call = match input {
            Some(input) => client.call_with_stream(path, name, arguments, input),
            None => client.call_any(path, name, arguments),
        };
        let mut call = call.timeout(self.timeout).ticket_timeout(self.ticket_timeout);
        if let Some(key) = &self.idempotency_key {
            call = call.idempotency_key(key);
        }
        if let Some(generation) = &self.fence {
            call = call.fence(generation);
        }
        call
    }

    fn interrupted(&self) -> Error {
        let report = self.may_have_run(Error::interrupted("interrupted, which does not stop the method"));
        match &self.idempotency_key {
            Some(key) => report.hint(format_args!("to stop it, run `msgrpc cancel {}`", self.job(key))),
            None => report.hint("a command with an --idempotency-key can be stopped with `msgrpc cancel`"),
        }
    }

    /// The words that name this command to `msgrpc cancel` and `msgrpc outcome`.
    fn job(&self, key: &str) -> String {
        let [key, peer, method] = [key, &self.peer, &self.method.to_string()].map(args::shell_quoted);
        format!("--idempotency-key={key} {peer} {method}")
    }

    async fn explain(&self, session: &Session, failure: &msgrpc::Error) -> Error {
        let mut report = Error::from(failure.clone());
        if let Some(data) = failure.data() {
            report = report.with("data", data);
        }
        report = match failure.code() {
            _ if !failure.may_have_run() => report.with("note", "the method did not run"),
            Code::Timeout | Code::UnknownOutcome => {
                self.idempotency_key.iter().fold(self.may_have_run(report), |report, key| {
                    report.hint(format_args!("`msgrpc outcome {}` asks what became of it", self.job(key)))
                })
            }
            _ => report.with("note", "the method may have run"),
        };
        if failure.code() == Code::InvalidParams && failure.message().contains("takes a stream") {
            report = report.hint("give it a file with --input");
        }
        let report = session.suggest(&self.peer, &self.method, failure, report).await;
        session.add_hints(&self.peer, failure, report).await
    }

    fn may_have_run(&self, report: Error) -> Error {
        let repeating = match self.idempotency_key {
            Some(_) => "calling again with the same --idempotency-key will not run it twice",
            None => "only an --idempotency-key makes a command safe to call again",
        };
        report.with("note", format_args!("the method may have run; {repeating}"))
    }
}
