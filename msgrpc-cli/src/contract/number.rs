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

    fn above(self, whole: bool) -> Self {
        if whole && self.0.fract() == 0.0 {
            Self::integer(self.1.saturating_add(1))
        } else {
            Self::float(self.0.next_up())
        }
    }

    fn below(self, whole: bool) -> Self {
        self.negated().above(whole).negated()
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

/// A `format`, the name that it is shown by, and its limits.
type Width = (&'static str, &'static str, Limit, Limit);

const fn integers(format: &'static str, name: &'static str, least: i128, most: i128) -> Width {
    (format, name, Limit::integer(least), Limit::integer(most))
}

const WIDTHS: [Width; 14] = [
    integers("int8", "i8", i8::MIN as i128, i8::MAX as i128),
    integers("int16", "i16", i16::MIN as i128, i16::MAX as i128),
    integers("int32", "i32", i32::MIN as i128, i32::MAX as i128),
    integers("int64", "i64", i64::MIN as i128, i64::MAX as i128),
    integers("int", "isize", i64::MIN as i128, i64::MAX as i128),
    integers("int128", "i128", i128::MIN, i128::MAX),
    integers("uint8", "u8", 0, u8::MAX as i128),
    integers("uint16", "u16", 0, u16::MAX as i128),
    integers("uint32", "u32", 0, u32::MAX as i128),
    integers("uint64", "u64", 0, u64::MAX as i128),
    integers("uint", "usize", 0, u64::MAX as i128),
    ("uint128", "u128", Limit::integer(0), Limit::float(u128::MAX as f64)),
    ("float", "f32", Limit::float(f32::MIN as f64), Limit::float(f32::MAX as f64)),
    ("double", "f64", Limit::float(f64::MIN), Limit::float(f64::MAX)),
];

/// The numbers that a type holds.
#[derive(Clone, Copy)]
pub struct Numbers {
    whole: bool,
    width: Width,
    least: Limit,
    most: Limit,
}

impl Numbers {
    pub fn new(keywords: &Keywords<'_>, whole: bool) -> Self {
        let name = if whole { "integer" } else { "number" };
        let named = keywords.all("format").find_map(|format| WIDTHS.iter().find(|width| format == width.0));
        let width = named.copied().unwrap_or(("", name, Limit::float(f64::MIN), Limit::float(f64::MAX)));
        let limits = |keyword| keywords.all(keyword).filter_map(Limit::of);
        let lower = limits("minimum").chain(limits("exclusiveMinimum").map(|limit| limit.above(whole)));
        let upper = limits("maximum").chain(limits("exclusiveMaximum").map(|limit| limit.below(whole)));
        Self {
            whole,
            width,
            least: lower.fold(width.2, |least, limit| if limit > least { limit } else { least }),
            most: upper.fold(width.3, |most, limit| if limit < most { limit } else { most }),
        }
    }

    pub fn contains(&self, value: &Value) -> bool {
        Limit::of(value).is_some_and(|value| {
            (self.least..=self.most).contains(&value) && (!self.whole || value.0.fract() == 0.0)
        })
    }

    /// Integers fit floats, since that is how they are decoded.
    pub fn fit(&self, other: &Self) -> bool {
        (self.whole || !other.whole) && other.least <= self.least && self.most <= other.most
    }

    pub fn are_bytes(&self) -> bool {
        self.whole && self.least >= Limit::integer(0) && self.most <= Limit::integer(u8::MAX.into())
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name, least, most) = self.width;
        match (self.least != least, self.most != most) {
            (false, false) => f.write_str(name),
            (true, false) => write!(f, "{name}({}..)", self.least),
            (false, true) => write!(f, "{name}(..={})", self.most),
            (true, true) => write!(f, "{name}({}..={})", self.least, self.most),
        }
    }
}
