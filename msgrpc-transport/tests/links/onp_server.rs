use std::future::pending;

use msgrpc_transport::onp::{Options, Server, Value};
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;

use crate::raw::{Onp, Raw, pipe, seconds};

pub fn echoing() -> Options {
    Options::new().on_message(|connection, message| async move {
        connection.send(message.topic, message.value).await.unwrap();
    })
}

pub async fn serve(options: Options) -> (Server, Raw) {
    let (streams, raw) = pipe();
    (Server::over(streams, options).await.unwrap(), raw)
}

#[tokio::test(start_paused = true)]
async fn the_ack_precedes_the_handler_and_a_duplicate_gets_only_the_ack() {
    let (server, mut raw) = serve(echoing().duplicate_window(2)).await;
    assert_eq!(raw.ask_onp(Onp::text(1, 42, "t", "first")).await, Onp::ack(0, 42));
    assert_eq!(raw.onp().await.payload, b"first");
    assert_eq!(raw.ask_onp(Onp::text(3, 42, "t", "repeated")).await, Onp::ack(2, 42));
    raw.write(Onp::text(0, 42, "t", "repeated without flags").bytes()).await;
    for (id, text) in [(7, "second"), (9, "third"), (42, "out of the window")] {
        assert_eq!(raw.ask_onp(Onp::text(0, id, "t", text)).await.payload, text.as_bytes());
    }
    let counters = server.counters();
    assert_eq!((counters.duplicates, counters.frames_received, counters.frames_sent), (2, 6, 6));
}

#[tokio::test(start_paused = true)]
async fn a_denied_topic_gets_an_error_and_no_ack_even_as_a_duplicate() {
    let (server, mut raw) = serve(echoing().authorize(|_, topic| topic != "secret")).await;
    assert_eq!(raw.ask_onp(Onp::text(0, 1, "open", "x")).await.kind, Onp::DATA);
    raw.write(Onp::text(3, 1, "secret", "x").bytes()).await;
    assert_eq!(raw.last_words(Onp::ERROR).await, "not authorized");
    assert_eq!((server.counters().denied, server.counters().faults), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn busy_handlers_delay_no_pong_and_one_too_many_is_not_acknowledged() {
    let (server, mut raw) = serve(Options::new().queue(2, 1000).on_message(|_, _| pending())).await;
    for id in [1, 2] {
        assert_eq!(raw.ask_onp(Onp::text(1, id, "t", "x")).await, Onp::ack(0, id));
    }
    assert_eq!(raw.ask_onp(Onp::control(Onp::PING)).await, Onp::control(Onp::PONG));
    raw.write(Onp::text(1, 3, "t", "x").bytes()).await;
    assert_eq!(raw.last_words(Onp::ERROR).await, "handler queue full");
    assert_eq!(server.counters().overflows, 1);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_panics_or_hangs_is_counted_and_the_connection_goes_on() {
    let options = Options::new().handler_timeout(seconds(2)).on_message(|connection, message| async move {
        match message.topic.as_str() {
            "panic" => panic!("on purpose"),
            "hang" => pending().await,
            _ => connection.send("alive", true).await.unwrap(),
        }
    });
    let (server, mut raw) = serve(options).await;
    raw.write([Onp::text(0, 1, "panic", "").bytes(), Onp::text(0, 2, "hang", "").bytes()].concat()).await;
    sleep(seconds(3)).await;
    assert_eq!(raw.ask_onp(Onp::text(0, 3, "t", "")).await.topic, "alive");
    assert_eq!((server.counters().handler_panics, server.counters().handler_timeouts), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_length_beyond_the_limit_is_refused_from_the_header_alone() {
    let (_server, mut raw) = serve(echoing().frame_bytes(4)).await;
    assert_eq!(raw.ask_onp(Onp::text(0, 1, "t", "four")).await.payload, b"four");
    raw.write(&Onp::text(0, 2, "t", "five!").bytes()[..24]).await;
    assert!(raw.last_words(Onp::ERROR).await.contains("limit of 4"));
}

#[tokio::test(start_paused = true)]
async fn a_pong_overtakes_queued_data() {
    let (server, mut raw) = serve(Options::new()).await;
    assert_eq!(raw.ask_onp(Onp::control(Onp::PING)).await.kind, Onp::PONG);
    for _ in 0..100 {
        server.connections()[0].send("bulk", Value::Bytes(vec![0; 100_000].into())).await.unwrap();
    }
    let mut ahead = 0;
    raw.write(Onp::control(Onp::PING).bytes()).await;
    while raw.onp().await.kind == Onp::DATA {
        ahead += 1;
    }
    assert!(ahead <= 3, "{ahead} frames came first");
}

#[tokio::test(start_paused = true)]
async fn a_far_end_that_has_finished_sending_still_gets_its_replies() {
    let slow = Options::new().on_message(|connection, message| async move {
        sleep(seconds(3)).await;
        connection.send(message.topic, message.value).await.unwrap();
    });
    let (_server, mut raw) = serve(slow).await;
    raw.write(Onp::text(0, 1, "t", "last").bytes()).await;
    raw.0.shutdown().await.unwrap();
    assert_eq!(raw.onp().await.payload, b"last");
    assert_eq!(raw.rest().await, b"");
}

#[tokio::test(start_paused = true)]
async fn closing_writes_what_is_queued_and_then_close() {
    let greeting =
        Options::new().on_connect(|connection| async move { connection.send("hi", 1).await.unwrap() });
    let (server, mut raw) = serve(greeting).await;
    assert_eq!(raw.onp().await.topic, "hi");
    server.connections()[0].send("bye", 2).await.unwrap();
    server.close().await;
    assert_eq!(raw.onp().await.topic, "bye");
    assert_eq!(raw.rest().await, Onp::control(Onp::CLOSE).bytes());
}

#[tokio::test(start_paused = true)]
async fn a_frame_larger_than_any_read_arrives_whole_between_small_ones() {
    let (_server, mut raw) = serve(echoing()).await;
    let texts = ["before".to_owned(), "0123456789".repeat(150_000), "after".to_owned()];
    raw.write(
        (1..).zip(&texts).flat_map(|(id, text)| Onp::text(0, id, "t", text).bytes()).collect::<Vec<_>>(),
    )
    .await;
    for text in texts {
        assert!(raw.onp().await.payload == text.as_bytes());
    }
}
