services:
  ottla:
    environment:
      KAFKA_CONFLUENT_TIER_S3_BUCKET: ottla
      AWS_ENDPOINT_URL: http://minio:9000
      AWS_ACCESS_KEY_ID: &user ottla
      AWS_SECRET_ACCESS_KEY: &password only-for-containers
    volumes:
      - data:/var/lib/ottla
    depends_on:
      minio:
        condition: service_healthy

  minio:
    # MinIO has withdrawn its images. This is the build that Ottla's tests run.
    build:
      dockerfile_inline: |
        FROM mambaorg/micromamba:2
        RUN micromamba install --yes --name base --channel conda-forge minio-server=2025.01.20.14.49.07
    user: root
    working_dir: /var/lib/minio
    # A folder that is there at the start is a bucket.
    command: [bash, -c, mkdir -p ottla && exec minio server --quiet "$$PWD"]
    environment:
      MINIO_ROOT_USER: *user
      MINIO_ROOT_PASSWORD: *password
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes:
      - bucket:/var/lib/minio
    healthcheck:
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/9000 &&
          printf 'GET /minio/health/cluster HTTP/1.0\r\nHost: minio\r\n\r\n' >&3 &&
          grep -q '^HTTP/1.. 200' <&3
      interval: 2s
      retries: 30

volumes:
  data:
  bucket:
