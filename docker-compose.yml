# Kafka, Redis, two workers, the gateway and a simulated class, on one machine:
#   docker compose up          the demo service prints the link to the class page
# Kafka and Redis ask for no password, so every port is published on loopback only.
name: learnstream

x-learnstream: &learnstream
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp] # A rebuild sorts a large partition's events there.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    LEARNSTREAM_KAFKA: kafka:29092
    LEARNSTREAM_REDIS: redis://redis:6379
    LEARNSTREAM_MODEL: /opt/demo-bundle

# The secret that signs tokens is made on the first start, and lives only in its volume.
x-with-secret: &with-secret
  entrypoint:
    - sh
    - -c
    - LEARNSTREAM_TOKEN_SECRET="$$(cat /data/secret)" exec learnstream "$$@"
    - learnstream
  volumes: ["secret:/data:ro"]

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,SERVICES://:29092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:29092", --list]
      interval: 30s
      timeout: 30s
      start_period: 2m

  redis:
    image: redis:7.2-alpine
    restart: unless-stopped
    command: [redis-server, --save, "60 1", --maxmemory-policy, noeviction, --rdbcompression, "no"]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 1m

  worker:
    <<: *learnstream
    command: [worker, --http-port, "9470"]
    restart: unless-stopped
    stop_grace_period: 30s
    deploy: {replicas: 2}
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9470/readyz')"]
      interval: 5s
      start_period: 1m

  secret:
    <<: *learnstream
    entrypoint: [sh, -c]
    command:
      - umask 077; test -s secret || python -c 'import secrets; print(secrets.token_hex())' > secret
    volumes: ["secret:/data"]

  gateway:
    <<: [*learnstream, *with-secret]
    command: [serve, --host, 0.0.0.0, --port, "8000", --notice, Simulated class]
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      secret: {condition: service_completed_successfully}
      worker: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 5s
      start_period: 1m

  demo:
    <<: [*learnstream, *with-secret]
    command: [demo, --gateway, "http://gateway:8000", --link, "http://127.0.0.1:8000"]
    depends_on:
      gateway: {condition: service_healthy}

volumes:
  kafka:
  redis:
  secret:
