//! Tests of whole texts, eight bytes at a time.

use core::ops::RangeInclusive;

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGH_BITS: u64 = 0x80 * ONES;

/// Whether every byte is in `range`, which must lie within ASCII.
#[inline]
pub fn all_within(bytes: &[u8], range: RangeInclusive<u8>) -> bool {
    let (low, high) = (u64::from(*range.start()), u64::from(*range.end()));
    // A byte's high bit is set if it is not ASCII, if subtracting `low` borrows, or if adding overflows past `high`.
    let is_within = |word: u64| {
        (word | word.wrapping_sub(low * ONES) | word.wrapping_add((0x7f - high) * ONES)) & HIGH_BITS == 0
    };
    all_words(bytes, is_within).unwrap_or_else(|| bytes.iter().all(|byte| range.contains(byte)))
}

/// Whether no byte is `wanted`.
#[inline]
pub fn lacks(bytes: &[u8], wanted: u8) -> bool {
    let has_no_zero = |word: u64| word.wrapping_sub(ONES) & !word & HIGH_BITS == 0;
    all_words(bytes, |word| has_no_zero(word ^ (u64::from(wanted) * ONES)))
        .unwrap_or_else(|| bytes.iter().all(|byte| *byte != wanted))
}

/// Tests words that together hold every byte, some of them twice. `None` for a text that is too short for that, and in
/// firmware, which prefers small code.
#[inline]
fn all_words(bytes: &[u8], test: impl Fn(u64) -> bool) -> Option<bool> {
    if cfg!(target_os = "none") {
        return None;
    }
    let Some(last) = bytes.last_chunk() else {
        let halves =
            [*bytes.first_chunk::<4>()?, *bytes.last_chunk()?].map(u32::from_ne_bytes).map(u64::from);
        return Some(test(halves[0] << 32 | halves[1]));
    };
    Some(
        test(u64::from_ne_bytes(*last))
            && bytes.as_chunks().0.iter().all(|word| test(u64::from_ne_bytes(*word))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_is_found_at_any_place() {
        for length in 1..20 {
            for place in 0..length {
                for byte in 0..=u8::MAX {
                    let mut text = [b'a'; 20];
                    text[place] = byte;
                    let text = &text[..length];
                    assert_eq!(all_within(text, b' '..=b'~'), (b' '..=b'~').contains(&byte), "{text:?}");
                    assert_eq!(lacks(text, b'"'), byte != b'"', "{text:?}");
                }
            }
        }
    }
}
