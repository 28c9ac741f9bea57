# A server and two workers, each with an embedded Ray, then PostgreSQL, and Jaeger at http://localhost:16686.
name: steadrun

services:
  server: &steadrun
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      STEADRUN_STORE: postgresql://steadrun:${POSTGRES_PASSWORD:?choose a password of letters and digits}@postgres/steadrun
      STEADRUN_TOKEN: ${STEADRUN_TOKEN:?choose a long random token}
      STEADRUN_MODEL: ${STEADRUN_MODEL:?name a model, or fake}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      GEMINI_API_KEY: ${GEMINI_API_KEY:-}
      DEEPSEEK_API_KEY: ${DEEPSEEK_API_KEY:-}
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces
    ports: ["127.0.0.1:8000:8000"]
    init: true
    shm_size: 1gb
    # Longer than STEADRUN_DRAIN_SECONDS.
    stop_grace_period: 40s
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 30s
    depends_on:
      postgres: {condition: service_healthy}
      jaeger: {condition: service_started}

  worker:
    <<: *steadrun
    command: [steadrun, worker, --agent, agent.py, --port, "8000"]
    ports: []
    deploy: {replicas: 2}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: steadrun
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password of letters and digits}
    command: [postgres, -c, max_connections=500]
    volumes: ["store:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, steadrun]
      interval: 2s
      retries: 30

  jaeger:
    image: jaegertracing/jaeger:2.21.0
    ports: ["127.0.0.1:16686:16686"]

volumes:
  store:
