"""What dbt's cross-database macros and dbt-utils expand to on Spark."""


def run(spark, home):
    spark.sql("""
        with p as (select 0 as generated_number union all select 1),
        unioned as (select p0.generated_number * power(2, 0) + p1.generated_number * power(2, 1)
            + p2.generated_number * power(2, 2) + 1 as n
            from p as p0 cross join p as p1 cross join p as p2),
        spine as (
            select date(to_timestamp(to_unix_timestamp(coalesce(to_timestamp('2024-02-26'),
                nvl2(to_timestamp('2024-02-26'), assert_true(true), null)))
                + cast((row_number() over (order by n) - 1) * 86400 as int))) as date_day
            from unioned where n <= 6
        )
        select date_day,
            md5(cast(concat(coalesce(cast(date_day as string), '_dbt_utils_surrogate_key_null_'), '-',
                coalesce(cast(null as string), 'x')) as string)) as key,
            date_trunc('week', date_day) as week, last_day(date_day) as month_end,
            floor(months_between(date_day, date'2023-11-30') / 3) as quarters,
            ceil(datediff(date_day, '2024-01-01') / 7) as weeks,
            split(string(date_day), concat('\\\\', '-'))[1] as part,
            1 / nullif(day(date_day) - 1, 0) as safe, weekofyear(date_day) as iso, dayofweek(date_day) as weekday,
            timestampadd(hour, 5, date_day) as later,
                convert_timezone('UTC', 'Asia/Tokyo', cast(date_day as timestamp_ntz)) as tokyo
        from spine order by date_day
    """).show(truncate=False)
    spark.sql("""
        select k, array_join(slice(sort_array(collect_list(v)), 1, 2), '|') as listed, bool_or(v > 'b') as any,
            any_value(k) as one,
            listagg(distinct v, ',') within group (order by v desc) as all,
            sum(case when v = 'a' then 1 else 0 end) as `a`,
                percentile_cont(0.5) within group (order by length(v)) as middle
        from values (1, 'c'), (1, 'a'), (1, 'bb'), (1, 'a'), (2, null) t(k, v) group by k order by k
    """).show()
