//! A server's log on standard error, as text or as one JSON object a line.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};
use unskew_diagnose::text::printable;

use crate::args::{LogFormat, LogLevel, Logging};
use crate::json_log::JsonLog;
use crate::privacy;

static IS_KEPT: AtomicBool = AtomicBool::new(false);

pub fn start(options: &Logging) {
    let lines = match options.log_format {
        // Standard error may be closed, and a complaint about that would panic.
        LogFormat::Text => fmt::layer()
            .with_writer(std::io::stderr)
            .with_ansi(false)
            .with_target(false)
            .log_internal_errors(false)
            .boxed(),
        LogFormat::Json => JsonLog.boxed(),
    };
    let level = match options.log_level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
    };
    // The libraries' events quote URLs, headers and plans, and know nothing of secrets.
    let own_events = Targets::new().with_target("unskew", level);
    let subscriber = tracing_subscriber::registry().with(lines).with(own_events);
    IS_KEPT.store(tracing::subscriber::set_global_default(subscriber).is_ok(), Relaxed);
    std::panic::set_hook(Box::new(|panic| {
        let cause = privacy::without_secrets(&privacy::message(panic.payload_as_str().unwrap_or_default()));
        let place = panic.location().map(ToString::to_string);
        tracing::error!(cause, place, "panic");
    }));
}

/// For the log of a server, and else for the terminal. So are the next two.
pub fn info(text: impl std::fmt::Display) {
    if IS_KEPT.load(Relaxed) { tracing::info!("{}", one_line(text)) } else { note(text) }
}

pub fn warning(text: impl std::fmt::Display) {
    if IS_KEPT.load(Relaxed) { tracing::warn!("{}", one_line(text)) } else { note(format_args!("warning: {text}")) }
}

pub fn error(text: impl std::fmt::Display) {
    if IS_KEPT.load(Relaxed) { tracing::error!("{}", one_line(text)) } else { note(format_args!("error: {text}")) }
}

fn one_line(text: impl std::fmt::Display) -> String {
    printable(&privacy::without_secrets(&text.to_string()))
}

/// Writes to standard error, which may be closed.
pub fn note(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{}", privacy::without_secrets(&text.to_string()));
}
