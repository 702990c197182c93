//! A contract's text as part of a source file.

use serde_json::Value;

use crate::output::printable;

/// A string literal of Python and of TypeScript alike.
pub fn quoted(text: &str) -> String {
    printable(&Value::from(text).to_string())
}

/// A comment's lines, each passed through `escape`. Nothing in one ends a line or hides what follows it.
pub fn comment_lines(text: &str, escape: fn(&str) -> String) -> Vec<String> {
    text.trim().lines().map(|line| printable(&escape(line.trim_end()))).collect()
}

pub fn joined<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    show: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(separator)
}

/// The paragraphs that are present, as one text.
pub fn paragraphs(parts: impl IntoIterator<Item = Option<String>>) -> String {
    joined(parts.into_iter().flatten(), "\n\n", |part| part.trim().to_owned())
}
