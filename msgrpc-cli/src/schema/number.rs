//! The range of a numeric type. schemars gives the limits of the wider types only as a `format`.

use std::fmt;

use serde_json::Value;

use super::form::Keywords;

/// A float orders every limit, and the integer beside it tells apart those that round to one float.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Limit(f64, i128);

impl Limit {
    const fn integer(value: i128) -> Self {
        Self(value as f64, value)
    }

    const fn float(value: f64) -> Self {
        Self(value, value as i128)
    }

    fn of(value: &Value) -> Option<Self> {
        let exact = value.as_number()?.as_i128().map(Self::integer);
        exact.or(value.as_f64().map(Self::float))
    }

    fn above(self, is_integer: bool) -> Self {
        if is_integer && self.0.fract() == 0.0 {
            Self::integer(self.1.saturating_add(1))
        } else {
            Self::float(self.0.next_up())
        }
    }

    fn below(self, is_integer: bool) -> Self {
        self.negated().above(is_integer).negated()
    }

    fn negated(self) -> Self {
        Self(-self.0, self.1.saturating_neg())
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1 as f64 == self.0 { self.1.fmt(f) } else { write!(f, "{:?}", self.0) }
    }
}

/// A numeric type of Rust.
#[derive(Clone, Copy)]
struct Width {
    format: &'static str,
    name: &'static str,
    /// Only integers have it.
    bits: Option<u8>,
    min: Limit,
    max: Limit,
}

const fn signed(format: &'static str, name: &'static str, bits: u8) -> Width {
    let max = i128::MAX >> (128 - bits);
    Width { format, name, bits: Some(bits), min: Limit::integer(-max - 1), max: Limit::integer(max) }
}

const fn unsigned(format: &'static str, name: &'static str, bits: u8) -> Width {
    let max = if bits < 128 { Limit::integer((1 << bits) - 1) } else { Limit::float(u128::MAX as f64) };
    Width { format, name, bits: Some(bits), min: Limit::integer(0), max }
}

const fn float(format: &'static str, name: &'static str, max: f64) -> Width {
    Width { format, name, bits: None, min: Limit::float(-max), max: Limit::float(max) }
}

const WIDTHS: [Width; 14] = [
    signed("int8", "i8", 8),
    signed("int16", "i16", 16),
    signed("int32", "i32", 32),
    signed("int64", "i64", 64),
    signed("int", "isize", 64),
    signed("int128", "i128", 128),
    unsigned("uint8", "u8", 8),
    unsigned("uint16", "u16", 16),
    unsigned("uint32", "u32", 32),
    unsigned("uint64", "u64", 64),
    unsigned("uint", "usize", 64),
    unsigned("uint128", "u128", 128),
    float("float", "f32", f32::MAX as f64),
    float("double", "f64", f64::MAX),
];

/// The size of the integer type that a `format` names.
pub fn integer_bits(format: &str) -> Option<u8> {
    WIDTHS.iter().find(|width| width.format == format)?.bits
}

/// The numbers that a type holds.
#[derive(Clone, Copy)]
pub struct NumberRange {
    is_integer: bool,
    width: Width,
    min: Limit,
    max: Limit,
}

impl NumberRange {
    pub fn new(keywords: &Keywords<'_>, is_integer: bool) -> Self {
        let name = if is_integer { "integer" } else { "number" };
        let named =
            keywords.all("format").find_map(|format| WIDTHS.iter().find(|width| format == width.format));
        let width = named.copied().unwrap_or(float("", name, f64::MAX));
        let limits = |keyword| keywords.all(keyword).filter_map(Limit::of);
        let lower = limits("minimum").chain(limits("exclusiveMinimum").map(|limit| limit.above(is_integer)));
        let upper = limits("maximum").chain(limits("exclusiveMaximum").map(|limit| limit.below(is_integer)));
        Self {
            is_integer,
            width,
            min: lower.fold(width.min, |min, limit| if limit > min { limit } else { min }),
            max: upper.fold(width.max, |max, limit| if limit < max { limit } else { max }),
        }
    }

    pub fn is_integer(&self) -> bool {
        self.is_integer
    }

    pub fn contains(&self, value: &Value) -> bool {
        Limit::of(value).is_some_and(|value| {
            (self.min..=self.max).contains(&value) && (!self.is_integer || value.0.fract() == 0.0)
        })
    }

    /// The one nearest to 1, which is less often a special case than 0 is.
    pub fn sample(&self, multiple_of: Option<f64>) -> msgrpc::Value {
        let one = Limit::integer(1);
        let mut nearest = if one < self.min {
            self.min
        } else if one > self.max {
            self.max
        } else {
            one
        };
        let step = multiple_of.or(self.is_integer.then_some(1.0)).filter(|step| nearest.0 % step != 0.0);
        if let Some(step) = step {
            let above = Limit::float((nearest.0 / step).ceil() * step);
            nearest = if above <= self.max { above } else { Limit::float(above.0 - step) };
        }
        if self.is_integer { msgrpc::Value::Integer(nearest.1) } else { msgrpc::Value::Float(nearest.0) }
    }

    /// Integers fit floats, since that is how they are decoded.
    pub fn is_within(&self, other: &Self) -> bool {
        (self.is_integer || !other.is_integer) && other.min <= self.min && self.max <= other.max
    }

    /// Whether these are integers, of which the floats of `other` hold only the nearest.
    pub fn is_rounded_by(&self, other: &Self) -> bool {
        let digits = if other.width.format == "float" { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
        let exact = Limit::integer(1 << digits);
        self.is_integer && !other.is_integer && (self.max > exact || self.min < exact.negated())
    }

    pub fn is_byte(&self) -> bool {
        self.is_integer && self.min >= Limit::integer(0) && self.max <= Limit::integer(u8::MAX.into())
    }
}

impl fmt::Display for NumberRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Width { name, min, max, .. } = self.width;
        match (self.min != min, self.max != max) {
            (false, false) => f.write_str(name),
            (true, false) => write!(f, "{name}({}..)", self.min),
            (false, true) => write!(f, "{name}(..={})", self.max),
            (true, true) => write!(f, "{name}({}..={})", self.min, self.max),
        }
    }
}
