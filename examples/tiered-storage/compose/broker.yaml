services:
  ottla:
    build: ../../..
    # Kafka's port has no authentication here, so only this machine gets it.
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:9021:9021
    environment:
      # Clients on the host use 127.0.0.1:9092, and other containers ottla:29092.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:29092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://ottla:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT
      KAFKA_LOG_SEGMENT_BYTES: 100MiB
      KAFKA_CONFLUENT_TIER_LOCAL_HOTSET_MS: 1m
      # Records are deleted for good after ten minutes. Raise this before you keep any.
      KAFKA_LOG_RETENTION_MS: 10m
      # The dashboard's password. Unless you set one, the first start makes and shows it.
      OTTLA_HTTP_TOKEN:
    # A clean stop uploads what remains.
    stop_grace_period: 1m
    read_only: true
    cap_drop: [ALL]
