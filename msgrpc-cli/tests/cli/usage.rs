//! Help, and wrong command lines.

use crate::command::{msgrpc, run};

#[test]
fn a_wrong_command_line_exits_2_and_help_exits_0() {
    run(&mut msgrpc(["descrbe"])).failure(2, &["a similar subcommand", "describe"]);
    assert!(run(&mut msgrpc(["--help"])).success().contains("describe"));
}

#[test]
fn each_malformed_word_says_what_to_write() {
    for (words, advice) in [
        ("call plantServer add", "a dot"),
        ("watch plantServer plant.", "a dot"),
        ("call a/b plant.add", "without `/`"),
        ("call mqtt://localhost plant.add", "after --url"),
        ("call a b.c --timeout 5", "such as 500ms"),
        ("call a b.c --timeout 0s", "above zero"),
        ("peers --url localhost:1883", "mqtt://HOST"),
        ("peers --url http://127.0.0.1:0", "use mqtt, mqtts"),
        ("peers --url mqtt://127.0.0.1:0 --prefix a/#", "prefix"),
    ] {
        run(&mut msgrpc(words.split(' '))).failure(2, &[advice]);
    }
}

#[test]
fn every_shell_gets_completions_for_subcommands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = run(&mut msgrpc(["completions", shell])).success();
        assert!(script.contains("keygen") && script.contains("idempotency-key"), "{shell}");
    }
}
