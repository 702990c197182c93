//! Writes the generated files, and nothing over anybody's own.

use std::path::PathBuf;
use std::{fs, io};

use crate::error::{Error, Result};

const MARK: &str = "Written by `msgrpc gen`, which replaces this file each time it runs.";

#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    pub text: String,
}

/// Checks every file before it writes any, so that a refusal leaves the folder as it was.
pub fn write(files: &[File], line_comment: &str) -> Result {
    files.iter().try_for_each(File::check_replaceable)?;
    for file in files {
        let folder = file.path.parent().map_or(Ok(()), fs::create_dir_all);
        folder
            .and_then(|()| fs::write(&file.path, format!("{line_comment} {MARK}\n{}", file.text)))
            .map_err(|cause| file.unwritable(&cause))?;
    }
    Ok(())
}

impl File {
    fn check_replaceable(&self) -> Result {
        match fs::read(&self.path) {
            Ok(present) if String::from_utf8_lossy(&present).contains(MARK) => Ok(()),
            Ok(_) => {
                let path = self.path.display();
                Err(Error::usage(format_args!("{path} exists, and `msgrpc gen` did not write it"))
                    .hint("give the client a folder of its own with --out"))
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(self.unwritable(&cause)),
        }
    }

    fn unwritable(&self, cause: &io::Error) -> Error {
        Error::usage(format_args!("cannot write {}: {cause}", self.path.display()))
    }
}
