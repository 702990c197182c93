//! Recognises the same arguments however they were written.
//!
//! The hash is taken over shortest-form MsgPack in which binary data, timestamps and map keys are their JSON
//! text, floats are integers or `f64`, and map entries are sorted by their encoded keys. Fingerprints outlive
//! the process in stores, so that form must never change.

use base64::Engine;
use msgrpc_wire::msgpack::{Malformed, Reader, Token};
use sha2::{Digest, Sha256};

use super::timestamp::Timestamp;
use super::writer::Writer;
use super::{CodecError, MAX_DEPTH, NIL, expect_end, or_nil, scalar};

/// Starts no MsgPack value, so unreadable input never shares a fingerprint with readable input.
const UNREADABLE: u8 = 0xc1;

/// `f64::NAN` does not promise its bits.
const NAN: f64 = f64::from_bits(0x7ff8 << 48);

/// A hash of a call's arguments that ignores the wire encoding, integer width, map order and trailing nils.
pub fn fingerprint(arguments_msgpack: &[u8]) -> [u8; 16] {
    let mut canonical = Canonical { reader: Reader::new(or_nil(arguments_msgpack)), writer: Writer::new() };
    let digest = match canonical.arguments() {
        Ok(()) => Sha256::digest(&canonical.writer.out),
        Err(_) => Sha256::new().chain_update([UNREADABLE]).chain_update(arguments_msgpack).finalize(),
    };
    std::array::from_fn(|index| digest[index])
}

struct Canonical<'a> {
    reader: Reader<'a>,
    writer: Writer,
}

impl Canonical<'_> {
    fn arguments(&mut self) -> Result<(), CodecError> {
        let len = match self.reader.token()? {
            Token::Nil => 0,
            Token::Array(len) => len,
            other => return Err(scalar::mismatch(other, &"an array")),
        };
        let mut array = self.writer.open(Token::Array, len)?;
        let mut end = self.writer.out.len();
        for count in 1..=len {
            let is_nil = self.reader.rest().starts_with(NIL);
            self.value(1)?;
            if !is_nil {
                array.count = count;
                end = self.writer.out.len();
            }
        }
        self.writer.out.truncate(end);
        self.writer.close(array)?;
        expect_end(&self.reader)
    }

    fn value(&mut self, depth: usize) -> Result<(), CodecError> {
        match self.reader.token()? {
            Token::F32(float) => self.float(shortest_decimal(float)),
            Token::F64(float) => self.float(float),
            Token::Bin(data) => self.writer.token(Token::Str(&base64(data))),
            extension @ Token::Ext(kind, data) => match Timestamp::read(kind, data) {
                Some(timestamp) => self.writer.token(Token::Str(&timestamp.to_string())),
                None => self.writer.token(extension),
            },
            Token::Array(_) | Token::Map(_) if depth == MAX_DEPTH => {
                Err(Malformed::TooDeep(MAX_DEPTH).into())
            }
            array @ Token::Array(len) => {
                self.writer.token(array)?;
                (0..len).try_for_each(|_| self.value(depth + 1))
            }
            Token::Map(len) => self.map(len, depth + 1),
            other => self.writer.token(other),
        }
    }

    fn float(&mut self, float: f64) -> Result<(), CodecError> {
        let float = if float.is_nan() { NAN } else { float };
        self.writer.token(scalar::whole(float).unwrap_or(Token::F64(float)))
    }

    fn map(&mut self, len: usize, depth: usize) -> Result<(), CodecError> {
        self.writer.token(Token::Map(len))?;
        let first = self.writer.out.len();
        let mut entries = Vec::new();
        for _ in 0..len {
            let start = self.writer.out.len();
            self.writer.token(Token::Str(&scalar::key_text(self.reader.token()?)?))?;
            let key_end = self.writer.out.len();
            self.value(depth)?;
            entries.push((start, key_end, self.writer.out.len()));
        }
        let out = &mut self.writer.out;
        if !entries.is_sorted_by_key(|&(start, key_end, _)| &out[start..key_end]) {
            // Repeated keys stay in order, because their order decides which one counts.
            entries.sort_unstable_by_key(|&(start, key_end, _)| (&out[start..key_end], start));
            let unsorted = first..out.len();
            for (start, _, end) in entries {
                out.extend_from_within(start..end);
            }
            out.drain(unsorted);
        }
        Ok(())
    }
}

#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
fn base64(data: &[u8]) -> String {
    use base64::engine::{Simd, general_purpose};
    Simd::standard(general_purpose::PAD).encode(data)
}

/// The library has no SIMD engine here.
#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon"))))]
fn base64(data: &[u8]) -> String {
    base64::prelude::BASE64_STANDARD.encode(data)
}

/// The `f64` that an `f32` becomes by way of JSON.
fn shortest_decimal(float: f32) -> f64 {
    let mut text = [0; 32];
    let mut cursor = std::io::Cursor::new(&mut text[..]);
    let written = serde_json::to_writer(&mut cursor, &float).map(|()| cursor.position() as usize);
    // NaN and infinity have no decimal.
    written.ok().and_then(|len| str::from_utf8(&text[..len]).ok()?.parse().ok()).unwrap_or(float.into())
}
