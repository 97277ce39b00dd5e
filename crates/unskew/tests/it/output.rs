//! Writing results on disk.

use unskew::SaveMode;

use crate::harness::{Bench, applied, run};
use crate::servers::files_under;

crate::on_both_backends!(
    a_hot_value_gets_several_files_and_a_small_one_a_single_file,
    a_write_has_the_files_that_the_job_asks_for,
    modes_replace_only_what_they_say
);

async fn write(
    bench: &Bench,
    sql: &str,
    name: &str,
    mode: SaveMode,
    partition_by: &[&str],
) -> Result<unskew::Profile, String> {
    let mut session = bench.session().await;
    session.set("unskew.balance.minTaskRows", "100").unwrap();
    let (query, columns) =
        (session.sql(sql).await.unwrap(), partition_by.iter().map(|name| name.to_string()).collect::<Vec<_>>());
    query.write(&bench.path(name), mode, &columns).await.map(|()| query.profile()).map_err(|error| error.to_string())
}

async fn read(bench: &Bench, sql: &str) -> String {
    run(&mut bench.session().await, sql).await.unwrap().0.concat().join(" ")
}

async fn a_hot_value_gets_several_files_and_a_small_one_a_single_file(bench: Bench) {
    let bench = bench.with_fact_and_dimension(10_000).await;
    let profile = write(&bench, "SELECT id, k % 20 AS Part FROM f", "out", SaveMode::Error, &["part"]).await.unwrap();
    let files = |value: u32| files_under(bench.path(&format!("out/Part={value}")).as_ref()).len();
    assert!(applied(&profile, "split_write") && files(1) > 4 && (2..20).all(|value| files(value) == 1));
    assert_eq!(read(&bench, "SELECT count(*), sum(id), count_if(part = 1) FROM out").await, "10000 49995000 9050");
}

async fn a_write_has_the_files_that_the_job_asks_for(bench: Bench) {
    let bench = bench.with_fact_and_dimension(10_000).await;
    for (name, hint, files) in
        [("even", "REPARTITION(7)", 7), ("keyed", "REPARTITION(3, id)", 3), ("one", "COALESCE(1)", 1)]
    {
        write(&bench, &format!("SELECT /*+ {hint} */ id FROM f"), name, SaveMode::Error, &[]).await.unwrap();
        let sql = format!(
            "SELECT count(DISTINCT _metadata.file_name), count(*), sum(id) FROM parquet.`{}`",
            bench.path(name)
        );
        assert_eq!(read(&bench, &sql).await, format!("{files} 10000 49995000"));
    }
}

async fn modes_replace_only_what_they_say(bench: Bench) {
    let days = |rows: &str| format!("SELECT * FROM VALUES {rows} AS t(day, n)");
    let stored = || read(&bench, "SELECT day, n FROM out ORDER BY 1, 2");
    write(&bench, &days("('a/b', 1), (NULL, 2), ('c', 3)"), "out", SaveMode::Error, &["day"]).await.unwrap();
    assert!(
        write(&bench, &days("('c', 4)"), "out", SaveMode::Error, &["day"])
            .await
            .unwrap_err()
            .contains("exists already")
    );
    write(&bench, &days("('c', 5)"), "out", SaveMode::OverwritePartitions, &["day"]).await.unwrap();
    write(&bench, &days("('c', 6)"), "out", SaveMode::Append, &["day"]).await.unwrap();
    assert!(
        write(&bench, &days("('c', 7)"), "out", SaveMode::Append, &[]).await.unwrap_err().contains("other columns")
    );
    let before = files_under(bench.folder.path());
    let failing = "SELECT 'c' AS day, id AS n FROM range(9) UNION ALL SELECT 'd', 1 div (id - 50000) FROM range(50001)";
    assert!(write(&bench, failing, "out", SaveMode::Overwrite, &[]).await.unwrap_err().contains("division by zero"));
    assert_eq!((stored().await.as_str(), files_under(bench.folder.path())), ("NULL 2 a/b 1 c 5 c 6", before));
    write(&bench, &days("('e', 8)"), "out", SaveMode::Overwrite, &[]).await.unwrap();
    assert_eq!(stored().await, "e 8");
    write(&bench, &(days("('e', 8)") + " WHERE n < 0"), "out", SaveMode::Overwrite, &[]).await.unwrap();
    assert_eq!(stored().await, "");
    for name in ["a.parquet", "b.csv.gz", "c.tsv", "d.jsonl"] {
        write(&bench, &days("('x,\"y', 1), (NULL, 2)"), name, SaveMode::Error, &[]).await.unwrap();
        assert_eq!(read(&bench, &format!("SELECT day, n FROM {}", &name[..1])).await, "x,\"y 1 NULL 2", "{name}");
    }
    assert!(
        write(&bench, &days("('e', 8)"), "", SaveMode::Overwrite, &[])
            .await
            .unwrap_err()
            .contains("not of the output's format")
    );
}
