//! Programs that know nothing of this library, and the manual's broker rules, through a real Mosquitto.

mod access_rules;
#[path = "../../../msgrpc-transport/tests/mqtt/mosquitto.rs"]
#[allow(dead_code)]
mod mosquitto;
#[path = "../../src/bin/interop-plant/plant.rs"]
mod plant;
mod python;
mod shell;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use msgrpc::{Endpoint, Peer, PeerBuilder};
use node::PATIENCE;

mod node {
    pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The code block of a page that starts with these words.
fn block(page: &str, start: &str) -> String {
    let page = std::fs::read_to_string(in_repository(page)).unwrap();
    let mut blocks = page.split("```").skip(1).step_by(2).filter_map(|block| Some(block.split_once('\n')?.1));
    blocks.find(|block| block.starts_with(start)).expect("the page has no such block").to_owned()
}

/// `None`, and the test is skipped, where `probe` does not succeed.
fn needs(what: &str, probe: &mut Command) -> Option<()> {
    if probe.output().is_ok_and(|output| output.status.success()) {
        return Some(());
    }
    assert!(std::env::var_os("CI").is_none(), "{what} is not installed");
    println!("skipped: {what} is not installed");
    None
}

fn needs_program(program: &str) -> Option<()> {
    needs(program, Command::new("bash").args(["-c", &format!("command -v {program}")]))
}

/// Its exit code, standard output and standard error.
async fn run(command: Command) -> (i32, String, String) {
    let Output { status, stdout, stderr } =
        soon(tokio::process::Command::from(command).kill_on_drop(true).output()).await.unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap().trim().to_owned());
    (status.code().unwrap(), stdout, stderr)
}

async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it did not happen in time")
}

fn calling(name: &str, broker: impl Into<Endpoint>) -> PeerBuilder {
    Peer::builder(name).timeout(PATIENCE).connect(broker)
}

fn serving(name: &str, broker: impl Into<Endpoint>) -> PeerBuilder {
    calling(name, broker).expose(plant::server(None))
}
