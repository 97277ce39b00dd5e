"""Makes the skewed tables: a bank, a web shop's events, and an advertiser's clicks."""

from pathlib import Path

import duckdb

FILES = 32
YEAR_SECONDS = 365 * 24 * 3600


def make(folder: Path, scale: float, hot: float, seed: int) -> None:
    """`hot` multiplies the share of every hot key, so 0 gives even data."""
    database = duckdb.connect()
    database.sql("SET enable_progress_bar = false")
    database.sql(
        f"CREATE MACRO draw(i, stream, n) AS (hash(hash(i) // 2 + hash(stream || {seed}) // 2) % n::UBIGINT)::BIGINT"
    )
    database.sql("CREATE MACRO chance(i, stream, p) AS draw(i, stream, 1000000000) < p * 1e9")
    database.sql(f"CREATE MACRO moment(i) AS TIMESTAMP '2026-01-01' + to_seconds(draw(i, 'time', {YEAR_SECONDS}))")
    database.sql("CREATE MACRO account(n) AS if(n < 2, 'CORP-MEGA-00' || (n + 1), 'ACC-' || (n + 1000))")

    def write(name: str, rows: int, files: int = FILES, **columns: str) -> None:
        (folder / name).mkdir(parents=True)
        select = ", ".join(f"{expression} AS {column}" for column, expression in columns.items())
        for file in range(files):
            part = database.sql(
                f"SELECT {select} FROM range({rows * file // files}, {rows * (file + 1) // files}) r(i)"
            )
            part.write_parquet(str(folder / name / f"{file:02}.parquet"))

    small, large = int(2e6 * scale), int(2e7 * scale)
    # Two giants hold 25% and 15% of the transactions, and 1% of the other account numbers match nothing.
    ordinary = f"2 + draw(i, 'owner', {small + small // 100})"
    owner = f"if(chance(i, 'giant', {0.4 * hot}), chance(i, 'which', 0.375)::BIGINT, {ordinary})"
    # The bot's pairs grow in step with the scale.
    bot = hot * 20_000 * scale**0.5 / small

    def session(stream: str, share: float) -> str:
        return f"if(chance(i, 'bot {stream}', {share}), -1, draw(i, '{stream}', {small // 2}))"

    length = f"if(chance(i, 'long', {0.001 * hot}), 15000000, 1 + draw(i, 'length', {int(7200 / scale)}))"
    write(
        "accounts",
        small,
        account_id="account(i)",
        segment="'segment-' || draw(i, 'segment', 8)",
        branch_id="draw(i, 'branch', 5000)::INT",
    )
    write(
        "transactions",
        large,
        txn_id="i",
        account_id=f"account({owner})",
        merchant_id=f"draw(i, 'merchant', {large // 4})",
        amount="(draw(i, 'cents', 1000000) / 100)::DECIMAL(12, 2)",
        ts="moment(i)",
    )
    write("users", small, user_id="i", plan="'plan-' || draw(i, 'plan', 5)")
    write(
        "events",
        large,
        event_id="i",
        user_id=f"if(chance(i, 'guest', {0.5 * hot}), NULL, draw(i, 'user', {small}))",
        payload_bytes="draw(i, 'payload', 1000)",
    )
    write("clicks", small, click_id="i", session_id=session("click", bot), cost="draw(i, 'cost', 1000)", ts="moment(i)")
    write("impressions", small, impression_id="i", session_id=session("view", bot / 2), bid="draw(i, 'bid', 1000)")
    write(
        "campaigns",
        small // 200,
        1,
        campaign_id="i",
        channel="'channel-' || draw(i, 'channel', 6)",
        starts="moment(-i)",
        ends=f"moment(-i) + to_seconds({length})",
    )
    ledger = database.read_parquet(str(folder / "transactions/*.parquet")).filter("txn_id % 4 = 0")
    ledger.select("txn_id, account_id, merchant_id").write_csv(str(folder / "ledger.csv.gz"))
