use std::collections::HashSet;

use msgrpc_transport::npc::{Client, Connection, Message, Options, Status};

use crate::raw::{Npc, Raw, pipe, seconds};

async fn connect() -> (Client, Connection, Raw) {
    let (streams, raw) = pipe();
    let client = Client::over(streams, Options::new()).await.unwrap();
    let connection = client.connection().await.unwrap();
    (client, connection, raw)
}

#[tokio::test(start_paused = true)]
async fn responses_find_their_requests_in_any_order() {
    let (_client, connection, mut raw) = connect().await;
    let [first, second] = ["first", "second"].map(|data| connection.request(Message::new(1, data)));
    let (first, second, ()) = tokio::join!(first, second, async {
        for Npc(_, _, _, seq, payload) in [raw.npc().await, raw.npc().await].into_iter().rev() {
            raw.write(Npc(Npc::RESPONSE, 0, 0xff, seq, payload).bytes()).await;
        }
    });
    let (first, second) = (first.unwrap(), second.unwrap());
    assert_eq!(
        (first.status, first.message.data(), second.message.data()),
        (Status(0xff), &b"first"[..], &b"second"[..])
    );
}

#[tokio::test(start_paused = true)]
async fn the_seq_wraps_around_and_skips_one_that_is_still_in_flight() {
    let (_client, connection, mut raw) = connect().await;
    assert!(connection.request(Message::default()).await.unwrap_err().may_have_arrived());
    let (unanswered, mut seen) = (raw.npc().await.3, HashSet::new());
    for _ in 0..66 {
        for _ in 0..1000 {
            connection.push(Message::default()).await.unwrap();
        }
        for _ in 0..1000 {
            seen.insert(raw.npc().await.3);
        }
    }
    assert!(seen.len() == 65_535 && !seen.contains(&unanswered));
}

#[tokio::test(start_paused = true)]
async fn each_message_has_its_type_and_flags() {
    let (client, connection, mut raw) = connect().await;
    let asking = async {
        assert_eq!(connection.subscribe(1).await, Ok(Status::OK));
        assert_eq!(connection.unsubscribe("temp").await, Ok(Status::OK));
        assert!(!connection.subscribe("ab").await.unwrap_err().may_have_arrived());
        assert_eq!(connection.push_acknowledged(Message::new(1, "x").compressed()).await, Ok(Status::OK));
        assert_eq!(connection.ping().await, Ok(seconds(0)));
    };
    let answering = async {
        for (kind, flags) in [(Npc::SUBSCRIBE, 0), (Npc::UNSUBSCRIBE, 0), (Npc::PUSH, 3), (Npc::PING, 0)] {
            let asked = raw.npc().await;
            assert_eq!((asked.0, asked.1), (kind, flags));
            raw.write(
                Npc::new(if kind == Npc::PING { Npc::PONG } else { Npc::RESPONSE }, asked.3, b"").bytes(),
            )
            .await;
        }
    };
    tokio::join!(asking, answering);
    assert_eq!(raw.ask_npc(Npc(Npc::PUSH, 2, 0, 7, b"\0\x01hot".into())).await, Npc::response(7, 0));
    assert_eq!(client.recv().await.unwrap().data(), b"hot");
}

#[tokio::test(start_paused = true)]
async fn a_response_that_cannot_be_inflated_fails_its_request_at_once() {
    let (_client, connection, mut raw) = connect().await;
    let (response, ()) = tokio::join!(connection.request(Message::default()), async {
        let seq = raw.npc().await.3;
        raw.write(Npc(Npc::RESPONSE, 1, 0, seq, b"not zlib".into()).bytes()).await;
    });
    assert!(response.unwrap_err().to_string().contains("not zlib"));
}
