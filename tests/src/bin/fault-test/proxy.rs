//! A TCP proxy that stalls and cuts its connections.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Holds all traffic back for a while, and then either delivers it late or cuts the connections and loses it.
#[derive(Clone, Copy)]
pub struct Fault {
    pub stall: Duration,
    pub cut: bool,
}

pub struct Proxy {
    pub port: u16,
    stalled_until: watch::Sender<Instant>,
    cuts: watch::Sender<()>,
}

impl Proxy {
    /// Both ends are on loopback.
    pub async fn to(target: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (stalled_until, stall) = watch::channel(Instant::now());
        let (cuts, cut) = watch::channel(());
        let port = listener.local_addr()?.port();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, target, stall.clone(), cut.clone()));
            }
        });
        Ok(Self { port, stalled_until, cuts })
    }

    pub fn disturb(&self, fault: Fault) {
        let end = Instant::now() + fault.stall;
        self.stalled_until.send_modify(|until| *until = end.max(*until));
        if fault.cut {
            // Told now, cut when the stall ends: see `relay`.
            self.cuts.send_replace(());
        }
    }

    pub async fn flowing(&self) {
        flowing(&self.stalled_until.subscribe()).await;
    }
}

async fn flowing(stall: &watch::Receiver<Instant>) {
    loop {
        let until = *stall.borrow();
        if until <= Instant::now() {
            return;
        }
        sleep_until(until).await;
    }
}

async fn relay(
    mut near: TcpStream,
    target: u16,
    stall: watch::Receiver<Instant>,
    mut cut: watch::Receiver<()>,
) -> io::Result<()> {
    cut.mark_unchanged();
    let mut far = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
    tokio::select! {
        biased;
        _ = cut.changed() => flowing(&stall).await,
        // Each direction runs to its own end, so what a side sent before it gave up still arrives, late.
        _ = async { tokio::join!(pump(from_near, to_far, &stall), pump(from_far, to_near, &stall)) } => {}
    }
    Ok(())
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    stall: &watch::Receiver<Instant>,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        flowing(stall).await;
        if length == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..length]).await?;
    }
}
