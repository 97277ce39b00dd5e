//! Judges a job's latest run against those before it, and projects its time.

use chrono::{Datelike, TimeDelta};
use itertools::Itertools;
use serde::Serialize;

use super::Run;
use crate::text::{brief, duration, percent};

const DAY_MS: f64 = 86_400_000.0;
/// Fewer runs than this show neither a usual level nor a slope.
const LEAST_RUNS: usize = 3;
const FITTED_RUNS: usize = 200;
/// A key is new if it was hot in none of these many days.
const MEMORY_DAYS: f64 = 35.0;

pub struct Limits {
    /// A figure has jumped at this multiple of its usual level.
    pub jump: f64,
    /// A key that was not hot before counts from this share.
    pub new_key_share: f64,
    pub time_limit_ms: Option<f64>,
    /// A time limit that will be passed within this many days is flagged.
    pub horizon_days: f64,
}

#[derive(Serialize)]
pub struct Job {
    pub job: String,
    pub source: String,
    pub hot_share: Trend,
    pub imbalance: Trend,
    pub wall_ms: Option<Trend>,
    /// Days after the latest run; zero if the limit has been passed.
    pub days_to_time_limit: Option<f64>,
    pub flags: Vec<Flag>,
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Trend {
    pub latest: f64,
    /// The median of the last seven runs or of the last four on the same weekday, whichever is higher.
    pub usual: Option<f64>,
    pub per_day: Option<f64>,
    /// The fitted line at the latest run, raised to the worst run of the last week.
    #[serde(skip)]
    peak: f64,
}

#[derive(Serialize)]
pub struct Flag {
    pub kind: &'static str,
    pub message: String,
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

fn days_before(latest: &Run, run: &Run) -> f64 {
    (latest.time_ms as f64 - run.time_ms as f64) / DAY_MS
}

impl Trend {
    fn new(runs: &[Run], measure: fn(&Run) -> Option<f64>) -> Option<Self> {
        let (latest, earlier) = runs.split_last()?;
        let same_weekday =
            |run: &&Run| run.time().weekday() == latest.time().weekday() && days_before(latest, run) > 1.0;
        let recent = median(earlier.iter().rev().take(7).filter_map(measure));
        let weekly = median(earlier.iter().rev().filter(same_weekday).take(4).filter_map(measure));
        let usual = recent.filter(|_| earlier.len() >= LEAST_RUNS).map(|recent| recent.max(weekly.unwrap_or(0.0)));
        // The median of the slopes between all pairs (Theil and Sen), which a weekly peak does not tilt.
        let point = |run: &Run| Some((-days_before(latest, run), measure(run)?));
        let points = runs.iter().rev().take(FITTED_RUNS).filter_map(point).collect_vec();
        let pairs = points.iter().enumerate().flat_map(|(index, a)| points[index + 1..].iter().map(move |b| (a, b)));
        let slopes = pairs.filter(|(a, b)| a.0 - b.0 > 0.5).map(|(a, b)| (a.1 - b.1) / (a.0 - b.0));
        let per_day = median(slopes).filter(|_| points.len() >= LEAST_RUNS);
        let last_week = points.iter().filter(|(day, _)| *day > -7.0);
        let peak = last_week.map(|(day, value)| value - day * per_day.unwrap_or(0.0)).fold(0.0, f64::max);
        Some(Self { latest: measure(latest)?, usual, per_day, peak })
    }

    /// `least` keeps small figures' noise from counting.
    fn jump(self, name: &str, factor: f64, least: f64, show: fn(f64) -> String) -> Option<Flag> {
        let usual = self.usual.filter(|usual| self.latest >= factor * usual && self.latest - usual >= least)?;
        Some(Flag {
            kind: "jump",
            message: format!("{name} jumped to {} from a usual {}", show(self.latest), show(usual)),
        })
    }
}

impl Job {
    pub(super) fn new(runs: Vec<Run>, limits: &Limits) -> Option<Self> {
        let (latest, earlier) = runs.split_last()?;
        let (hot_share, imbalance) =
            (Trend::new(&runs, |run| Some(run.hot_share))?, Trend::new(&runs, |run| Some(run.imbalance))?);
        let wall_ms = Trend::new(&runs, |run| run.wall_ms);
        let remembered = || {
            earlier
                .iter()
                .rev()
                .enumerate()
                .take_while(|(age, run)| *age == 0 || days_before(latest, run) <= MEMORY_DAYS)
        };
        let is_new = |key: &String| !earlier.is_empty() && remembered().all(|(_, run)| !run.hot_keys.contains_key(key));
        let new_keys = latest.hot_keys.iter().filter(|(key, share)| **share >= limits.new_key_share && is_new(key));
        let new_key = |(key, share): (&String, &f64)| Flag {
            kind: "new_hot_key",
            message: format!("{} is a new hot key, with {} of the rows", brief(key, 100), percent(*share)),
        };
        let mut flags = new_keys.map(new_key).collect_vec();
        flags.extend(hot_share.jump("the hot share", limits.jump, 0.05, percent));
        // Tasks of milliseconds differ by chance.
        let is_brief = latest.wall_ms.is_some_and(|ms| ms < 1000.0);
        flags.extend(
            imbalance.jump("the imbalance", limits.jump, 3.0, |ratio| format!("{ratio:.1}x")).filter(|_| !is_brief),
        );
        flags.extend(wall_ms.and_then(|trend| trend.jump("the time", limits.jump, 1000.0, duration)));
        let days_to_time_limit = limits.time_limit_ms.zip(wall_ms).and_then(|(limit, trend)| match trend.per_day {
            _ if trend.latest.max(trend.peak) >= limit => Some(0.0),
            slope => slope.filter(|slope| *slope > 0.0).map(|slope| (limit - trend.peak) / slope),
        });
        let (job, source) = (latest.job.clone(), latest.source.clone());
        let mut job = Self { job, source, hot_share, imbalance, wall_ms, days_to_time_limit, flags, runs };
        let is_near = days_to_time_limit.is_some_and(|days| days <= limits.horizon_days);
        job.flags.extend(job.projection().filter(|_| is_near).map(|message| Flag { kind: "time_limit", message }));
        Some(job)
    }

    pub(super) fn projection(&self) -> Option<String> {
        let days = self.days_to_time_limit?.ceil();
        let date = self.runs.last()?.time().checked_add_signed(TimeDelta::try_days(days as i64)?)?.date_naive();
        Some(match days {
            0.0 => "the time limit has been reached".to_owned(),
            _ => format!("at this rate the time limit is passed in {days} day(s), around {date}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { jump: 1.5, new_key_share: 0.05, time_limit_ms: None, horizon_days: 14.0 };

    /// One run a day, with its minutes and its hot key.
    fn daily(days: i64, run: impl Fn(i64) -> (f64, &'static str), limits: &Limits) -> Job {
        let day = |day| {
            let (minutes, key) = run(day);
            let run = Run::new("sql", "nightly".to_owned(), [(key.to_owned(), 0.2)].into(), 1.0);
            Run { time_ms: day * DAY_MS as i64, wall_ms: Some(minutes * 60_000.0), ..run }
        };
        Job::new((0..days).map(day).collect(), limits).unwrap()
    }

    fn kinds(job: &Job) -> Vec<&str> {
        job.flags.iter().map(|flag| flag.kind).collect()
    }

    #[test]
    fn a_weekly_peak_is_no_jump_and_its_key_is_not_new() {
        let weekly = |day| if day % 7 == 0 { (30.0, "payroll") } else { (10.0, "shop") };
        assert!(daily(29, weekly, &LIMITS).flags.is_empty());
        let off_day = daily(31, |day| if day == 30 { (30.0, "bot") } else { weekly(day) }, &LIMITS);
        assert_eq!(kinds(&off_day), ["new_hot_key", "jump"]);
    }

    #[test]
    fn the_heaviest_day_passes_a_limit_first() {
        let growing = |day| (10.0 + day as f64 + if day % 7 == 0 { 20.0 } else { 0.0 }, "shop");
        let limit = |minutes: f64| Limits { time_limit_ms: Some(minutes * 60_000.0), ..LIMITS };
        let (near, far) = (daily(31, growing, &limit(70.0)), daily(31, growing, &limit(160.0)));
        assert_eq!((near.days_to_time_limit, far.days_to_time_limit), (Some(10.0), Some(100.0)));
        assert_eq!((kinds(&near), kinds(&far)), (vec!["time_limit"], vec![]));
        assert_eq!(daily(31, |_| (10.0, "shop"), &limit(70.0)).days_to_time_limit, None);
    }
}
