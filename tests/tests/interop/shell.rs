use crate::mosquitto::Mosquitto;
use crate::*;

/// The manual's command, for the test's own broker.
pub fn one_liner(broker: &Mosquitto) -> String {
    let line = block("docs/interop.md", "mosquitto_rr -h 127.0.0.1 -p 1883 ");
    line.replace("1883", &broker.ports[0].to_string())
}

pub async fn bash(line: &str) -> (i32, String, String) {
    let mut bash = Command::new("bash");
    bash.args(["-c", line]);
    run(bash).await
}

#[tokio::test]
async fn the_manuals_one_liner_calls_a_server() {
    let Some(broker) = needs_program("mosquitto_rr").and_then(|()| Mosquitto::start()) else { return };
    let _plant = serving("plantServer", broker.url()).start().await.unwrap();
    assert_eq!(bash(&one_liner(&broker)).await, (0, "3.0".into(), "".into()));
}
