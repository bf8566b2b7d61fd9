# floorcast on Kafka, with the simulated shop: docker compose up --detach
#
#   the board    http://localhost:8000   its password: docker compose exec board cat /data/board-token
#   Grafana      http://localhost:3000
#   Prometheus   http://localhost:9090
#   Kafka        127.0.0.1:9092
#
# docs/guides/deploying.md tells how to use your own plant, or a GPU.
name: floorcast

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # which rotates its files

x-floorcast: &floorcast
  <<: *service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 30s
  working_dir: /plant
  environment: &environment
    FLOORCAST_BROKER: kafka:19092
    FLOORCAST_CONFIG: floorcast.toml
    FLOORCAST_TOKEN:
    FLOORCAST_BOARD_TOKEN:
    FLOORCAST_WEBHOOK_URL:
  volumes:
    - &plant ./deploy/shop:/plant:ro
    - data:/data
  depends_on:
    kafka:
      condition: service_healthy
    first-model:
      condition: service_completed_successfully

x-ready: &ready
  test:
    - CMD
    - python
    - -c
    - import urllib.request as r; r.build_opener(r.ProxyHandler({})).open("http://127.0.0.1:8000/readyz")
  interval: 10s
  timeout: 10s
  start_period: 5m

services:
  kafka:
    <<: *service
    image: apache/kafka:4.1.0
    environment:
      CLUSTER_ID: floorcastComposeKafkaA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no replica to fall back on, a record must be on disk before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 5m

  first-model:
    <<: *floorcast
    command: shop train
    restart: "no"
    depends_on: {}

  worker:
    <<: *floorcast
    command: worker --port 8000
    volumes: [*plant, "data:/data:ro"]
    healthcheck: *ready
    deploy:
      replicas: ${WORKERS:-2}

  trainer:
    <<: *floorcast
    command: trainer --port 8000
    healthcheck: *ready

  board:
    <<: *floorcast
    command: board --port 8000
    environment:
      <<: *environment
      FLOORCAST_SLACK_URL:
      FLOORCAST_TEAMS_URL:
      FLOORCAST_SMTP_PASSWORD:
      FLOORCAST_BOARD_URL:
    volumes: [*plant, "data:/data:ro"]
    ports: ["127.0.0.1:${BOARD_PORT:-8000}:8000"]
    healthcheck: *ready

  shop:
    <<: *floorcast
    command: shop run --bookmark /data/bookmark --rate ${SHOP_RATE:-0.5}
    depends_on:
      worker:
        condition: service_healthy

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.2
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 5m

  # It has no account and no state of its own: whoever reaches it may look, and no one may edit.
  grafana:
    <<: *service
    image: grafana/grafana:12.3.2
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/floor.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 5m

volumes:
  data:
  kafka:
  prometheus:
