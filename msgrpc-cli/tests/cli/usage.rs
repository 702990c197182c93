//! Help, and wrong command lines.

use crate::command::{msgrpc, run};

#[test]
fn a_wrong_command_line_exits_2_and_help_exits_0() {
    run(&mut msgrpc(["descrbe"])).failure(2, &["a similar subcommand", "describe"]);
    assert!(run(&mut msgrpc(["--help"])).success().contains("describe"));
}
