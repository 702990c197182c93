//! A command that is still running, read a line at a time.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use crate::command::Ended;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// It kills the command when it is dropped.
pub struct Running {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::of(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Reads whichever pipes the child still has.
    pub fn of(mut child: Child) -> Self {
        Self { stdout: lines(child.stdout.take()), stderr: lines(child.stderr.take()), child }
    }

    /// The next line of standard output.
    #[track_caller]
    pub fn line(&self) -> String {
        let said = || self.stderr.try_iter().collect::<Vec<_>>();
        self.stdout.recv_timeout(PATIENCE).unwrap_or_else(|cause| panic!("{cause}, after {:#?}", said()))
    }

    /// Skips standard error up to the line that holds `phrase`.
    #[track_caller]
    pub fn remark(&self, phrase: &str) -> String {
        let mut skipped = Vec::new();
        loop {
            match self.stderr.recv_timeout(PATIENCE) {
                Ok(line) if line.contains(phrase) => return line,
                Ok(line) => skipped.push(line),
                Err(cause) => panic!("{cause}, with no {phrase:?} in {skipped:#?}"),
            }
        }
    }

    #[cfg(unix)]
    pub fn signal(self, name: &str) -> Ended {
        self.send_signal(name);
        self.end()
    }

    #[cfg(unix)]
    pub fn send_signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the command's end, and gives what has not been read.
    pub fn end(mut self) -> Ended {
        let began = Instant::now();
        let status = loop {
            match self.child.try_wait().unwrap() {
                Some(status) => break status.code(),
                None => assert!(began.elapsed() < PATIENCE, "the command is still running"),
            }
            thread::sleep(Duration::from_millis(10));
        };
        let rest = |lines: &Receiver<String>| lines.iter().map(|line| line + "\n").collect();
        Ended { status, stdout: rest(&self.stdout), stderr: rest(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines(pipe: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, lines) = channel();
    if let Some(pipe) = pipe {
        thread::spawn(move || BufReader::new(pipe).lines().try_for_each(|line| sender.send(line.unwrap())));
    }
    lines
}
