services:
  ottla:
    environment:
      KAFKA_CONFLUENT_TIER_S3_BUCKET: ${BUCKET_NAME}
      KAFKA_CONFLUENT_TIER_S3_REGION: ${REGION:?give the bucket's region, such as eu-west-1}
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?give the keys for BUCKET_NAME}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?give the keys for BUCKET_NAME}
      AWS_SESSION_TOKEN:
      # For a store other than Amazon's.
      AWS_ENDPOINT_URL:
    # Not MinIO's volume: a data directory refuses a store that lacks its objects.
    volumes:
      - data-s3:/var/lib/ottla

volumes:
  data-s3:
