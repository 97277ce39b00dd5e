//! Compares expressions with what Spark answered, as `scripts/record_spark.py` recorded it.

use serde_json::Value;

use crate::harness::{Bench, run};

crate::on_both_backends!(an_expression_gives_sparks_answer_or_an_error);

const ANSWERS: &str = include_str!("../spark/answers.jsonl");
/// The cases that Spark answers and unskew refuses. `docs/sql.md` describes them.
const REFUSED: &str = include_str!("../spark/refused.txt");

async fn an_expression_gives_sparks_answer_or_an_error(bench: Bench) {
    let mut session = bench.session().await;
    session.set("spark.sql.session.timeZone", "America/New_York").unwrap();
    let mut faults = Vec::new();
    for recorded in ANSWERS.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let case = recorded["case"].as_str().unwrap();
        let (expression, source) = case.find("  FROM ").map_or((case, ""), |at| case.split_at(at));
        let answer = async {
            let described = run(&mut session, &format!("DESCRIBE SELECT {expression}{source}")).await?.0;
            let mut rows =
                run(&mut session, &format!("SELECT CAST(v AS STRING) FROM (SELECT {expression} AS v{source})"))
                    .await?
                    .0;
            rows.sort();
            Ok::<_, unskew::Error>(serde_json::json!({"case": case, "type": described[0][1], "values": rows.concat()}))
        };
        let expects_error = recorded.get("error").is_some() || REFUSED.lines().any(|refused| refused == case);
        match answer.await {
            Ok(answer) if answer == recorded && !expects_error => {}
            Err(error) if expects_error && !error.to_string().contains("bug") => {}
            Ok(answer) => faults.push(format!("{recorded} but {} {}", answer["type"], answer["values"])),
            Err(error) => faults.push(format!("{recorded} but {}", error.to_string().replace('\n', " "))),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
