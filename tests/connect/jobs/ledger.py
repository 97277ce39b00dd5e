"""Month-end balances in one currency, with subtotals."""

from datetime import date
from decimal import Decimal

from pyspark.sql import Window
from pyspark.sql import functions as F


def run(spark, home):
    (home / "postings.csv").write_text(
        "Account;Booked;Amount;Currency\n4000;31.01.2024;1.234,50;EUR\n4000;15.02.2024;-200,00;USD\n5000;29.02.2024;99,99;USD\n5000;01.04.2024;n/a;EUR\n"
    )
    postings = (
        spark.read.options(header=True, sep=";", nullValue="n/a", dateFormat="dd.MM.yyyy")
        .schema("account int, booked date, amount string, currency string")
        .csv(str(home))
    )
    postings = postings.withColumn("amount", F.translate("amount", ",.", ".").cast("decimal(18,2)"))
    rates = spark.createDataFrame(
        [("USD", date(2024, 1, 1), Decimal("0.905123")), ("USD", date(2024, 2, 20), Decimal("0.925"))],
        "currency string, since date, rate decimal(10,6)",
    ).withColumn("until", F.lead("since", 1, date(9999, 12, 31)).over(Window.partitionBy("currency").orderBy("since")))
    is_valid = (
        (postings.currency == rates.currency) & (postings.booked >= rates.since) & (postings.booked < rates.until)
    )
    euros = postings.join(F.broadcast(rates), is_valid, "left").select(
        "account",
        F.trunc("booked", "MM").alias("month"),
        F.bround(F.col("amount") * F.nvl("rate", F.lit(1)), 2).alias("euros"),
    )
    months = euros.groupBy("account").agg(
        F.explode(F.sequence(F.min("month"), F.max("month"), F.expr("interval 1 month"))).alias("month")
    )
    monthly = (
        months.join(euros, ["account", "month"], "left")
        .groupBy("account", "month")
        .agg(F.zeroifnull(F.sum("euros")).alias("moved"))
    )
    monthly.withColumn("balance", F.sum("moved").over(Window.partitionBy("account").orderBy("month"))).orderBy(
        "account", "month"
    ).show()
    totals = euros.rollup("account", F.quarter("month").alias("quarter")).agg(
        F.sum("euros").alias("total"), F.grouping_id().alias("level")
    )
    totals.orderBy("level", "account", "quarter").coalesce(1).write.csv(
        str(home / "totals"), header=True, nullValue="all"
    )
    print([file.read_text() for file in (home / "totals").glob("*.csv")], totals.dtypes)
