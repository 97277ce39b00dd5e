use unskew_plan::command::{IfExists, InsertTarget, Setting};
use unskew_plan::relation::Step;
use unskew_plan::{Command, RelationKind, Result, Semantics, Statement};

use crate::parameters::Parameters;
use crate::parse_statement;

fn parse(text: &str) -> Result<Statement> {
    parse_statement(text, &Semantics::default(), &Parameters::default())
}

fn command(text: &str) -> Command {
    match parse(text).unwrap() {
        Statement::Command(command) => *command,
        Statement::Query(_) => panic!("{text} is read as a query"),
    }
}

#[test]
fn a_setting_is_taken_as_written() {
    let cases = [
        ("SET a.b = x=1, 'Y' ;", "a.b", "x=1, 'Y'"),
        ("set `a b`=`c`", "a b", "c"),
        ("SET hivevar:path=s3://lake/*.csv", "path", "s3://lake/*.csv"),
        ("SET var=1", "var", "1"),
        ("SET catalog.name=", "catalog.name", ""),
    ];
    for (text, key, value) in cases {
        assert_eq!(command(text), Command::Setting(Setting::Set { key: key.into(), value: value.into() }));
    }
}

#[test]
fn typed_partition_columns_come_last() {
    let text =
        "CREATE TABLE IF NOT EXISTS t (a INT DEFAULT 1 + 1 COMMENT 'c') PARTITIONED BY (day DATE) STORED AS PARQUET";
    let Command::CreateTable(table) = command(text) else { panic!() };
    let [a, day] = &table.layout.columns[..] else { panic!() };
    assert_eq!((a.default.as_deref(), a.comment.as_deref()), (Some("1 + 1"), Some("c")));
    assert_eq!((table.if_exists, &table.layout.partition_by[0].column), (IfExists::Keep, &day.field.name));
}

#[test]
fn an_option_needs_no_equals_sign() {
    let Command::CreateTable(table) = command("CREATE TABLE t USING csv OPTIONS ('sep' ';', header TRUE, a.b = 1)")
    else {
        panic!()
    };
    let options: Vec<_> = table.layout.options.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(options, ["sep=;", "header=true", "a.b=1"]);
}

#[test]
fn each_insert_sees_the_common_tables() {
    let text = "WITH s AS (SELECT 1) FROM s INSERT INTO a (x) SELECT * INSERT OVERWRITE TABLE b SELECT * WHERE true";
    let Command::Insert(inserts) = command(text) else { panic!() };
    assert_eq!(inserts.iter().map(|insert| insert.overwrites).collect::<Vec<_>>(), [false, true]);
    assert!(inserts.iter().all(|insert| matches!(insert.query.kind, RelationKind::Step(_, Step::With { .. }))));
    assert!(matches!(&inserts[0].target, InsertTarget::Table { columns, .. } if columns == &["x"]));
    assert!(matches!(parse("WITH insert AS (SELECT 1) SELECT * FROM insert"), Ok(Statement::Query(_))));
}

#[test]
fn a_view_keeps_its_text() {
    let Command::CreateView(view) = command("CREATE VIEW v (a COMMENT 'x') AS SELECT  1 /* one */ + 1;") else {
        panic!()
    };
    assert_eq!(view.query.text, "SELECT  1 /* one */ + 1");
}

#[test]
fn what_is_refused_has_its_condition() {
    let cases = [
        ("VACUUM t", "UNSUPPORTED_FEATURE"),
        ("CREATE TEMPORARY FUNCTION f() RETURN 1", "UNSUPPORTED_FEATURE"),
        ("CREATE TABLE t (a INT) SKEWED BY (a) ON (1)", "UNSUPPORTED_FEATURE"),
        ("CREATE TABLE t (a INT) COMMENT 'a' COMMENT 'b'", "DUPLICATE_CLAUSES"),
        ("INSERT INTO t PARTITION (a = 1, a = 2) VALUES (1)", "DUPLICATE_KEY"),
        ("ALTER TABLE t DROP PARTITION (a)", "INVALID_SQL_SYNTAX.EMPTY_PARTITION_VALUE"),
        ("CREATE TEMP VIEW a.b AS SELECT 1", "TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS"),
        ("DROP TABLE a, b", "PARSE_SYNTAX_ERROR"),
    ];
    for (text, condition) in cases {
        assert_eq!(parse(text).unwrap_err().condition().name, condition, "{text}");
    }
}
