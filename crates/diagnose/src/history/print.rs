//! A history for people, and for Prometheus.

use std::fmt::Write;

use super::trend::Trend;
use super::{History, Job, Run};
use crate::text::{brief, duration, percent, table};

const RUNS_SHOWN: usize = 14;

type Gauge = (&'static str, &'static str, fn(&Job) -> Option<f64>);

const GAUGES: [Gauge; 7] = [
    ("hot_share", "The hottest key's share of the rows in the latest run.", |job| Some(job.hot_share.latest)),
    ("imbalance", "The largest task over the median in the latest run.", |job| Some(job.imbalance.latest)),
    ("duration_seconds", "The time of the latest run.", |job| Some(job.wall_ms?.latest / 1000.0)),
    ("last_run_timestamp_seconds", "When the latest run was.", |job| Some(job.runs.last()?.time_ms as f64 / 1000.0)),
    ("runs", "How many runs are saved.", |job| Some(job.runs.len() as f64)),
    ("flags", "New hot keys, jumps and a near time limit.", |job| Some(job.flags.len() as f64)),
    ("time_limit_seconds", "The projected time until the limit is passed.", |job| {
        Some(job.days_to_time_limit? * 86_400.0)
    }),
];

impl History {
    pub fn text(&self) -> String {
        self.jobs.iter().map(job).collect::<Vec<_>>().join("\n")
    }

    /// The label is `name`, because Prometheus gives `job` a meaning of its own.
    pub fn prometheus(&self) -> String {
        let label = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let mut text = String::new();
        for (gauge, help, measure) in GAUGES {
            let _ = writeln!(text, "# HELP unskew_{gauge} {help}\n# TYPE unskew_{gauge} gauge");
            for (job, value) in self.jobs.iter().filter_map(|job| Some((job, measure(job)?))) {
                let _ = writeln!(
                    text,
                    "unskew_{gauge}{{name=\"{}\",source=\"{}\"}} {value}",
                    label(&job.job),
                    label(&job.source)
                );
            }
        }
        text
    }
}

fn job(job: &Job) -> String {
    let mut text = format!("{} ({}, {} run(s))\n", brief(&job.job, 120), brief(&job.source, 20), job.runs.len());
    let times: fn(f64) -> String = |ratio| format!("{ratio:.1}x");
    let row = |run: &Run| {
        let hottest = run.hot_keys.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(key, _)| brief(key, 40));
        let date = run.time().format(" %a %Y-%m-%d %H:%M").to_string();
        let time = run.wall_ms.map(duration);
        vec![
            date,
            time.unwrap_or_default(),
            times(run.imbalance),
            percent(run.hot_share),
            hottest.unwrap_or_default(),
            brief(&run.id, 40),
        ]
    };
    let slope = |trend: Option<Trend>, show: fn(f64) -> String| {
        trend
            .and_then(|trend| trend.per_day)
            .map_or(String::new(), |slope| format!("{}{}", if slope < 0.0 { '-' } else { '+' }, show(slope.abs())))
    };
    let slopes = vec![
        " change a day".to_owned(),
        slope(job.wall_ms, duration),
        slope(Some(job.imbalance), times),
        slope(Some(job.hot_share), percent),
    ];
    let rows = job.runs[job.runs.len().saturating_sub(RUNS_SHOWN)..]
        .iter()
        .map(row)
        .chain(job.hot_share.per_day.map(|_| slopes));
    text += &table(&[" UTC", "time", "imbalance", "hot share", "hottest key", "run"], 1..4, rows);
    let is_flagged = job.flags.iter().any(|flag| flag.kind == "time_limit");
    text.extend(job.projection().filter(|_| !is_flagged).map(|projection| format!("  {projection}\n")));
    text.extend(job.flags.iter().map(|flag| format!("  ! {}\n", flag.message)));
    text
}
