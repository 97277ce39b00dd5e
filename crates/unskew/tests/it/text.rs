//! CSV and JSON on the command line: a file is read right, or refused with the option that settles it.

use crate::harness::{Bench, applied, run};

crate::on_both_backends!(a_giant_json_array_is_parsed_by_many_tasks);

/// `source` is a file's name with its options. Cells are joined by `|`, and rows by ` / `.
async fn query(source: &str, contents: impl AsRef<[u8]>, sql: &str) -> Result<String, String> {
    let bench = Bench::new(None);
    std::fs::write(bench.path(source.split('?').next().unwrap()), contents).unwrap();
    let mut session = bench.session().await;
    session.add_table("db.t", &bench.path(source));
    let (rows, _) = run(&mut session, sql).await.map_err(|error| error.to_string())?;
    Ok(rows.iter().map(|row| row.join("|")).collect::<Vec<_>>().join(" / "))
}

/// The same for a folder of two files.
async fn query_both(options: &str, files: [&str; 2], sql: &str) -> Result<String, String> {
    let bench = Bench::new(None);
    std::fs::create_dir(bench.path("both")).unwrap();
    for (name, contents) in ["both/a.csv", "both/b.csv"].into_iter().zip(files) {
        std::fs::write(bench.path(name), contents).unwrap();
    }
    let mut session = bench.session().await;
    session.add_table("db.t", &bench.path(&format!("both{options}")));
    let (rows, _) = run(&mut session, sql).await.map_err(|error| error.to_string())?;
    Ok(rows.iter().map(|row| row.join("|")).collect::<Vec<_>>().join(" / "))
}

async fn assert_rows(cases: &[(&str, &str, &str)]) {
    for (source, contents, expected) in cases {
        let found = query(source, contents, "SELECT * FROM db.t").await;
        assert_eq!(found.as_deref(), Ok(*expected), "{source}: {contents}");
    }
}

#[tokio::test]
async fn text_stays_text() {
    assert_rows(&[
        ("t.csv", "country,pop\nNA,3\nUS,NA\n", "NA|3 / US|NULL"),
        ("t.csv?null=NA", "country,pop\nNA,3\nUS,NA\n", "NULL|3 / US|NULL"),
        ("t.csv", "phone,code\n+4915112345,1E5\n+4915112346,200\n", "+4915112345|1E5 / +4915112346|200"),
        ("t.csv", "change,size\n+5,1E5\n-3,2.5\n", "5|100000.0 / -3|2.5"),
        ("t.csv", "id,x\n9007199254740993,a\n1.5,b\n", "9007199254740993.0|a / 1.5|b"),
        ("t.csv", "path,n\n\"C:\\temp\\new, x\",1\n\"D:\\\",2\n", "C:\\temp\\new, x|1 / D:\\|2"),
        ("t.csv", "size,n\n\"1.50\",1\n\"2\",2\n", "1.50|1 / 2|2"),
        ("t.csv", "\"ids\",n\n\"1,5\",1\n", "1,5|1"),
        ("t.csv", "price,sum\n\"1,5\",\"1,234.5\"\n", "1.5|1234.5"),
        ("t.csv", "\"price\",\"note\"\n\"1.50\",\"\"\n", "1.5|NULL"),
    ])
    .await;
}

#[tokio::test]
async fn points_group_thousands_only_where_the_table_shows_it() {
    assert_rows(&[
        ("t.csv", "ip\n192.168.100.200\n10.100.100.100\n", "192.168.100.200 / 10.100.100.100"),
        ("t.csv", "n;x\n1.234.567;1,5\n", "1234567.0|1.5"),
        ("t.csv?decimal=,", "n;x\n1.234.567;a\n", "1234567.0|a"),
    ])
    .await;
}

#[tokio::test]
async fn a_title_is_passed_over_and_a_header_is_not() {
    assert_rows(&[
        ("t.csv", "Sales report\nid,amount\n1,2\n", "1|2"),
        ("t.csv", "Sales report,,\nid,amount,note\n1,2,x\n", "1|2|x"),
        ("t.csv", "Sales report\nzip,city\n01234,rome\n", "01234|rome"),
        ("t.csv", "Sales report\n\nname,city\nann,paris\n", "ann|paris"),
        ("t.tsv", "Sales report\nname\tcity\nann\tparis\n", "ann|paris"),
        ("t.tsv", "Sales report\nid,amount\n1,2\n", "1|2"),
        ("t.tsv", "name,city\nann,paris\n", "ann|paris"),
        ("t.tsv", "name\nSmith, John\nDoe, Jane\n", "Smith, John / Doe, Jane"),
        ("t.csv?header=true", "name,\nann,x\nbob,y\n", "ann|x / bob|y"),
        ("t.csv?skip=0", "name,,\nann,x,p\nbob,y,q\n", "ann|x|p / bob|y|q"),
    ])
    .await;
    for contents in
        ["name,\nann,x\nbob,y\n", "name,,\nann,x,p\nbob,y,q\n", "address\n12 Main St, Springfield\n4 High St, Leeds\n"]
    {
        let error = query("t.csv", contents, "SELECT * FROM db.t").await.unwrap_err();
        assert!(error.contains("may be a title or the header; add ?skip=1"), "{contents}: {error}");
    }
}

#[tokio::test]
async fn between_semicolons_a_point_before_three_digits_is_ambiguous() {
    let error = query("t.csv", "n;x\n1.234;a\n12;b\n", "SELECT * FROM db.t").await.unwrap_err();
    assert!(error.contains("`1.234` may stand before decimals or thousands"), "{error}");
    assert_rows(&[
        ("t.csv?decimal=,", "n;x\n1.234;a\n", "1234.0|a"),
        ("t.csv?decimal=.", "n;x\n1.234;a\n", "1.234|a"),
        ("t.csv", "n;x\n1.234;0.5\n", "1.234|0.5"),
        ("t.csv", "n;x\n0.234;a\n", "0.234|a"),
        ("t.csv", "n,x\n1.234,a\n", "1.234|a"),
    ])
    .await;
}

#[tokio::test]
async fn one_file_does_not_decide_how_a_different_one_is_read() {
    let sql = "SELECT n FROM db.t ORDER BY x";
    let dates = ["n;x\n31/01/2024;a\n", "n,x\n01/02/2024,c\n"];
    for (files, cause) in [
        (["n;x\n1,5;a\n", "n,x\n1.234,c\n"], "?decimal="),
        (["n,x\n1.5,a\n", "n;x\n1,234;c\n"], "?decimal="),
        (dates, "?dates="),
        (["n,x\nann,paris\n", "bob,rome\ncy,oslo\n"], "shares no name"),
    ] {
        let error = query_both("", files, sql).await.unwrap_err();
        assert!(error.contains(cause), "{files:?}: {error}");
    }
    assert_eq!(query_both("?dates=dmy", dates, sql).await.as_deref(), Ok("2024-01-31 / 2024-02-01"));
    let alike = ["n;x\n1,5;a\n", "n;x\n1.234;c\n"];
    assert_eq!(query_both("", alike, sql).await.as_deref(), Ok("1.5 / 1234.0"));
}

#[tokio::test]
async fn times_and_numbers_are_read_in_other_spellings() {
    assert_rows(&[
        ("t.csv", "a;b\n31 OCT 2024 10:15;Jan 5, 2024\n", "2024-10-31T10:15:00|2024-01-05"),
        ("t.csv", "a\nMay 5 2024 1:15 PM\nMay 6 2024\n", "2024-05-05T13:15:00 / 2024-05-06T00:00:00"),
        ("t.csv", "a,b\n\u{2212}1.5,\u{2212}2\nn/a,3\n", "-1.5|-2 / NULL|3"),
    ])
    .await;
}

#[tokio::test]
async fn a_row_of_nulls_is_kept_and_a_spreadsheets_empty_row_is_not() {
    assert_rows(&[
        ("t.csv?header=false", "1,,\n2,x,y\n", "1|NULL|NULL / 2|x|y"),
        ("t.csv", "a,b\n,\n1,x\n\n", "NULL|NULL / 1|x"),
        ("t.csv", "a\n\n\"\"\nx\n", "NULL /  / x"),
        ("t.csv?blank=skip", "a,b\n,\n1,x\n", "1|x"),
        ("t.csv", "a,b\r\n,\r\n1,x\r\n", "1|x"),
        ("t.csv?blank=null", "a,b\r\n,\r\n1,x\r\n", "NULL|NULL / 1|x"),
    ])
    .await;
}

#[tokio::test]
async fn json_keeps_every_digit_in_any_layout() {
    assert_rows(&[
        (
            "t.json",
            "{\"id\":12345678901234567890}\n{\"id\":12345678901234567891}",
            "12345678901234567890 / 12345678901234567891",
        ),
        ("t.json", "{\"x\":NaN}\n{\"x\":-Infinity}\n{\"x\":1}", "NaN / -inf / 1.0"),
        ("t.json", "{\"x\":1.50}\n{\"x\":\"a\"}\n{\"x\":[1]}", "1.50 / a / [1]"),
        ("t.json", "[{\"a\":1},{\"a\":2}]", "1 / 2"),
        ("t.json", "[\n {\"a\": 1},\n {\"a\": 2}\n]\n[]\n", "1 / 2"),
        ("t.json", "{\n \"a\": 1\n}\n{\n \"a\": 2\n}\n", "1 / 2"),
    ])
    .await;
}

#[tokio::test]
async fn the_option_that_a_refusal_names_settles_it() {
    let late_escape = format!("n,s\n{}2,\"say \\\"hi\\\"\"\n", "1,a\n".repeat(70_000));
    let cases: [(&str, &[u8], &str, &str); 7] = [
        ("t.csv", late_escape.as_bytes(), "?escape=\\", "say \"hi\""),
        ("t.csv", b"s,n\nunit,kg\na,1\nb,2\n", "?header=2", "b"),
        ("t.csv", b"s,n\n\"5 inch,1\n", "?quote=none", "\"5 inch"),
        ("t.csv", b"s\nZo\xeb\n", "?encoding=windows-1252", "Zoë"),
        ("t.json", b"{\"s\":\"Zo\xeb\"}\n", "?encoding=windows-1252", "Zoë"),
        (
            "part-0.csv",
            br#"s
"C:\\temp, x""#,
            "?escape=\\",
            "C:\\temp, x",
        ),
        ("t.csv", b"s;t,u\na;b,c\n", "?sep=", "a"),
    ];
    for (name, contents, option, expected) in cases {
        let sql = "SELECT max(s) FROM db.t";
        let error = query(name, contents, sql).await.unwrap_err();
        assert!(error.contains(option), "{option}: {error}");
        let source = format!("{name}{option}{}", if option.ends_with('=') { ";" } else { "" });
        assert_eq!(query(&source, contents, sql).await.as_deref(), Ok(expected), "{source}");
    }
}

#[tokio::test]
async fn broken_json_is_an_error() {
    for contents in ["[{\"a\":1},{\"a\":2}", "[{\"a\":1},]", "[{\"a\":1} {\"a\":2}]", "{\"a\":1}\n{\"a\":\n"] {
        let error = query("t.json", contents, "SELECT * FROM db.t").await.unwrap_err();
        assert!(error.contains("t.json: the JSON is broken or cut short"), "{contents}: {error}");
    }
}

#[tokio::test]
async fn utf16_is_known_by_its_mark() {
    let contents: Vec<u8> = "\u{feff}s\tn\r\nZoë\t1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(query("t.csv", contents, "SELECT s, n + 1 FROM db.t").await.as_deref(), Ok("Zoë|2"));
}

async fn a_giant_json_array_is_parsed_by_many_tasks(bench: Bench) {
    let records: Vec<String> = (0..80_000).map(|id| format!(r#"{{"id":{id},"s":"}},\"[{id}\\","l":[1,2]}}"#)).collect();
    std::fs::write(bench.path("t.json"), format!("[{}]", records.join(","))).unwrap();
    let sql = "SET unskew.balance.minTaskRows=1000; SELECT count(*), sum(id), count(DISTINCT s) FROM t";
    let (rows, profile) = run(&mut bench.session().await, sql).await.unwrap();
    assert_eq!(rows, [["80000", "3199960000", "80000"]]);
    assert!(applied(&profile, "spread_scan") && profile.stages[1].tasks.len() >= 3, "{}", profile.plan);
}
