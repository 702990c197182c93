//! The most signed calls a second that this machine could make if nothing but Ed25519 took time.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bench_harness::load::{Stopwatch, Window};
use bench_harness::sample::Sample;
use ed25519_dalek::{Signer, SigningKey};

/// About the length of what is signed for a small call.
const MESSAGE_BYTES: usize = 200;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

pub fn measure(warm_up: Duration, length: Duration) -> Result<Sample> {
    let window = Window::after(warm_up, length);
    let threads: Vec<_> = (0..cores()).map(|_| thread::spawn(move || sign_calls(window))).collect();
    let mut latencies = Vec::new();
    for thread in threads {
        latencies.extend(thread.join().map_err(|_| anyhow!("a signing thread panicked"))??);
    }
    Sample::new(latencies, length)
}

/// A call is a request and an answer, each signed once and verified once.
fn sign_calls(window: Window) -> Result<Vec<f32>> {
    let sides = [1, 2].map(|seed| SigningKey::from_bytes(&[seed; 32])).map(|key| (key.verifying_key(), key));
    let mut message = [0; MESSAGE_BYTES];
    let mut stopwatch = Stopwatch::start(window);
    loop {
        for (public, secret) in &sides {
            let signature = secret.sign(black_box(&message));
            public.verify_strict(&message, &signature).map_err(|error| anyhow!("{error}"))?;
            // Verifying takes a time that depends on the signature, so each one is new.
            message[..32].copy_from_slice(signature.r_bytes());
        }
        if !stopwatch.lap() {
            return Ok(stopwatch.latencies_us);
        }
    }
}
