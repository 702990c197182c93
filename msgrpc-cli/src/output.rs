//! The only way to standard output and standard error, so that no peer's text can act on the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use crate::error::{Error, Result};

/// Writes exactly one line to standard output.
pub fn line(text: impl Display) -> Result {
    writeln!(io::stdout(), "{}", printable(&text.to_string())).map_err(Error::output)
}

/// Writes a text of many lines to standard output, and ends it with a line break.
pub fn document(text: &str) -> Result {
    text.split_terminator('\n').try_for_each(line)
}

/// Writes exactly one line to standard error.
pub fn remark(text: impl Display) {
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let text = words.fold(text.to_string(), |text, word| without_credentials(text, &word));
    // There is nowhere left to report this failure.
    let _ = writeln!(io::stderr(), "{}", printable(&text));
}

/// Spells whatever could move the cursor or reorder a line as `\uXXXX`, which leaves JSON's meaning unchanged.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if acts_on_a_terminal(character) {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The C0 and C1 controls, the line and paragraph separators, and Unicode's Bidi_Control.
fn acts_on_a_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A URL in the wrong place on the command line is quoted back by whoever rejects it, in one form or another.
fn without_credentials(text: String, word: &str) -> String {
    let credentials = word.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    let Some((credentials, _)) = credentials.filter(|(credentials, _)| credentials.contains(':')) else {
        return text;
    };
    let quoted = format!("{credentials:?}");
    text.replace(credentials, "***").replace(&quoted[1..quoted.len() - 1], "***")
}
