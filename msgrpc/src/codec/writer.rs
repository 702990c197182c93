//! Writes MsgPack tokens, each in its shortest form.

use std::cell::Cell;
use std::mem;

use msgrpc_transport::msgpack::Token;
use rmp::encode;

use super::{CodecError, number_text};

/// A buffer up to this size is kept for the thread's next value.
const LARGEST_SPARE: usize = 8 << 10;

thread_local! {
    /// Writing here and copying once costs one exact allocation a value, instead of a series of growing ones.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Debug)]
pub(super) struct Writer {
    pub(super) out: Vec<u8>,
}

/// An array or map whose header is written, and is corrected if `count` turns out to differ from it.
#[derive(Debug)]
pub(super) struct Open {
    header: std::ops::Range<usize>,
    kind: fn(usize) -> Token<'static>,
    announced: usize,
    pub(super) count: usize,
}

impl Writer {
    pub(super) fn new() -> Self {
        Self { out: SPARE.try_with(Cell::take).unwrap_or_default() }
    }

    #[inline]
    pub(super) fn token(&mut self, token: Token<'_>) -> Result<(), CodecError> {
        write(&mut self.out, token)
            .ok_or_else(|| CodecError::new("the value is longer than the 4 GiB that MsgPack can hold"))
    }

    /// Starts a `Token::Array` or a `Token::Map`.
    #[inline]
    pub(super) fn open(
        &mut self,
        kind: fn(usize) -> Token<'static>,
        announced: usize,
    ) -> Result<Open, CodecError> {
        let start = self.out.len();
        self.token(kind(announced))?;
        Ok(Open { header: start..self.out.len(), kind, announced, count: 0 })
    }

    #[inline]
    pub(super) fn close(&mut self, open: Open) -> Result<(), CodecError> {
        let start = open.header.start;
        if open.count != open.announced {
            self.correct(open)?;
        }
        if number_text::IS_IN_USE
            && let Some(number) = number_text::number_in(&self.out[start..])?
        {
            self.out.truncate(start);
            return self.token(number);
        }
        Ok(())
    }

    fn correct(&mut self, open: Open) -> Result<(), CodecError> {
        if open.announced.max(open.count) < 16 {
            // Both counts fit the marker's low half.
            self.out[open.header.start] ^= (open.announced ^ open.count) as u8;
            return Ok(());
        }
        let end = self.out.len();
        self.token((open.kind)(open.count))?;
        let mut header = [0; 5];
        let header = &mut header[..self.out.len() - end];
        header.copy_from_slice(&self.out[end..]);
        self.out.truncate(end);
        self.out.splice(open.header, header.iter().copied());
        Ok(())
    }

    pub(super) fn finish(mut self) -> bytes::Bytes {
        if self.out.len() <= LARGEST_SPARE {
            bytes::Bytes::copy_from_slice(&self.out)
        } else {
            mem::take(&mut self.out).into_boxed_slice().into()
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.out.capacity() <= LARGEST_SPARE {
            self.out.clear();
            // This fails only while the thread ends, when there is no next value.
            let _ = SPARE.try_with(|spare| spare.set(mem::take(&mut self.out)));
        }
    }
}

/// A `Vec` takes any write, so only a length can fail.
#[inline]
fn write(out: &mut Vec<u8>, token: Token<'_>) -> Option<()> {
    let length = |len| u32::try_from(len).ok();
    let data = match token {
        Token::Nil => return encode::write_nil(out).ok(),
        Token::Bool(value) => return encode::write_bool(out, value).ok(),
        Token::Uint(value) => return encode::write_uint(out, value).ok().map(drop),
        Token::Int(value) => return encode::write_sint(out, value).ok().map(drop),
        Token::F32(value) => return encode::write_f32(out, value).ok(),
        Token::F64(value) => return encode::write_f64(out, value).ok(),
        Token::Array(len) => return encode::write_array_len(out, length(len)?).ok().map(drop),
        Token::Map(len) => return encode::write_map_len(out, length(len)?).ok().map(drop),
        Token::Str(text) => {
            encode::write_str_len(out, length(text.len())?).ok().and(Some(text.as_bytes()))?
        }
        Token::Bin(data) => encode::write_bin_len(out, length(data.len())?).ok().and(Some(data))?,
        Token::Ext(kind, data) => {
            encode::write_ext_meta(out, length(data.len())?, kind).ok().and(Some(data))?
        }
    };
    // The slack saves moving a large value again for the few fields that follow it.
    out.reserve(data.len() + 128);
    out.extend_from_slice(data);
    Some(())
}
