//! Queries of many stages: the order of joins, filters from a finished side, and work that is done once or not at all.

use std::collections::BTreeSet;

use itertools::Itertools;
use unskew::{Event, Profile, SaveMode};

use crate::faults::{bench_with, killing};
use crate::harness::{Bench, Dice, EAGER, applied, batch, longs, run, stage_of};

crate::on_both_backends!(
    random_graphs_of_joins,
    a_join_that_would_explode_goes_last,
    keys_filter_only_the_sides_that_may_lose_rows,
    a_large_side_is_shared_in_parts,
    equal_aggregates_are_computed_once,
    footers_answer_only_what_they_know,
    rows_are_grouped_before_they_multiply,
    grouped_rows_need_no_shuffle,
    one_inequality_needs_no_pairs,
);

/// The defaults, but for the size from which the rules act.
const SMALL_TASKS: &str = "SET unskew.slots=2; SET spark.sql.shuffle.partitions=16; SET unskew.balance.minTaskRows=50;";

fn rows_read(profile: &Profile) -> u64 {
    profile.stages.iter().flat_map(|stage| &stage.tasks).map(|task| task.input_rows).sum()
}

fn rows_written(profile: &Profile) -> u64 {
    profile.stages.iter().flat_map(|stage| &stage.tasks).map(|task| task.output_rows).sum()
}

fn random_from(dice: &mut Dice) -> String {
    let mut from = "t0".to_owned();
    let mut visible = vec![0];
    for table in 1..dice.pick(&[3, 4]) {
        let kind = dice.pick(&["", "", "", "LEFT", "LEFT", "RIGHT", "FULL", "LEFT SEMI", "LEFT ANTI"]);
        let (other, third) = (dice.pick(&visible), dice.pick(&visible));
        let key = dice.pick(&["?.k = #.id", "?.id = #.k", "?.id = #.id", "?.a = #.id", "?.s = #.s AND ?.a = #.a"]);
        let further = dice.pick(&["", "", " AND #.b < 4", " AND $.b <= #.b", " AND $.a + #.a > 20", " AND $.b = #.b"]);
        let names = [('?', other), ('#', table), ('$', third)];
        let on = names.iter().fold(format!("{key}{further}"), |on, (mark, at)| on.replace(*mark, &format!("t{at}")));
        from += &format!(" {kind} JOIN t{table} ON {on}");
        visible.extend((!kind.contains(' ')).then_some(table));
    }
    let test = dice.pick(&["?.id IS NULL OR ?.id >= 0", "?.a < 5", "?.b IS NULL", "?.id BETWEEN 10 AND 30"]);
    let columns = visible.iter().map(|table| format!("t{table}.id")).join(", ");
    format!("SELECT {columns} FROM {from} WHERE {}", test.replace('?', &format!("t{}", dice.pick(&visible))))
}

async fn random_graphs_of_joins(bench: Bench) {
    let (mut dice, mut acted) = (Dice::new(), BTreeSet::new());
    for _ in 0..if bench.cluster.is_some() { 2 } else { 12 } {
        for table in 0..4 {
            let rows = dice.pick(&[20, 100, 900]);
            bench.table(&format!("t{table}"), dice.skewed_rows(rows), dice.pick(&[1, 3])).await;
        }
        for _ in 0..10 {
            let profile = bench.check(dice.pick(&[SMALL_TASKS, SMALL_TASKS, EAGER]), &random_from(&mut dice)).await;
            acted.extend(["order_joins", "filter_by_keys"].into_iter().filter(|rule| applied(&profile, rule)));
        }
    }
    assert_eq!(acted.len(), 2);
}

/// Clicks and views, of which a third are a bot's. It is no user.
async fn with_a_bot(bench: &Bench) {
    for name in ["clicks", "views"] {
        let sessions = longs((0..3000).map(|id| Some(if id % 3 == 0 { 7777 } else { id })));
        let kinds = longs((0..3000).map(|id| (id % 11 > 0).then_some(id % 5)));
        bench.table(name, batch([("session", sessions), ("v", longs((0..3000).map(Some))), ("kind", kinds)]), 3).await;
    }
    bench.table("users", batch([("id", longs((0..9000).map(|id| Some(id + i64::from(id >= 7777)))))]), 3).await;
}

async fn a_join_that_would_explode_goes_last(bench: Bench) {
    with_a_bot(&bench).await;
    for from in [
        "clicks c JOIN views w ON c.session = w.session JOIN users u ON u.id = c.session",
        "users u JOIN (views w JOIN clicks c ON c.session = w.session) ON u.id = w.session",
        "views w, clicks c, users u WHERE c.session = w.session AND w.session = u.id",
    ] {
        let profile = bench.check(SMALL_TASKS, &format!("SELECT sum(c.v * w.v) FROM {from}")).await;
        assert!(applied(&profile, "order_joins") && !applied(&profile, "split_join"), "{}", profile.plan);
        assert!(rows_written(&profile) < 30_000, "{}", profile.plan);
    }
    // The division must not meet the rows that the first join drops.
    let guarded = "SELECT count(*) FROM clicks c JOIN users u ON u.id = c.session
        JOIN views w ON w.v = c.v AND w.kind < 100000000 / (c.session - 7777) / (c.session - 7777)";
    assert!(run(&mut bench.session().await, &format!("{SMALL_TASKS} {guarded}")).await.is_ok());
}

async fn keys_filter_only_the_sides_that_may_lose_rows(bench: Bench) {
    let days = longs((0..40_000).map(|id| (id % 97 > 0).then_some(id / 400)));
    bench.table("sales", batch([("day", days), ("v", longs((0..40_000).map(Some)))]), 4).await;
    let months = longs((0..100).map(|day| Some(day / 10)));
    bench.table("days", batch([("d", longs((0..100).map(Some))), ("month", months)]), 1).await;
    let sales = bench.session().await.sql("SELECT v, day DIV 10 AS m FROM sales").await.unwrap();
    sales.write(&bench.path("monthly"), SaveMode::Error, &["m".to_owned()]).await.unwrap();

    let month = "(SELECT d FROM days WHERE month = 3) m";
    for (from, is_filtered) in [
        ("sales JOIN ? ON day = d", true),
        ("? LEFT JOIN sales ON day = d", true),
        ("sales LEFT SEMI JOIN ? ON day = d", true),
        ("(SELECT day, max(v) AS v FROM sales GROUP BY day) s JOIN ? ON day = d", true),
        ("sales LEFT JOIN ? ON day = d", false),
        ("sales FULL JOIN ? ON day = d", false),
        ("sales LEFT ANTI JOIN ? ON day = d", false),
        ("sales JOIN ? ON (day IS NOT DISTINCT FROM d)", false),
        ("(SELECT day, rank() OVER (ORDER BY v) AS v FROM sales) s JOIN ? ON day = d", false),
        ("(SELECT * FROM sales ORDER BY v LIMIT 13000) s JOIN ? ON day = d", false),
    ] {
        let sql = format!("SELECT count(*), sum(v) FROM {}", from.replace('?', month));
        let profile = bench.check("SET unskew.balance.minTaskRows=1000;", &sql).await;
        assert_eq!(rows_read(&profile) < 20_000, is_filtered, "{from} read {}", rows_read(&profile));
        assert!(!is_filtered || applied(&profile, "filter_by_keys"));
    }
    let sql = "SET unskew.balance.minTaskRows=1000; SELECT count(*) FROM monthly JOIN days ON m = month WHERE d = 35";
    let (rows, profile) = run(&mut bench.session().await, sql).await.unwrap();
    assert!(rows == [["3959"]] && applied(&profile, "filter_by_keys") && rows_read(&profile) < 5000, "{rows:?}");
}

const SHARING: &str = "SELECT f.v, count(*), count(a.id), sum(a.v) FROM f LEFT JOIN (SELECT * FROM f WHERE id < 1500) a
    ON f.k = a.id GROUP BY f.v";

async fn a_large_side_is_shared_in_parts(bench: Bench) {
    let bench = bench.with_fact_and_dimension(10_000).await;
    let profile = bench.check(SMALL_TASKS, SHARING).await;
    assert!(applied(&profile, "broadcast_join") && rows_written(&profile) < 2000, "{}", profile.plan);
    assert_eq!(profile.stages.iter().any(|stage| stage.name == "build table"), bench.cluster.is_none());
}

const REUSING: &str = "WITH totals AS (SELECT k, sum(v) AS total FROM f GROUP BY k)
    SELECT a.k, b.k, b.total FROM totals a JOIN totals b ON a.total = b.k";

async fn equal_aggregates_are_computed_once(bench: Bench) {
    let bench = bench.with_fact_and_dimension(10_000).await;
    let profile = bench.check(EAGER, REUSING).await;
    assert!(applied(&profile, "compute_once") && rows_read(&profile) < 19_000, "{}", profile.plan);
    for other in ["sum(id) FROM f", "max(v) FROM f", "sum(v) FROM f WHERE v > 1", "sum(v) FILTER (WHERE v > 1) FROM f"]
    {
        let sql = format!("SELECT k, sum(v) FROM f GROUP BY k UNION ALL SELECT k, {other} GROUP BY k");
        let profile = bench.check(EAGER, &sql).await;
        assert!(!applied(&profile, "compute_once"));
        // Neither branch waits for the other.
        assert_eq!(profile.stages.iter().map(|stage| stage.inputs.len()).collect_vec(), [0, 0, 2]);
    }
}

async fn footers_answer_only_what_they_know(bench: Bench) {
    let mut dice = Dice::new();
    bench.table("t", dice.skewed_rows(500), 3).await;
    for (query, is_known) in [
        ("count(*), count(a), min(a), max(id) FROM t", true),
        ("count(*) FROM t WHERE a > 3", false),
        ("count(*), sum(a) FROM t", false),
        ("max(s) FROM t", false),
        ("min(a + 1) FROM t", false),
        ("count(*) FILTER (WHERE a > 3) FROM t", false),
    ] {
        let profile = bench.check("", &format!("SELECT {query}")).await;
        assert_eq!(
            (applied(&profile, "answer_from_footers"), rows_read(&profile) == 0),
            (is_known, is_known),
            "{query}"
        );
    }
}

const SHRINKING: &str = "SELECT w.kind, count(*), sum(c.v), min(c.kind), count(c.kind) FILTER (WHERE c.v > 90)
    FROM clicks c JOIN views w ON c.session = w.session GROUP BY w.kind";

async fn rows_are_grouped_before_they_multiply(bench: Bench) {
    with_a_bot(&bench).await;
    let join = "FROM clicks c JOIN views w ON c.session = w.session";
    for (sql, is_early) in [
        (SHRINKING.to_owned(), true),
        (format!("SELECT count(*) {join}"), true),
        (format!("SELECT c.kind + w.kind, max(w.v * 2) {join} AND c.kind <> w.kind GROUP BY 1"), true),
        (format!("SELECT w.kind, sum(c.v) {join} GROUP BY ROLLUP (w.kind)"), true),
        (format!("SELECT sum(c.v + w.v) {join}"), false),
        (format!("SELECT count(*), sum(w.v) {}", join.replace("JOIN", "LEFT JOIN")), false),
        (
            "SELECT session, kind, count(*), sum(v), max(kind) FROM clicks GROUP BY CUBE (session, kind)".to_owned(),
            true,
        ),
        ("SELECT kind, bit_or(v) FROM clicks GROUP BY ROLLUP (kind)".to_owned(), false),
    ] {
        let profile = bench.check(SMALL_TASKS, &sql).await;
        assert_eq!(applied(&profile, "aggregate_early"), is_early, "{sql}\n{}", profile.plan);
    }
    // The click with the value 1 has no partner, so nothing is divided by zero.
    let sql = format!("{SMALL_TASKS} SELECT count(1 DIV (c.v - 1)) {join} AND w.v > 1");
    assert_eq!(run(&mut bench.session().await, &sql).await.unwrap().0, [["1000999"]]);
}

async fn grouped_rows_need_no_shuffle(bench: Bench) {
    let bench = bench.with_fact_and_dimension(4000).await;
    let even = "(SELECT id, id % 500 AS k, v FROM f)";
    let ranked = format!("(SELECT *, row_number() OVER (PARTITION BY k ORDER BY id) AS n FROM {even} e)");
    for (sql, is_skipped) in [
        (format!("SELECT d.k, v, sum(id) FROM {even} e JOIN d ON e.k = d.k GROUP BY d.k, v"), true),
        (format!("SELECT k, sum(n * v) FROM {ranked} r GROUP BY k"), true),
        (format!("SELECT id, sum(n) OVER (PARTITION BY k, v ORDER BY id DESC) FROM {ranked} r"), true),
        (format!("SELECT v, sum(n) FROM {ranked} r GROUP BY v"), false),
        (format!("SELECT e.k, count(*) FROM d LEFT JOIN {even} e ON e.k = d.k GROUP BY e.k"), false),
        ("SELECT f.k, sum(v * w) FROM f JOIN d ON f.k = d.k GROUP BY f.k".to_owned(), false),
    ] {
        for seed in [3, 4] {
            let settings =
                format!("{EAGER} SET spark.sql.shuffle.partitions=64; SET unskew.balance.timeSlices.seed={seed};");
            let profile = bench.check(&settings, &sql).await;
            assert_eq!(applied(&profile, "skip_shuffle"), is_skipped, "{sql}\n{}", profile.plan);
        }
    }
}

async fn one_inequality_needs_no_pairs(bench: Bench) {
    bench.table("t", Dice::new().skewed_rows(400), 2).await;
    for test in ["o.a <> t.a", "o.a < t.a", "t.a <= o.b", "o.s > t.s"] {
        for exists in ["EXISTS", "NOT EXISTS", "b = 3 OR EXISTS"] {
            let sql = format!("SELECT id FROM t WHERE {exists} (SELECT 1 FROM t o WHERE o.b = t.b AND {test})");
            let profile = bench.check(SMALL_TASKS, &sql).await;
            assert!(profile.stages.iter().any(|stage| stage.name.contains("partial aggregate")), "{}", profile.plan);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn small_outputs_are_merged_for_many_readers() {
    let bench = bench_with(2).await;
    let settings = "SET unskew.slots=16; SET unskew.balance.minTaskRows=20;";
    let profile = bench.check(settings, "SELECT id, sum(v) OVER (PARTITION BY id % 900 ORDER BY id) FROM f").await;
    assert_eq!(stage_of(&profile, "merge_outputs").tasks.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_computed_once_survives_a_lost_executor() {
    for (sql, rule) in [(SHARING, "broadcast_join"), (REUSING, "compute_once"), (SHRINKING, "aggregate_early")] {
        let mut bench = bench_with(2).await;
        with_a_bot(&bench).await;
        let last_but_one = bench.check(SMALL_TASKS, sql).await.stages.len() as u32 - 2;
        let moment = move |event: &Event| matches!(event, Event::StageFinished { stage } if *stage == last_but_one);
        let (mut session, _left) = killing(&mut bench, moment).await;
        let profile = bench.check_in(&mut session, SMALL_TASKS, sql).await;
        assert!(applied(&profile, rule) && applied(&profile, "run_again"), "{}", profile.plan);
    }
}
