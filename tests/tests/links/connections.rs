use futures_util::StreamExt;
use msgrpc::{Code, Endpoint, Update, npc, onp};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::unbounded_channel;

use crate::fixture::*;

#[tokio::test]
async fn either_end_calls_the_other() {
    for listener in LISTENERS {
        let (plant, url) = plant_at(listener).await;
        let device = serving("device").connect(url).start().await.unwrap();
        plant.wait_for("device", PATIENCE).await.unwrap();
        assert_eq!([known_as(&plant, "device").await, known_as(&device, "plant").await], ["plant", "device"]);
    }
}

#[tokio::test]
async fn the_url_can_say_which_peer_a_link_reaches() {
    let (_plant, url) = plant_at(LISTENERS[0]).await;
    let hmi = calling("hmi").connect(format!("{url}?peer=plant")).start().await.unwrap();
    assert_eq!(known_as(&hmi, "plant").await, "hmi");
    assert!(!hmi.client::<ValveClient>("other").caller().await.unwrap_err().may_have_run());
}

#[tokio::test]
async fn a_lost_connection_ends_its_calls_and_subscriptions_come_back() {
    let (opened, mut connections) = unbounded_channel();
    let options = onp::Options::new().on_connect(move |connection| {
        let _ = opened.send(connection);
        async {}
    });
    let (_plant, url) = plant_at(Endpoint::new(LISTENERS[0]).onp(options)).await;
    let hmi = calling("hmi").connect(url).start().await.unwrap();
    let valve: ValveClient = hmi.client("plant");
    let mut alarms = valve.alarm().await.unwrap();

    let endless = tokio::spawn(valve.raise("running".into(), u32::MAX.into()));
    assert!(matches!(soon(alarms.next()).await, Some(Update::Event(text)) if text == "running"));
    connections.recv().await.unwrap().close("maintenance").await;
    let error = soon(endless).await.unwrap().unwrap_err();
    assert!(error.may_have_run() && error.to_string().contains("maintenance"), "{error}");

    let heard_again = async { while !matches!(alarms.next().await, Some(Update::Event(_))) {} };
    let raising = async {
        loop {
            valve.raise("again".into(), 10).await.unwrap();
        }
    };
    tokio::select! {
        () = soon(heard_again) => {}
        () = raising => {}
    }
}

#[tokio::test]
async fn a_connection_that_has_finished_sending_still_gets_its_answer() {
    let (_plant, url) = plant_at(LISTENERS[1]).await;
    let envelope =
        r#"{"src":"hmi","kind":"call","path":"valve","method":"raise","corr":"1","body":["x",50]}"#;
    let request = [&[1, 1, 0, 0, 0, 7, 0, envelope.len() as u8 + 2, 0xff, 2], envelope.as_bytes()].concat();
    let mut socket = tokio::net::TcpStream::connect(&url["npc://".len()..]).await.unwrap();
    socket.write_all(&request).await.unwrap();
    socket.shutdown().await.unwrap();
    let mut response = Vec::new();
    soon(socket.read_to_end(&mut response)).await.unwrap();
    assert_eq!(response[..6], [1, 2, 0, 0, 0, 7]);
}

#[tokio::test]
async fn envelopes_and_the_applications_data_share_a_connection() {
    let (told, mut readings) = unbounded_channel();
    let listening = onp::Options::new().on_message(move |_, message| {
        let _ = told.send(message);
        async {}
    });
    let (_plant, url) =
        plant_at(Endpoint::new(LISTENERS[0]).onp(listening.acknowledge_envelopes(true))).await;
    let device = onp::Client::connect(url).await.unwrap();
    device.connection().await.unwrap().send("msgrpc/v2/req/plant", "not an envelope").await.unwrap();
    device.connection().await.unwrap().send("sensor/temp", 24.5).await.unwrap();
    plain::send(&device, &call_envelope("device", "plant", "1")).await;
    assert_eq!(plain::receive(&device).await["body"], "device");
    assert_eq!(soon(readings.recv()).await.unwrap().value, 24.5.into());
}

#[tokio::test(start_paused = true)]
async fn a_missing_ack_for_an_envelope_ends_the_connection() {
    let (near, _silent) = tokio::io::duplex(4096);
    let options = onp::Options::new().acknowledge_envelopes(true);
    let hmi = calling("hmi").connect(Endpoint::onp_over(msgrpc::custom::Streams::one(near)).onp(options));
    let error =
        hmi.start().await.unwrap().client::<ValveClient>("plant").raise("x".into(), 0).await.unwrap_err();
    assert!(error.may_have_run() && error.to_string().contains("ack_timeout"), "{error}");
}

#[tokio::test]
async fn what_npc_cannot_carry_fails_that_call_alone() {
    let (_plant, url) = plant_at(LISTENERS[1]).await;
    let hmi = calling("hmi").connect(url).start().await.unwrap();
    let valve: ValveClient = hmi.client("plant");
    let unanswerable = valve.noise(100_000).await.unwrap_err();
    assert!(
        unanswerable.code() == Code::Exception && unanswerable.message().contains("65535"),
        "{unanswerable}"
    );
    let text = (0..30_000).map(|_| format!("{:08x}", rand::random::<u32>())).collect();
    assert!(!valve.raise(text, 0).await.unwrap_err().may_have_run());
    valve.raise("ab".repeat(100_000), 0).await.unwrap();
}

#[tokio::test]
async fn an_empty_npc_response_ends_the_call_without_vouching_that_it_did_not_run() {
    let stranger = npc::Server::listen(LISTENERS[1]).await.unwrap();
    let strict = signing(serving("plant"), "plant", "hmi").listen(LISTENERS[1]).start().await.unwrap();
    for (url, status) in
        [(stranger.url().unwrap(), "NOT_FOUND"), (strict.listening_on().remove(0), "UNAUTHORIZED")]
    {
        let hmi = calling("hmi").connect(url).start().await.unwrap();
        let error = hmi.client::<ValveClient>("plant").raise("x".into(), 0).await.unwrap_err();
        assert!(error.may_have_run() && error.to_string().contains(status), "{error}");
    }
    let hmi =
        signing(calling("hmi"), "hmi", "plant").connect(&strict.listening_on()[0]).start().await.unwrap();
    assert_eq!(known_as(&hmi, "plant").await, "hmi");
}
