//! Writing results, on disk and in S3.

use std::process::{Command, Stdio};

use tempfile::TempDir;
use unskew::SaveMode;

use crate::cli::{fails, succeeds};
use crate::harness::{Bench, applied, run};
use crate::servers::{Cluster, Process, files_under, free_port, unskew, wait_until};

crate::on_both_backends!(
    a_hot_value_gets_several_files_and_a_small_one_a_single_file,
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

const KEY: &str = "unskew-test-key";
const SECRET: &str = "unskew-test-secret";

/// SeaweedFS on loopback, which `scripts/test.sh` installs.
fn start_s3(folder: &TempDir) -> (Process, String) {
    let identities = serde_json::json!({"identities": [{
        "name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin", "Read", "Write", "List"],
    }]});
    std::fs::write(folder.path().join("s3.json"), identities.to_string()).unwrap();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tools/programs/bin/weed"));
    command.args([
        "server",
        "-s3",
        "-s3.config=s3.json",
        "-dir=.",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
    ]);
    command.args(["-master.volumeSizeLimitMB=64", "-volume.max=50", "-s3.port.iceberg=0"]);
    let ports = ["master", "volume", "filer", "s3"].map(|service| {
        let port = free_port();
        command.args([format!("-{service}.port={port}"), format!("-{service}.port.grpc={}", port + 1)]);
        port
    });
    let server = command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let server = Process(server.expect("scripts/install_tools.sh installs the S3 server"));
    wait_until("the S3 server listens", || std::net::TcpStream::connect(("127.0.0.1", ports[3])).is_ok());
    (server, format!("http://127.0.0.1:{}", ports[3]))
}

#[test]
fn tables_output_and_profiles_live_in_s3() {
    let folder = TempDir::new().unwrap();
    let (_server, endpoint) = start_s3(&folder);
    let profiles =
        format!("[profile lake]\nendpoint_url={endpoint}\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n");
    std::fs::write(folder.path().join("aws-config"), profiles).unwrap();
    let by_variables = |command: &mut Command| {
        command.env_clear().envs([
            ("AWS_ENDPOINT_URL", &*endpoint),
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
        ]);
        command.env("AWS_EC2_METADATA_DISABLED", "true");
    };
    let sql = |arguments: &[&str]| {
        let mut command = unskew();
        by_variables(command.args(["sql", "--format", "csv"]).args(arguments));
        command
    };
    let cluster = Cluster::start_with(2, by_variables);
    let source = "SELECT id, id % 3 AS part FROM range(1000)";
    succeeds(&mut sql(&[source, "--output", "s3://lake/raw/text.csv.gz"]));
    succeeds(&mut sql(&[
        "SELECT * FROM text",
        "--data",
        "s3a://lake/raw",
        "--output",
        "s3://lake/raw/t",
        "--partition-by",
        "part",
    ]));
    fails(&mut sql(&[source, "--output", "s3://lake/raw/t"]), 1, "exists already");
    let replace = ["--output", "s3://lake/raw/t", "--partition-by", "part", "--mode", "overwrite-partitions"];
    let on_cluster = ["--data", "s3://lake/raw", "--cluster", &cluster.url];
    succeeds(
        sql(&["SELECT * FROM text WHERE id = 4", "--profile", "s3://lake/raw/profile.txt"])
            .args(replace)
            .args(on_cluster),
    );
    let count = "SELECT count(*) AS n FROM t JOIN text USING (id)";
    assert_eq!(succeeds(sql(&[count]).args(on_cluster)), "n\n668\n");

    let mut by_profile = sql(&[count, "--data", "s3://lake/raw"]);
    by_profile.env_remove("AWS_ENDPOINT_URL").env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    assert_eq!(
        succeeds(by_profile.env("AWS_CONFIG_FILE", folder.path().join("aws-config")).env("AWS_PROFILE", "lake")),
        "n\n668\n"
    );
    let profile = succeeds(&mut sql(&[
        "SELECT * FROM p",
        "--table",
        "p=s3://lake/raw/profile.txt?format=csv&sep=~&header=false",
    ]));
    assert!(profile.contains("Write files") && !profile.contains(SECRET) && !profile.contains(KEY));
    fails(sql(&[count, "--data", "s3://lake/raw"]).env("AWS_SECRET_ACCESS_KEY", "wrong"), 1, "403");
}
