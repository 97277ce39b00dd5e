//! `unskew demo`: one skewed join, run with skew handling off and on.

use futures::TryStreamExt;
use unskew::{Profile, SaveMode, Session, Stage};
use unskew_core::units;
use unskew_diagnose::report::Page;

use crate::args::Demo;
use crate::setup::stores;
use crate::stop::{Stop, failure};
use crate::{print, records};

const GIANTS: [(&str, f64); 2] = [("CORP-MEGA-001", 5e6), ("CORP-MEGA-002", 3e6)];
const ORDINARY_ACCOUNTS: u64 = 60;
const ORDINARY_ROWS: f64 = 1e5;
const BAR_WIDTH: f64 = 50.0;

const QUERY: &str = "SELECT a.segment, count(*) AS transactions, sum(t.cents) AS cents
FROM transactions t JOIN accounts a ON t.account_id = a.account_id
GROUP BY a.segment ORDER BY a.segment";

/// A real accounts table is too large to broadcast, and a cluster has more slots than a laptop.
const SETTINGS: [(&str, &str); 2] = [("spark.sql.autoBroadcastJoinThreshold", "-1"), ("unskew.slots", "8")];
const SKEW_JOIN: &str = "spark.sql.adaptive.skewJoin.enabled";

pub async fn run(session: &mut Session, demo: &Demo) -> Result<(), Stop> {
    if demo.redact_keys {
        session.engine().hide_values();
    }
    let parent = demo.machine.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
    let folder = tempfile::TempDir::with_prefix_in("unskew-demo-", parent)
        .map_err(|error| failure("temporary folder", error))?;
    let rows = write_bank(session, &folder.path().display().to_string(), demo.scale).await?;
    print::text(format!(
        "Wrote {} transactions of {} accounts.\n\n{QUERY}\n\n",
        units::count(rows),
        ORDINARY_ACCOUNTS + 2
    ))
    .await?;
    let mut runs = Vec::new();
    for (title, enabled) in [("off", "false"), ("on", "true")] {
        let mut heading = format!("Skew handling {title}\n");
        for (key, value) in SETTINGS.into_iter().chain([(SKEW_JOIN, enabled)]) {
            session.set(key, value)?;
            heading += &format!("  {key}={value}\n");
        }
        let query = session.sql(QUERY).await?;
        let mut answer = Vec::new();
        let mut encoder = unskew_tables::TextEncoder::for_printing(unskew_tables::Style::Csv, query.schema());
        for batch in query.rows().try_collect::<Vec<_>>().await? {
            answer.extend(encoder.rows(&batch)?);
        }
        if enabled == "true" {
            records::write_page(&stores(&demo.access).await?, &demo.report, &Page::of_query(query.profile())).await?;
        }
        let stage = join_stage(query.profile())?;
        let slowest = stage.spread(|task| task.duration_ms)[2];
        runs.push((slowest, answer));
        print::text(format!("{heading}{}\n", describe(&stage, runs[0].0.max(slowest)))).await?;
    }
    if runs[0].1 != runs[1].1 {
        return Err(failure("the two runs disagree", "please report this"));
    }
    let answer = String::from_utf8_lossy(&runs[0].1);
    let ratio = runs[0].0 / runs[1].0;
    print::text(format!(
        "Both runs answer:\n{answer}\nThe slowest task of the join is {ratio:.1} times shorter with skew handling.\nOpen {} to see that run.\n", demo.report
    ))
    .await
}

async fn write_bank(session: &mut Session, folder: &str, scale: f64) -> Result<u64, Stop> {
    let ordinary =
        (1..=ORDINARY_ACCOUNTS).map(|n| (format!("ACCT-{n:04}"), ORDINARY_ROWS * (0.9 + (n * 37 % 21) as f64 / 100.0)));
    let accounts = GIANTS.map(|(name, rows)| (name.to_owned(), rows)).into_iter().chain(ordinary);
    let accounts: Vec<(String, u64)> = accounts.map(|(name, rows)| (name, (rows * scale) as u64)).collect();
    let transactions = accounts
        .iter()
        .map(|(name, rows)| format!("SELECT '{name}' AS account_id, id * 7919 % 50000 AS cents FROM range({rows})"));
    let segment = |(index, (name, _)): (usize, &(String, u64))| {
        format!(
            "('{name}', '{}')",
            if index < GIANTS.len() { "corporate" } else { ["retail", "small business"][index % 2] }
        )
    };
    let segments = accounts.iter().enumerate().map(segment).collect::<Vec<_>>().join(", ");
    let tables = [
        ("transactions", transactions.collect::<Vec<_>>().join(" UNION ALL ")),
        ("accounts", format!("SELECT * FROM VALUES {segments} AS a(account_id, segment)")),
    ];
    for (name, sql) in tables {
        session.sql(&sql).await?.write(&format!("{folder}/{name}"), SaveMode::Error, &[]).await?;
    }
    session.add_folder(folder).await?;
    Ok(accounts.iter().map(|(_, rows)| rows).sum())
}

fn join_stage(profile: Profile) -> Result<Stage, Stop> {
    let found =
        profile.stages.into_iter().find(|stage| stage.decisions.iter().any(|decision| decision.rule == "split_join"));
    found.ok_or_else(|| failure("the profile", "no stage ran the join"))
}

fn describe(stage: &Stage, full_bar_ms: f64) -> String {
    let mut text = String::new();
    for key in &stage.hot_keys {
        text += &format!(
            "  hot key {}: {}{} rows\n",
            key.key,
            if key.exact { "" } else { "about " },
            units::count(key.rows)
        );
    }
    text += &format!("  the join ran as {} tasks:\n", stage.tasks.len());
    let times = stage.spread(|task| task.duration_ms);
    let rows = stage.spread(|task| task.input_rows as f64);
    for (label, (ms, rows)) in ["least", "median", "most"].into_iter().zip(times.into_iter().zip(rows)) {
        let bar = "#".repeat((ms / full_bar_ms * BAR_WIDTH).ceil() as usize);
        text += &format!("  {label:>8} {:>11} rows {ms:>8.1} ms {bar}\n", units::count(rows as u64));
    }
    text
}
