//! The most recent message ids of a connection.

use std::collections::VecDeque;

/// Senders count upwards, so ids are kept as runs, and the usual window is a single one.
pub(super) struct Window {
    /// The first id and the length of each run, oldest first.
    runs: VecDeque<(u32, u32)>,
    room: u32,
}

impl Window {
    pub(super) fn new(size: u32) -> Self {
        Self { runs: VecDeque::new(), room: size }
    }

    #[inline]
    pub(super) fn contains(&self, id: u32) -> bool {
        self.runs.iter().any(|&(first, length)| id.wrapping_sub(first) < length)
    }

    /// Adds an id that it does not contain, and forgets the oldest if it is full.
    #[inline]
    pub(super) fn admit(&mut self, id: u32) {
        if self.room > 0 {
            self.room -= 1;
        } else {
            match self.runs.front_mut() {
                None => return,
                Some((_, 1)) => drop(self.runs.pop_front()),
                Some((first, length)) => (*first, *length) = (first.wrapping_add(1), *length - 1),
            }
        }
        match self.runs.back_mut() {
            Some((first, length)) if first.wrapping_add(*length) == id => *length += 1,
            _ => self.runs.push_back((id, 1)),
        }
    }
}
