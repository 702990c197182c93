//! A device on a serial line answers a signed call from a peer on MQTT, through a bridge that holds no key.
//!
//! `cargo run --example bridge`. A pseudo-terminal stands in for the line, so it needs Unix.

#[cfg(not(unix))]
fn main() {
    println!("this example needs a pseudo-terminal, which only Unix has");
}

#[cfg(unix)]
#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::time::Duration;

    use msgrpc::bridge::Bridge;
    use msgrpc::custom::Streams;
    use msgrpc::mqtt::EmbeddedBroker;
    use msgrpc::{Context, Endpoint, KeyRing, Peer, SigningKey};
    use tokio_serial::{SerialPort, SerialStream};

    #[msgrpc::service]
    trait Doser {
        async fn dose(&self, #[context] cx: &Context, millilitres: u32) -> msgrpc::Result<String>;
    }

    struct Pump;

    impl Doser for Pump {
        async fn dose(&self, cx: &Context, millilitres: u32) -> msgrpc::Result<String> {
            Ok(format!("dosed {millilitres} ml for {} (signed: {})", cx.caller(), cx.is_signed()))
        }
    }

    let broker = EmbeddedBroker::start().await?;
    let (device_end, port) = SerialStream::pair()?;
    let url = format!("onp+serial://{}?baud=115200", port.name().ok_or("the terminal has no name")?);
    let bridge = Bridge::builder(broker.url()).listen(&url).allow("doser").start().await?;

    let (doser_key, hmi_key) = (SigningKey::generate(), SigningKey::generate());
    let hmi_trusts = KeyRing::new().with("doser", doser_key.trusted_key());
    let _doser = Peer::builder("doser")
        .expose(DoserServer::new(Pump))
        .sign_with(doser_key)
        .trust(KeyRing::new().with("hmi", hmi_key.trusted_key()))
        .connect(Endpoint::onp_over(Streams::one(device_end)))
        .start()
        .await?;

    let hmi = Peer::builder("hmi").sign_with(hmi_key).trust(hmi_trusts).connect(broker.url()).start().await?;
    hmi.wait_for("doser", Duration::from_secs(30)).await?;
    println!("{url} answered: {}", hmi.client::<DoserClient>("doser").dose(25).await?);
    bridge.shutdown().await;
    Ok(())
}
