"""Twenty functions that most jobs call, each over five million rows."""

from pathlib import Path

from data import YEAR_SECONDS, connect, write_table

# Spark's spelling, and DuckDB's where that differs.
CALLS = {
    "case_when": ["CASE WHEN amount > 900 THEN 'high' WHEN amount > 100 THEN 'middle' ELSE 'low' END"],
    "cast": ["CAST(digits AS BIGINT)"],
    "coalesce": ["coalesce(nickname, customer)"],
    "concat_ws": ["concat_ws('-', customer, nickname, digits)"],
    "date_format": ["date_format(moment, 'yyyy-MM-dd HH:mm')", "strftime(moment, '%Y-%m-%d %H:%M')"],
    "date_trunc": ["date_trunc('hour', moment)"],
    "datediff": ["datediff(day, DATE '2020-01-01')", "datediff('day', DATE '2020-01-01', day)"],
    "from_json": [
        "from_json(body, 'id BIGINT, kind STRING').kind",
        """from_json(body, '{"id": "BIGINT", "kind": "VARCHAR"}').kind""",
    ],
    "get_json_object": ["get_json_object(body, '$.kind')", "json_extract_string(body, '$.kind')"],
    "lower": ["lower(customer)"],
    "md5": ["md5(customer)"],
    "regexp_extract": ["regexp_extract(url, '/item/([0-9]+)', 1)"],
    "regexp_replace": ["regexp_replace(url, '[0-9]+', '#')", "regexp_replace(url, '[0-9]+', '#', 'g')"],
    "round": ["round(amount, 1)"],
    "sha2": ["sha2(customer, 256)", "sha256(customer)"],
    "split": ["split(url, '/')[4]", "string_split(url, '/')[5]"],
    "substring": ["substring(url, 9, 20)"],
    "to_date": ["to_date(day_text, 'dd/MM/yyyy')", "strptime(day_text, '%d/%m/%Y')::DATE"],
    "to_timestamp": ["to_timestamp(moment_text)", "moment_text::TIMESTAMP"],
    "trim": ["trim(customer)"],
}


def make(folder: Path, queries: Path, scale: float, seed: int) -> None:
    moment = f"TIMESTAMP '2024-01-01' + to_seconds(draw(i, 'moment', {YEAR_SECONDS}))"
    write_table(
        connect(seed),
        folder,
        "records",
        round(5_000_000 * scale),
        customer="' Customer ' || draw(i, 'name', 10000000) || ' '",
        nickname="CASE WHEN chance(i, 'nickname', 0.5) THEN 'n' || draw(i, 'n', 1000000) END",
        digits="draw(i, 'digits', 1000000000)::VARCHAR",
        amount="draw(i, 'amount', 100000) / 100",
        moment=moment,
        moment_text=f"({moment})::VARCHAR",
        day=f"({moment})::DATE",
        day_text=f"strftime({moment}, '%d/%m/%Y')",
        url="'https://shop' || draw(i, 'shop', 100) || '.example/item/' || draw(i, 'item', 1000000) || '/reviews'",
        body="json_object('id', i, 'tags', ['a', 'b'], 'kind', 'k' || draw(i, 'kind', 1000))::VARCHAR",
    )
    queries.mkdir(exist_ok=True)
    for name, spellings in CALLS.items():
        for extension, call in zip(["sql", "duckdb"], spellings, strict=False):
            query = f"SELECT count(x), CAST(max(x) AS STRING) FROM (SELECT {call} AS x FROM records)"
            (queries / f"{name}.{extension}").write_text(query)
