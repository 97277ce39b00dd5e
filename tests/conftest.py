import os

# Spark runs briefly here, on little data, where the JVM's second compiler and parallel collector only cost time.
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m")
