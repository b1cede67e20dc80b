spring:
  main:
    banner-mode: "off"
  kafka:
    producer:
      compression-type: none
      batch-size: 10000
      properties:
        linger.ms: 100
    consumer:
      group-id: ${lab.topic}-readers
      auto-offset-reset: earliest

logging:
  level:
    root: warn
