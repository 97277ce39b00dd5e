//! Tasks that stop early, at rows drawn from a seed or because their time is up. Either way the rows are those of a
//! run without slices.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use unskew::{Event, Profile, SaveMode, Session};

use crate::harness::{Bench, Dice, EAGER, Rows, applied, batch, longs, run};
use crate::servers::{Cluster, files_under};
use crate::work::with_sorted_table;

crate::on_both_backends!(
    any_operator_may_stop_at_any_row,
    a_scan_that_skips_pages_goes_on_where_it_stopped,
    the_files_of_a_remainder_follow_those_of_its_task,
    a_row_draws_the_same_number_whatever_the_slices,
    a_stretch_of_costly_rows_is_spread,
    costly_rows_above_an_aggregate_are_stored_and_spread,
);

const UNSLICED: &str = "SET unskew.balance.timeSlices.enabled=false;";

/// The order of their rows follows from the query, or from the files.
const IN_ORDER: [&str; 11] = [
    "SELECT id, upper(s), a + b FROM l WHERE b > 2",
    "SELECT id, x FROM l LATERAL VIEW explode(sequence(0, b)) AS x",
    "SELECT id FROM l UNION ALL SELECT id FROM range(500, 0, -3) UNION ALL SELECT a FROM r",
    "SELECT id, s FROM l WHERE a > 3 LIMIT 120 OFFSET 70",
    "SELECT id, upper(s) FROM l ORDER BY k DESC, id",
    "SELECT id FROM l ORDER BY a, id LIMIT 30",
    "SELECT count(*), sum(length(s)), count(DISTINCT a) FROM l",
    "SELECT id, upper(s) FROM small_texts",
    "SELECT id, upper(s) FROM large_text",
    "WITH RECURSIVE w(id, n) AS (SELECT id, 0 FROM r UNION ALL SELECT id, n + 1 FROM w WHERE n < 1) SELECT * FROM w",
    "SELECT l.id, r.id FROM l JOIN r ON l.a = r.id ORDER BY 1",
];

const IN_ANY_ORDER: [&str; 14] = [
    "SELECT k, a, count(*), sum(b), max(s) FROM l GROUP BY k, a",
    "SELECT k, count(DISTINCT a), count(DISTINCT b), median(a) FROM l GROUP BY k",
    "SELECT id, sum(b) OVER w, lag(a, 40) OVER w, upper(s) FROM l WINDOW w AS (PARTITION BY k ORDER BY a, id)",
    "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY a, id) AS n FROM l) WHERE n <= 2",
    "SELECT l.id, r.id, upper(r.s) FROM l JOIN r ON l.k = r.k AND l.b = r.b",
    "SELECT l.id, r.id FROM l LEFT JOIN r ON l.k = r.k AND l.a + r.a = 11",
    "SELECT l.id, r.id FROM l RIGHT JOIN r ON l.s = r.s AND l.a * r.a = 12",
    "SELECT l.id, r.id FROM l FULL JOIN r ON l.k = r.k AND l.a < r.b",
    "SELECT id FROM l LEFT SEMI JOIN r ON l.k = r.k AND l.a + r.b = 9",
    "SELECT id FROM l LEFT ANTI JOIN r ON l.k = r.k AND l.a + r.b = 9",
    "SELECT id, a IN (SELECT b FROM r WHERE r.k = l.k) FROM l",
    "SELECT l.id, r.id FROM l FULL JOIN r ON l.id BETWEEN r.id AND r.id + r.b",
    "SELECT l.id, r.id FROM l LEFT JOIN r ON l.id * r.b = 36",
    "SELECT k, a FROM l EXCEPT ALL SELECT k, a FROM r",
];

fn sliced(seed: u64) -> String {
    format!("SET unskew.balance.timeSlices.enabled=true; SET unskew.balance.timeSlices.seed={seed};")
}

async fn with_random_tables(bench: &Bench, dice: &mut Dice) {
    bench.table("l", dice.skewed_rows(400), dice.pick(&[1, 4])).await;
    bench.table("r", dice.skewed_rows(150), dice.pick(&[1, 3])).await;
    let csv = |ids: std::ops::Range<u32>| ids.fold("id,s\n".to_owned(), |text, id| text + &format!("{id},n{id}\n"));
    std::fs::create_dir_all(bench.path("small_texts")).unwrap();
    for file in 0..12 {
        std::fs::write(bench.path(&format!("small_texts/{file:02}.csv")), csv(file * 20..file * 20 + 20)).unwrap();
    }
    std::fs::write(bench.path("large_text.csv"), csv(0..1000)).unwrap();
}

async fn rows_of(session: &mut Session, settings: &str, sql: &str) -> (Rows, Profile) {
    let script = format!("{settings} {sql}");
    let (mut rows, profile) = run(session, &script).await.unwrap_or_else(|error| panic!("{error}\n{script}"));
    if IN_ANY_ORDER.contains(&sql) {
        rows.sort();
    }
    (rows, profile)
}

/// The reasons for the cuts, each with the name of its stage.
fn cuts(profile: &Profile) -> Vec<(&str, &str)> {
    let decisions = profile.stages.iter().flat_map(|stage| stage.decisions.iter().map(move |each| (stage, each)));
    let cuts = decisions.filter(|(_, decision)| decision.rule == "time_slice");
    cuts.map(|(stage, decision)| (stage.name.as_str(), decision.reason.as_str())).collect()
}

async fn any_operator_may_stop_at_any_row(bench: Bench) {
    let mut dice = Dice::new();
    let mut cut_steps = BTreeSet::new();
    let mut stored_steps = BTreeSet::new();
    for round in 0..if bench.cluster.is_some() { 1 } else { 6 } {
        with_random_tables(&bench, &mut dice).await;
        let mut session = bench.session().await;
        let broadcast = if round % 3 == 2 { "10m" } else { "-1" };
        let settings = format!("{EAGER} SET spark.sql.autoBroadcastJoinThreshold={broadcast};");
        for sql in IN_ORDER.into_iter().chain(IN_ANY_ORDER) {
            let (expected, whole) = rows_of(&mut session, &format!("{settings} {UNSLICED}"), sql).await;
            let seed = dice.draw(0..1_000_000u64);
            let (found, profile) = rows_of(&mut session, &sliced(seed), sql).await;
            assert!(found == expected, "round {round}, seed {seed}: {sql}\n{:#?}", cuts(&profile));
            assert!(applied(&profile, "time_slice") && !applied(&whole, "time_slice"), "{sql}");
            for (stage, reason) in cuts(&profile) {
                cut_steps.extend(stage.split(", ").map(str::to_owned));
                if reason.contains("are stored") {
                    stored_steps.extend(stage.split(", ").map(str::to_owned));
                }
            }
        }
    }
    for step in ["scan", "join", "match copied rows", "isolate hot keys", "top", "top per key", "limit", "store"] {
        assert!(cut_steps.contains(step), "{step} is not among {cut_steps:?}");
    }
    for step in ["scan", "aggregate", "sort", "window"] {
        assert!(stored_steps.contains(step), "{step} is not among {stored_steps:?}");
    }
}

async fn a_scan_that_skips_pages_goes_on_where_it_stopped(bench: Bench) {
    with_sorted_table(&bench, true).await;
    let ranges =
        [2500, 7500, 16_500, 19_900, 44_000, 51_000, 90_500].map(|id| format!("id BETWEEN {id} AND {id} + 900"));
    let sql = format!("SELECT id, v FROM t WHERE {}", ranges.join(" OR "));
    let expected = bench.stock_rows(&sql).await;
    let mut session = bench.session().await;
    for seed in 0..8 {
        let (found, profile) = rows_of(&mut session, &sliced(seed), &sql).await;
        let read: u64 = profile.stages[0].tasks.iter().map(|task| task.input_rows).sum();
        assert!(found == expected && applied(&profile, "time_slice") && read < 80_000, "seed {seed} read {read}");
    }
}

async fn the_files_of_a_remainder_follow_those_of_its_task(bench: Bench) {
    let bench = bench.with_fact_and_dimension(1000).await;
    for (name, partition_by) in [("plain", vec![]), ("parted", vec!["v".to_owned()])] {
        let mut session = bench.session().await;
        run(&mut session, &format!("{EAGER} {}", sliced(1))).await.unwrap();
        let query = session.sql("SELECT id, v FROM f").await.unwrap();
        query.write(&bench.path(name), SaveMode::Error, &partition_by).await.unwrap();
        assert!(cuts(&query.profile()).iter().any(|(stage, _)| stage.contains("write")));
        let (found, _) = rows_of(&mut bench.session().await, UNSLICED, &format!("SELECT id, v FROM {name}")).await;
        let order = if partition_by.is_empty() { "id" } else { "v, id" };
        assert!(found == bench.stock_rows(&format!("SELECT id, v FROM f ORDER BY {order}")).await, "{name}");
    }
}

async fn a_row_draws_the_same_number_whatever_the_slices(bench: Bench) {
    let bench = bench.with_fact_and_dimension(2000).await;
    let sql = "SELECT k, v, rand(7), monotonically_increasing_id() FROM (SELECT DISTINCT k, v FROM f)";
    let mut session = bench.session().await;
    let (expected, _) = rows_of(&mut session, &format!("{EAGER} {UNSLICED}"), sql).await;
    for seed in 0..3 {
        let (found, profile) = rows_of(&mut session, &sliced(seed), sql).await;
        assert!(found == expected && applied(&profile, "time_slice"), "seed {seed}");
    }
}

/// 300 neighbours among 1,000 rows hash 400 KB each, which takes many slices on any machine.
async fn with_costly_rows(bench: &Bench) {
    let ids = || 0..1000;
    let repeats = ids().map(|id| Some(if (200..500).contains(&id) { 40_000 } else { 1 }));
    bench.table("t", batch([("id", longs(ids().map(Some))), ("n", longs(repeats))]), 1).await;
}

const COSTLY: &str = "length(md5(repeat('0123456789', CAST(n AS INT))))";

fn assert_spread(profile: &Profile, step: &str) {
    let stage = profile.stages.iter().find(|stage| stage.name.starts_with(step)).unwrap();
    assert!(stage.tasks.len() > 3 && stage.tasks[0].slice.as_deref() == Some("0"), "{stage:#?}");
    assert!(cuts(profile).iter().any(|(_, reason)| reason.starts_with("task 0 took")));
}

async fn a_stretch_of_costly_rows_is_spread(bench: Bench) {
    with_costly_rows(&bench).await;
    let sql = format!("SELECT count(*), sum(id * {COSTLY}) FROM t WHERE id % 1000 >= 0");
    let (rows, profile) = rows_of(&mut bench.session().await, "SET unskew.slots=8;", &sql).await;
    assert_eq!(rows, [["1000".to_owned(), (32 * 499_500).to_string()]]);
    assert_spread(&profile, "scan");
    assert_eq!(profile.stages[0].tasks.iter().map(|task| task.input_rows).sum::<u64>(), 1000);
}

async fn costly_rows_above_an_aggregate_are_stored_and_spread(bench: Bench) {
    with_costly_rows(&bench).await;
    let sql = format!("SELECT count(*), sum(id * {COSTLY}) FROM (SELECT id, max(n) AS n FROM t GROUP BY id)");
    let (rows, profile) = rows_of(&mut bench.session().await, "SET unskew.slots=8;", &sql).await;
    assert_eq!(rows, [["1000".to_owned(), (32 * 499_500).to_string()]]);
    assert_spread(&profile, "scan, partial aggregate, aggregate");
    assert!(cuts(&profile).iter().any(|(_, reason)| reason.contains("are stored")));
}

/// Kills the executor with the most files once a stage has ended. The query must not start over.
async fn rows_after_a_loss(bench: &mut Bench, settings: &str, sql: &str, fatal_stage: u32) -> (Rows, Profile) {
    let executors = Arc::new(Mutex::new(std::mem::take(&mut bench.cluster.as_mut().unwrap().executors)));
    let starts = Arc::new(AtomicUsize::new(0));
    let (victims, counted) = (Arc::clone(&executors), Arc::clone(&starts));
    let builder = Session::builder().on_event(move |event| match event {
        Event::StageStarted { stage: 0, .. } => _ = counted.fetch_add(1, Ordering::Relaxed),
        Event::StageFinished { stage } if stage == fatal_stage => {
            let mut victims = victims.lock().unwrap();
            victims.sort_by_key(|executor| files_under(executor.disk.path()).len());
            victims.truncate(1);
        }
        _ => {}
    });
    let (rows, profile) = rows_of(&mut bench.session_from(builder).await, settings, sql).await;
    let survivor = &executors.lock().unwrap()[..];
    assert_eq!((survivor.len(), starts.load(Ordering::Relaxed)), (1, 1), "{sql}");
    let mut tasks = profile.stages[..=fatal_stage as usize].iter().flat_map(|stage| &stage.tasks);
    assert!(tasks.any(|task| task.slice.is_some() && task.executor.as_ref() != Some(&survivor[0].address)), "{sql}");
    (rows, profile)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_is_lost_after_drawn_slices() {
    let mut dice = Dice::new();
    for sql in [IN_ORDER[4], IN_ANY_ORDER[1], IN_ANY_ORDER[2], IN_ANY_ORDER[7]] {
        let mut bench = Bench::new(None);
        with_random_tables(&bench, &mut dice).await;
        let (expected, whole) = rows_of(&mut bench.session().await, &format!("{EAGER} {UNSLICED}"), sql).await;
        bench.cluster = Some(Cluster::start(2));
        let seed = dice.draw(0..1_000_000u64);
        let stage = dice.draw(0..whole.stages.len() as u32 - 1);
        let (found, _) = rows_after_a_loss(&mut bench, &format!("{EAGER} {}", sliced(seed)), sql, stage).await;
        assert!(found == expected, "seed {seed}, stage {stage}: {sql}");
    }
}

/// A second attempt that went by the clock would stop at another row.
#[tokio::test(flavor = "multi_thread")]
async fn a_lost_task_stops_again_where_its_time_was_up() {
    let mut bench = Bench::new(Some(Cluster::start(2)));
    with_costly_rows(&bench).await;
    let sql = format!("SELECT count(*), sum(id * {COSTLY}) FROM t");
    let (rows, profile) = rows_after_a_loss(&mut bench, "SET unskew.slots=8;", &sql, 0).await;
    assert_eq!(rows, [["1000".to_owned(), (32 * 499_500).to_string()]]);
    assert_spread(&profile, "scan");
}
