//! What needs a real socket: URLs, the limit on connections, and reconnecting.

use msgrpc_transport::{Endpoint, npc, onp};

use crate::onp_server::echoing;
use crate::raw::{PATIENCE, soon};

#[tokio::test]
async fn a_connection_beyond_the_limit_is_told_so_and_gets_in_once_there_is_room() {
    let endpoint = Endpoint::new("onp://127.0.0.1:0").onp(echoing().connections(1).write_timeout(PATIENCE));
    let server = onp::Server::listen(endpoint).await.unwrap();
    let first = onp::Client::connect(server.url().unwrap()).await.unwrap();
    first.connection().await.unwrap().send("t", 1).await.unwrap();
    soon(first.recv()).await.unwrap();

    let mut turned_away =
        tokio::net::TcpStream::connect(&server.url().unwrap()["onp://".len()..]).await.unwrap();
    let mut error = Vec::new();
    soon(tokio::io::AsyncReadExt::read_to_end(&mut turned_away, &mut error)).await.unwrap();
    assert!(error[3] == 6 && String::from_utf8_lossy(&error).contains("limit of 1 connections"));
    assert_eq!(server.counters().connections_refused, 1);

    let asking =
        onp::Options::new().on_connect(|connection| async move { drop(connection.send("t", 2).await) });
    let second = onp::Client::connect(Endpoint::new(server.url().unwrap()).onp(asking)).await.unwrap();
    first.close().await;
    assert_eq!(soon(second.recv()).await.unwrap().value, 2.into());
}

#[tokio::test]
async fn a_client_connects_again_and_can_subscribe_each_time() {
    let server = npc::Server::listen("npc://127.0.0.1:0").await.unwrap();
    // One status for each connection, and the test ends only two.
    let (subscribed, mut subscriptions) = tokio::sync::mpsc::unbounded_channel();
    let options = npc::Options::new().response_timeout(PATIENCE).on_connect(move |connection| {
        let subscribed = subscribed.clone();
        async move { drop(subscribed.send(connection.subscribe(1).await)) }
    });
    let client = npc::Client::connect(Endpoint::new(server.url().unwrap()).npc(options)).await.unwrap();
    for reading in ["first", "second"] {
        assert_eq!(soon(subscriptions.recv()).await, Some(Ok(npc::Status::OK)));
        assert_eq!(server.publish(1, &npc::Message::new(1, reading)), Ok(1));
        server.connections()[0].close().await;
        assert_eq!(soon(client.recv()).await.unwrap().data(), reading.as_bytes());
    }
}

#[tokio::test]
async fn the_first_failure_is_reported_unless_the_client_is_to_keep_trying() {
    // Bound but not listening, so that the port refuses connections and stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("onp://{}", socket.local_addr().unwrap());
    let error = onp::Client::connect(&url).await.unwrap_err().to_string();
    assert!(error.contains(&url) && error.contains("retry_for"), "{error}");

    let patient = onp::Client::connect(Endpoint::new(&url).retry_for(PATIENCE));
    let (client, _listener) = tokio::join!(biased; patient, async { socket.listen(1).unwrap() });
    drop(client.unwrap());
    assert!(onp::Server::listen(&url).await.unwrap_err().to_string().contains("a port that is free"));
}

#[tokio::test]
async fn a_wrong_url_is_told_what_to_write() {
    for (url, advice) in [
        ("npc://127.0.0.1", "npc://HOST:PORT"),
        ("npc://127.0.0.1:0/path", "npc://HOST:PORT"),
        ("npc://127.0.0.1:0?peer=a", "no option \"peer\""),
        ("npc://user:secret@127.0.0.1:0", "mutual TLS"),
        ("onp://127.0.0.1:0", "use npc://"),
    ] {
        let error = npc::Server::listen(url).await.unwrap_err().to_string();
        assert!(error.contains(advice) && !error.contains("secret"), "{error}");
    }
}
