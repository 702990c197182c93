//! ONP/1 without a broker: typed calls, and a plain sensor's readings, on one port.
//!
//! `cargo run --example onp`

use msgrpc::{Endpoint, Peer, onp};
use tokio::sync::watch;

#[msgrpc::service]
trait Boiler {
    /// Waits for the first reading.
    #[rpc(query)]
    async fn temperature(&self) -> msgrpc::Result<f64>;
}

struct LatestReading(watch::Receiver<Option<f64>>);

impl Boiler for LatestReading {
    async fn temperature(&self) -> msgrpc::Result<f64> {
        let mut readings = self.0.clone();
        let reading = *readings.wait_for(Option::is_some).await.map_err(msgrpc::Error::new)?;
        Ok(reading.unwrap_or_default())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Topics outside `msgrpc/v2/` are the application's.
    let (record, readings) = watch::channel(None);
    let options = onp::Options::new().on_message(move |_connection, message| {
        if let ("boiler/temperature", onp::Value::Float(celsius)) = (message.topic.as_str(), message.value) {
            record.send_replace(Some(celsius));
        }
        async {}
    });
    let server = Peer::builder("plantServer")
        .expose(BoilerServer::new(LatestReading(readings)))
        .listen(Endpoint::new("onp://127.0.0.1:0").onp(options))
        .start()
        .await?;
    let url = &server.listening_on()[0];

    // The sensor speaks only ONP/1.
    let sensor = onp::Client::connect(url).await?;
    sensor.connection().await?.send_acknowledged("boiler/temperature", 81.5).await?;
    sensor.close().await;

    let hmi = Peer::builder("hmi").connect(url).start().await?;
    let boiler: BoilerClient = hmi.client("plantServer");
    println!("the boiler at {url} is at {} °C", boiler.temperature().await?);
    Ok(())
}
