"""A web server's log, parsed by patterns, with its bots set apart."""

from pyspark.sql import functions as F


def run(spark, home):
    agents = ["Mozilla/5.0 (X11; Linux) Firefox/121.0", "Googlebot/2.1", "curl/8.4"]
    lines = [
        f"10.0.{n % 3}.{n % 7} - - [{10 + n % 2}/Mar/2024:0{n % 9}:15:{10 + n}  +0100] "
        f'"GET /shop/item%20{n % 4}?q=a+b&page={n % 3} HTTP/1.1" '
        f'{[200, 404, 500, 200][n % 4]} {"-" if n % 5 == 0 else n * 311} "{agents[n % 3]}"'.replace("  ", " ")
        for n in range(40)
    ]
    (home / "access.log").write_text("\n".join([*lines, "garbage"]))
    pattern = r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+|-) "([^"]*)"$'
    part = {
        name: F.regexp_extract("value", pattern, n)
        for n, name in enumerate("ip at verb url status size agent".split(), 1)
    }
    hits = (
        spark.read.text(str(home / "*.log"))
        .where(F.col("value").rlike(pattern))
        .withColumns(part)
        .withColumn("at", F.to_timestamp("at", "dd/MMM/yyyy:HH:mm:ss Z"))
        .withColumn("size", F.col("size").try_cast("long"))
        .withColumn("url", F.concat(F.lit("http://shop"), "url"))
        .withColumn("path", F.url_decode(F.parse_url("url", F.lit("PATH"))))
        .withColumn("query", F.str_to_map(F.parse_url("url", F.lit("QUERY")), F.lit("&"), F.lit("=")))
        .withColumn("source", F.element_at(F.split(F.input_file_name(), "/"), -1))
        .withColumn("is_bot", F.lower("agent").contains("bot") | F.col("agent").startswith("curl"))
    )
    hits.groupBy("is_bot", F.date_format("at", "yyyy-MM-dd EEE").alias("day"), "source").agg(
        F.count("*"), F.approx_count_distinct("ip"), F.format_number(F.sum("size") / 1024, 1), F.mode("status", True)
    ).orderBy("is_bot", "day").show()
    hits.crosstab("path", "status").select("path_status", "200", "404", "500").orderBy("path_status").show()
    hits.groupBy(F.window("at", "6 hours"), F.col("query.page")).count().orderBy("window", "page").show(5, False)
