//! Joins of every type, cut by every rule, against stock DataFusion.

use std::collections::BTreeSet;

use unskew::Session;

use crate::harness::{Bench, Dice, EAGER, applied, batch, longs, run, stage_of};
use crate::servers::Cluster;

crate::on_both_backends!(
    random_joins_on_keys,
    random_joins_on_ranges,
    a_bound_may_fail_on_a_row_without_a_partner,
    pieces_read_each_row_once,
    a_copied_row_may_match_early_late_or_never,
    a_key_hot_on_both_sides_is_split_by_its_output,
    a_hot_key_that_matches_nothing_copies_nothing,
    many_partitions_and_one_mapper_still_split,
    tiny_advisory_size_plans_a_bounded_number_of_tasks,
);

const SIZE_RULE_ONLY: &str = "SET spark.sql.autoBroadcastJoinThreshold=-1; SET unskew.balance.enabled=false;
    SET spark.sql.shuffle.partitions=8; SET spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes=100;
    SET spark.sql.adaptive.skewJoin.skewedPartitionFactor=2; SET spark.sql.adaptive.advisoryPartitionSizeInBytes=1500;";

const FORMS: [&str; 11] = [
    "SELECT l.id, r.id, r.s FROM l JOIN r ON ?",
    "SELECT l.id, r.id, l.s FROM l LEFT JOIN r ON ?",
    "SELECT r.a, l.id, r.id FROM l RIGHT JOIN r ON ?",
    "SELECT l.id, r.id, l.k, r.k FROM l FULL JOIN r ON ?",
    "SELECT count(*) FROM l FULL JOIN r ON ?",
    "SELECT l.id FROM l LEFT SEMI JOIN r ON ?",
    "SELECT l.id, l.s FROM l LEFT ANTI JOIN r ON ?",
    "SELECT r.id FROM r LEFT SEMI JOIN l ON ?",
    "SELECT r.id FROM r LEFT ANTI JOIN l ON ?",
    "SELECT l.id FROM l WHERE l.b = 3 OR EXISTS (SELECT 1 FROM r WHERE ?)",
    "SELECT l.id FROM l WHERE l.b = 3 OR NOT EXISTS (SELECT 1 FROM r WHERE ?)",
];

/// Runs each form under each of the settings, and returns the forms for which `rule` was applied.
async fn random_joins(
    bench: &Bench,
    settings: &[&str],
    rule: &str,
    condition: impl Fn(&mut Dice) -> String,
) -> BTreeSet<&'static str> {
    let (mut dice, mut split) = (Dice::new(), BTreeSet::new());
    for round in 0..16 {
        for name in ["l", "r"] {
            let rows = if round == 15 && name == "r" { 0 } else { dice.pick(&[30, 200, 300]) };
            bench.table(name, dice.skewed_rows(rows), dice.pick(&[1, 3])).await;
        }
        for form in FORMS {
            let profile = bench.check(dice.pick(settings), &form.replace('?', &condition(&mut dice))).await;
            split.extend((applied(&profile, rule) && applied(&profile, "split_join")).then_some(form));
        }
    }
    split
}

async fn random_joins_on_keys(bench: Bench) {
    let keys = [
        "l.k = r.k",
        "l.s = r.s",
        "l.k = r.k AND l.b % 2 = r.b % 2",
        "l.k + 1 = r.k",
        "(l.k IS NOT DISTINCT FROM r.k)",
    ];
    let residuals =
        ["", "", " AND l.a + r.a > 50", " AND l.a < r.b", " AND l.a BETWEEN r.a AND r.a + r.b", " AND l.a + r.a < 0"];
    let settings = [EAGER, EAGER, EAGER, SIZE_RULE_ONLY, "SET unskew.balance.minTaskRows=20;"];
    let split =
        random_joins(&bench, &settings, "split_join", |dice| format!("{}{}", dice.pick(&keys), dice.pick(&residuals)))
            .await;
    assert_eq!(split, BTreeSet::from(FORMS));
}

async fn random_joins_on_ranges(bench: Bench) {
    let conditions = [
        "l.a BETWEEN r.a AND r.a + r.b",
        "r.a >= l.a AND r.a < l.a + l.b",
        "l.a <= r.a + r.b AND l.a + l.b > r.a",
        "l.a > r.a - 2 AND l.a < r.a + 2 AND l.b <> r.b",
        "l.a + 30 < r.a",
        "l.s > r.s AND l.a > r.a + 20 AND l.b < r.b",
        "l.a * r.a = 24",
    ];
    let indexed = random_joins(&bench, &[EAGER], "range_join", |dice| dice.pick(&conditions).to_owned()).await;
    assert_eq!(indexed, BTreeSet::from(FORMS));
}

async fn a_bound_may_fail_on_a_row_without_a_partner(bench: Bench) {
    let column = |value: fn(i64) -> i64| longs((0..400).map(|id| Some(value(id))));
    let divisors = column(|id| if id % 100 == 0 { 0 } else { id % 7 + 1 });
    let keys = column(|id| if id % 100 == 0 { -id - 1 } else { id % 2 });
    bench.table("l", batch([("k", keys), ("v", divisors)]), 1).await;
    bench.table("r", batch([("k", column(|id| id % 2)), ("w", column(|id| id))]), 1).await;
    let settings = format!("{EAGER} SET spark.sql.shuffle.partitions=1; SET unskew.balance.enabled=false;");
    for from in ["l LEFT JOIN r", "r FULL JOIN l", "l LEFT ANTI JOIN r"] {
        let sql = format!("SELECT count(*), sum(v) FROM {from} ON l.k = r.k AND 100 % v > w * 2");
        assert!(applied(&bench.check(&settings, &sql).await, "range_join"));
    }
    let failing = run(&mut bench.session().await, &format!("{settings} SELECT * FROM l JOIN r ON 100 % v > w")).await;
    assert!(failing.unwrap_err().to_string().contains("BY_ZERO"));
}

async fn pieces_read_each_row_once(bench: Bench) {
    let bench = bench.with_fact_and_dimension(10_000).await;
    let profile = bench.check(EAGER, "SELECT id, w FROM f JOIN d ON f.k = d.k").await;
    let stage = stage_of(&profile, "split_join");
    let (read, pieces) = (stage.tasks.iter().map(|task| task.input_rows).sum::<u64>(), stage.tasks.len() as u64);
    assert!((11_000..11_000 + pieces).contains(&read), "{read} rows in {pieces} tasks");
    assert!(stage.tasks.iter().all(|task| task.input_rows < 1500));
    assert_eq!((&stage.hot_keys[0].key, stage.hot_keys[0].rows, stage.hot_keys[0].exact), (&1.into(), 9001, true));
    assert!(
        profile.plan.contains("ShuffledHashJoin(skew=true)")
            && profile.plan.contains("number of skewed partitions: 1,")
    );
    let tasks = || profile.stages.iter().flat_map(|stage| &stage.tasks);
    assert_eq!(tasks().any(|task| task.remote_read_bytes > 0), bench.cluster.is_some());
    assert_eq!(tasks().all(|task| task.executor.is_some()), bench.cluster.is_some());
}

async fn a_copied_row_may_match_early_late_or_never(bench: Bench) {
    let bench = bench.with_fact_and_dimension(10_000).await;
    for residual in ["id + w >= 0", "id + w = 4321", "id + w < 0"] {
        for from in ["d FULL JOIN f", "f RIGHT JOIN d"] {
            let sql = format!("SELECT id, d.k FROM {from} ON f.k = d.k AND {residual}");
            let profile = bench.check(EAGER, &sql).await;
            let matching = profile.stages.iter().find(|stage| stage.name.contains("match copied rows")).unwrap();
            assert!(matching.tasks.len() > 1 && matching.tasks.iter().all(|task| task.output_rows <= 1));
        }
    }
}

async fn a_key_hot_on_both_sides_is_split_by_its_output(bench: Bench) {
    for (name, rows) in [("l", 1000), ("r", 2000)] {
        bench
            .table(name, batch([("k", longs((0..rows).map(|_| Some(1)))), ("v", longs((0..rows).map(Some)))]), 1)
            .await;
    }
    let profile = bench.check("SET unskew.slots=4;", "SELECT sum(l.v * r.v) FROM l JOIN r ON l.k = r.k").await;
    let tasks = &stage_of(&profile, "split_join").tasks;
    assert!(tasks.len() >= 12 && tasks.iter().all(|task| task.input_rows < 1000), "{tasks:?}");
}

async fn a_hot_key_that_matches_nothing_copies_nothing(bench: Bench) {
    let bench = bench.with_fact_and_dimension(10_000).await;
    for key in ["-1", "NULL"] {
        let sql = format!(
            "SELECT id, w FROM (SELECT id, CASE WHEN k = 1 THEN {key} ELSE k END AS k FROM f) f LEFT JOIN d ON f.k = d.k"
        );
        let profile = bench.check(EAGER, &sql).await;
        let split =
            stage_of(&profile, "split_join").decisions.iter().find(|decision| decision.rule == "split_join").unwrap();
        assert!(split.applied && split.reason.ends_with("which copied 0 rows"), "{split:?}");
    }
}

async fn many_partitions_and_one_mapper_still_split(bench: Bench) {
    let bench = bench.with_fact_and_dimension(5_000).await;
    let sql = "SELECT count(*), sum(id * w) FROM f JOIN d ON f.k = d.k";
    let settings = format!(
        "{SIZE_RULE_ONLY} SET spark.sql.shuffle.partitions=2001; SET spark.sql.adaptive.advisoryPartitionSizeInBytes=10k;"
    );
    let profile = bench.check(&settings, sql).await;
    assert!(applied(&profile, "split_join") && profile.stages[..2].iter().all(|stage| stage.tasks.len() == 1));
    for switch in ["spark.sql.adaptive.skewJoin.enabled", "spark.sql.adaptive.enabled"] {
        assert!(!applied(&bench.check(&format!("{EAGER} SET {switch}=false;"), sql).await, "split_join"));
    }
}

async fn tiny_advisory_size_plans_a_bounded_number_of_tasks(bench: Bench) {
    let rows = || batch([("k", longs((0..400).map(|id| Some(id.max(300)))))]);
    bench.table("l", rows(), 200).await;
    bench.table("r", rows(), 200).await;
    let settings = format!("{SIZE_RULE_ONLY} SET spark.sql.adaptive.advisoryPartitionSizeInBytes=1;");
    let profile = bench.check(&settings, "SELECT count(*) FROM l JOIN r ON l.k = r.k").await;
    assert!((100..1100).contains(&stage_of(&profile, "split_join").tasks.len()));
}

/// The outcome of Spark's own test SPARK-29544: two hot keys on the left, and one on the right.
#[tokio::test(flavor = "multi_thread")]
async fn the_size_rule_splits_the_sides_that_spark_does() {
    let bench = Bench::new(None);
    let left = (0..1000).map(|id| Some(if id < 250 { 249 } else { id.min(750) }));
    bench.table("l", batch([("k", longs(left))]), 10).await;
    bench.table("r", batch([("k", longs((0..1000).map(|id| Some(id.max(249)))))]), 10).await;
    let settings = format!(
        "{SIZE_RULE_ONLY} SET spark.sql.shuffle.partitions=100; SET spark.sql.adaptive.advisoryPartitionSizeInBytes=800;
         SET spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes=800;"
    );
    for (join, expected) in [("INNER", &["2", "1"][..]), ("LEFT", &["2"]), ("RIGHT", &["1"]), ("FULL", &[])] {
        let plan = bench.check(&settings, &format!("SELECT count(*) FROM l {join} JOIN r ON l.k = r.k")).await.plan;
        let counts: Vec<_> = plan.split("number of skewed partitions: ").skip(1).map(|rest| &rest[..1]).collect();
        assert_eq!(counts, expected, "{plan}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hot_key_ten_times_the_memory_limit_finishes() {
    let cluster = Cluster::start_with(2, |executor| _ = executor.args(["--memory-limit", "4m"]));
    for cluster in [None, Some(cluster)] {
        let bench = Bench::new(cluster).with_fact_and_dimension(3_800_000).await;
        let mut session = bench.session_from(Session::builder().memory_limit(8 << 20)).await;
        for from in ["f LEFT JOIN d", "d LEFT JOIN f"] {
            let sql = format!("SELECT count(*), max(id), sum(v), sum(w) FROM {from} ON f.k = d.k");
            let profile = bench.check_in(&mut session, "SET spark.sql.autoBroadcastJoinThreshold=-1;", &sql).await;
            assert!(
                bench.cluster.is_some()
                    || profile.stages.iter().flat_map(|stage| &stage.tasks).any(|task| task.spill_bytes > 0)
            );
            assert!(applied(&profile, "split_join") && !applied(&profile, "isolate_keys"));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_build_side_above_the_memory_limit_is_divided() {
    let bench = Bench::new(None).with_fact_and_dimension(300_000).await;
    let mut session = bench.session_from(Session::builder().memory_limit(8 << 20)).await;
    let settings = "SET spark.sql.adaptive.enabled=false; SET spark.sql.shuffle.partitions=2;";
    let profile = bench
        .check_in(&mut session, settings, "SELECT count(*), sum(a.v * b.k) FROM f a FULL JOIN f b ON a.id = b.id")
        .await;
    assert!(applied(&profile, "isolate_keys"));
}
