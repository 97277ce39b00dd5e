//! How promptly an executor gets a little work done, whatever its tasks are.
//!
//! A task's duration cannot tell a slow machine from costly rows, and a heartbeat costs so little that a machine at a
//! hundredth of its speed still sends it on time.

use std::error::Error;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use ballista_core::serde::scheduler::ExecutorMetadata;

use crate::network::Network;

pub const TIMEOUT: Duration = Duration::from_millis(1500);
const PATH: &str = "/pulse";
const WORK: Duration = Duration::from_millis(4);
const REST: Duration = Duration::from_millis(100);
/// Where two readings of the clock are further apart, the thread did not run in between.
const LONGEST_STEP: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pulse {
    /// The answer took this much longer than on an idle machine next door.
    Late(Duration),
    Silent,
    /// Nothing listens at the executor's address, or another executor does.
    Gone,
}

/// The executor's side. It answers with its id.
pub fn route(id: String) -> Router {
    let answer = async move || {
        let _ = tokio::task::spawn_blocking(exercise).await;
        id
    };
    Router::new().route(PATH, get(answer))
}

/// The work has two parts, because a throttled process runs in short bursts at full speed, and one part could fit in one.
fn exercise() {
    work();
    std::thread::sleep(REST);
    work();
}

fn work() {
    let mut done = Duration::ZERO;
    let mut last = Instant::now();
    while done < WORK {
        let now = Instant::now();
        done += (now - last).min(LONGEST_STEP);
        last = now;
    }
}

pub async fn take(network: &Network, http: &reqwest::Client, executor: &ExecutorMetadata) -> Pulse {
    let url = network.url(&format!("{}:{}", executor.host, executor.port));
    let request = http.get(url + PATH).timeout(TIMEOUT);
    let asked = Instant::now();
    match async { request.send().await?.error_for_status()?.text().await }.await {
        Ok(id) if id == executor.id => Pulse::Late(asked.elapsed().saturating_sub(2 * WORK + REST)),
        Ok(_) => Pulse::Gone,
        Err(error) if is_refusal(&error) => Pulse::Gone,
        Err(_) => Pulse::Silent,
    }
}

fn is_refusal(error: &(dyn Error + 'static)) -> bool {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|io| io.kind() == ErrorKind::ConnectionRefused)
}
