//! Middleware that writes two JSON lines for each request: what was asked, and how it ended.

use msgrpc::{Access, Context, Middleware, Next, Peer, Result};
use serde_json::json;
use tokio::sync::mpsc;

struct AuditLog(mpsc::Sender<serde_json::Value>);

impl Middleware for AuditLog {
    async fn serve(&self, request: &Context, next: Next<'_>) -> Result<()> {
        // JSON keeps a caller's text from forging a line.
        let (caller, method) = (request.caller(), request.method());
        let asked = json!({"caller": caller, "method": method, "arguments": request.arguments().ok()});
        // An error before `next.run()` refuses the call, so nothing runs unlogged.
        self.0.send(asked).await.map_err(|_| msgrpc::Error::new("the audit log is closed"))?;

        let outcome = next.run().await;
        let ended = outcome.as_ref().map_or_else(|error| error.code_name(), |()| "ok");
        let _ = self.0.send(json!({"caller": caller, "method": method, "outcome": ended})).await;
        outcome
    }
}

#[msgrpc::service]
trait Valve {
    async fn open(&self, percent: u8) -> Result<u8>;
}

struct Actuator;

impl Valve for Actuator {
    async fn open(&self, percent: u8) -> Result<u8> {
        Ok(percent.min(100))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let (log, mut lines) = mpsc::channel(1024);
    let _plant = Peer::builder("plant")
        .expose(ValveServer::new(Actuator))
        .middleware(AuditLog(log))
        .authorize(
            |cx| async move { if cx.caller() == "operator" { Access::Allowed } else { Access::Forbidden } },
        )
        .connect("memory://site")
        .start()
        .await?;

    for name in ["operator", "visitor"] {
        let peer = Peer::builder(name).connect("memory://site").start().await?;
        let opened = peer.client::<ValveClient>("plant").open(40).await;
        assert_eq!(opened.is_ok(), name == "operator");
        for _ in ["asked", "ended"] {
            println!("{}", lines.recv().await.expect("the plant holds the sender"));
        }
    }
    Ok(())
}
