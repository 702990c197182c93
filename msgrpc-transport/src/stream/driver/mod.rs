//! The one task of a connection: it writes, reads and keeps time, and never waits on one for another.

mod line;
mod tick;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use super::busy_poll::BusyPoll;
use super::close::{LINGER, flush_and_close};
use super::gauge::ByteGauge;
use super::line::Line;
use super::probe::Probe;
use super::timeouts::Timeouts;
use super::tuning::limits;
use super::{CloseReason, ConnectionHandle, Fault, Protocol, Rpc, Step};
use crate::link::{BATCH_BYTES, Control, Outbound, Room};
use crate::net::Side;
use crate::net::arrival::ArrivalClock;
use crate::net::line::Unread;
use crate::net::pacing::Pacing;
use crate::net::read_buffer::ReadBuffer;
use crate::net::shutdown::ShutdownSignal;
use crate::net::source::ByteStream;
use crate::net::task::{CORES, yield_now};
use crate::net::write_buffer::WriteBuffer;

const FRAMES_PER_WRITE: usize = 128;
/// Calls in flight travel in several batches, so that both ends work at once rather than by turns.
const FRAMES_PER_STEP: u64 = 20;
/// After this much, written or read, the connection yields to other tasks.
const BYTES_PER_STEP: usize = BATCH_BYTES;
/// Reading pauses while this many bytes of ACKs, PONGs and refusals wait for a far end that does not read.
const MOST_REPLY_BYTES: usize = 256 * 1024;
/// Under steady load the socket may never run dry, and an old stall must not spend every later budget.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(1);

/// What became ready in one poll.
#[derive(Default)]
struct Ready {
    tick: bool,
    read: bool,
    more_to_read: bool,
    /// Nothing is, but the connection is busy-polling.
    spin: bool,
}

/// The event loop of one connection. Each [`step`](Self::step) does the following, in this order:
///
/// 1. **Poll** the socket, the send queues, the shutdown signal and the tick timer, until any is ready. The queues
///    are polled only while the write buffer is empty. That is the back-pressure: a request waits in its queue,
///    where its deadline still applies, and never in the buffer.
/// 2. **Timestamp** the input. If the task woke late, the input is dated from the start of that stall.
/// 3. **Send**: sign and encode one batch from the queues, and write as much as the socket takes.
/// 4. **Parse** one batch of whole frames. The protocol puts its ACKs and PONGs in the write buffer. On a serial
///    line, parse one frame or skip one stretch of noise.
/// 5. **Write** those, so that an ACK leaves before a method can start.
/// 6. **Deliver** the parsed frames to the peer, which verifies them and starts their methods.
/// 7. On a **tick**, check the timeouts, send a keep-alive if one is due, and free idle buffers.
/// 8. **Yield** if more input is waiting, so that one connection cannot starve other tasks.
///
/// An error in 3 to 5 ends the loop only after 6. A graceful shutdown ends it once the queues and the write buffer
/// are empty. After a half-close by the far end, a listener first sends the answers that it owes.
pub(super) struct Driver<P: Protocol> {
    io: ByteStream,
    protocol: P,
    handle: Arc<ConnectionHandle<P>>,
    rpc: Option<Rpc>,
    input: ReadBuffer,
    output: WriteBuffer,
    arriving: ByteGauge,
    most_arriving: usize,
    /// What has left the queue, and not yet the connection.
    leaving: ByteGauge,
    departures: Vec<Outbound>,
    controls: Vec<Control>,
    commands: Vec<P::Command>,
    busy_poll: BusyPoll,
    pacing: Pacing,
    timeouts: Timeouts,
    probe: Option<Probe>,
    line: Option<Box<Line>>,
    clock: ArrivalClock,
    last_tick: Instant,
    tick: Pin<Box<Sleep>>,
    /// The tick is set to the next keep-alive, since nothing else needs it.
    is_idle: bool,
    /// `None` once it has been asked for.
    stop: Option<ShutdownSignal>,
    has_unparsed: bool,
    /// When the unparsed input came. Budgets count from here, however many steps it takes to parse.
    arrival: Instant,
    /// The far end will send no more.
    at_end: bool,
}

impl<P: Protocol> Driver<P> {
    pub(super) fn new(
        io: ByteStream,
        handle: Arc<ConnectionHandle<P>>,
        rpc: Option<Rpc>,
        stop: ShutdownSignal,
    ) -> Self {
        let holds_names = rpc.as_ref().is_some_and(|rpc| rpc.local().role().holds_names());
        let pings = handle.endpoint.side == Side::Connect || holds_names || io.baud.is_some();
        // On a lone core, polling would only keep a neighbour from answering.
        let may_poll = io.baud.is_none() && *CORES > 1;
        if let Some(rpc) = &rpc {
            rpc.link().set_largest_frame(P::LARGEST_FRAME);
        }
        let local = rpc.as_ref().map(|rpc| &**rpc.local());
        let mut driver = Self {
            arriving: ByteGauge::new(Arc::clone(&handle.endpoint.arriving_bytes)),
            most_arriving: limits(local).arriving_bytes,
            leaving: ByteGauge::new(local.map(|local| Arc::clone(&local.queued_bytes)).unwrap_or_default()),
            busy_poll: BusyPoll::new(if may_poll { handle.tuning().busy_poll } else { Duration::ZERO }),
            timeouts: Timeouts::new(handle.tuning(), pings, io.baud, Instant::now()),
            probe: None,
            line: None,
            last_tick: Instant::now(),
            clock: ArrivalClock::new(Instant::now()),
            tick: Box::pin(sleep(handle.tuning().tick())),
            protocol: P::new(Arc::clone(&handle), io.line.is_some()),
            io,
            handle,
            rpc,
            pacing: Pacing::new(),
            input: ReadBuffer::new(),
            output: WriteBuffer::default(),
            departures: Vec::new(),
            controls: Vec::new(),
            commands: Vec::new(),
            stop: Some(stop),
            has_unparsed: false,
            is_idle: false,
            arrival: Instant::now(),
            at_end: false,
        };
        driver.join_line(Instant::now());
        driver
    }

    pub(super) async fn run(mut self: Box<Self>) -> CloseReason {
        let reason = loop {
            if let Err(reason) = self.step().await {
                break reason;
            }
        };
        let Self { io, mut output, rpc, protocol, input, arriving, handle, arrival, .. } = *self;
        let text = reason.to_string();
        handle.endpoint.counters.faults.add(matches!(reason, CloseReason::Fault(_)).into());
        handle.end(&text);
        drop((protocol, arriving));
        match &io.line {
            Some(line) => {
                let since = if input.bytes().is_empty() { Instant::now() } else { arrival };
                line.keep_unread(Unread { input, since });
            }
            None => drop(input),
        }
        if let Some(rpc) = rpc {
            rpc.end(&text);
        }
        P::write_close(&reason, &mut output);
        let write_timeout =
            if matches!(reason, CloseReason::Local(_)) { handle.tuning().write } else { LINGER };
        flush_and_close(io, &output, write_timeout).await;
        reason
    }

    async fn step(&mut self) -> Result<(), CloseReason> {
        let ready = poll_fn(|cx| self.poll_ready(cx)).await?;
        if ready.spin {
            tokio::task::yield_now().await;
            return Ok(());
        }
        let now = Instant::now();
        self.clock.assume_caught_up_after(LONGEST_CATCH_UP);
        let woke_late = self.clock.awake(self.tick.deadline(), now);
        if ready.read {
            self.arrival = self.clock.arrival();
        }
        let sent = self.send(now).await;
        // What has been read is handed on even if the connection is ending, since it may have been acknowledged.
        let parsed = match (self.has_unparsed, &self.line) {
            (false, _) => Ok(()),
            (true, None) => self.parse(FRAMES_PER_STEP, now),
            (true, Some(_)) => self.parse_line(now),
        };
        let acknowledged = poll_fn(|cx| Poll::Ready(self.write(cx))).await;
        let delivered = match &mut self.rpc {
            Some(rpc) => rpc.deliver().await,
            None => 0,
        };
        parsed.and(sent).and(acknowledged)?;
        if ready.tick {
            self.on_tick(now)?;
        } else if std::mem::take(&mut self.is_idle) {
            self.tick.as_mut().reset(now + self.handle.tuning().tick());
        }
        // The frames that a batch sets off then leave together, instead of each waking this task for a write.
        if ready.more_to_read || self.has_unparsed || delivered > 1 {
            yield_now().await;
        }
        if self.clock.awake(now, Instant::now()) || woke_late {
            // Until the runtime has looked at the sockets again, a full one can still seem empty.
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<Ready, CloseReason>> {
        self.write(cx)?;
        // A frame is taken only when it can leave at once, because that is when its deadline is checked.
        let can_send = self.output.is_empty();
        if let Some(rpc) = self.rpc.as_ref().filter(|_| can_send) {
            let most = if self.io.baud.is_some() { 1 } else { FRAMES_PER_WRITE };
            let room = Room { bulk_bytes: self.pacing.bulk_bytes(), ..most.into() };
            if let Poll::Ready(controls) = rpc.link().poll_take(cx, &mut self.departures, room) {
                self.controls.extend(controls);
            }
        }
        let room = if can_send { self.io.baud.map_or(BYTES_PER_STEP, |_| 1) } else { 0 };
        self.handle.take_commands(cx, &mut self.commands, room);

        let mut ready = Ready::default();
        let may_read = !self.has_unparsed && !self.at_end && self.output.replies_waiting() < MOST_REPLY_BYTES;
        if may_read && let Poll::Ready(read) = self.input.poll_fill(cx, &mut self.io.stream) {
            let count = match read {
                // TLS reports an end without its own goodbye this way. A cut frame is noticed regardless.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
                read => read?,
            };
            self.handle.endpoint.counters.bytes_received.add(count as u64);
            ready.more_to_read = self.input.is_full();
            self.busy_poll.received(std::time::Instant::now);
            ready.read = true;
            self.has_unparsed = true;
            self.at_end = count == 0;
        } else if may_read {
            self.clock.caught_up_to(self.clock.last_awake());
        }
        self.stop.take_if(|stop| Pin::new(stop).poll(cx).is_ready());
        ready.tick = self.tick.as_mut().poll(cx).is_ready();

        if self.has_output() || self.has_unparsed || ready.tick {
            return Poll::Ready(Ok(ready));
        }
        let is_signing = self.rpc.as_ref().is_some_and(|rpc| rpc.link().is_signing());
        if let Some(reason) = self.finished(can_send && !is_signing) {
            return Poll::Ready(Err(reason));
        }
        ready.spin = self.busy_poll.goes_on(std::time::Instant::now);
        if ready.spin { Poll::Ready(Ok(ready)) } else { Poll::Pending }
    }

    /// With nothing more to read or take: whether the connection has done all that it was to do.
    fn finished(&self, is_flushed: bool) -> Option<CloseReason> {
        if self.at_end {
            let may_linger =
                self.handle.endpoint.side == Side::Listen && self.rpc.as_ref().is_none_or(Rpc::may_linger);
            let owes = self.rpc.as_ref().is_some_and(Rpc::owes_answers) || self.handle.is_handling();
            if !may_linger || is_flushed && !owes {
                return Some(CloseReason::Remote(String::new()));
            }
        }
        (self.stop.is_none() && is_flushed).then(|| CloseReason::Local(String::new()))
    }

    fn write(&mut self, cx: &mut Context<'_>) -> Result<(), CloseReason> {
        if self.output.is_empty() {
            self.leaving.set(0);
            return Ok(());
        }
        let count = self.output.drain(cx, &mut self.io.stream)?;
        self.leaving.set(self.output.size());
        self.pacing.wrote(count, !self.output.is_empty());
        self.timeouts.wrote(count, !self.output.is_empty(), Instant::now());
        let counters = &self.handle.endpoint.counters;
        counters.bytes_sent.add(count as u64);
        counters.frames_sent.add(self.output.take_frame_count());
        Ok(())
    }

    fn has_output(&self) -> bool {
        !self.departures.is_empty() || !self.controls.is_empty() || !self.commands.is_empty()
    }

    async fn send(&mut self, now: Instant) -> Result<(), CloseReason> {
        if !self.has_output() {
            return Ok(());
        }
        let starts_batch = self.output.is_empty();
        if let Some(rpc) = &mut self.rpc {
            for control in self.controls.drain(..) {
                match control {
                    Control::Close(reason) => return Err(Fault::Protocol(reason.into()).into()),
                    Control::NoAnswer { token, code } => {
                        self.protocol.unanswered(token, code, &mut self.output);
                        rpc.settle_request();
                    }
                    Control::Probe(waiter) => {
                        self.probe.get_or_insert_with(|| Probe::new(now)).add_waiter(waiter);
                        self.is_idle = false;
                        self.tick.as_mut().reset(now);
                    }
                }
            }
            if !self.departures.is_empty() {
                self.leaving.set(self.departures.iter().map(|outbound| outbound.frame.payload.len()).sum());
                self.busy_poll.sent();
            }
        }
        let mut step = Step { output: &mut self.output, rpc: self.rpc.as_mut(), now };
        for outbound in self.departures.drain(..) {
            if let Some(rpc) = &mut step.rpc {
                rpc.note_departure(&outbound.frame);
            }
            if let (Err((outbound, reason)), Some(rpc)) =
                (self.protocol.write(outbound, &mut step), &step.rpc)
            {
                rpc.link().refuse(outbound, &reason);
            }
        }
        self.commands.drain(..).try_for_each(|command| self.protocol.command(command, &mut step))?;
        if starts_batch {
            self.output.end_batch();
        }
        poll_fn(|cx| Poll::Ready(self.write(cx))).await
    }

    fn parse(&mut self, most: u64, now: Instant) -> Result<(), CloseReason> {
        self.timeouts.read(now);
        let mut frames = 0;
        let parsed = self.parse_frames(&mut frames, most, now);
        self.handle.endpoint.counters.frames_received.add(frames);
        parsed
    }

    fn parse_frames(&mut self, frames: &mut u64, most: u64, now: Instant) -> Result<(), CloseReason> {
        let mut step = Step { output: &mut self.output, rpc: self.rpc.as_mut(), now: self.arrival };
        let mut bytes = 0;
        while bytes < BYTES_PER_STEP && *frames < most {
            match self.protocol.header(self.input.bytes())? {
                Some((header, size)) if size <= self.input.bytes().len() => {
                    *frames += 1;
                    self.timeouts.frame_completed();
                    bytes +=
                        self.input.consume(size, |frame| self.protocol.read(header, frame, &mut step))?;
                }
                incomplete => return Ok(self.wait_for_rest(incomplete.map(|(_, size)| size), now)?),
            }
        }
        Ok(())
    }

    /// The input holds no whole frame. `size` is that of the next, if its header has arrived.
    fn wait_for_rest(&mut self, size: Option<usize>, now: Instant) -> Result<(), Fault> {
        let arrived = self.input.bytes().len();
        self.has_unparsed = false;
        self.arriving.set(arrived);
        if self.arriving.exceeds(self.most_arriving) {
            return Err(Fault::TooManyBytes(self.most_arriving));
        }
        if arrived > 0 && self.at_end {
            return Err(Fault::Truncated);
        }
        if arrived > 0 {
            self.timeouts.frame_incomplete(size, now);
        }
        Ok(())
    }
}
