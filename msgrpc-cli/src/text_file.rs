//! Reads a file of text that the user names.

use std::io::{self, Read};
use std::path::Path;

/// No frame is larger, and a path that leads to a device must not fill the memory.
const MOST_BYTES: u64 = 64 << 20;

/// `-` is standard input. The error is the cause, without the path.
pub fn read(path: &Path) -> Result<String, String> {
    let source: io::Result<Box<dyn Read>> = match path == Path::new("-") {
        true => Ok(Box::new(io::stdin())),
        false => std::fs::File::open(path).map(|file| Box::new(file) as _),
    };
    let mut bytes = Vec::new();
    source
        .and_then(|it| it.take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err("it is larger than 64 MiB".to_owned());
    }
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("it is not UTF-8 text; Windows PowerShell's `>` writes UTF-16")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
