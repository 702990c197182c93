//! Tells the attempts that wait in a serial line when another attempt at their command has claimed it.

use std::sync::Mutex;

use foldhash::HashMap;
use msgrpc_transport::internal::lock;
use tokio::sync::watch;

use crate::store::CommandId;

/// Dropping a sender wakes all that watch its command.
#[derive(Default)]
pub(super) struct Twins(Mutex<HashMap<CommandId, watch::Sender<()>>>);

impl Twins {
    pub(super) fn watch<'a>(&'a self, command: &'a CommandId) -> Lookout<'a> {
        let signal = Some(lock(&self.0).entry(*command).or_default().subscribe());
        Lookout { twins: self, command, signal }
    }

    pub(super) fn announce(&self, command: &CommandId) {
        lock(&self.0).remove(command);
    }
}

pub(super) struct Lookout<'a> {
    twins: &'a Twins,
    command: &'a CommandId,
    signal: Option<watch::Receiver<()>>,
}

impl Lookout<'_> {
    /// Resolves once the command has been claimed in this process, at any time since [`Twins::watch`].
    pub(super) async fn claimed(mut self) {
        if let Some(signal) = &mut self.signal {
            let _ = signal.changed().await;
        }
    }
}

impl Drop for Lookout<'_> {
    fn drop(&mut self) {
        self.signal = None;
        let mut watched = lock(&self.twins.0);
        if watched.get(self.command).is_some_and(watch::Sender::is_closed) {
            watched.remove(self.command);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_command_is_watched_until_it_is_claimed_or_the_last_attempt_leaves() {
        let (twins, command, other) = (Twins::default(), CommandId::new([1; 32]), CommandId::new([2; 32]));
        let [leaving, staying, unrelated] = [&command, &command, &other].map(|it| twins.watch(it));
        assert_eq!(leaving.claimed().now_or_never(), None);
        twins.announce(&command);
        assert_eq!([staying, unrelated].map(|it| it.claimed().now_or_never()), [Some(()), None]);
        assert!(lock(&twins.0).is_empty());
    }
}
