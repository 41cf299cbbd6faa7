# The whole system on one machine, with a small pool to watch. See docs/deployment.md.
# Elasticsearch, Kibana and the page have no login, so every port is on loopback.
name: condorbus

x-condorbus: &condorbus
  build: {context: .., dockerfile: compose/Dockerfile, target: condorbus}
  restart: unless-stopped
  init: true
  environment:
    CONDORBUS_CONFIG: /etc/condorbus.toml
    CONDORBUS_BROKER_PASSWORD: &password ${BROKER_PASSWORD:?put one in compose/.env}
  volumes:
    - &config ./condorbus.toml:/etc/condorbus.toml:ro
  depends_on:
    rabbitmq: {condition: service_healthy}
    elasticsearch: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9118/healthz', timeout=5)"]
    <<: &patience {interval: 15s, timeout: 10s, retries: 4, start_period: 5m}

services:
  rabbitmq:
    image: rabbitmq:4.2.5
    # Its data is kept under its host name.
    hostname: rabbitmq
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_VHOST: condorbus
      RABBITMQ_DEFAULT_USER: condorbus
      RABBITMQ_DEFAULT_PASS: *password
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      # As root, the check could leave a cookie file that the server cannot read.
      test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, -q, check_port_connectivity]
      <<: *patience

  elasticsearch:
    image: elasticsearch:9.2.3
    restart: unless-stopped
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    ports: ["127.0.0.1:9200:9200"]
    volumes: ["elasticsearch:/usr/share/elasticsearch/data"]
    healthcheck:
      test: [CMD, curl, -fs, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]
      <<: *patience

  kibana:
    image: kibana:9.2.3
    restart: unless-stopped
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
    ports: ["127.0.0.1:5601:5601"]
    depends_on:
      elasticsearch: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, -fs, "http://127.0.0.1:5601/api/status"]
      <<: *patience

  pool:
    build: {context: .., dockerfile: compose/Dockerfile, target: pool}
    hostname: pool
    restart: unless-stopped
    init: true
    volumes: ["./pool.conf:/etc/pool.conf:ro", "./sleep.sub:/etc/sleep.sub:ro", "pool:/pool"]
    healthcheck:
      test: [CMD, condor_q, -totals]
      <<: *patience

  produce:
    <<: *condorbus
    command: [produce]
    volumes: [*config, "checkpoints:/data"]
    depends_on:
      rabbitmq: {condition: service_healthy}
      pool: {condition: service_healthy}

  # It has no port and no volume of its own, so `--scale index=3` works.
  index:
    <<: *condorbus
    command: [consume, index]

  hostmap:
    <<: *condorbus
    command: [consume, hostmap]

  summary:
    <<: *condorbus
    command: [consume, summary]

  notify:
    <<: *condorbus
    command: [consume, notify]

  page:
    <<: *condorbus
    command: [serve, --listen, "0.0.0.0:9118"]
    ports: ["127.0.0.1:8618:9118"]

  dashboards:
    <<: *condorbus
    command: [kibana, install, --url, "http://kibana:5601"]
    restart: on-failure
    depends_on:
      kibana: {condition: service_healthy}
    healthcheck: {disable: true}

volumes:
  checkpoints:
  elasticsearch:
  pool:
  rabbitmq:
