//! The server of docs/getting-started.md: `cargo run --example boiler -- SETTINGS.toml`.

use msgrpc::{Access, Context, Result, Settings};

#[msgrpc::service]
trait Boiler {
    /// Sets the temperature to hold.
    async fn heat_to(&self, celsius: f64) -> Result<String>;

    /// The temperature that is being held.
    #[rpc(state)]
    fn setpoint() -> f64;
}

struct Burner(BoilerEvents);

impl Boiler for Burner {
    async fn heat_to(&self, celsius: f64) -> Result<String> {
        self.0.setpoint(celsius);
        Ok(format!("heating to {celsius} °C"))
    }
}

async fn only_hmi_heats(cx: Context) -> Access {
    if cx.method() != "heatTo" || cx.caller() == "hmi" { Access::Allowed } else { Access::Forbidden }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let file = std::env::args().nth(1).ok_or(anyhow::anyhow!("name a file of settings"))?;
    let settings: Settings = toml::from_str(&std::fs::read_to_string(file)?)?;
    let events = BoilerEvents::new();
    events.setpoint(20.0);
    let server = BoilerServer::new(Burner(events.clone())).events(events);
    let peer = settings.builder().await?.expose(server).authorize(only_hmi_heats).start().await?;
    tokio::signal::ctrl_c().await?;
    peer.shutdown().await;
    Ok(())
}
