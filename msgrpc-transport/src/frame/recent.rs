//! The texts that this thread has lately read. Names, topics and methods repeat from frame to frame, and comparing one
//! costs less than checking it for UTF-8 and copying or allocating it.

use std::cell::RefCell;

use smol_str::SmolStr;

const SLOTS: usize = 64;
/// Longer texts seldom repeat, and would be kept for no gain.
const LONGEST: usize = 80;

pub(crate) struct RecentTexts([SmolStr; SLOTS]);

thread_local! {
    static RECENT: RefCell<RecentTexts> = const { RefCell::new(RecentTexts([const { SmolStr::new_static("") }; SLOTS])) };
}

impl RecentTexts {
    #[inline]
    pub(crate) fn with<T>(read: impl FnOnce(&mut Self) -> T) -> T {
        RECENT.with_borrow_mut(read)
    }

    /// `None` if the bytes are not UTF-8.
    #[inline]
    pub(crate) fn text(&mut self, bytes: &[u8]) -> Option<SmolStr> {
        let (Some(first), Some(last)) = (bytes.first(), bytes.last()) else {
            return Some(SmolStr::default());
        };
        let middle = bytes[bytes.len() / 2];
        let hash = bytes.len() + 3 * usize::from(*first) + 5 * usize::from(middle) + 7 * usize::from(*last);
        let slot = &mut self.0[hash % SLOTS];
        if slot.as_bytes() == bytes { Some(slot.clone()) } else { read_anew(bytes, slot) }
    }
}

fn read_anew(bytes: &[u8], slot: &mut SmolStr) -> Option<SmolStr> {
    let text = SmolStr::new(str::from_utf8(bytes).ok()?);
    if text.len() <= LONGEST {
        slot.clone_from(&text);
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_share_a_slot_are_not_mistaken_for_each_other() {
        let read = |bytes: &[u8]| RecentTexts::with(|recent| recent.text(bytes));
        for text in ["a1b1c", "a2b2c", "a1b1c", "", &"ü".repeat(LONGEST)] {
            assert_eq!(read(text.as_bytes()).as_deref(), Some(text));
        }
        assert_eq!(read(b"a\xffb1c"), None);
    }
}
