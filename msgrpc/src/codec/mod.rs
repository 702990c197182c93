//! Values and their encodings.
