//! Forwards MQTT 5 publishes by their exact topic, and writes once to each receiver for each read.
//!
//! It has no sessions, wildcards, retained messages or retries, and checks nothing. It is only for this benchmark.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use anyhow::{Context, Result};

const CONNECT: u8 = 1;
const PUBLISH: u8 = 3;
const SUBSCRIBE: u8 = 8;
const UNSUBSCRIBE: u8 = 10;
const PINGREQ: u8 = 12;
const BUFFER_BYTES: usize = 1 << 20;

struct Client {
    socket: Mutex<TcpStream>,
    packets_sent: AtomicU16,
}

type Subscribers = RwLock<HashMap<Vec<u8>, Arc<Client>>>;

/// What one read has given each client to be written.
#[derive(Default)]
struct Batch(Vec<(Arc<Client>, Vec<u8>)>);

impl Batch {
    fn to(&mut self, client: &Arc<Client>) -> &mut Vec<u8> {
        let known = self.0.iter().position(|(other, _)| Arc::ptr_eq(other, client));
        let index = known.unwrap_or_else(|| {
            self.0.push((Arc::clone(client), Vec::new()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    /// The sender's own acknowledgements, which come first in the list, can wait for the rest.
    fn write(&mut self) {
        for (client, bytes) in self.0.iter_mut().rev().filter(|(_, bytes)| !bytes.is_empty()) {
            // A client that has gone is noticed by its own thread.
            let _ = client.socket.lock().map(|mut socket| socket.write_all(bytes));
            bytes.clear();
        }
    }
}

fn main() -> Result<()> {
    let address: SocketAddr =
        std::env::args().nth(1).context("usage: bench-forwarder ADDRESS:PORT")?.parse()?;
    let listener = TcpListener::bind(address)?;
    let subscribers = Subscribers::default();
    std::thread::scope(|scope| {
        loop {
            let (socket, _) = listener.accept()?;
            scope.spawn(|| serve(socket, &subscribers).inspect_err(|error| eprintln!("{error:#}")));
        }
    })
}

fn serve(mut socket: TcpStream, subscribers: &Subscribers) -> Result<()> {
    socket.set_nodelay(true)?;
    let client =
        Arc::new(Client { socket: Mutex::new(socket.try_clone()?), packets_sent: AtomicU16::new(0) });
    let mut batch = Batch::default();
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut filled = 0;
    loop {
        match socket.read(&mut buffer[filled..])? {
            0 => return Ok(()),
            count => filled += count,
        }
        let mut rest = &buffer[..filled];
        while let Some((length, body)) = rest.get(1..).and_then(variable_integer)
            && body.len() >= length
        {
            let (packet, later) = rest.split_at(rest.len() - body.len() + length);
            handle(packet, &body[..length], &client, subscribers, &mut batch)
                .context("a packet is malformed")?;
            rest = later;
        }
        let used = filled - rest.len();
        buffer.copy_within(used..filled, 0);
        filled -= used;
        batch.write();
    }
}

fn handle(
    packet: &[u8],
    body: &[u8],
    client: &Arc<Client>,
    subscribers: &Subscribers,
    batch: &mut Batch,
) -> Option<()> {
    match packet[0] >> 4 {
        CONNECT => batch.to(client).extend([0x20, 3, 0, 0, 0]),
        PINGREQ => batch.to(client).extend([0xd0, 0]),
        UNSUBSCRIBE => batch.to(client).extend([0xb0, 4, *body.first()?, *body.get(1)?, 0, 0]),
        SUBSCRIBE => {
            let (properties_length, properties) = variable_integer(body.get(2..)?)?;
            let mut filters = properties.get(properties_length..)?;
            let mut granted = Vec::new();
            while let Some((filter, [options, later @ ..])) = text(filters) {
                subscribers.write().ok()?.insert(filter.to_vec(), Arc::clone(client));
                granted.push(options & 1);
                filters = later;
            }
            batch
                .to(client)
                .extend([0x90, 3 + granted.len() as u8, body[0], body[1], 0].into_iter().chain(granted));
        }
        PUBLISH => {
            let (topic, after_topic) = text(body)?;
            let has_id = packet[0] & 0b110 != 0;
            if has_id {
                batch.to(client).extend([0x40, 2, *after_topic.first()?, *after_topic.get(1)?]);
            }
            if let Some(receiver) = subscribers.read().ok()?.get(topic) {
                let output = batch.to(receiver);
                output.extend_from_slice(packet);
                if has_id {
                    let id = receiver.packets_sent.fetch_add(1, Ordering::Relaxed) % 0x8000 + 1;
                    let at = output.len() - after_topic.len();
                    output[at..at + 2].copy_from_slice(&id.to_be_bytes());
                }
            }
        }
        _ => {}
    }
    Some(())
}

/// With the bytes that follow it.
fn variable_integer(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let last = bytes.iter().take(4).position(|byte| byte & 0x80 == 0)?;
    let value = bytes[..=last].iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f));
    Some((value, &bytes[last + 1..]))
}

fn text(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_be_bytes(*length).into())
}
