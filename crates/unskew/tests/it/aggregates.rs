//! Aggregates of every kind over hot groups, against stock DataFusion.

use std::collections::BTreeSet;

use crate::harness::{Bench, Dice, EAGER, applied, batch, longs, run, stage_of};

crate::on_both_backends!(
    random_aggregates,
    a_lone_percentile_keeps_every_group,
    lists_hold_their_groups_values,
    a_hot_groups_set_is_spread_by_value,
    a_hot_group_is_spread_over_its_mappers
);

const PLAIN: [&str; 5] = ["count(*)", "sum(a)", "avg(b)", "max(s)", "min(a) FILTER (WHERE b > 3)"];
const HOLISTIC: [&str; 9] = [
    "count(DISTINCT a)",
    "count(DISTINCT b)",
    "sum(DISTINCT b)",
    "count(DISTINCT s) FILTER (WHERE a > 20)",
    "count(DISTINCT b) FILTER (WHERE a < 9)",
    "median(CAST(a AS DOUBLE))",
    "median(CAST(id AS DOUBLE)) FILTER (WHERE b > 8)",
    "percentile_cont(0.25) WITHIN GROUP (ORDER BY CAST(a AS DOUBLE))",
    "percentile_cont(0.75) WITHIN GROUP (ORDER BY CAST(id AS DOUBLE) DESC)",
];

async fn random_aggregates(bench: Bench) {
    // Unlike Spark, DataFusion gives a grand total for no rows.
    let rollup = "GROUP BY ROLLUP(k, b) HAVING count(*) > 0";
    let groupings = [("k,", "GROUP BY k"), ("s, b % 2,", "GROUP BY s, b % 2"), ("", ""), ("k, b,", rollup)];
    let (mut dice, mut cut) = (Dice::new(), BTreeSet::new());
    for round in 0..10 {
        bench.table("t", dice.skewed_rows(if round == 9 { 0 } else { 400 }), dice.pick(&[1, 4])).await;
        for (keys, grouping) in groupings {
            let holistic = BTreeSet::from([dice.pick(&HOLISTIC), dice.pick(&HOLISTIC)]);
            let calls = Vec::from_iter(holistic.iter().copied().chain([dice.pick(&PLAIN)])).join(", ");
            let profile = bench.check(EAGER, &format!("SELECT {keys} {calls} FROM t {grouping}")).await;
            cut.extend(
                holistic
                    .into_iter()
                    .filter(|_| applied(&profile, "spread_by_value") && applied(&profile, "split_window")),
            );
        }
    }
    assert_eq!(cut, BTreeSet::from(HOLISTIC));
}

/// With no other call to serve, the window hands on one row of a group, also of one that has only NULLs.
async fn a_lone_percentile_keeps_every_group(bench: Bench) {
    let (mut dice, mut cuts) = (Dice::new(), 0);
    for _ in 0..4 {
        bench.table("t", dice.skewed_rows(400), 4).await;
        for (call, grouping) in [
            ("median(CAST(a AS DOUBLE))", "k"),
            ("median(CAST(a AS DOUBLE)) FILTER (WHERE k % 2 = 1)", "k"),
            ("median(DISTINCT CAST(a AS DOUBLE))", "ROLLUP(k, b)"),
        ] {
            let profile = bench.check(EAGER, &format!("SELECT k, {call} FROM t GROUP BY {grouping}")).await;
            cuts += usize::from(applied(&profile, "split_window"));
        }
    }
    assert!(cuts >= 9, "{cuts}");
}

async fn lists_hold_their_groups_values(bench: Bench) {
    bench.table("t", Dice::new().skewed_rows(400), 4).await;
    let own = "SELECT id % 70, sort_array(collect_list(a)), sort_array(collect_list(s) FILTER (WHERE b > 9))";
    let stock = "SELECT id % 70, coalesce(array_agg(a ORDER BY a) FILTER (WHERE a IS NOT NULL), []),
        coalesce(array_agg(s ORDER BY s) FILTER (WHERE b > 9 AND s IS NOT NULL), [])";
    let rest = "FROM t GROUP BY id % 70 ORDER BY 1";
    let (found, _) = run(&mut bench.session().await, &format!("{EAGER} {own} {rest}")).await.unwrap();
    assert_eq!(found, bench.stock_rows(&format!("{stock} {rest}")).await);
    assert!(found.iter().any(|row| row[2] == "[]"));
}

async fn a_hot_groups_set_is_spread_by_value(bench: Bench) {
    bench.table("t", Dice::new().skewed_rows(400), 4).await;
    let own = "SELECT sort_array(collect_set(a)), sort_array(collect_set(s) FILTER (WHERE b > 9)), count(*)";
    let stock = "SELECT coalesce(array_sort(array_agg(DISTINCT a) FILTER (WHERE a IS NOT NULL)), []),
        coalesce(array_sort(array_agg(DISTINCT s) FILTER (WHERE b > 9 AND s IS NOT NULL)), []), count(*)";
    let rest = "FROM t GROUP BY k ORDER BY k NULLS FIRST";
    let (found, profile) = run(&mut bench.session().await, &format!("{EAGER} {own} {rest}")).await.unwrap();
    assert_eq!(found, bench.stock_rows(&format!("{stock} {rest}")).await);
    assert!(applied(&profile, "spread_by_value"));
}

async fn a_hot_group_is_spread_over_its_mappers(bench: Bench) {
    let bench = bench.with_fact_and_dimension(10_000).await;
    let profile = bench
        .check(
            EAGER,
            &format!("SELECT k, {} FROM (SELECT k, v AS a, id AS b, 'x' AS s FROM f) t GROUP BY k", PLAIN.join(", ")),
        )
        .await;
    assert_eq!(stage_of(&profile, "coalesce").tasks.iter().map(|task| task.input_rows).sum::<u64>(), 999 + 8);
}

/// The fractions step by less than a row, so the rank meets the first and the last row of every piece. They are 64ths
/// because stock DataFusion interpolates to six decimals.
#[tokio::test(flavor = "multi_thread")]
async fn a_percentile_is_found_at_every_rank_of_unsorted_pieces() {
    let bench = Bench::new(None);
    let values = (0..78).map(|id| (id % 9 > 0).then_some(id * 37 % 100 / 2 * 3));
    bench
        .table(
            "t",
            batch([("k", longs((0..78).map(|id| Some(if id % 10 == 0 { id } else { 45 })))), ("v", longs(values))]),
            2,
        )
        .await;
    for step in 0..=64 {
        let call = format!("percentile_cont({}) WITHIN GROUP (ORDER BY CAST(v AS DOUBLE))", f64::from(step) / 64.0);
        let profile = bench.check(EAGER, &format!("SELECT k, {call} FROM t GROUP BY k")).await;
        assert!(applied(&profile, "split_window"));
        assert!(profile.stages.iter().all(|stage| stage.name != "sort"));
    }
}

/// Each group has two rows in each half of the input, so one table of all groups would send a row for each.
#[tokio::test(flavor = "multi_thread")]
async fn a_partial_aggregate_hands_its_groups_on_before_it_outgrows_the_cache() {
    let (bench, groups) = (Bench::new(None), 250_000);
    let column = |value: &dyn Fn(i64) -> i64| longs((0..4 * groups).map(|id| Some(value(id))));
    bench.table("t", batch([("k", column(&|id| id / 2 % groups)), ("v", column(&|id| id))]), 1).await;
    let sql = "SELECT count(*), sum(k * (total % 7)) FROM (SELECT k, sum(v) AS total FROM t GROUP BY k) g";
    let profile = bench.check("SET unskew.slots=1; SET unskew.balance.enabled=false;", sql).await;
    let merging = profile.stages.iter().find(|stage| stage.name.starts_with("aggregate")).unwrap();
    assert_eq!(merging.tasks.iter().map(|task| task.input_rows).sum::<u64>(), 2 * groups as u64);
}
