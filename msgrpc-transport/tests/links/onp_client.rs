use msgrpc_transport::onp::{Client, Connection, Options, Value};
use tokio::time::Instant;

use crate::raw::{Onp, Raw, pipe, seconds};

pub async fn connect(options: Options) -> (Client, Connection, Raw) {
    let (streams, raw) = pipe();
    let client = Client::over(streams, options).await.unwrap();
    let connection = client.connection().await.unwrap();
    (client, connection, raw)
}

#[tokio::test(start_paused = true)]
async fn an_unacknowledged_message_is_repeated_under_its_id_as_a_duplicate() {
    let (client, connection, mut raw) = connect(Options::new()).await;
    let (sent, ()) = tokio::join!(connection.send_acknowledged("t", "x"), async {
        let (first, began) = (raw.onp().await, Instant::now());
        assert_eq!(first, Onp::text(1, first.id, "t", "x"));
        assert_eq!(raw.ask_onp(Onp::ack(0, first.id + 1)).await, Onp::text(3, first.id, "t", "x"));
        assert!(began.elapsed() >= seconds(5));
        raw.write(Onp::ack(2, first.id).bytes()).await;
    });
    assert_eq!((sent, client.counters().retries), (Ok(()), 1));
}

#[tokio::test(start_paused = true)]
async fn retries_end_and_the_error_says_that_the_message_may_have_arrived() {
    let (client, connection, _raw) = connect(Options::new().ack_timeout(seconds(2), 3)).await;
    assert!(connection.send_acknowledged("t", 1).await.unwrap_err().may_have_arrived());
    assert_eq!(client.counters().retries, 3);
}

#[tokio::test(start_paused = true)]
async fn a_message_is_not_repeated_once_its_id_may_have_been_forgotten() {
    let (client, connection, _raw) = connect(Options::new().duplicate_window(2)).await;
    let others = async {
        connection.send("t", 2).await.unwrap();
        connection.send("t", 3).await.unwrap();
    };
    assert!(tokio::join!(connection.send_acknowledged("t", 1), others).0.is_err());
    assert_eq!(client.counters().retries, 0);
}

#[tokio::test(start_paused = true)]
async fn what_the_far_end_would_refuse_is_not_sent() {
    let (_client, connection, mut raw) = connect(Options::new().frame_bytes(8)).await;
    for (topic, value, fault) in [
        ("", Value::Null, "1 to 1024"),
        (&"t".repeat(1025), Value::Null, "1 to 1024"),
        ("t", Value::Json("[1,]".into()), "JSON"),
        ("t", "nine long".into(), "limit of 8"),
    ] {
        let error = connection.send(topic, value).await.unwrap_err();
        assert!(!error.may_have_arrived() && error.to_string().contains(fault), "{error}");
    }
    connection.send("t", Value::Json(" [1] ".into())).await.unwrap();
    assert_eq!(raw.onp().await.payload, b" [1] ");
}

#[tokio::test(start_paused = true)]
async fn data_that_precedes_a_pong_stays_queued() {
    let (client, connection, mut raw) = connect(Options::new()).await;
    let (round_trip, ()) = tokio::join!(connection.ping(), async {
        assert_eq!(raw.onp().await, Onp::control(Onp::PING));
        tokio::time::sleep(seconds(2)).await;
        raw.write([Onp::text(0, 1, "t", "x").bytes(), Onp::control(Onp::PONG).bytes()].concat()).await;
    });
    assert_eq!(round_trip, Ok(seconds(2)));
    assert_eq!(client.recv().await.unwrap().value, "x".into());
}

#[tokio::test(start_paused = true)]
async fn a_full_receive_queue_closes_the_connection_and_keeps_what_it_acknowledged() {
    let (client, _, mut raw) = connect(Options::new().queue(1, 1000)).await;
    assert_eq!(raw.ask_onp(Onp::text(1, 1, "t", "kept")).await, Onp::ack(0, 1));
    raw.write(Onp::text(1, 2, "t", "refused").bytes()).await;
    assert_eq!(raw.last_words(Onp::ERROR).await, "receive queue full");
    assert_eq!(client.recv().await.unwrap().value, "kept".into());
    assert_eq!(client.recv().await, None);
}

#[tokio::test(start_paused = true)]
async fn the_far_ends_error_reaches_whoever_waits() {
    let (_client, connection, mut raw) = connect(Options::new()).await;
    let error = Onp { kind: Onp::ERROR, ..Onp::text(0, 0, "", "no\nway") };
    let (sent, ()) = tokio::join!(connection.send_acknowledged("t", 1), raw.write(error.bytes()));
    assert!(sent.unwrap_err().to_string().ends_with(r#"reported an error: "no\nway""#));
    assert!(!connection.send("t", 2).await.unwrap_err().may_have_arrived());
}

#[tokio::test(start_paused = true)]
async fn close_carries_its_reason() {
    let (_client, connection, mut raw) = connect(Options::new()).await;
    connection.close("maintenance").await;
    assert_eq!(raw.last_words(Onp::CLOSE).await, "maintenance");
}
