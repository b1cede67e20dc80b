"""The benchmark: Ottla beside Apache Kafka and beside the machine's own limits.

Each module in `parts` measures in rounds, records samples, and declares the lines of the table
that it fills. The rest is the frame, which knows no workload.
"""
