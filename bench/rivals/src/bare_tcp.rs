//! The floor: length-prefixed messages, answered in order, with no ids, deadlines or errors.

use std::collections::VecDeque;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};

use crate::raw::{Exchange, Raw, answer};
use crate::socket;

const READ_BYTES: usize = 256 * 1024;
const PREFIX_BYTES: usize = 4;

type Call = (Bytes, oneshot::Sender<Bytes>);

fn put_message(output: &mut BytesMut, message: &[u8]) {
    output.put_u32(message.len() as u32);
    output.put_slice(message);
}

fn take_message(input: &mut BytesMut) -> Option<Bytes> {
    let length = u32::from_be_bytes(*input.first_chunk()?) as usize;
    (input.len() >= PREFIX_BYTES + length).then(|| {
        input.advance(PREFIX_BYTES);
        input.split_to(length).freeze()
    })
}

fn make_room(input: &mut BytesMut) -> &mut BytesMut {
    if input.capacity() - input.len() < READ_BYTES / 4 {
        input.reserve(READ_BYTES);
    }
    input
}

pub async fn serve(address: SocketAddr) -> Result<()> {
    socket::serve(address, answer_calls).await
}

async fn answer_calls(mut stream: TcpStream) -> Result<()> {
    let (mut input, mut output) = (BytesMut::new(), BytesMut::new());
    while stream.read_buf(make_room(&mut input)).await? > 0 {
        while let Some(request) = take_message(&mut input) {
            put_message(&mut output, &answer(request));
        }
        stream.write_all(&output).await?;
        output.clear();
    }
    Ok(())
}

#[derive(Clone)]
pub struct Client(mpsc::UnboundedSender<Call>);

pub async fn connect(address: SocketAddr) -> Result<Raw<Client>> {
    // Bounded by the calls in flight: each caller waits for its answer before it sends again.
    let (sender, calls) = mpsc::unbounded_channel();
    tokio::spawn(carry_calls(socket::connect(address).await?, calls));
    Ok(Raw(Client(sender)))
}

async fn carry_calls(mut stream: TcpStream, mut calls: mpsc::UnboundedReceiver<Call>) -> Result<()> {
    let (mut reader, mut writer) = stream.split();
    let (mut input, mut output) = (BytesMut::new(), BytesMut::new());
    let (mut batch, mut waiting) = (Vec::new(), VecDeque::new());
    loop {
        tokio::select! {
            biased;
            count = calls.recv_many(&mut batch, usize::MAX) => {
                ensure!(count > 0, "every caller has gone");
                for (request, reply) in batch.drain(..) {
                    put_message(&mut output, &request);
                    waiting.push_back(reply);
                }
            }
            written = writer.write_buf(&mut output), if !output.is_empty() => {
                written?;
            }
            read = reader.read_buf(make_room(&mut input)) => {
                ensure!(read? > 0, "the server closed the connection");
                while let Some(answer) = take_message(&mut input) {
                    let _ = waiting.pop_front().context("an answer without a call")?.send(answer);
                }
            }
        }
    }
}

impl Exchange for Client {
    async fn exchange(&mut self, request: Bytes) -> Result<Bytes> {
        let (reply, answer) = oneshot::channel();
        self.0.send((request, reply))?;
        Ok(answer.await?)
    }
}
