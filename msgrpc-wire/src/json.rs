//! JSON strings, escaped as `JSON.stringify` does. Signatures depend on the exact form.

use crate::Sink;

/// Writes `text` in quotes.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub fn write_string(text: &str, out: &mut impl Sink) {
    #[cfg(not(target_os = "none"))]
    if text.is_empty() {
        return out.put(b"\"\"");
    }
    out.put(b"\"");
    write_escaped(text, out);
    out.put(b"\"");
}

/// Writes `bytes` in quotes, with U+FFFD for each sequence that is not UTF-8.
pub fn write_lossy_string(bytes: &[u8], out: &mut impl Sink) {
    #[cfg(not(target_os = "none"))]
    if let Ok(text) = str::from_utf8(bytes) {
        return write_string(text, out);
    }
    out.put(b"\"");
    for chunk in bytes.utf8_chunks() {
        write_escaped(chunk.valid(), out);
        if !chunk.invalid().is_empty() {
            out.put("\u{fffd}".as_bytes());
        }
    }
    out.put(b"\"");
}

#[inline]
fn write_escaped(text: &str, out: &mut impl Sink) {
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
    let mut rest = text.as_bytes();
    #[cfg(not(target_os = "none"))]
    if crate::ascii::all_within(rest, b'#'..=b'~') && crate::ascii::lacks(rest, b'\\') {
        return out.put(rest);
    }
    while let Some(at) = rest.iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        out.put(&rest[..at]);
        match rest[at] {
            byte @ (b'"' | b'\\') => out.put(&[b'\\', byte]),
            0x08 => out.put(b"\\b"),
            b'\t' => out.put(b"\\t"),
            b'\n' => out.put(b"\\n"),
            0x0c => out.put(b"\\f"),
            b'\r' => out.put(b"\\r"),
            control => out.put(&[b'\\', b'u', b'0', b'0', hex(control >> 4), hex(control & 0xf)]),
        }
        rest = &rest[at + 1..];
    }
    out.put(rest);
}
