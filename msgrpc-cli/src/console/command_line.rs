//! A call as a line for a POSIX shell.

use serde::Deserialize;

use super::Addressee;
use super::calls::values;
use crate::args::shell_quoted;
use crate::output::printable;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    #[serde(flatten)]
    to: Addressee,
    path: String,
    method: String,
    arguments: Vec<String>,
    key: Option<String>,
    fence: Option<String>,
    timeout_ms: Option<u32>,
    #[serde(default)]
    takes_stream: bool,
}

impl Call {
    pub fn command_line(&self, flags: &[String]) -> msgrpc::Result<String> {
        let mut words = vec!["msgrpc".to_owned(), "call".to_owned()];
        words.extend_from_slice(flags);
        words.extend(self.to.json.then(|| "--json".to_owned()));
        words.extend(self.key.as_ref().map(|key| format!("--idempotency-key={key}")));
        words.extend(self.fence.as_ref().map(|fence| format!("--fence={fence}")));
        words.extend(self.timeout_ms.map(|millis| format!("--timeout={millis}ms")));
        words.extend(self.takes_stream.then(|| "--input=FILE".to_owned()));
        // A stranger's name must not pass for a flag, nor an argument for a file.
        if self.to.peer.starts_with('-') || self.path.starts_with('-') {
            words.push("--".to_owned());
        }
        words.extend([self.to.peer.clone(), format!("{}.{}", self.path, self.method)]);
        words.extend(values(&self.arguments)?.iter().map(ToString::to_string));
        Ok(words.iter().map(|word| shell_quoted(&printable(word))).collect::<Vec<_>>().join(" "))
    }
}
