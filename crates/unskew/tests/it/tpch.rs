//! The 22 TPC-H queries at a small scale, against stock DataFusion.

use tpchgen::generators::*;
use tpchgen_arrow::*;
use unskew::arrow::array::RecordBatch;
use unskew::arrow::compute::concat_batches;

use crate::harness::{Bench, applied, run};
use crate::tpch_queries::query;

crate::on_both_backends!(all_queries_are_right);

const SCALE: f64 = 0.01;
const SHUFFLING: &str = "SET spark.sql.autoBroadcastJoinThreshold=-1; SET unskew.balance.minTaskRows=200;
    SET spark.sql.shuffle.partitions=16; SET unskew.slots=3;";

async fn all_queries_are_right(bench: Bench) {
    let tables: [(&str, Vec<RecordBatch>); 8] = [
        ("nation", NationArrow::new(NationGenerator::new(SCALE, 1, 1)).map(Result::unwrap).collect()),
        ("region", RegionArrow::new(RegionGenerator::new(SCALE, 1, 1)).map(Result::unwrap).collect()),
        ("part", PartArrow::new(PartGenerator::new(SCALE, 1, 1)).map(Result::unwrap).collect()),
        ("supplier", SupplierArrow::new(SupplierGenerator::new(SCALE, 1, 1)).map(Result::unwrap).collect()),
        ("partsupp", PartSuppArrow::new(PartSuppGenerator::new(SCALE, 1, 1)).map(Result::unwrap).collect()),
        ("customer", CustomerArrow::new(CustomerGenerator::new(SCALE, 1, 1)).map(Result::unwrap).collect()),
        ("orders", OrderArrow::new(OrderGenerator::new(SCALE, 1, 1)).map(Result::unwrap).collect()),
        ("lineitem", LineItemArrow::new(LineItemGenerator::new(SCALE, 1, 1)).map(Result::unwrap).collect()),
    ];
    for (name, batches) in tables {
        bench.table(name, concat_batches(&batches[0].schema(), &batches).unwrap(), 3).await;
    }
    bench.stock.sql("SET datafusion.sql_parser.parse_float_as_decimal = true").await.unwrap();
    // The two dialects keep different numbers of decimals when they divide.
    let agree = |a: &String, b: &String| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => (a - b).abs() < 2e-6,
        _ => a == b,
    };
    let mut unseen = vec!["split_join", "order_joins", "filter_by_keys"];
    for number in 1..=22 {
        let expected = bench.stock_rows(&query(number)).await;
        assert!(!expected.is_empty(), "Q{number} has no rows");
        for settings in ["", SHUFFLING] {
            let outcome = run(&mut bench.session().await, &format!("{settings} {}", query(number))).await;
            let (found, profile) = outcome.unwrap_or_else(|error| panic!("Q{number}: {error}"));
            let same = found.len() == expected.len()
                && found.concat().iter().zip(&expected.concat()).all(|(a, b)| agree(a, b));
            assert!(same, "Q{number} {settings}: {:?} against {:?}", found.first(), expected.first());
            unseen.retain(|rule| !applied(&profile, rule));
        }
    }
    assert!(unseen.is_empty(), "{unseen:?}");
}
