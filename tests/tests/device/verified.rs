//! `msgrpc verify` against a device, over a socket.

use std::path::Path;

use msgrpc_device::Link;
use msgrpc_tests::soon;
use tokio::net::TcpListener;
use tokio::process::Command;

use crate::board::{Board, locally};

#[tokio::test]
async fn a_device_passes() {
    let program = Path::new(env!("CARGO_BIN_EXE_interop-plant")).with_file_name("msgrpc");
    if !program.exists() {
        assert!(std::env::var_os("CI").is_none(), "the command is not built");
        return println!("skipped: the command is built only by `cargo test --workspace`");
    }
    for (link, scheme) in [(Link::Onp, "onp"), (Link::Npc, "npc")] {
        locally(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("{scheme}://{}", listener.local_addr().unwrap());
            let words = ["verify", "mixer", "--safe", "mixer.turn", "1", "--other-arguments", "[2]", "--url", &url];
            let verifying = tokio::spawn(Command::new(&program).env_clear().args(words).kill_on_drop(true).output());
            let _device = Board::new(link, false).boot(soon(listener.accept()).await.unwrap().0);
            let output = soon(verifying).await.unwrap().unwrap();
            let report = String::from_utf8(output.stdout).unwrap();
            assert!(output.status.success() && report.contains("pass  key:"), "{report}{}", output.stderr.escape_ascii());
        })
        .await;
    }
}
