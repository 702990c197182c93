//! Watching other peers come and go, and this one's connections.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};

use super::router::Router;
use super::{Handle, Node};

/// Another peer has come or gone. Presence is never signed, so treat it as a hint.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Presence {
    /// The peer with this name is online.
    Online(String),
    /// It has stopped, or can no longer be seen from here.
    Offline(String),
}

/// The state of a connection that this peer makes, to a broker or a listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    url: String,
    is_up: bool,
    losses: u64,
    last_loss: Option<String>,
}

impl Connection {
    pub(super) fn new(url: &str) -> Self {
        Self { url: url.to_owned(), is_up: false, losses: 0, last_loss: None }
    }

    pub(super) fn went_up(&mut self) {
        self.is_up = true;
    }

    pub(super) fn went_down(&mut self, reason: &str) {
        (self.is_up, self.losses, self.last_loss) = (false, self.losses + 1, Some(reason.to_owned()));
    }

    /// Where it leads, without credentials.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether it is connected. While it is not, the peer keeps trying.
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    /// How often it has been lost.
    pub fn losses(&self) -> u64 {
        self.losses
    }

    /// Why it was lost the last time.
    pub fn last_loss(&self) -> Option<&str> {
        self.last_loss.as_deref()
    }
}

/// A [`Stream`] of the present state and then its changes, which ends when the peer stops.
///
/// A slow reader gets the difference from what it last saw, so nothing piles up.
#[must_use = "a stream yields nothing unless it is read"]
pub struct Watch<T>(BoxStream<'static, T>);

impl<T: Send + 'static> Watch<T> {
    /// `differences` reads the router, and returns what has changed since it last did.
    fn new(node: &Node, differences: impl FnMut(&Router) -> VecDeque<T> + Send + 'static) -> Self {
        let mut changes = node.router.changes();
        changes.mark_changed();
        let state = (Handle::clone(&node.handle), changes, differences, VecDeque::new());
        let stream = stream::unfold(state, |(handle, mut changes, mut differences, mut unread)| async move {
            while unread.is_empty() {
                changes.changed().await.ok()?;
                unread = differences(&handle.node().ok().filter(|node| !node.router.is_closed())?.router);
            }
            Some((unread.pop_front()?, (handle, changes, differences, unread)))
        });
        Self(stream.fuse().boxed())
    }

    /// The next change, or `None` once the peer has stopped.
    pub async fn recv(&mut self) -> Option<T> {
        self.0.next().await
    }
}

pub(super) fn peers(node: &Node) -> Watch<Presence> {
    let mut seen = BTreeSet::new();
    Watch::new(node, move |router| {
        let before = std::mem::replace(&mut seen, router.online());
        let gone = before.difference(&seen).cloned().map(Presence::Offline);
        gone.chain(seen.difference(&before).cloned().map(Presence::Online)).collect()
    })
}

pub(super) fn connections(node: &Node) -> Watch<Connection> {
    let mut seen = Vec::new();
    Watch::new(node, move |router| {
        let before = std::mem::replace(&mut seen, router.connections());
        seen.iter().filter(|connection| !before.contains(connection)).cloned().collect()
    })
}

impl<T> Stream for Watch<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.0.poll_next_unpin(cx)
    }
}

impl<T> fmt::Debug for Watch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
