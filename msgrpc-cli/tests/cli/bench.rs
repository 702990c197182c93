//! `msgrpc bench`.

use serde_json::Value;

use crate::plant::Site;

#[tokio::test(flavor = "multi_thread")]
async fn it_loads_a_query_and_prints_percentiles() {
    let site = Site::start().await;
    let text = site.run("bench plantServer plant.add 1 2 --count 40").success();
    assert!(text.starts_with("40 calls succeeded") && text.contains("\np99.9 "), "{text}");
    let json = site.run("bench plantServer plant.add 1 2 --rate 50 --count 10 --json").success();
    let figures: Value = serde_json::from_str(&json).unwrap();
    let latency = ["p50", "p99", "max"].map(|name| figures["latencyMs"][name].as_f64().unwrap());
    assert!(
        latency[0] > 0.0 && latency.is_sorted() && figures["seconds"].as_f64() >= Some(0.18),
        "{figures}"
    );
    let stats: Value = serde_json::from_str(&site.run("call plantServer msgrpc.stats").success()).unwrap();
    assert_eq!(stats["methods"].as_array().unwrap().last().unwrap()["outcomes"]["ok"], 50);

    let failed = site.run("bench plantServer plant.add 1 --count 3");
    assert!(failed.status == Some(1) && failed.stdout.contains("3 failed with InvalidParams"), "{failed:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_takes_a_command_only_when_told_to() {
    let site = Site::start().await;
    site.run("bench plantServer plant.dispense").failure(2, &["is a command", "--allow-command"]);
    site.run("bench plantServer plant.dispence --allow-command")
        .failure(1, &["did you mean plant.dispense?"]);
    site.run("bench plantServer plant.dispense --allow-command --count 5").success();
    assert_eq!(site.run("call plantServer plant.dispense").success(), "6\n");

    let secretive = Site::with(|server| server.authorize(async |_| msgrpc::Access::Forbidden)).await;
    secretive.run("bench plantServer plant.add 1 2").failure(2, &["does not say whether"]);
}
