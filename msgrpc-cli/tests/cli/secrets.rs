//! Credentials reach the broker, and never the screen; plaintext stays on loopback.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use msgrpc::SigningKey;

use crate::command::{msgrpc, run};
use crate::plant::at;
use crate::running::{PATIENCE, Running};

/// Refuses the command's login, and checks what it logged in with.
#[track_caller]
fn assert_logs_in(userinfo: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) {
    const BAD_CREDENTIALS: [u8; 5] = [0x20, 3, 0, 0x86, 0];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mqtt://{userinfo}{}", listener.local_addr().unwrap());
    let broker = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut heard = vec![0];
        socket.read_exact(&mut heard).unwrap();
        socket.write_all(&BAD_CREDENTIALS).unwrap();
        let _ = socket.read_to_end(&mut heard);
        heard
    });
    let ended = Running::start(adjust(&mut at(&url, "call a b.c --verbose"))).end();
    assert!(!ended.failure(1, &["password is wrong", "--password-file"]).contains("hunter"));
    assert!(broker.join().unwrap().ends_with(b"\0\x03ada\0\x08hunter 2"));
}

#[test]
fn credentials_come_from_the_url_a_variable_or_a_file() {
    assert_logs_in("ada:hunter%202@", |it| it);
    assert_logs_in("ada@", |it| it.env("MSGRPC_PASSWORD", "hunter 2"));
    assert_logs_in("bob:hunter%202@", |it| it.env("MSGRPC_USERNAME", "ada"));
    let file = tempfile::NamedTempFile::new().unwrap();
    for saved in ["hunter 2", "hunter 2\n", "\u{feff}hunter 2\r\n  \r\n"] {
        std::fs::write(&file, saved).unwrap();
        assert_logs_in("", |it| it.args(["--username", "ada", "--password-file"]).arg(file.path()));
    }
}

#[test]
fn a_password_file_that_is_not_one_password_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (saved, cause) in [("", "empty"), ("ada\nhunter2\n", "several lines"), ("h\0u\0n\0", "UTF-8")] {
        std::fs::write(&file, saved).unwrap();
        let mut command = at("mqtt://127.0.0.1:0", "peers --username ada --password-file");
        assert!(!run(command.arg(file.path())).failure(2, &[cause]).contains("hunter"));
    }
}

#[test]
fn stray_spaces_in_a_secret_file_are_pointed_out() {
    let folder = tempfile::tempdir().unwrap();
    for (saved, is_stray) in [("hunter2\r\n", false), ("hunter2 \n", true)] {
        std::fs::write(folder.path().join("ada.hmac"), saved).unwrap();
        for option in ["--key", "--username ada --password-file"] {
            let mut command = at("mqtt://127.0.0.1:0", &format!("call a b.c {option} ada.hmac"));
            let said = run(command.current_dir(&folder)).failure(1, &["could not connect"]);
            assert_eq!(said.contains("around it"), is_stray, "{said}");
            assert!(!said.contains("hunter"), "{said}");
        }
    }
}

#[test]
fn a_password_in_the_wrong_place_is_not_repeated() {
    for words in [
        "URL",
        "peers URL",
        "call URL a.b",
        "call a URL",
        "call a b.c URL",
        "call a b.c --timeout URL",
        "call a b.c --trust URL",
        "call a b.c --urll=URL",
        "call a b.c --url URL#",
        "call a b.c --url URL?typo=1",
        "call a b.c --password=hunter2",
        "call a b.c --password hunter2",
        "call a b.c --username ada --password-file hunter2",
        "call a b.c --key hunter2",
        "call a b.c --tls-cert a.crt --tls-key hunter2",
        "bridge --listen URL",
    ] {
        for password in ["hunter2", "hunter\"2@", "hun'hunter"] {
            let words = words.replace("URL", &format!("mqtt://ada:{password}@127.0.0.1:0"));
            let said = run(&mut at("mqtt://127.0.0.1:0", &words)).failure(2, &["error: "]);
            assert!(!said.contains("hunter"), "{words}: {said}");
        }
    }
}

#[test]
fn a_private_key_in_place_of_its_path_is_not_repeated() {
    let pem = SigningKey::generate().to_pem().unwrap();
    let call = || at("mqtt://127.0.0.1:0", "call a b.c");
    for command in
        [call().args(["--key", &pem]), call().env("MSGRPC_KEY", &pem), call().env("MSGRPC_TRUST", &pem)]
    {
        let said = run(command).failure(2, &["error: "]);
        assert!(!said.contains(pem.lines().nth(1).unwrap()), "{said}");
    }
}

#[test]
fn help_names_the_variables_without_their_values() {
    let variables =
        ["URL", "PREFIX", "USERNAME", "PASSWORD", "NAME", "KEY", "TRUST"].map(|it| format!("MSGRPC_{it}"));
    for subcommand in ["call", "watch", "peers", "describe", "tap", "bridge"] {
        let mut command = msgrpc([subcommand, "--help"]);
        let help = run(command.envs(variables.iter().map(|name| (name, "hunter2")))).success();
        assert!(help.contains("MSGRPC_URL") && !help.contains("hunter2"), "{help}");
    }
}

/// Names under `.invalid` never resolve, and the refusal comes before any is looked up.
#[test]
fn plaintext_beyond_loopback_is_refused() {
    for scheme in ["mqtt", "WS", "onp", "npc"] {
        let url = format!("{scheme}://plant.invalid:1883");
        run(&mut at(&url, "call a b.c")).failure(2, &["--allow-plaintext"]);
    }
    for words in ["watch a b.c", "peers", "describe a", "tap", "bridge --listen onp://127.0.0.1:0"] {
        run(&mut at("mqtt://plant.invalid", words)).failure(2, &["--allow-plaintext"]);
    }
}
