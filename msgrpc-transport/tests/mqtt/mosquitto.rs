//! A Mosquitto of the test's own, on loopback.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const LONGEST_START: Duration = Duration::from_secs(60);

pub struct Mosquitto {
    process: Child,
    pub ports: [u16; 2],
    _folder: TempDir,
}

impl Mosquitto {
    pub fn start() -> Option<Self> {
        Self::with(&[], "")
    }

    /// `settings` follow the first listener, and may name `FOLDER`, which holds `files`, and `SECOND_PORT`.
    pub fn with(files: &[(&str, &str)], settings: &str) -> Option<Self> {
        let is_installed = |program: &&str| Command::new(program).arg("-h").output().is_ok();
        let Some(program) = ["mosquitto", "/usr/sbin/mosquitto"].into_iter().find(is_installed) else {
            assert!(std::env::var_os("CI").is_none(), "mosquitto is not installed");
            println!("skipped: mosquitto is not installed");
            return None;
        };
        // Another test can take a free port first.
        Some((0..5).find_map(|_| Self::attempt(program, files, settings)).expect("mosquitto did not start"))
    }

    fn attempt(program: &str, files: &[(&str, &str)], settings: &str) -> Option<Self> {
        let folder = TempDir::new().unwrap();
        let probes = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = probes.map(|probe| probe.local_addr().unwrap().port());
        // `user` matters only to root, whose folder Mosquitto could not read after changing user.
        let config = format!(
            "user root\nlog_dest file FOLDER/log\nallow_anonymous true\nlistener {} 127.0.0.1\n{settings}\n",
            ports[0]
        );
        let config = config
            .replace("FOLDER", folder.path().to_str().unwrap())
            .replace("SECOND_PORT", &ports[1].to_string());
        for (name, text) in files.iter().chain([&("mosquitto.conf", config.as_str())]) {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let log = folder.path().join("log");
        let mut command = Command::new(program);
        command
            .arg("-c")
            .arg(folder.path().join("mosquitto.conf"))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut broker = Self { process: command.spawn().unwrap(), ports, _folder: folder };
        let deadline = Instant::now() + LONGEST_START;
        while broker.process.try_wait().unwrap().is_none() && Instant::now() < deadline {
            if std::fs::read_to_string(&log).is_ok_and(|log| log.contains(" running")) {
                return Some(broker);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        None
    }

    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.ports[0])
    }
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
