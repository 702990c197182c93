//! The rules of one NPC connection.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::codec::{self, HEADER_BYTES, Header, Kind};
use super::mapping::{self, Note};
use super::{Connection, Error, Message, Options, Response, Status, Topic};
use crate::Encoding;
use crate::direct::{Ending, Failure, Handle, Inbox, Output, Protocol, Reply, Rpc, Tuning, Turn};
use crate::endpoint::Settings;
use crate::envelope::Chunk;
use crate::host::{DropReason, Proof};
use crate::link::{Outbound, Tracker};
use crate::sync::lock;

const SEQS: usize = 1 << 16;
const ALL_IN_FLIGHT: &str = "all 65,536 of NPC's sequence ids wait for a RESPONSE";
/// The application's topics that one connection may subscribe to.
const MOST_TOPICS: usize = 1024;
/// An answer with a payload below this is too large for some other reason, and its substitute would be too.
const SUBSTITUTE_BYTES: usize = 1024;

/// A whole message, whose SEQ is yet to be chosen unless it is a RESPONSE.
#[derive(Clone)]
pub(crate) struct Encoded(pub(super) Bytes);

impl Encoded {
    pub(super) fn size(&self) -> usize {
        self.0.len()
    }
}

pub(crate) enum Command {
    Send(Encoded, Option<Reply<Response>>),
    Respond(Encoded),
    Ping(Reply<()>),
    Close,
}

/// Who waits for the RESPONSE or PONG with some SEQ.
enum Waiter {
    Peer(Arc<dyn Tracker>),
    /// A caller beyond a bridge, with the topic of its answer.
    Relayed(SmolStr),
    Application(Reply<Response>),
    Ping(Reply<()>),
}

impl Waiter {
    fn has_given_up(&self) -> bool {
        match self {
            Self::Peer(tracker) => tracker.is_abandoned(),
            Self::Relayed(_) => true,
            Self::Application(reply) => reply.is_closed(),
            Self::Ping(reply) => reply.is_closed(),
        }
    }
}

/// A payload, inflated, with the bytes that it lies in.
#[derive(Clone, Copy)]
struct Payload<'a> {
    bytes: &'a [u8],
    chunk: Chunk<'a>,
}

impl Payload<'_> {
    fn to_message(self) -> Message {
        Message::from_payload(self.chunk.keep(self.bytes))
    }
}

pub(crate) struct Session {
    handle: Arc<Handle<Self>>,
    inbox: Inbox<Self>,
    last_seq: u16,
    in_flight: foldhash::HashMap<u16, Waiter>,
}

impl Protocol for Session {
    type Options = Options;
    type Header = Header;
    type Command = Command;
    type Message = Message;
    /// The application's topics that the far end has subscribed to.
    type Shared = Mutex<HashSet<Topic>>;

    const SCHEME: &str = "npc";
    const DEFAULT_PORT: Option<u16> = None;

    fn options(settings: &Settings) -> Options {
        settings.npc.clone()
    }

    fn tuning(options: &Options) -> &Tuning {
        &options.tuning
    }

    fn new(handle: Arc<Handle<Self>>) -> Self {
        let on_connect = handle.station.options.on_connect.as_ref();
        let inbox = Inbox::new(Arc::clone(&handle), on_connect, Connection(Arc::clone(&handle)));
        Self { handle, inbox, last_seq: 0, in_flight: Default::default() }
    }

    #[inline]
    fn header(&self, bytes: &[u8]) -> Result<Option<(Header, usize)>, Ending> {
        Header::read(bytes).map_err(|why| Ending::Fault(why.to_owned()))
    }

    #[inline]
    fn read(&mut self, header: Header, frame: Chunk<'_>, turn: &mut Turn<'_>) -> Result<usize, Ending> {
        let (bytes, limit) = (&frame.bytes()[HEADER_BYTES..], self.handle.frame_bytes);
        let mut size = frame.bytes().len();
        match header.kind {
            Kind::Ping => write_empty(Header::new(Kind::Pong, header.seq), turn.output),
            Kind::Pong => self.read_pong(header.seq),
            _ => match codec::inflate(header, bytes, limit) {
                Ok(None) => self.read_payload(header, Payload { bytes, chunk: frame }, turn),
                Ok(Some(inflated)) => {
                    size += inflated.len();
                    self.read_payload(
                        header,
                        Payload { bytes: &inflated, chunk: Chunk::Owned(&inflated) },
                        turn,
                    );
                }
                Err((reason, why)) => {
                    // Finding that out may have taken as long as a payload at the limit.
                    size = size.saturating_add(limit);
                    self.reject(header, reason, why, turn);
                }
            },
        }
        Ok(size)
    }

    #[inline]
    fn write(&mut self, mut outbound: Outbound, turn: &mut Turn<'_>) -> Result<(), (Outbound, String)> {
        let (frame, note, seq) = (&*outbound.frame, Note::from_token(outbound.token), self.next_seq());
        let header = mapping::header_for(frame, note, seq.unwrap_or(0));
        if header.wants_response() && seq.is_none() {
            return Err((outbound, ALL_IN_FLIGHT.to_owned()));
        }
        let (limit, write_payload) =
            (self.handle.frame_bytes, |out: &mut _| mapping::write_payload(frame, note, out));
        let Err(why) = turn.output.try_frame(|out| codec::write(header, limit, out, write_payload)) else {
            if let Some(rpc) = turn.rpc.as_ref().filter(|_| header.wants_response()) {
                let relayed = || Waiter::Relayed(frame.answer_topic(rpc.host().identity()));
                self.in_flight.insert(header.seq, outbound.tracker.take().map_or_else(relayed, Waiter::Peer));
            }
            return Ok(());
        };
        match &turn.rpc {
            // No substitute will follow, and the request must still get its one RESPONSE.
            Some(rpc)
                if header.kind == Kind::Response
                    && (rpc.host().config().relays || frame.payload.len() < SUBSTITUTE_BYTES) =>
            {
                rpc.drop_frame(&frame.source, DropReason::Undeliverable, why.into());
                write_empty(Header::response(header.seq, Status::ERROR), turn.output);
                Ok(())
            }
            _ => Err((outbound, why)),
        }
    }

    fn unanswered(&mut self, token: u64, code: &str, output: &mut Output) {
        if let Some(seq) = Note::from_token(token).seq {
            write_empty(Header::response(seq, mapping::status_for(code)), output);
        }
    }

    fn command(&mut self, command: Command, turn: &mut Turn<'_>) -> Result<(), Ending> {
        let (message, seq) = match (command, self.next_seq()) {
            (Command::Close, _) => return Err(Ending::Goodbye(String::new())),
            (Command::Respond(Encoded(response)), _) => {
                turn.output.frame(|out| out.extend_from_slice(&response));
                return Ok(());
            }
            (Command::Send(_, Some(reply)), _) if reply.is_closed() => return Ok(()),
            (Command::Send(_, Some(reply)), None) => return refuse(reply),
            (Command::Ping(reply), None) => return refuse(reply),
            (Command::Send(Encoded(message), reply), seq) => {
                self.in_flight.extend(seq.zip(reply.map(Waiter::Application)));
                (message, seq.unwrap_or(0))
            }
            (Command::Ping(reply), Some(seq)) => {
                self.in_flight.insert(seq, Waiter::Ping(reply));
                (Bytes::copy_from_slice(&Header::new(Kind::Ping, seq).to_bytes(0)), seq)
            }
        };
        turn.output.frame(|out| codec::write_with_seq(&message, seq, out));
        Ok(())
    }

    fn ping(&mut self, output: &mut Output) {
        write_empty(Header::new(Kind::Ping, self.next_seq().unwrap_or(0)), output);
    }

    /// A SEQ stays taken until its RESPONSE comes, so a far end that sends none can only be left.
    fn tick(&mut self, _: &mut Turn<'_>) -> Result<(), Ending> {
        if self.in_flight.is_empty() {
            self.in_flight.shrink_to(128);
        }
        if self.in_flight.len() > SEQS / 2
            && self.in_flight.values().filter(|it| it.has_given_up()).count() > SEQS / 2
        {
            return Err(Ending::Fault("half of all sequence ids never got their RESPONSE".to_owned()));
        }
        Ok(())
    }

    fn is_awaited(&self) -> bool {
        self.handle.is_handling() || !lock(&self.handle.shared).is_empty()
    }
}

impl Session {
    /// The next SEQ that is not in flight.
    #[inline]
    fn next_seq(&mut self) -> Option<u16> {
        while self.in_flight.len() < SEQS {
            self.last_seq = self.last_seq.wrapping_add(1);
            if !self.in_flight.contains_key(&self.last_seq) {
                return Some(self.last_seq);
            }
        }
        None
    }

    fn connection(&self) -> Connection {
        Connection(Arc::clone(&self.handle))
    }

    fn read_pong(&mut self, seq: u16) {
        if matches!(self.in_flight.get(&seq), Some(Waiter::Ping(_)))
            && let Some(Waiter::Ping(reply)) = self.in_flight.remove(&seq)
        {
            drop(reply.send(Ok(())));
        }
    }

    fn reject(&mut self, header: Header, reason: DropReason, why: String, turn: &mut Turn<'_>) {
        self.handle.station.tally.unhandled.add(1);
        if header.wants_response() {
            write_empty(Header::response(header.seq, Status::BAD_REQUEST), turn.output);
        } else if header.kind == Kind::Response {
            self.give_up(header.seq, &format!("its RESPONSE cannot be read: {why}"));
        }
        if let Some(rpc) = &turn.rpc {
            rpc.drop_frame("", reason, why.into());
        }
    }

    fn give_up(&mut self, seq: u16, why: &str) {
        match self.in_flight.remove(&seq) {
            Some(Waiter::Peer(tracker)) => tracker.lost(why),
            Some(Waiter::Application(reply)) => drop(reply.send(Err(Error::unconfirmed(why)))),
            Some(Waiter::Ping(reply)) => drop(reply.send(Err(Error::unconfirmed(why)))),
            Some(Waiter::Relayed(_)) | None => {}
        }
    }

    #[inline]
    fn read_payload(&mut self, header: Header, payload: Payload<'_>, turn: &mut Turn<'_>) {
        let envelope = mapping::envelope_in(payload.bytes).zip(turn.rpc.as_deref_mut());
        // `None` where the RESPONSE is left to the peer or to a handler.
        let status = match (header.kind, envelope) {
            (Kind::Response, envelope) => {
                return self.read_response(header, payload, |to| {
                    envelope.is_some_and(|(it, rpc)| {
                        read_envelope(header, it, payload.chunk, to, rpc, turn.now).is_ok()
                    })
                });
            }
            (_, Some((it, rpc))) => match read_envelope(header, it, payload.chunk, None, rpc, turn.now) {
                Ok(()) => (header.kind == Kind::Push).then_some(Status::OK),
                Err(reason) => Some(mapping::status_of_drop(reason)),
            },
            (Kind::Request, None) => self.read_request(header.seq, payload).err().map(status_of_failure),
            (Kind::Push, None) => {
                let (handler, size) = (self.handle.station.options.on_push.as_ref(), payload.bytes.len());
                let delivered = self.inbox.deliver(handler, self.connection(), payload.to_message(), size);
                Some(delivered.map_or_else(status_of_failure, |()| Status::OK))
            }
            (_, None) => self.read_subscription(header, payload.bytes, turn),
        };
        if let Some(status) = status.filter(|_| header.wants_response()) {
            write_empty(Header::response(header.seq, status), turn.output);
        }
    }

    /// `accept` hands the peer the envelope in the payload, and says whether there was one.
    #[inline]
    fn read_response(
        &mut self,
        header: Header,
        payload: Payload<'_>,
        accept: impl FnOnce(Option<SmolStr>) -> bool,
    ) {
        match self.in_flight.remove(&header.seq) {
            Some(Waiter::Application(reply)) => {
                drop(reply.send(Ok(Response::new(header.status, payload.to_message()))))
            }
            Some(Waiter::Peer(tracker)) => {
                if !accept(None) {
                    tracker.lost(&mapping::explain_empty(header.status));
                }
            }
            Some(Waiter::Relayed(topic)) => drop(accept(Some(topic))),
            Some(ping @ Waiter::Ping(_)) => drop(self.in_flight.insert(header.seq, ping)),
            None => self.handle.station.tally.unhandled.add(1),
        }
    }

    fn read_request(&mut self, seq: u16, payload: Payload<'_>) -> Result<(), Failure> {
        let connection = self.connection();
        let respond = move |outcome: Result<Response, Failure>, share| {
            let Response { status, message } =
                outcome.unwrap_or_else(|failure| status_of_failure(failure).into());
            let response =
                connection.encode(Header::response(seq, status), &message).unwrap_or_else(|error| {
                    tracing::warn!(%error, "answered an NPC request with ERROR instead");
                    Encoded(Bytes::copy_from_slice(&Header::response(seq, Status::ERROR).to_bytes(0)))
                });
            let size = response.size();
            drop(connection.0.send_with(Command::Respond(response), size, share));
        };
        let handler = self.handle.station.options.on_request.as_ref();
        self.inbox.run(handler, self.connection(), payload.to_message(), payload.bytes.len(), respond)
    }

    /// A mapped id is an event's. Any other topic is the application's, unless it says that it has none such.
    fn read_subscription(&self, header: Header, payload: &[u8], turn: &mut Turn<'_>) -> Option<Status> {
        let (options, remote) = (&self.handle.station.options, &self.handle.remote);
        let Some(topic) = Topic::read(payload) else { return Some(Status::BAD_REQUEST) };
        let is_mapped =
            turn.rpc.is_some() && matches!(&topic, Topic::Id(id) if options.events.contains_key(id));
        let status = if is_mapped {
            Status::NOT_FOUND
        } else {
            self.subscribe(header.kind, &topic, turn.rpc.is_none())
        };
        let rpc =
            turn.rpc.as_deref_mut().filter(|rpc| status == Status::NOT_FOUND && !rpc.host().config().relays);
        let Some((rpc, (mut frame, note))) =
            rpc.and_then(|rpc| Some((rpc, mapping::plain_request(header, &topic, options, remote)?)))
        else {
            return Some(status);
        };
        let proof = if options.allows_unsigned_subscriptions { Proof::Waived } else { Proof::None };
        let accepted =
            rpc.address(&mut frame).and_then(|()| rpc.accept(frame, note.token(), proof, turn.now));
        accepted.err().map(mapping::status_of_drop)
    }

    fn subscribe(&self, kind: Kind, topic: &Topic, is_alone: bool) -> Status {
        let (station, topics) = (&self.handle.station, &self.handle.shared);
        if kind == Kind::Unsubscribe {
            return if lock(topics).remove(topic) || is_alone { Status::OK } else { Status::NOT_FOUND };
        }
        let status = match &station.options.on_subscribe {
            Some(decide) => decide(&self.handle.remote, topic),
            None if is_alone => Status::OK,
            None => Status::NOT_FOUND,
        };
        station.tally.denied.add(matches!(status, Status::UNAUTHORIZED | Status::FORBIDDEN).into());
        let mut topics = lock(topics);
        match status {
            Status::OK if topics.len() >= MOST_TOPICS && !topics.contains(topic) => return Status::BUSY,
            Status::OK => drop(topics.insert(topic.clone())),
            _ => {}
        }
        status
    }
}

/// `to` is the topic for an unsigned envelope without one, where this end's own would be wrong.
#[inline]
fn read_envelope(
    header: Header,
    (encoding, bytes): (Encoding, &[u8]),
    chunk: Chunk<'_>,
    to: Option<SmolStr>,
    rpc: &mut Rpc,
    now: Instant,
) -> Result<(), DropReason> {
    let mut frame = rpc.unpack(encoding, bytes, chunk)?;
    let is_request = !matches!(header.kind, Kind::Response | Kind::Push);
    if frame.kind.is_request() != is_request {
        let why = format!("a {} cannot travel as a {:?}", frame.kind.as_str(), header.kind);
        return Err(rpc.drop_frame(&frame.source, DropReason::Malformed, why.into()));
    }
    rpc.address(&mut frame)?;
    if let Some(to) = to.filter(|_| frame.topic.is_empty()) {
        frame.topic = to;
    }
    rpc.accept(frame, Note { seq: is_request.then_some(header.seq), plain: None }.token(), Proof::None, now)
}

fn status_of_failure(failure: Failure) -> Status {
    match failure {
        Failure::NoTaker => Status::NOT_FOUND,
        Failure::QueueFull => Status::BUSY,
        Failure::TimedOut => Status::TIMEOUT,
        Failure::Panicked => Status::ERROR,
    }
}

fn write_empty(header: Header, output: &mut Output) {
    output.frame(|out| out.extend_from_slice(&header.to_bytes(0)));
}

fn refuse<T>(reply: Reply<T>) -> Result<(), Ending> {
    drop(reply.send(Err(Error::not_sent(ALL_IN_FLIGHT))));
    Ok(())
}
