# docker compose up
#
# The tier is a local MinIO. With BUCKET_NAME it is that bucket on S3, which also needs REGION,
# AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
name: ottla
include:
  - path:
      - compose/broker.yaml
      - compose/store${BUCKET_NAME:+-s3}.yaml
