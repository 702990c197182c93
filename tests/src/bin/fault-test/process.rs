//! A program that is started again after each kill.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::Result;

const START_PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(50);

/// How a program shows that it has started.
#[derive(Clone, Copy)]
pub enum Ready {
    Listens(u16),
    SaysSo,
}

#[derive(Clone)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub ready: Ready,
    /// Takes the program's output. Its folder is the working directory.
    pub log: PathBuf,
}

pub struct Process {
    launch: Launch,
    starting: Option<JoinHandle<Result<Child>>>,
    child: Option<Child>,
}

impl Process {
    pub async fn start(launch: Launch) -> Result<Self> {
        let child = launch.clone().after(Duration::ZERO).await?;
        Ok(Self { launch, starting: None, child: Some(child) })
    }

    /// Waits for a restart to finish. A program that has ended by itself is an error.
    pub async fn running(&mut self) -> Result<()> {
        if let Some(starting) = self.starting.take() {
            self.child = Some(starting.await??);
        }
        match self.child.as_mut().map(Child::try_wait).transpose()?.flatten() {
            Some(status) => Err(self.launch.failure(&format!("ended by itself ({status})")).into()),
            None => Ok(()),
        }
    }

    /// Sends SIGKILL, and starts the program again in the background once it has been `down`.
    pub async fn kill(&mut self, down: Duration) -> Result<()> {
        self.stop().await?;
        self.starting = Some(tokio::spawn(self.launch.clone().after(down)));
        Ok(())
    }

    pub async fn stop(&mut self) -> Result<()> {
        self.running().await?;
        if let Some(mut child) = self.child.take() {
            child.kill().await?;
        }
        Ok(())
    }
}

impl Launch {
    async fn after(self, delay: Duration) -> Result<Child> {
        sleep(delay).await;
        let start = async {
            // A replica gives up if its broker or store is down just then.
            loop {
                let mut child =
                    self.spawn().map_err(|error| format!("cannot run {:?}: {error}", self.program))?;
                if self.becomes_ready(&mut child).await? {
                    return Ok(child);
                }
                sleep(4 * POLL).await;
            }
        };
        timeout(START_PATIENCE, start).await.map_err(|_| self.failure("did not start"))?
    }

    fn spawn(&self) -> std::io::Result<Child> {
        let log = File::options().create(true).append(true).open(&self.log)?;
        let output = match self.ready {
            Ready::SaysSo => Stdio::piped(),
            Ready::Listens(_) => log.try_clone()?.into(),
        };
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).current_dir(self.log.parent().unwrap_or(Path::new(".")));
        command.stdin(Stdio::null()).stdout(output).stderr(log).kill_on_drop(true).spawn()
    }

    async fn becomes_ready(&self, child: &mut Child) -> Result<bool> {
        if let Ready::Listens(port) = self.ready {
            while child.try_wait()?.is_none() {
                if TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_ok() {
                    return Ok(true);
                }
                sleep(POLL).await;
            }
            return Ok(false);
        }
        let output = child.stdout.as_mut().ok_or("the program's output is not piped")?;
        Ok(BufReader::new(output).lines().next_line().await?.as_deref() == Some("ready"))
    }

    fn failure(&self, what: &str) -> String {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        format!(
            "{:?} {what}; its log ends:\n{}",
            self.program,
            lines[lines.len().saturating_sub(10)..].join("\n")
        )
    }
}
