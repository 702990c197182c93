//! The programs that a test runs, kills and starts again.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const START_PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(50);

/// How a program shows that it has started.
#[derive(Clone, Copy)]
pub enum Ready {
    /// It accepts connections on this port of loopback.
    Listens(u16),
    /// It prints `ready`.
    SaysSo,
}

/// How to start a program.
#[derive(Clone)]
pub struct Launch {
    /// A path, or a name on the `PATH`.
    pub program: PathBuf,
    /// Passed as they are.
    pub arguments: Vec<String>,
    /// What to wait for.
    pub ready: Ready,
    /// Takes the program's output. Its folder is the working directory.
    pub log: PathBuf,
}

/// A running program, which is killed on drop.
pub struct Process {
    launch: Launch,
    starting: Option<JoinHandle<Result<Child>>>,
    child: Option<Child>,
}

impl Process {
    /// Returns once it is ready.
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

    /// Its process id, unless it is down.
    pub fn id(&self) -> Option<u32> {
        self.child.as_ref()?.id()
    }

    /// Sends SIGKILL.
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

/// A broker on loopback, whose files lie in `folder`.
pub fn mosquitto(folder: &Path, port: u16) -> Result<Launch> {
    // `user` matters only to root, whom Mosquitto would otherwise turn into a user that may not exist.
    let settings = "allow_anonymous true\nset_tcp_nodelay true\nmax_queued_messages 100000\nuser root\n";
    std::fs::write(folder.join("mosquitto.conf"), format!("listener {port} 127.0.0.1\n{settings}"))?;
    // Debian puts it outside an ordinary user's PATH.
    let program = Some("/usr/sbin/mosquitto").filter(|path| Path::new(path).exists()).unwrap_or("mosquitto");
    Ok(Launch {
        program: program.into(),
        arguments: words("-c mosquitto.conf"),
        ready: Ready::Listens(port),
        log: folder.join("mosquitto.log"),
    })
}

/// Below the range that the system hands out, so that nothing takes the port while its server is down.
pub fn free_port() -> Result<u16> {
    let mut candidates = (0..100).map(|_| rand::random_range(20_000..32_000));
    Ok(candidates
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .ok_or("no port is free")?)
}

/// The arguments in a line that has no quotes.
pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

/// Whether a test that needs these programs must be skipped. Under `CI`, a missing one is a failure.
pub fn lacks(programs: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = std::env::split_paths(&path).chain(["/usr/sbin".into()]).collect();
    let missing = programs.iter().find(|name| !folders.iter().any(|folder| folder.join(name).exists()));
    if let Some(missing) = missing {
        assert!(std::env::var_os("CI").is_none(), "{missing} is not installed");
        println!("skipped: {missing} is not installed");
    }
    missing.is_some()
}
