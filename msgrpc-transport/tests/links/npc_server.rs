use std::future::pending;

use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib;
use msgrpc_transport::npc::{Message, Options, Response, Server, Status, Topic};

use crate::raw::{Npc, Raw, pipe};

/// Topic 1 echoes. The others misbehave, each in its own way.
pub fn answering() -> Options {
    Options::new().on_request(|_, request| async move {
        match request.topic_id() {
            Some(0xdead) => panic!("on purpose"),
            Some(0xaaaa) => pending().await,
            Some(0xbbbb) => {
                Message::from_payload((0..70_000).map(|_| rand::random()).collect::<Vec<u8>>()).into()
            }
            Some(0xcccc) => Response::new(Status(0x80), Message::new(9, "custom")),
            _ => request.into(),
        }
    })
}

pub async fn serve(options: Options) -> (Server, Raw) {
    let (streams, raw) = pipe();
    (Server::over(streams, options).await.unwrap(), raw)
}

#[tokio::test(start_paused = true)]
async fn every_request_gets_one_response_however_its_handler_ends() {
    let (_server, mut raw) = serve(answering()).await;
    for (topic, expected) in [
        ([0, 1], Npc::new(Npc::RESPONSE, 5, &[0, 1])),
        ([0xcc; 2], Npc(Npc::RESPONSE, 0, 0x80, 5, b"\0\x09custom".into())),
        ([0xde, 0xad], Npc::response(5, Status::ERROR.0)),
        ([0xbb; 2], Npc::response(5, Status::ERROR.0)),
        ([0xaa; 2], Npc::response(5, Status::TIMEOUT.0)),
    ] {
        assert_eq!(raw.ask_npc(Npc::new(Npc::REQUEST, 5, &topic)).await, expected);
    }
    assert_eq!(raw.ask_npc(Npc::new(Npc::PING, 65_535, b"x")).await, Npc::new(Npc::PONG, 65_535, b""));
}

#[tokio::test(start_paused = true)]
async fn a_slow_request_holds_up_no_other_until_the_queue_is_full() {
    let (_server, mut raw) = serve(answering().queue(2, 1000)).await;
    raw.write(Npc::new(Npc::REQUEST, 1, &[0xaa; 2]).bytes()).await;
    assert_eq!(raw.ask_npc(Npc::new(Npc::REQUEST, 2, b"")).await, Npc::response(2, Status::OK.0));
    raw.write(Npc::new(Npc::REQUEST, 3, &[0xaa; 2]).bytes()).await;
    assert_eq!(raw.ask_npc(Npc::new(Npc::REQUEST, 4, b"")).await, Npc::response(4, Status::BUSY.0));
}

#[tokio::test(start_paused = true)]
async fn without_handlers_nothing_is_found() {
    let (server, mut raw) = serve(Options::new()).await;
    raw.write(Npc::new(Npc::PUSH, 1, b"unacknowledged").bytes()).await;
    for message in [Npc::new(Npc::REQUEST, 2, b"x"), Npc(Npc::PUSH, 2, 0, 2, b"x".into())] {
        assert_eq!(raw.ask_npc(message).await, Npc::response(2, Status::NOT_FOUND.0));
    }
    assert_eq!(server.counters().unhandled, 3);
}

#[tokio::test(start_paused = true)]
async fn a_push_is_acknowledged_before_its_handler_runs() {
    let options =
        Options::new().on_push(|connection, push| async move { connection.push(push).await.unwrap() });
    let (_server, mut raw) = serve(options).await;
    assert_eq!(raw.ask_npc(Npc(Npc::PUSH, 2, 0, 9, b"hi".into())).await, Npc::response(9, Status::OK.0));
    assert_eq!(raw.npc().await.4, b"hi");
}

#[tokio::test(start_paused = true)]
async fn compression_carries_what_would_not_fit_up_to_the_limit() {
    let (_server, mut raw) = serve(answering().frame_bytes(100_000)).await;
    let request = |size| Npc(Npc::REQUEST, 1, 0, 1, compress_to_vec_zlib(&vec![1; size], 6));
    assert_eq!(raw.ask_npc(request(100_001)).await, Npc::response(1, Status::BAD_REQUEST.0));
    assert_eq!(raw.ask_npc(request(65_535)).await, Npc::new(Npc::RESPONSE, 1, &[1; 65_535]));
    let Npc(_, flags, _, _, payload) = raw.ask_npc(request(100_000)).await;
    assert!(flags == 1 && decompress_to_vec_zlib(&payload).unwrap() == [1; 100_000]);
}

#[tokio::test(start_paused = true)]
async fn only_subscribers_are_published_to() {
    let allow = |_: &_, topic: &Topic| if *topic == "secret".into() { Status::FORBIDDEN } else { Status::OK };
    let (server, mut raw) = serve(Options::new().on_subscribe(allow)).await;
    for (topic, status) in [
        (&b"\0\x01"[..], Status::OK),
        (b"temp", Status::OK),
        (b"secret", Status::FORBIDDEN),
        (b"", Status::BAD_REQUEST),
        (b"\xff\xff\xff", Status::BAD_REQUEST),
    ] {
        assert_eq!(raw.ask_npc(Npc::new(Npc::SUBSCRIBE, 3, topic)).await, Npc::response(3, status.0));
    }
    assert_eq!(raw.ask_npc(Npc::new(Npc::UNSUBSCRIBE, 4, b"temp")).await, Npc::response(4, 0));
    let reading = Message::new(1, "23.5");
    let reached =
        [Topic::Id(1), "temp".into(), "secret".into()].map(|topic| server.publish(topic, &reading).unwrap());
    assert_eq!(reached, [1, 0, 0]);
    let Npc(kind, _, _, _, payload) = raw.npc().await;
    assert_eq!((kind, payload), (Npc::PUSH, b"\0\x0123.5".into()));
    assert_eq!(raw.npc().await.0, Npc::PING, "a silent subscriber is probed, not closed");
}

#[tokio::test(start_paused = true)]
async fn subscriptions_are_bounded() {
    let (_server, mut raw) = serve(Options::new()).await;
    for id in 0..=1024u16 {
        let status = if id < 1024 { Status::OK } else { Status::BUSY };
        assert_eq!(
            raw.ask_npc(Npc::new(Npc::SUBSCRIBE, id, &id.to_be_bytes())).await,
            Npc::response(id, status.0)
        );
    }
}
