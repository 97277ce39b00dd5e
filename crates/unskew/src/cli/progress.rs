//! Warnings, and a bar for each stage that takes long enough to wonder about. Bars are drawn on a terminal only.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use unskew::Event;

use crate::{logs, privacy};

const PATIENCE: Duration = Duration::from_millis(400);

pub fn listener() -> impl Fn(Event) + Send + Sync {
    let bars: Mutex<HashMap<u32, ProgressBar>> = Mutex::default();
    move |event| {
        let Ok(mut bars) = bars.lock() else { return };
        match event {
            Event::Warning(warning) => logs::warning(privacy::message(&warning)),
            Event::StageStarted { stage, name, tasks } => drop(bars.insert(stage, start(stage, &name, tasks))),
            Event::TasksFinished { stage, tasks } => {
                if let Some(bar) = bars.get(&stage) {
                    bar.inc(tasks as u64);
                }
            }
            Event::StageFinished { stage } => {
                if let Some(bar) = bars.remove(&stage) {
                    bar.finish_and_clear();
                }
            }
            _ => {}
        }
    }
}

fn start(stage: u32, name: &str, tasks: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} tasks {elapsed} {wide_msg}");
    let bar = ProgressBar::with_draw_target(Some(tasks as u64), ProgressDrawTarget::hidden());
    let bar = bar
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(format!("stage {stage}: {name}"));
    let waiting = bar.downgrade();
    tokio::spawn(async move {
        tokio::time::sleep(PATIENCE).await;
        while let Some(bar) = waiting.upgrade().filter(|bar| !bar.is_finished()) {
            // Rows and a bar on one terminal would tear each other.
            if crate::print::has_reached_terminal() {
                return bar.finish_and_clear();
            }
            if bar.is_hidden() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.tick();
            tokio::time::sleep(PATIENCE / 4).await;
        }
    });
    bar
}
