//! Parsers for command-line arguments: names, `PATH.MEMBER`, durations and JSON arguments.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use msgrpc::Value;

use crate::error::{Error, Result};
use crate::{secrets, text_file};

const MAX_NAME_CHARS: usize = 128;

/// Clap takes `-5` for a number but `-1e-5` for flags. A space in front, which JSON ignores, settles that.
pub fn command_line() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    for at in 1..words.len() {
        let wants_a_value = |word: &str| {
            word.starts_with("--")
                && !word.contains('=')
                && !matches!(
                    word,
                    "--" | "--json"
                        | "--verbose"
                        | "--allow-plaintext"
                        | "--strict-deadline"
                        | "--skip-offline"
                        | "--cancel"
                        | "--json-errors"
                        | "--allow-command"
                        | "--command"
                )
        };
        if let Some(word) = words[at].to_str()
            && !words[at - 1].to_str().is_some_and(wants_a_value)
            && word.starts_with('-')
            && word[1..].contains(['-', '+'])
            && word.parse::<Value>().is_ok()
        {
            words[at] = format!(" {word}").into();
        }
    }
    words
}

/// Checked here as well as by the library, so that it counts as a wrong command line and nothing connects.
pub fn peer_name(word: &str) -> std::result::Result<String, String> {
    let is_forbidden = |character: char| "/+#".contains(character) || character.is_control();
    if word.contains("://") {
        Err("this is the place for a peer's name; a URL goes after --url".to_owned())
    } else if word.contains(is_forbidden) || !(1..=MAX_NAME_CHARS).contains(&word.chars().count()) {
        Err(format!("a peer's name has 1 to {MAX_NAME_CHARS} characters, without `/`, `+`, `#` or controls"))
    } else {
        Ok(word.to_owned())
    }
}

pub fn duration(word: &str) -> std::result::Result<Duration, &'static str> {
    match humantime::parse_duration(word) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => Err("write a duration above zero with its unit, such as 500ms, 10s or 2m"),
    }
}

/// A method or an event, with the path of its service.
#[derive(Clone)]
pub struct Member {
    pub path: String,
    pub name: String,
}

impl FromStr for Member {
    type Err = &'static str;

    /// A path may hold dots itself, so the last one divides.
    fn from_str(word: &str) -> std::result::Result<Self, Self::Err> {
        match word.rsplit_once('.') {
            Some((path, name)) if !path.is_empty() && !name.is_empty() && !path.contains("://") => {
                Ok(Self { path: path.to_owned(), name: name.to_owned() })
            }
            _ => Err("write the service's path, a dot and the name; `msgrpc describe PEER` lists them"),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.path, self.name)
    }
}

/// A word is never taken for text because it is not JSON: a slip such as `12O0` would then be sent.
pub fn json_arguments(words: &[String]) -> Result<Vec<Value>> {
    let argument = |(index, word): (usize, &String)| {
        if let Some(path) = word.strip_prefix('@') {
            return json_file(path).map_err(|cause| {
                Error::usage(format_args!("cannot read argument {} from {path}: {cause}", index + 1))
                    .hint("@FILE takes one JSON value from a file, and @- from standard input")
            });
        }
        word.parse().map_err(|cause| {
            let error = Error::usage(format_args!("argument {} is {cause}", index + 1));
            if word.trim_start().starts_with(['{', '[']) {
                error
                    .hint(r#"put it in single quotes, with keys and text in double quotes: '{"label": "a"}'"#)
            } else {
                let quoted = shell_quoted(&Value::from(secrets::masked(word.clone())).to_string());
                error.hint(format_args!("to pass it as text, quote it for both JSON and the shell: {quoted}"))
            }
        })
    };
    words.iter().enumerate().map(argument).collect()
}

fn json_file(path: &str) -> std::result::Result<Value, String> {
    text_file::read(path.as_ref())?.parse().map_err(|cause| format!("it is {cause}"))
}

/// A word as a POSIX shell needs it, for a command that is suggested.
pub fn shell_quoted(word: &str) -> String {
    if !word.is_empty()
        && word.chars().all(|character| character.is_alphanumeric() || "-_./:=".contains(character))
    {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
