//! A cluster that loses executors, disks or its scheduler.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use unskew::{Event, SaveMode, Session};

use crate::cli::{ENDLESS, fails, interrupt};
use crate::harness::{Bench, EAGER, applied, cells, run};
use crate::servers::{Cluster, Executor, Process, files_under, free_port, unskew, wait_until};

/// Has two scans, two isolating stages, a matching stage, a split join, and an aggregate.
const QUERY: &str =
    "SELECT w, count(*), count(DISTINCT id), sum(v) FROM d FULL JOIN f ON d.k = f.k AND f.v >= d.w GROUP BY w";

pub async fn bench_with(executors: usize) -> Bench {
    Bench::new(Some(Cluster::start(executors))).with_fact_and_dimension(10_000).await
}

/// A session that kills the executor with the most files at the first event that passes the test.
pub async fn killing(
    bench: &mut Bench,
    moment: impl Fn(&Event) -> bool + Send + Sync + 'static,
) -> (Session, Arc<Mutex<Vec<Executor>>>) {
    let executors = Arc::new(Mutex::new(std::mem::take(&mut bench.cluster.as_mut().unwrap().executors)));
    let victims = Arc::clone(&executors);
    let builder = Session::builder().on_event(move |event| {
        let mut victims = victims.lock().unwrap();
        if victims.len() == 2 && moment(&event) {
            victims.sort_by_key(|executor| files_under(executor.disk.path()).len());
            victims.pop();
        }
    });
    (bench.session_from(builder).await, executors)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_is_lost_between_any_two_stages() {
    let stages = bench_with(2).await.check(EAGER, QUERY).await.stages.len() as u32;
    let runs = (0..stages - 1).map(|last| async move {
        let mut bench = bench_with(2).await;
        let (mut session, left) =
            killing(&mut bench, move |event| matches!(event, Event::StageFinished { stage } if *stage == last)).await;
        let profile = bench.check_in(&mut session, EAGER, QUERY).await;
        assert!(applied(&profile, "split_join") && applied(&profile, "run_again"));
        assert_eq!(left.lock().unwrap().len(), 1);
    });
    for run in runs {
        run.await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_is_lost_while_the_pieces_of_a_split_run() {
    let mut bench = bench_with(2).await;
    // Twenty million pairs, so that the stage lasts long enough to be interrupted.
    let sql = "SELECT count(*), sum(a.id * b.v) FROM f a JOIN f b ON a.k = b.k AND b.id < 2500";
    let join_stage = Mutex::new(None);
    let is_midway = move |event: &Event| match event {
        Event::StageStarted { stage, name, .. } if name.starts_with("join") => {
            join_stage.lock().unwrap().replace(*stage).is_some()
        }
        Event::TasksFinished { stage, tasks } => *tasks > 0 && Some(*stage) == *join_stage.lock().unwrap(),
        _ => false,
    };
    let (mut session, left) = killing(&mut bench, is_midway).await;
    let profile = bench.check_in(&mut session, EAGER, sql).await;
    let survivor = &left.lock().unwrap()[..];
    let join = crate::harness::stage_of(&profile, "split_join");
    assert!(applied(&profile, "run_again"));
    let last = join.tasks.iter().max_by(|a, b| a.start_ms.total_cmp(&b.start_ms)).unwrap();
    assert!(survivor.len() == 1 && last.executor.as_ref() == Some(&survivor[0].address));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_is_lost_while_the_result_is_read() {
    let mut bench = bench_with(2).await;
    let sql = "SELECT id, w FROM f JOIN d ON f.k = d.k ORDER BY id";
    let mut session = bench.session().await;
    run(&mut session, EAGER).await.unwrap();
    let mut rows = session.sql(sql).await.unwrap().rows();
    let mut batches = Vec::from_iter(rows.try_next().await.unwrap());
    bench.cluster.as_mut().unwrap().executors.pop();
    batches.extend(rows.try_collect::<Vec<_>>().await.unwrap());
    assert!(cells(&batches) == bench.stock_rows(sql).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retried_writer_doubles_nothing() {
    let mut bench = bench_with(2).await;
    let (mut session, left) =
        killing(&mut bench, |event| matches!(event, Event::TasksFinished { tasks: 1.., .. })).await;
    run(&mut session, EAGER).await.unwrap();
    session.sql("SELECT * FROM f").await.unwrap().write(&bench.path("copy"), SaveMode::Error, &[]).await.unwrap();
    let (rows, _) = run(&mut bench.session().await, "SELECT count(*), count(DISTINCT id) FROM copy").await.unwrap();
    assert!(rows == [["10000", "10000"]] && left.lock().unwrap().len() == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recomputed_block_that_differs_voids_what_was_cut_from_the_old_one() {
    // The survivor has less memory, so it cuts the same rows into other chunks.
    let limits = Mutex::new(["4m", "1g"].into_iter());
    let mut cluster =
        Cluster::start_with(2, |executor| _ = executor.arg("--memory-limit").args(limits.lock().unwrap().next()));
    let (victim, starts) = (Mutex::new(cluster.executors.pop()), Arc::new(Mutex::new(0)));
    let (bench, counted) = (Bench::new(Some(cluster)).with_fact_and_dimension(200_000).await, Arc::clone(&starts));
    let builder = Session::builder().on_event(move |event| match event {
        Event::StageStarted { stage: 0, .. } => *counted.lock().unwrap() += 1,
        Event::StageStarted { name, .. } if name == "isolate hot keys" => drop(victim.lock().unwrap().take()),
        _ => {}
    });
    let sql = "SELECT count(*), sum(id), sum(v * w) FROM f JOIN d ON f.k = d.k";
    bench.check_in(&mut bench.session_from(builder).await, EAGER, sql).await;
    assert_eq!(*starts.lock().unwrap(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn users_keep_their_own_settings_and_leave_no_files() {
    let bench = bench_with(2).await;
    let (split, whole) =
        tokio::join!(bench.check(EAGER, QUERY), bench.check("SET spark.sql.adaptive.enabled=false;", QUERY));
    assert!(applied(&split, "split_join") && !applied(&whole, "split_join"));
    let failed = run(&mut bench.session().await, "SELECT k, 1 div (count(*) - 1) FROM f GROUP BY k").await;
    let expected = "[DIVIDE_BY_ZERO] division by zero; try_divide gives NULL instead. SQLSTATE: 22012; line 1 pos 10";
    assert_eq!(failed.unwrap_err().to_string(), expected);
    tokio::task::block_in_place(|| {
        wait_until("the blocks are deleted", || bench.cluster.as_ref().unwrap().files().is_empty())
    });
}

#[test]
fn ctrl_c_cancels_the_job_and_frees_the_slot() {
    let cluster = Cluster::start(1);
    let mut driver = Process(unskew().args(["sql", ENDLESS, "--cluster", &cluster.url]).spawn().unwrap());
    wait_until("the task runs", || !cluster.files().is_empty());
    interrupt(&mut driver);
    wait_until("the task has stopped", || cluster.files().is_empty());
    assert_eq!(
        crate::cli::succeeds(unskew().args(["sql", "SELECT 1 AS a", "--format", "csv", "--cluster", &cluster.url])),
        "a\n1\n"
    );
}

#[test]
fn a_killed_driver_is_cleaned_up_after_and_a_living_one_is_not() {
    let start = || {
        let cluster = Cluster::start(1);
        let sql = "SELECT count(*) FROM range(100000000000) a JOIN range(9) b ON a.id = b.id";
        let driver = Process(unskew().args(["sql", sql, "--cluster", &cluster.url]).spawn().unwrap());
        wait_until("a stage has ended and the next runs", || cluster.files().len() >= 2);
        (cluster, driver)
    };
    let ((kept, mut living), (abandoned, killed)) = (start(), start());
    let mut files = kept.files();
    // A running task's scratch file comes and goes.
    files.retain(|file| file.ends_with("data.arrow"));
    drop(killed);
    wait_until("the abandoned files are deleted", || abandoned.files().is_empty());
    assert!(
        !files.is_empty()
            && files.iter().all(|file| kept.files().contains(file))
            && living.0.try_wait().unwrap().is_none()
    );
}

#[test]
fn a_cluster_that_cannot_run_the_query_is_an_error() {
    let on = |url: &str, status, cause| fails(unskew().args(["sql", "SELECT 1", "--cluster", url]), status, cause);
    on(&format!("http://127.0.0.1:{}", free_port()), 1, "no unskew scheduler answers");
    on("localhost:50050", 2, "http://HOST:PORT");
    on(&Cluster::start(0).url, 1, "has no executors");
    let older = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", older.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut connection, _) = older.accept().unwrap();
        assert!(connection.read(&mut [0; 4096]).unwrap() > 0);
        let executors = r#"[{"id": "unskew_0.0.1_1000_a", "host": "old", "port": 1, "specification": {"vcores": 1}}]"#;
        write!(connection, "HTTP/1.0 200 OK\r\n\r\n{executors}").unwrap();
    });
    on(&url, 1, "runs unskew 0.0.1");
}

#[test]
fn losing_the_scheduler_or_every_executor_ends_the_query() {
    for cause in ["scheduler", "has no executors"] {
        let mut cluster = Cluster::start(1);
        let url = cluster.url.clone();
        let driver = std::thread::spawn(move || fails(unskew().args(["sql", ENDLESS, "--cluster", &url]), 1, cause));
        wait_until("the task runs", || !cluster.files().is_empty());
        if cause == "scheduler" {
            cluster.scheduler = None
        } else {
            cluster.executors.clear()
        }
        driver.join().unwrap();
    }
}
