//! How long to wait for a store, and how often to ask again.

use std::time::Duration;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A server that has never answered is more likely a wrong address than a passing fault.
const FIRST_CONTACT: Duration = Duration::from_secs(4);
/// Stalls are slow to show, so they end a request before its retries are used up.
const MOST_SILENCE: Duration = Duration::from_secs(120);
/// A stall usually concerns one connection, so the first is given up early. Later attempts wait longer, in case the
/// server is merely slow.
const DEFAULT_SILENCES: [Duration; 3] = [Duration::from_secs(20), Duration::from_secs(40), Duration::from_secs(80)];

#[derive(Clone, Copy, Debug)]
pub struct Retries {
    pub limit: u32,
    /// It doubles with each retry.
    pub first_pause: Duration,
}

impl Retries {
    pub fn overridden(self, limit: Option<u32>, first_pause: Option<Duration>) -> Self {
        Self { limit: limit.unwrap_or(self.limit), first_pause: first_pause.unwrap_or(self.first_pause) }
    }

    /// The pause before retry number `retry`, counted from 1. It varies, so that throttled tasks do not return together.
    fn pause(self, retry: u32) -> Option<Duration> {
        let doubled = self.first_pause.saturating_mul(2u32.saturating_pow(retry - 1));
        let pause = doubled.min(LONGEST_PAUSE.max(self.first_pause));
        (retry <= self.limit).then(|| pause.mul_f64(0.5 + fastrand::f64() / 2.0))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// How long the server may send nothing, if the user has said. A transfer that moves may take any time.
    pub silence: Option<Duration>,
    pub connecting: Option<Duration>,
    pub failures: Retries,
    pub throttling: Retries,
}

impl Default for Patience {
    /// The retries are those of Hadoop's S3A.
    fn default() -> Self {
        Self {
            silence: None,
            connecting: None,
            failures: Retries { limit: 7, first_pause: Duration::from_millis(500) },
            throttling: Retries { limit: 20, first_pause: Duration::from_millis(100) },
        }
    }
}

/// Why an attempt is worth repeating.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    Failed,
    Throttled,
    Stalled,
    /// No connection to a server that has not answered any request yet.
    NeverReached,
}

/// The setbacks of one request so far.
pub struct Attempts {
    patience: Patience,
    started: tokio::time::Instant,
    failures: u32,
    throttlings: u32,
    stalls: usize,
    silent_for: Duration,
}

impl Attempts {
    pub fn new(patience: Patience) -> Self {
        let started = tokio::time::Instant::now();
        Self { patience, started, failures: 0, throttlings: 0, stalls: 0, silent_for: Duration::ZERO }
    }

    /// How long the next attempt waits for a sign of life.
    pub fn silence(&self) -> Duration {
        match self.patience.silence {
            // As for Java's sockets, zero means no limit.
            Some(Duration::ZERO) => Duration::MAX,
            Some(silence) => silence,
            None => DEFAULT_SILENCES[self.stalls.min(DEFAULT_SILENCES.len() - 1)],
        }
    }

    pub fn setbacks(&self) -> u32 {
        self.failures + self.throttlings
    }

    /// Gives the pause before the next attempt, or `None` when it is time to give up.
    pub fn after(&mut self, setback: Setback) -> Option<Duration> {
        if setback == Setback::Throttled {
            self.throttlings += 1;
            return self.patience.throttling.pause(self.throttlings);
        }
        self.failures += 1;
        if setback == Setback::Stalled {
            self.silent_for = self.silent_for.saturating_add(self.silence());
            self.stalls += 1;
        }
        let is_hopeless = match setback {
            Setback::Stalled => self.stalls >= DEFAULT_SILENCES.len() && self.silent_for >= MOST_SILENCE,
            Setback::NeverReached => self.started.elapsed() >= FIRST_CONTACT,
            Setback::Failed | Setback::Throttled => false,
        };
        self.patience.failures.pause(self.failures).filter(|_| !is_hopeless)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(setback: Setback) -> Vec<Duration> {
        let mut attempts = Attempts::new(Patience::default());
        std::iter::from_fn(|| attempts.after(setback)).collect()
    }

    #[test]
    fn throttling_is_borne_for_about_a_minute_and_failures_for_less() {
        let seconds = |setback| pauses(setback).iter().sum::<Duration>().as_secs();
        assert!((38..=76).contains(&seconds(Setback::Throttled)));
        assert!((13..=27).contains(&seconds(Setback::Failed)));
    }

    #[test]
    fn each_stall_is_given_longer_and_the_third_is_the_last() {
        let mut attempts = Attempts::new(Patience::default());
        let mut silences = vec![attempts.silence().as_secs()];
        while attempts.after(Setback::Stalled).is_some() {
            silences.push(attempts.silence().as_secs());
        }
        assert_eq!(silences, [20, 40, 80]);
    }
}
