//! Aggregates of every kind over hot groups, against stock DataFusion.

use std::collections::BTreeSet;

use crate::harness::{Bench, Dice, EAGER, applied, stage_of};

crate::on_both_backends!(random_aggregates, a_hot_group_is_spread_over_its_mappers);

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
