//! A `redis-server` of the test's own.

use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::eventually;
use crate::store::RedisStore;

pub struct Redis {
    process: Child,
    command: Command,
    pub port: u16,
    _folder: TempDir,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Redis {
    /// `None` means that Redis is not installed, and the test is skipped.
    pub async fn start(options: &[&str]) -> Option<Self> {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]).args(options);
        let process = match command.current_dir(&folder).stdout(Stdio::null()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound && std::env::var_os("CI").is_none() => {
                println!("skipped: redis-server is not installed");
                return None;
            }
            spawned => spawned.expect("redis-server starts"),
        };
        let redis = Self { process, command, port, _folder: folder };
        redis.listening().await;
        Some(redis)
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub async fn restart(&mut self) {
        self.kill();
        self.process = self.command.spawn().unwrap();
        self.listening().await;
    }

    async fn listening(&self) {
        eventually("Redis listens", async || TcpStream::connect(("127.0.0.1", self.port)).is_ok()).await;
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub async fn store(&self) -> RedisStore {
        RedisStore::connect(self.url()).await.unwrap()
    }

    /// Runs a command on each line.
    pub fn execute(&self, lines: &str) {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        for line in lines.trim().lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            redis::Cmd::new().arg(words).exec(&mut connection).unwrap();
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
