"""Spark's side of spark-folders.test.ts. `write FOLDER` also made test/fixtures/spark-folders."""
import datetime
import json
import sys

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

step, folder, *names = sys.argv[1:]
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.timestampType", "TIMESTAMP_NTZ")
    .getOrCreate()
)


def found_in(name):
    """The types and rows that Spark reads, with vectors as lists."""
    table = spark.read.format(name.split(".")[-1]).option("header", True).option("inferSchema", True).load(f"{folder}/{name}")
    types = dict(table.dtypes)
    for column in [column for column, kind in types.items() if kind == "vector"]:
        # vector_to_array refuses a null.
        lists = table.where(table[column].isNotNull()).select("id", vector_to_array(column).alias("list"))
        table = table.join(lists, "id", "left").drop(column).withColumnRenamed("list", column)
    return {"types": types, "rows": [row.asDict() for row in table.select(*types).orderBy("id").collect()]}


if step == "write":
    day, time = datetime.date(2024, 2, 29), datetime.datetime(1969, 12, 31, 23, 59, 58, 500000)
    awkward = "a b+c/é😀:%41='\"#?*\\{[]^}"
    rows = [
        (0, Vectors.dense([1, 2, 3]), 2024, "n", "01", 2**40, 0.5, day, time, True),
        (1, Vectors.sparse(3, [1], [5]), 2024, "n", "01", 2**40, 0.5, day, time, True),
        (2, None, 2023, awkward, "12", -1, 2.0, None, datetime.datetime(2024, 1, 2), False),
        (3, Vectors.sparse(3, [], []), None, None, None, None, None, None, None, None),
    ]
    keys = ["year", "_region", "month", "big", "share", "day", "time", "flag"]
    table = spark.createDataFrame(rows, ["id", "features", *keys]).coalesce(1)
    table.select("id", "features", *keys[:2]).write.partitionBy(*keys[:2]).parquet(f"{folder}/vectors.parquet")
    table.select("id", *keys[2:]).write.partitionBy(*keys[2:]).parquet(f"{folder}/types.parquet")
    plain = table.select("id", *keys[:2]).write.partitionBy(*keys[:2])
    plain.option("header", True).csv(f"{folder}/text.csv")
    plain.json(f"{folder}/text.json")
    names = ["vectors.parquet", "types.parquet", "text.csv", "text.json"]

with open(f"{folder}/found.json", "w") as file:
    json.dump({name: found_in(name) for name in names}, file, default=lambda value: value.isoformat())
