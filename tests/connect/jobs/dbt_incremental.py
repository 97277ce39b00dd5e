"""The statements that dbt-spark sends for a seed, a view and an incremental model."""


def run(spark, home):
    statements = """
        /* {"app": "dbt"} */ create schema if not exists shop_dbt;
        show table extended in shop_dbt like 'none*';
        create table shop_dbt.raw_orders (`id` bigint, `user_id` bigint, `order_date` date, `status` string)
            using parquet;
        insert into shop_dbt.raw_orders values (cast(1 as bigint), cast(1 as bigint), cast('2024-01-01' as date),
            'placed'),
            (2, 3, date'2024-01-02', 'shipped'), (3, 1, date'2024-01-02', NULL);
        create or replace view shop_dbt.stg_orders comment 'renamed' as
            with source as (select * from shop_dbt.raw_orders),
                renamed as (select id as order_id, * except (id) from source)
            select * from renamed;
        create table shop_dbt.daily using parquet partitioned by (order_date) clustered by (user_id) into 2 buckets
            tblproperties ('team' = 'data') as select user_id, count(*) orders, order_date
                from shop_dbt.stg_orders group by all;
        insert into shop_dbt.raw_orders values (4, 3, date'2024-01-02', 'placed'), (5, 2, date'2024-01-03', 'returned');
        set spark.sql.sources.partitionOverwriteMode = DYNAMIC;
        create or replace temporary view daily__dbt_tmp as
            select /*+ COALESCE(1) */ user_id, count(*) orders, order_date from shop_dbt.stg_orders
            where order_date >= (select max(order_date) from shop_dbt.daily) group by 1, 3;
        insert overwrite table shop_dbt.daily partition (order_date) select `user_id`, `orders`, `order_date`
            from daily__dbt_tmp;
        reset spark.sql.sources.partitionOverwriteMode;
        alter table shop_dbt.daily change column orders comment 'per day'
    """
    for statement in statements.split(";"):
        spark.sql(statement).collect()
    spark.sql("select * from shop_dbt.daily order by all").show()
    spark.sql("describe table shop_dbt.daily").show()
    spark.sql("show partitions shop_dbt.daily").show(truncate=False)
    spark.sql("""
        select count(*) as failures, count(*) != 0 as should_warn from (
            with all_values as (select status as value_field, count(*) as n_records
                from shop_dbt.stg_orders group by status)
            select * from all_values where value_field not in ('placed', 'shipped')
        ) dbt_internal_test
    """).show()
    spark.sql("drop schema if exists shop_dbt cascade")
