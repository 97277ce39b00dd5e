//! A cluster whose executors or scheduler are slow, frozen or paused.

use std::collections::HashSet;
use std::process::Command;
use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use tokio::task::block_in_place;
use unskew::{Event, Profile, SaveMode, Session};

use crate::cli::succeeds;
use crate::faults::bench_with;
use crate::harness::{Bench, EAGER, batch, longs, run};
use crate::servers::{Cluster, Executor, Process, files_under, wait_until};

/// Four million pairs, which an executor at a hundredth of its speed cannot finish before it is noticed.
const JOIN: &str = "SELECT count(*), sum(a.id * b.v) FROM f a JOIN f b ON a.k = b.k AND b.id < 500";
const SLOW_OR_SILENT: &str = "their executor was slow, silent or gone";
const OVERTAKEN: &str = "a second attempt on another executor ended first";

fn is_join(event: &Event) -> bool {
    matches!(event, Event::StageStarted { name, .. } if name.starts_with("join"))
}

/// Runs `work` in a session that stands still at the first event to pass the test, until `fault` has returned. Only then
/// does the work go on, beside `aftermath`, which is given what the fault returned.
async fn with_fault<T, F: Send, A: Send>(
    bench: &Bench,
    moment: fn(&Event) -> bool,
    fault: impl FnOnce() -> F + Send,
    aftermath: impl FnOnce(F) -> A + Send,
    work: impl AsyncFnOnce(&mut Session) -> T,
) -> (T, A) {
    let (reach, reached) = sync_channel(0);
    let (strike, struck) = sync_channel(0);
    let handshake = Mutex::new(Some((reach, struck)));
    let builder = Session::builder().on_event(move |event| {
        if let Some((reach, struck)) = handshake.lock().unwrap().take_if(|_| moment(&event)) {
            reach.send(()).unwrap();
            struck.recv().unwrap()
        }
    });
    let mut session = bench.session_from(builder).await;
    let saboteur = move || {
        reached.recv().expect("the moment for the fault never came");
        let fault = fault();
        strike.send(()).unwrap();
        aftermath(fault)
    };
    block_in_place(|| {
        std::thread::scope(|threads| {
            let saboteur = threads.spawn(saboteur);
            let outcome = tokio::runtime::Handle::current().block_on(async move { work(&mut session).await });
            (outcome, saboteur.join().unwrap())
        })
    })
}

fn ran_again(profile: &Profile, cause: &str) -> bool {
    let mut decisions = profile.stages.iter().flat_map(|stage| &stage.decisions);
    decisions.any(|decision| decision.rule == "run_again" && decision.reason.contains(cause))
}

fn executors_of<'a>(stages: impl IntoIterator<Item = &'a unskew::Stage>) -> HashSet<&'a str> {
    stages.into_iter().flat_map(|stage| &stage.tasks).filter_map(|task| task.executor.as_deref()).collect()
}

/// Asserts that the victim's tasks and outputs were taken over, and that it was put out of service.
fn assert_replaced(cluster: &Cluster, victim: &Executor, profile: &Profile) {
    let lost_output = format!("their output was lost with the executor at {}", victim.address);
    // Another task may fail to fetch from it before one of its own is missed.
    let unreachable = format!("blocks could not be fetched from the executor at {}", victim.address);
    let is_noticed = ran_again(profile, SLOW_OR_SILENT) || ran_again(profile, &unreachable);
    assert!(is_noticed && ran_again(profile, &lost_output), "{profile:#?}");
    assert!(!executors_of(profile.stages.last()).contains(victim.address.as_str()));
    assert!(!cluster.lists(victim));
}

async fn assert_all_take_tasks(bench: &Bench) {
    let cluster = bench.cluster.as_ref().unwrap();
    block_in_place(|| cluster.wait_for_executors());
    let profile = bench.check(EAGER, JOIN).await;
    assert_eq!(executors_of(&profile.stages).len(), cluster.executors.len());
}

/// Asserts that all executors are in service, take tasks, and keep no files of ended queries.
async fn assert_whole(bench: &Bench) {
    assert_all_take_tasks(bench).await;
    let cluster = bench.cluster.as_ref().unwrap();
    block_in_place(|| wait_until("the blocks are deleted", || cluster.files().is_empty()));
}

fn busiest(cluster: &Cluster) -> &Executor {
    cluster.executors.iter().max_by_key(|executor| files_under(executor.disk.path()).len()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_executor_is_replaced_and_rejoins() {
    let bench = bench_with(2).await;
    let cluster = bench.cluster.as_ref().unwrap();
    let freeze = || {
        let victim = busiest(cluster);
        victim.process.signal("STOP");
        victim
    };
    let stay_frozen = |victim| {
        std::thread::sleep(Duration::from_secs(16));
        victim
    };
    let query = async |session: &mut Session| bench.check_in(session, EAGER, JOIN).await;
    let (profile, victim) = with_fault(&bench, is_join, freeze, stay_frozen, query).await;
    assert_replaced(cluster, victim, &profile);
    victim.process.signal("CONT");
    assert_whole(&bench).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_at_a_hundredth_of_its_speed_is_replaced_until_it_recovers() {
    let bench = bench_with(2).await;
    let cluster = bench.cluster.as_ref().unwrap();
    let throttle = || {
        let victim = busiest(cluster);
        victim.process.signal("STOP");
        let script = r#"while sleep 0.99; do kill -CONT "$0"; sleep 0.01; kill -STOP "$0"; done"#;
        let pid = victim.process.0.id().to_string();
        (victim, Process(Command::new("sh").args(["-c", script, &pid]).spawn().unwrap()))
    };
    let query = async |session: &mut Session| bench.check_in(session, EAGER, JOIN).await;
    let (profile, (victim, throttle)) = with_fault(&bench, is_join, throttle, |fault| fault, query).await;
    assert_replaced(cluster, victim, &profile);
    let next = bench.check(EAGER, JOIN).await;
    assert!(!executors_of(&next.stages).contains(victim.address.as_str()));
    drop(throttle);
    victim.process.signal("CONT");
    assert_whole(&bench).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_writer_that_wakes_after_it_was_replaced_adds_no_rows() {
    let bench = Bench::new(Some(Cluster::start(2)));
    let cluster = bench.cluster.as_ref().unwrap();
    let victim = &cluster.executors[0];
    let output = bench.folder.path().join("copy");
    let pause_in_mid_file = |()| {
        wait_until("both executors have begun a file", || files_under(&output).len() >= 2);
        victim.process.signal("STOP");
        wait_until("the executor is set aside", || !cluster.lists(victim));
        victim.process.signal("CONT");
    };
    let write = async |session: &mut Session| {
        let query = session.sql("SELECT id, md5(string(id)) AS text FROM range(600000)").await.unwrap();
        query.write(&bench.path("copy"), SaveMode::Error, &[]).await.unwrap();
        query.profile()
    };
    let starts = |event: &Event| matches!(event, Event::StageStarted { .. });
    let (profile, ()) = with_fault(&bench, starts, || (), pause_in_mid_file, write).await;
    // Its task is replaced when it is overdue or when its executor is set aside, whichever comes first.
    assert!(ran_again(&profile, OVERTAKEN) || ran_again(&profile, SLOW_OR_SILENT), "{profile:#?}");
    block_in_place(|| cluster.wait_for_executors());
    let (rows, _) = run(&mut bench.session().await, "SELECT count(*), count(DISTINCT id) FROM copy").await.unwrap();
    assert_eq!(rows, [["600000", "600000"]]);
    let files = files_under(&output).into_iter().filter(|file| file.extension().is_some_and(|end| end == "parquet"));
    assert_eq!(files.count(), profile.stages[0].tasks.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_hangs_on_a_healthy_executor_is_overtaken() {
    let bench = bench_with(2).await;
    let [file, kept, pipe] = ["f/000.parquet", "kept", "f/_pipe"].map(|name| bench.path(name));
    // Opening a pipe that nobody writes to never ends, like a read from a hung disk.
    let hang = || {
        std::fs::rename(&file, &kept).unwrap();
        succeeds(Command::new("mkfifo").arg(&pipe));
        std::fs::hard_link(&pipe, &file).unwrap();
    };
    let cluster = bench.cluster.as_ref().unwrap();
    let mend = |()| {
        let finished = || cluster.files().iter().filter(|file| file.ends_with("data.arrow")).count();
        wait_until("the other tasks have ended", || finished() >= 7);
        std::fs::rename(&kept, &file).unwrap();
    };
    let settings = "SET spark.sql.files.minPartitionNum=8;";
    let query = async |session: &mut Session| bench.check_in(session, settings, "SELECT sum(id) FROM f").await;
    let starts = |event: &Event| matches!(event, Event::StageStarted { .. });
    let (profile, ()) = with_fault(&bench, starts, hang, mend, query).await;
    assert!(ran_again(&profile, OVERTAKEN), "{profile:#?}");
    assert!(cluster.executors.iter().all(|executor| cluster.lists(executor)));
    // The first attempt still hangs, and must not hold up its slot. Its file goes once it is let go.
    assert_all_take_tasks(&bench).await;
    drop(std::fs::File::options().read(true).write(true).open(&pipe).unwrap());
    std::fs::remove_file(&pipe).unwrap();
    assert_whole(&bench).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_outlasts_a_pause_of_the_scheduler_or_of_its_only_executor() {
    for (executors, seconds) in [(2, 14), (1, 16)] {
        let bench = bench_with(executors).await;
        let cluster = bench.cluster.as_ref().unwrap();
        let paused = if executors == 1 { &cluster.executors[0].process } else { cluster.scheduler.as_ref().unwrap() };
        let resume = |()| {
            std::thread::sleep(Duration::from_secs(seconds));
            paused.signal("CONT");
        };
        let query = async |session: &mut Session| bench.check_in(session, EAGER, JOIN).await;
        let (profile, ()) = with_fault(&bench, is_join, || paused.signal("STOP"), resume, query).await;
        assert!(profile.wall_ms > seconds as f64 * 1000.0, "the query did not wait for the paused process");
        assert_whole(&bench).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn executors_rejoin_a_scheduler_that_was_restarted() {
    let mut bench = bench_with(2).await;
    let cluster = bench.cluster.as_mut().unwrap();
    cluster.scheduler = None;
    // Longer than five heartbeats, after which Ballista's executor would exit.
    tokio::time::sleep(Duration::from_secs(12)).await;
    cluster.start_scheduler();
    assert_whole(&bench).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_takes_sixteen_tasks_of_three_megabytes_at_once() {
    let mut cluster = Cluster::start(0);
    cluster.executors.push(cluster.start_executor(16, |_| {}));
    cluster.wait_for_executors();
    let bench = Bench::new(Some(cluster));
    let cluster = bench.cluster.as_ref().unwrap();
    bench.table("t", batch([("id", longs((0..48).map(Some)))]), 48).await;
    // Tasks pile up behind a frozen executor, so one that joins is sent a task for each slot in a single message.
    let freeze = || cluster.executors[0].process.signal("STOP");
    let join = |()| {
        wait_until("the tasks wait", || cluster.ask("jobs").matches("job_id").count() >= 32);
        cluster.start_executor(16, |_| {})
    };
    let sql = format!("SELECT sum(length(concat('{}', CAST(id AS string)))) FROM t", "x".repeat(3_000_000));
    let settings = "SET spark.sql.files.minPartitionNum=48;";
    let query = async |session: &mut Session| bench.check_in(session, settings, &sql).await;
    let starts = |event: &Event| matches!(event, Event::StageStarted { .. });
    let (profile, joined) = with_fault(&bench, starts, freeze, join, query).await;
    assert_eq!(profile.stages[0].tasks.len(), 48);
    assert_eq!(executors_of(&profile.stages), HashSet::from([joined.address.as_str()]));
    // Only the frozen executor's tasks ran again, and each once: the other was never dropped.
    let decisions = &profile.stages[0].decisions;
    let reruns = decisions.iter().filter(|decision| decision.rule == "run_again");
    let counts = reruns.map(|decision| decision.reason.split(' ').next().unwrap().parse::<usize>().unwrap());
    assert_eq!(counts.sum::<usize>(), 16, "{decisions:#?}");
}
