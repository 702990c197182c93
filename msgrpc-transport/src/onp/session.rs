//! The rules of one ONP/1 connection.

use std::sync::Arc;

use tokio::time::Instant;

use super::ack_timer::{AckTimer, Progress};
use super::codec::value_type::{BYTES, JSON};
use super::codec::{self, ACK_REQUIRED, DUPLICATE, Head, Header, Kind};
use super::line_window::{Fingerprint, LineWindow};
use super::window::DuplicateWindow;
use super::{Connection, Error, Message, Options, Value};
use crate::Encoding;
use crate::drops::DropReason;
use crate::envelope::{self, Chunk, Topic};
use crate::frame::RecentTexts;
use crate::link::{Outbound, Proof};
use crate::net::waiters::Waiters;
use crate::stream::{
    CloseReason, ConnectionHandle, DispatchError, Fault, Handlers, PingCounts, Protocol, Reply, Rpc, Step,
    Transit, Tuning, WriteBuffer,
};
use crate::topics::Channel;

/// What the far end says as it leaves is cut to this many characters.
const QUOTED_CHARS: usize = 200;
const CRC_OFFSET: usize = 16;

pub(crate) enum Command {
    /// With a reply, it is to be acknowledged.
    Send(Message, Option<Reply<()>>),
    Ping(Reply<()>),
    Close(String),
}

/// DATA that waits for its ACK.
struct Unacknowledged {
    timer: AckTimer,
    /// `None` for an envelope, which is never sent again: its time to live would be out of date.
    retry: Option<Retry>,
}

struct Retry {
    message: Message,
    reply: Reply<()>,
    left: u32,
}

pub(crate) struct Session {
    handle: Arc<ConnectionHandle<Self>>,
    handlers: Handlers<Self>,
    window: DuplicateWindow,
    /// On a serial line, it takes the place of `window`.
    line_window: Option<Box<LineWindow>>,
    unacknowledged: Waiters<u32, Unacknowledged>,
    latest_ack: Option<Progress>,
    /// PONG names no PING, so they are matched by count: each with the number of its PING.
    pings: Vec<(u64, Reply<()>)>,
    ping_counts: PingCounts,
    /// Unlike the count, it passes over PINGs that nobody waits for any more.
    pongs_received: u64,
}

impl Protocol for Session {
    type Options = Options;
    type Header = Header;
    type Command = Command;
    type Message = Message;
    type Shared = ();

    const SCHEME: &str = "onp";
    const DEFAULT_PORT: Option<u16> = Some(8765);
    const LARGEST_FRAME: usize = 16 * 1024 * 1024;

    fn tuning(options: &Options) -> &Tuning {
        &options.tuning
    }

    fn new(handle: Arc<ConnectionHandle<Self>>, is_serial: bool) -> Self {
        let options = &handle.endpoint.options;
        let connection = Connection(Arc::clone(&handle));
        Self {
            handlers: Handlers::new(Arc::clone(&handle), options.on_connect.as_ref(), connection),
            window: DuplicateWindow::new(if is_serial { 0 } else { options.window }),
            line_window: is_serial.then(|| Box::new(LineWindow::new(options.window))),
            // The far end of a serial line may not have seen the last connection end, and still know its ids.
            unacknowledged: Waiters::new(1..=u32::MAX, rand::random::<u32>() >> 2),
            latest_ack: None,
            pings: Vec::new(),
            ping_counts: PingCounts::default(),
            pongs_received: 0,
            handle,
        }
    }

    #[inline]
    fn header(&self, bytes: &[u8]) -> Result<Option<(Header, usize)>, Fault> {
        Header::read(bytes, self.handle.frame_bytes).map_err(|why| Fault::Protocol(why.into()))
    }

    fn check(&self, header: Header, frame: &[u8]) -> Result<bool, Fault> {
        codec::body(header, frame).map_err(Fault::Protocol)?;
        Ok(header.head.kind == Kind::Ping)
    }

    #[inline]
    fn read(&mut self, header: Header, frame: Chunk<'_>, step: &mut Step<'_>) -> Result<usize, CloseReason> {
        let (topic, payload) = codec::body(header, frame.bytes()).map_err(Fault::Protocol)?;
        match header.head.kind {
            Kind::Data => self.read_data(header.head, topic, payload, frame, step)?,
            Kind::Ack => {
                if let Some(Unacknowledged { timer, retry }) = self.unacknowledged.remove(header.head.id) {
                    self.latest_ack = Some(timer.stop(step.now));
                    if let Some(retry) = retry {
                        let _ = retry.reply.send(Ok(()));
                    }
                }
            }
            Kind::Ping => control(step.output, Kind::Pong, 0, 0, ""),
            Kind::Pong => {
                self.ping_counts.answered += 1;
                self.pongs_received = self.ping_counts.sent.min(self.pongs_received + 1);
                let answered = self.pings.extract_if(.., |(number, _)| *number <= self.pongs_received);
                answered.for_each(|(_, reply)| drop(reply.send(Ok(()))));
            }
            Kind::Close => return Err(CloseReason::Remote(quote(payload))),
            Kind::Error => return Err(CloseReason::RemoteError(quote(payload))),
        }
        Ok(frame.bytes().len())
    }

    #[inline]
    fn write(&mut self, outbound: Outbound, step: &mut Step<'_>) -> Result<(), (Outbound, String)> {
        let frame = &*outbound.frame;
        let acknowledged = self.options().acknowledges_envelopes;
        let encoding = envelope::encoding_for(frame);
        let head = Head {
            kind: Kind::Data,
            flags: if acknowledged { ACK_REQUIRED } else { 0 },
            value_type: if encoding == Encoding::Json { JSON } else { BYTES },
            id: self.next_id(),
        };
        let write_envelope = |out: &mut Vec<u8>| envelope::write(frame, encoding, Topic::Outside, out);
        let limit = self.handle.frame_bytes;
        if let Err(why) =
            step.output.try_frame(|out| codec::write(head, &frame.topic, limit, out, write_envelope))
        {
            return Err((outbound, why.to_string()));
        }
        if acknowledged {
            self.unacknowledged
                .insert(head.id, Unacknowledged { timer: AckTimer::start(step.now), retry: None });
        }
        Ok(())
    }

    fn command(&mut self, command: Command, step: &mut Step<'_>) -> Result<(), CloseReason> {
        match command {
            Command::Send(_, Some(reply)) if reply.is_closed() => {}
            Command::Send(message, reply) => {
                let id = self.next_id();
                write_data(&message, if reply.is_some() { ACK_REQUIRED } else { 0 }, id, step.output);
                if let Some(reply) = reply {
                    let retry = Some(Retry { message, reply, left: self.options().retries });
                    self.unacknowledged
                        .insert(id, Unacknowledged { timer: AckTimer::start(step.now), retry });
                }
            }
            Command::Ping(reply) => {
                self.ping(step.output);
                self.pings.push((self.ping_counts.sent, reply));
            }
            Command::Close(reason) => return Err(CloseReason::Local(reason)),
        }
        Ok(())
    }

    fn ping(&mut self, output: &mut WriteBuffer) {
        self.ping_counts.sent += 1;
        control(output, Kind::Ping, 0, 0, "");
    }

    fn ping_counts(&self) -> PingCounts {
        self.ping_counts
    }

    fn tick(&mut self, step: &mut Step<'_>, transit: Transit) -> Result<bool, Fault> {
        self.pings.retain(|(_, reply)| !reply.is_closed());
        if self.pings.is_empty() {
            // A PING that was never answered must not use up the PONG of the next.
            self.pongs_received = self.ping_counts.sent;
        }
        let options = &self.handle.endpoint.options;
        let can_write = step.output.is_empty();
        for (id, mut waiting) in self.unacknowledged.drain() {
            let waited = waiting.timer.waited(transit, self.latest_ack, step.now);
            // Once its id may have left the far end's window, a repeat would be handled a second time.
            let is_remembered = self.unacknowledged.last_id().wrapping_sub(id) < options.window;
            let may_resend = waited >= options.tuning.answer && is_remembered && can_write;
            match &mut waiting.retry {
                None if waited >= options.all_attempts() => return Err(Fault::AckTimeout),
                Some(retry) if retry.reply.is_closed() => continue,
                Some(retry) if retry.left > 0 && may_resend => {
                    waiting.timer = AckTimer::start(step.now);
                    retry.left -= 1;
                    self.handle.endpoint.counters.retries.add(1);
                    write_data(&retry.message, ACK_REQUIRED | DUPLICATE, id, step.output);
                }
                Some(retry)
                    if waited >= options.tuning.answer.saturating_mul(retry.left.saturating_add(1)) =>
                {
                    if let Some(Retry { reply, .. }) = waiting.retry {
                        let limit = humantime::format_duration(options.all_attempts());
                        drop(
                            reply
                                .send(Err(Error::unconfirmed(format_args!("no answer came within {limit}")))),
                        );
                    }
                    continue;
                }
                _ => {}
            }
            self.unacknowledged.insert(id, waiting);
        }
        Ok(!self.unacknowledged.is_empty() || !self.pings.is_empty())
    }

    fn is_awaited(&self) -> bool {
        self.handle.is_handling()
    }

    fn write_close(reason: &CloseReason, output: &mut WriteBuffer) {
        match reason {
            CloseReason::Local(text) => control(output, Kind::Close, 0, 0, text),
            CloseReason::Fault(fault) => control(output, Kind::Error, 0, 0, &fault.to_string()),
            _ => {}
        }
    }
}

impl Session {
    fn options(&self) -> &Options {
        &self.handle.endpoint.options
    }

    /// Memory would run out long before the ids.
    fn next_id(&mut self) -> u32 {
        self.unacknowledged.next_id().unwrap_or(1)
    }

    /// Authorization, then the window, then room for the handler: only then is DATA acknowledged.
    #[inline]
    fn read_data(
        &mut self,
        head: Head,
        topic: &str,
        payload: &[u8],
        frame: Chunk<'_>,
        step: &mut Step<'_>,
    ) -> Result<(), Fault> {
        let endpoint = &self.handle.endpoint;
        if endpoint.options.authorizer.as_ref().is_some_and(|allows| !allows(&self.handle.remote, topic)) {
            endpoint.counters.denied.add(1);
            return Err(Fault::Protocol("not authorized".into()));
        }
        let rpc =
            step.rpc.as_deref_mut().filter(|rpc| rpc.local().identity().topics().strip(topic).is_some());
        let is_duplicate = match &mut self.line_window {
            None => self.window.contains(head.id),
            Some(window) => is_repeat_on_line(window, head, topic, frame.bytes(), rpc.as_deref()),
        };
        if is_duplicate {
            endpoint.counters.duplicates.add(1);
        } else if let Some(rpc) = rpc {
            // A dropped envelope is counted, and the connection goes on.
            let _ = read_envelope(rpc, head.value_type, topic, payload, frame, step.now);
        } else {
            let message =
                Message { topic: topic.to_owned(), value: Value::read(head.value_type, payload, frame) };
            let handler = endpoint.options.on_message.as_ref();
            let connection = Connection(Arc::clone(&self.handle));
            let delivered = self.handlers.deliver(handler, connection, message, frame.bytes().len());
            if delivered == Err(DispatchError::QueueFull) {
                let why = if handler.is_some() { "handler queue full" } else { "receive queue full" };
                return Err(Fault::Protocol(why.into()));
            }
        }
        if !is_duplicate {
            self.window.admit(head.id);
        }
        if head.flags & ACK_REQUIRED != 0 || is_duplicate && head.flags & DUPLICATE != 0 {
            control(step.output, Kind::Ack, if is_duplicate { DUPLICATE } else { 0 }, head.id, "");
        }
        Ok(())
    }
}

#[cold]
fn is_repeat_on_line(
    window: &mut LineWindow,
    head: Head,
    topic: &str,
    frame: &[u8],
    rpc: Option<&Rpc>,
) -> bool {
    let crc = frame[CRC_OFFSET..].first_chunk().copied().unwrap_or_default();
    let name = topic.rsplit('/').next().unwrap_or_default();
    let is_hello =
        rpc.is_some_and(|rpc| rpc.local().identity().topics().is_topic(topic, Channel::Presence, name));
    window.is_repeat(Fingerprint { id: head.id, crc }, head.flags & DUPLICATE != 0, is_hello)
}

#[inline]
fn read_envelope(
    rpc: &mut Rpc,
    value_type: u8,
    topic: &str,
    payload: &[u8],
    chunk: Chunk<'_>,
    now: Instant,
) -> Result<(), DropReason> {
    let encoding = match value_type {
        BYTES => Encoding::MsgPack,
        JSON => Encoding::Json,
        _ => {
            let why = "an envelope must be BYTES or JSON";
            return Err(rpc.drop_frame("", DropReason::Malformed, why.into()));
        }
    };
    let mut frame = rpc.unpack(encoding, payload, chunk)?;
    frame.topic = RecentTexts::with(|recent| recent.text(topic.as_bytes())).unwrap_or_default();
    rpc.accept(frame, 0, Proof::None, now)
}

/// For a message that was checked when it was queued.
fn write_data(message: &Message, flags: u8, id: u32, output: &mut WriteBuffer) {
    let (value_type, payload) = message.value.parts();
    let head = Head { kind: Kind::Data, flags, value_type, id };
    let write_payload = |out: &mut Vec<u8>| out.extend_from_slice(&payload);
    drop(output.try_frame(|out| codec::write(head, &message.topic, usize::MAX, out, write_payload)));
}

fn control(output: &mut WriteBuffer, kind: Kind, flags: u8, id: u32, text: &str) {
    drop(output.try_frame(|out| codec::write_control(kind, flags, id, text, out)));
}

fn quote(text: &[u8]) -> String {
    String::from_utf8_lossy(text).chars().take(QUOTED_CHARS).collect()
}
