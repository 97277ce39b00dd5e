//! Files as people and programs save them.

use std::io::Write;

use crate::harness::{Bench, applied, batch, longs, run};

crate::on_both_backends!(a_giant_file_is_parsed_by_many_tasks, a_giant_row_group_is_cut, folders_globs_and_partitions);

const CLEAN: [[&str; 4]; 2] = [["1", "Zoë", "1.5", "2024-01-31"], ["2", "NULL", "NULL", "2024-02-01"]];

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn save(bench: &Bench, name: &str, contents: impl AsRef<[u8]>) {
    let path = std::path::PathBuf::from(bench.path(name));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, contents).unwrap();
}

async fn query(bench: &Bench, source: &str, sql: &str) -> Result<Vec<Vec<String>>, String> {
    let mut session = bench.session().await;
    session.add_table("db.t", &bench.path(source));
    run(&mut session, sql).await.map(|(rows, _)| rows).map_err(|error| error.to_string())
}

#[tokio::test]
async fn every_way_of_saving_gives_the_clean_rows() {
    let bench = Bench::new(None);
    let clean = "id,name,price,day\n1,Zoë,1.5,2024-01-31\n2,,,2024-02-01\n";
    let json = r#"{"id":1,"Name":"Zoë","price":1.5,"day":"2024-01-31"}

        {"id":2,"day":"2024-02-01"}"#;
    let saved: [(&str, Vec<u8>); 14] = [
        ("a.csv", clean.into()),
        ("b.CSV", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into()),
        ("c.tsv", clean.replace(',', "\t").into()),
        ("d.csv", "sep=;\nID;Name;Price;Day\n1;Zoë;1,5;31.01.2024\n;;;\n2;;;01.02.2024".into()),
        ("e.csv", format!("Sales report,,,\n\n{clean}\n,,,\n").into()),
        ("f.csv", " id | name | price | day \r 1 | Zoë | 1.5 | 1/31/2024\r2||NA|2/1/2024\r".into()),
        (
            "g.csv",
            "\"id\",\"name\",\"price\",\"day\"\n\"1\",\"Zoë\",\"1.5\",31-Jan-2024\n2,\\N,\\N,1-Feb-2024\n".into(),
        ),
        ("h.csv.gz", [gzip(&clean[..21]), gzip(&clean[21..])].concat()),
        ("i.jsonl", json.into()),
        ("j.json.gz", gzip(json)),
        ("n.csv", "id,name,price,day,\n1,Zoë,1.5,31 Jan 2024,\n2,,,1 Feb 2024,\n".into()),
        ("k.txt?format=csv", clean.into()),
        ("l.csv?skip=1&null=-", format!("Sales, by day\n{}", clean.replace(",,,", ",-,-,")).into()),
        ("m [1] é%20.csv", clean.into()),
    ];
    for (source, contents) in saved {
        save(&bench, source.split('?').next().unwrap(), contents);
        assert_eq!(
            query(&bench, source, "SELECT id, name, price, day FROM db.t ORDER BY id").await.unwrap(),
            CLEAN,
            "{source}"
        );
    }
}

#[tokio::test]
async fn values_keep_what_they_mean() {
    let bench = Bench::new(None);
    save(
        &bench,
        "t.csv",
        "zip,country,card,note\n01234,NA,12345678901234567890,\"say \\\"hi\\\", then go\"\n99999,DE,1,\"two\nlines\"\n",
    );
    let rows = query(&bench, "t.csv", "SELECT * FROM db.t").await.unwrap();
    assert_eq!(
        rows,
        [["01234", "NA", "12345678901234567890", "say \"hi\", then go"], ["99999", "DE", "1", "two\nlines"]]
    );
}

#[tokio::test]
async fn what_is_ambiguous_or_damaged_is_named() {
    let bench = Bench::new(None).with_fact_and_dimension(1000).await;
    let parquet = std::fs::read(bench.path("f/000.parquet")).unwrap();
    let late = |cell: &str| format!("n,m\n{}{cell},1\n", "123456789012,1\n".repeat(400_000)).into_bytes();
    let saved: [(&str, Vec<u8>, &str); 16] = [
        ("a.csv", "day\n01/02/2024\n".into(), "?dates=dmy"),
        ("b.csv", "n;m\n1,250;1\n".into(), "?decimal="),
        ("c.csv", "1,2\n3,4\n".into(), "?header=false"),
        ("d.csv", late("x1"), "?infer=all"),
        ("e.csv", late("007"), "holds `007`"),
        ("f.csv", "a,b\n1,2\n3,4\n5\n".into(), "has 1 fields where the header has 2"),
        ("g.csv", "a,b\n1,\"open\n2,3\n".into(), "a quote is left open"),
        ("h.csv", b"name\nZo\xeb\n".to_vec(), "not UTF-8"),
        ("i.csv.gz", gzip("a,b\n1,2\n")[..18].to_vec(), "i.csv.gz: the file is damaged or cut short"),
        ("j.parquet", parquet[..parquet.len() / 2].to_vec(), "j.parquet: not a whole Parquet file"),
        ("k.parquet", [&parquet[..4], &[255; 40], &parquet[44..]].concat(), "k.parquet: "),
        ("l.json", "[1, 2]".into(), "expected a JSON object"),
        ("m.csv", "a,A\nx,y\n".into(), "two columns named A"),
        ("n/_delta_log/0.json", "{}".into(), "/n: "),
        ("o/metadata/v1.metadata.json", "{}".into(), "metadata cannot be read"),
        ("p/.hoodie/hoodie.properties", "x".into(), "a Hudi table"),
    ];
    for (name, contents, cause) in saved {
        save(&bench, name, contents);
        let error = query(&bench, name.split('/').next().unwrap(), "SELECT * FROM db.t").await.unwrap_err();
        assert!(error.contains(cause), "{name}: {error}");
    }
    assert!(query(&bench, "n/*.parquet", "SELECT * FROM db.t").await.unwrap_err().contains("Delta Lake"));
    assert_eq!(query(&bench, "a.csv?dates=dmy", "SELECT month(day) FROM db.t").await.unwrap(), [["2"]]);
    assert_eq!(query(&bench, "b.csv?decimal=.", "SELECT n FROM db.t").await.unwrap(), [["1250.0"]]);
    save(&bench, "q.csv", "a;b\n1,234.5;1.234,5\n");
    assert_eq!(query(&bench, "q.csv", "SELECT a + b FROM db.t").await.unwrap(), [["2469.0"]]);
    assert_eq!(query(&bench, "c.csv?header=false", "SELECT sum(_c1) FROM db.t").await.unwrap(), [["6"]]);
    assert_eq!(query(&bench, "d.csv?infer=all", "SELECT max(n) FROM db.t").await.unwrap(), [["x1"]]);
}

async fn folders_globs_and_partitions(bench: Bench) {
    save(&bench, "t/Year=2023/city=a%2Fb/0.csv", "n,m\n1,10\n");
    save(&bench, "t/Year=2024/city=__HIVE_DEFAULT_PARTITION__/0.csv.gz", gzip("M,n,extra\n20,2,x\n"));
    for junk in ["_SUCCESS", "Year=2023/.0.csv.crc", "_temporary/0/1.csv"] {
        save(&bench, &format!("t/{junk}"), "junk");
    }
    let rows = query(&bench, "t", "SELECT * FROM db.t ORDER BY n").await.unwrap();
    assert_eq!(rows, [["1", "10", "NULL", "2023", "a/b"], ["2", "20", "x", "2024", "NULL"]]);
    let one_year = format!("t/*4?basePath={}", bench.path("t"));
    assert_eq!(query(&bench, &one_year, "SELECT n, year FROM db.t").await.unwrap(), [["2", "2024"]]);
    let (rows, profile) = run(&mut bench.session().await, "SELECT n FROM t WHERE year = 2023").await.unwrap();
    assert!(rows == [["1"]] && profile.plan.contains("files=1,"), "{}", profile.plan);
}

async fn a_giant_file_is_parsed_by_many_tasks(bench: Bench) {
    let rows = |ids: std::ops::Range<u64>| {
        ids.map(|id| format!("{id},\"line {}\n{id},\"\"x\"\"\"\n", id * 2654435761)).collect::<String>()
    };
    let halves = [format!("id,text\n{}", rows(0..60_000)), rows(60_000..120_000)];
    save(&bench, "plain.csv", halves.concat());
    save(&bench, "packed.csv.gz", halves.map(|half| gzip(&half)).concat());
    for table in ["plain", "packed"] {
        let sql = format!(
            "SET unskew.balance.minTaskRows=1000; SELECT count(*), sum(id), count_if(text LIKE '%\\n' || id || ',\"x\"') FROM {table}"
        );
        let (rows, profile) = run(&mut bench.session().await, &sql).await.unwrap();
        assert_eq!(rows, [["120000", "7199940000", "120000"]]);
        assert!(applied(&profile, "spread_scan") && profile.stages[1].tasks.len() >= 4, "{}", profile.plan);
    }
}

async fn a_giant_row_group_is_cut(bench: Bench) {
    bench.table("t", batch([("n", longs((0..5000).map(Some)))]), 1).await;
    let profile = bench.check("SET unskew.balance.minTaskRows=100;", "SELECT sum(n * n) FROM t").await;
    assert!(applied(&profile, "split_scan") && profile.stages[0].tasks.len() == 4);
}
