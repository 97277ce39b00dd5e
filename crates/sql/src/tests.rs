//! Positions do not count when plans are compared, so most tests pair a text with a plainer one of the same meaning.

use unskew_plan::relation::{JoinCriteria, Pipe, Step};
use unskew_plan::{Decimal, ExprKind, Literal, Position, RelationKind};

use super::*;

fn expression(text: &str) -> Expr {
    parse_expression(text, &Semantics::default()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn query(text: &str) -> Relation {
    parse_query(text, &Semantics::default()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn refusal(text: &str) -> unskew_plan::Error {
    parse_query(text, &Semantics::default()).err().unwrap_or_else(|| panic!("{text} was accepted"))
}

/// The steps from the source upwards.
fn steps(text: &str) -> Vec<Step> {
    let mut relation = query(text);
    let mut steps = Vec::new();
    while let RelationKind::Step(input, step) = relation.kind {
        steps.insert(0, step);
        relation = *input;
    }
    steps
}

#[test]
fn operators_bind_as_in_spark() {
    for (text, plain) in [
        ("a + b * c - d", "(a + (b * c)) - d"),
        ("a || b + c div d", "concat(a, b) + (c div d)"),
        ("a | b ^ c & d << e + f", "a | (b ^ (c & (d << (e + f))))"),
        ("a >>> b >> c > d", "`>`(`>>`(`>>>`(a, b), c), d)"),
        ("a < b = c is null", "isnull((a < b) = c)"),
        ("not a = b and c or d and !e", "((not (a = b)) and c) or (d and (not e))"),
        ("a between b and c and d", "`between`(a, b, c) and d"),
        ("a is distinct from b + 1", "not (a <=> (b + 1))"),
        ("-1::string", "cast(-1 as string)"),
        ("-a::string", "-cast(a as string)"),
        ("a!<b", "a >= b"),
        ("a not like any ('x', 'y')", "not like_all(a, 'x', 'y')"),
        ("a::array<array<int>>[0]._1", "cast(a as array<array<int> >)[0]['_1']"),
    ] {
        assert_eq!(expression(text), expression(plain), "{text}");
    }
}

#[test]
fn special_syntax_becomes_calls() {
    for (text, plain) in [
        ("trim(leading 'x' from a)", "ltrim('x', a)"),
        ("trim(both from a)", "trim(a)"),
        ("substr(a from 2 for 3)", "substring(a, 2, 3)"),
        ("position('x' in a)", "locate('x', a)"),
        ("overlay(a placing b from 1)", "overlay(a, b, 1)"),
        ("extract(YEAR from a)", "extract('YEAR', a)"),
        ("date_add(DAY, 1, a)", "`timestampadd`('DAY', 1, a)"),
        ("date_add(day, 1)", "`date_add`(`day`, 1)"),
        ("first(a ignore nulls)", "first(a) ignore nulls"),
        ("case a when 1 then 2 else 3 end", "case_of(a, 1, 2, 3)"),
        ("(a, b c)", "struct(a, b as c)"),
        ("identifier('t.' || 'a').b", "t.a.b"),
        ("interval 1 day -'2' hours", "interval '0 22' day to hour"),
        ("interval 1 day - 2", "(interval '1 day') - 2"),
    ] {
        assert_eq!(expression(text), expression(plain), "{text}");
    }
}

#[test]
fn a_literal_has_the_type_that_its_spelling_gives() {
    let decimal = |digits, precision, scale| Literal::Decimal(digits, Decimal { precision, scale });
    for (text, literal) in [
        ("-2147483648", Literal::Int(i32::MIN)),
        ("2147483648", Literal::BigInt(1 << 31)),
        ("9223372036854775808", decimal(1 << 63, 19, 0)),
        ("-128y", Literal::TinyInt(-128)),
        ("001.50", decimal(150, 3, 2)),
        (".05", decimal(5, 2, 2)),
        ("1.", decimal(1, 1, 0)),
        ("1.2e3BD", decimal(1200, 4, 0)),
        ("1.e-1", Literal::Double(0.1)),
        ("1F", Literal::Float(1.0)),
        ("x'1f'", Literal::Binary(vec![31])),
        (r#"'a''b' "\t\101\%" r'\'"#, "a'b\tA\\%\\".into()),
        (r"'\uD83D\uDE00'", "😀".into()),
    ] {
        assert_eq!(expression(text).kind, ExprKind::Literal(literal), "{text}");
    }
}

#[test]
fn a_keyword_is_a_name_where_it_can_be_nothing_else() {
    for (text, plain) in [
        ("select a limit from t limit 1", "select a as `limit` from t limit 1"),
        (
            "select order, not, case from group order by order",
            "select `order`, `not`, `case` from `group` order by `order`",
        ),
        ("select a window from t window", "select a `window` from t `window`"),
        ("select (values), (table = 1), 2nd, t.1a", "select `values`, `table` = 1, `2nd`, t.`1a`"),
        ("select left(a, 1) left from t left join u", "select `left`(a, 1) `left` from t left outer join u"),
        ("select 1 -- one \\\n + 'two\n + 2 /* /* */ */;;", "select /*+ BROADCAST(t) */ 1 + 2"),
    ] {
        assert_eq!(query(text), query(plain), "{text}");
    }
}

#[test]
fn relations_group_as_in_spark() {
    for (text, plain) in [
        (
            "table a union table b intersect table c except table d",
            "(table a union (table b intersect table c)) minus table d",
        ),
        ("table a union all table b order by x", "(table a union all table b) order by x"),
        ("from a, b join c on p", "from (a cross join b) join c on p"),
        ("from t select a where b", "select a from t where b"),
        ("from t select a select b", "select a from t union all select b from t"),
        ("from ((select 1) a join b)", "from (select 1) a join b"),
        ("from ((select 1) union select 2) a", "from (select 1 union select 2) a"),
        ("select a from t group by a, b with rollup", "select a from t group by rollup(a, (b))"),
        ("from t tablesample (3 rows)", "from t limit 3"),
        ("from t cluster by a limit all", "from t distribute by a sort by a"),
    ] {
        assert_eq!(query(text), query(plain), "{text}");
    }
    let RelationKind::Join(join) = query("from a natural left join b").kind else { panic!("no join") };
    assert_eq!(join.criteria, JoinCriteria::Natural);
}

#[test]
fn clauses_become_steps_in_the_order_of_their_evaluation() {
    use Step::*;
    let all = "with c as (table d) select distinct a from t where b group by a having c window w as () qualify d \
               order by a limit 1 offset 2";
    assert!(matches!(
        steps(all)[..],
        [
            Filter(_),
            Aggregate { .. },
            Having(_),
            Qualify(_),
            Distinct,
            Sort(_),
            Windows(_),
            Offset(_),
            Limit(_),
            With { .. }
        ]
    ));
    assert!(matches!(steps("select 1 having true")[..], [Aggregate { .. }, Having(_)]));
    assert!(matches!(
        steps("from t |> extend 1 a |> where a |> as u")[..],
        [Pipe(self::Pipe::Extend(_)), Pipe(self::Pipe::Boundary), Filter(_), Alias { .. }]
    ));
}

#[test]
fn what_spark_rejects_has_its_condition() {
    for (text, condition) in [
        ("", "PARSE_EMPTY_STATEMENT"),
        ("select 1 > > 2", "PARSE_SYNTAX_ERROR"),
        ("select a is null is null", "PARSE_SYNTAX_ERROR"),
        ("select 'open", "PARSE_SYNTAX_ERROR"),
        ("select 1; select 2", "PARSE_SYNTAX_ERROR"),
        ("from t offset 1 limit 1", "PARSE_SYNTAX_ERROR"),
        ("select 1 /* /* */", "UNCLOSED_BRACKETED_COMMENT"),
        ("select a, from t", "TRAILING_COMMA_IN_SELECT"),
        ("from my-table", "INVALID_IDENTIFIER"),
        ("select 128Y", "INVALID_NUMERIC_LITERAL_RANGE"),
        ("select 1e-39BD", "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION"),
        ("select 1e2147483647BD", "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION"),
        ("select 1::varchar", "DATATYPE_MISSING_SIZE"),
        ("with a as (table t), a as (table t) table a", "DUPLICATED_CTE_NAMES"),
        ("values (1, 2), (3)", "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH"),
        ("from a right join lateral (select 1)", "INVALID_LATERAL_JOIN_TYPE"),
        ("select :a", "UNBOUND_SQL_PARAMETER"),
    ] {
        assert_eq!(refusal(text).condition().name, condition, "{text}");
    }
}

#[test]
fn a_position_counts_characters() {
    let Some(Position::Sql(span)) = expression("/* é */\n  'é' + b").position else { panic!("no position") };
    assert_eq!((span.line, span.column, span.start, span.end), (2, 2, 10, 17));
    assert!(refusal("select a\nfrom t join").to_string().ends_with("line 2 pos 11"));
}

#[test]
fn parameters_stand_for_literals() {
    let parse = |text, parameters| parse_statement(text, &Semantics::default(), parameters).unwrap();
    let positional = Parameters { positional: vec![Expr::literal(1), Expr::literal("t")], ..Parameters::default() };
    let named = Parameters { named: [("day".to_owned(), Expr::literal("2024-01-31"))].into(), ..Parameters::default() };
    assert_eq!(parse("select ? from identifier(?)", &positional), Statement::Query(query("select 1 from t")));
    assert_eq!(parse("select date :day", &named), Statement::Query(query("select date '2024-01-31'")));
}

#[test]
fn a_schema_has_two_spellings() {
    let schema = |text| parse_schema(text, &Semantics::default()).unwrap();
    let fields = schema("a int not null, `b c` map<string, dec(3)> comment 'why'");
    assert_eq!(fields, schema("struct<a: integer not null, `b c`: map<string,decimal(3,0)> comment 'why'>"));
    assert_eq!(fields[0], Field::new("a", Type::Int, false));
    assert_eq!(fields[1].metadata.as_deref(), Some(r#"{"comment":"why"}"#));
}

#[test]
fn a_script_is_split_outside_quotes_and_comments() {
    let script = "\u{feff}select ';', r'\\'; -- ;\n; /* ; */ set a=$$;";
    assert_eq!(split(script).unwrap(), ["select ';', r'\\'", "/* ; */ set a=$$"]);
    assert_eq!(written::without_literals("SELECT f(A, 1L, 'x') -- why").unwrap(), "select f(a, ?)");
}

#[test]
fn a_text_past_a_limit_is_refused() {
    let nested = |depth| format!("select {}1{}", "(".repeat(depth), ")".repeat(depth));
    let chain = |length| format!("select 1{}", " + 1".repeat(length));
    let copies = (0..40).fold("t".to_owned(), |inner, _| format!("(from {inner} select a select b)"));
    query(&nested(190));
    query(&chain(2000));
    query(&format!("table t{}", " union all table t".repeat(3000)));
    for text in [nested(100_000), chain(2001), format!("select {}1", "- ".repeat(300)), copies, " ".repeat(5 << 20)] {
        assert!(refusal(&text).message().contains("limit of"));
    }
}
