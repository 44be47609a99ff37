# memsieve in front of pgvector, with its ledger on Redis. docs/kubernetes.md says how to start it.
name: memsieve

services:
  memsieve:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    ports:
      - 127.0.0.1:8700:8700
      - 127.0.0.1:8732:8732
    environment:
      MEMSIEVE_SECRET: ${MEMSIEVE_SECRET:?put it in .env}
      MEMSIEVE_OPERATOR_KEY: ${MEMSIEVE_OPERATOR_KEY:?put it in .env}
      APP_KEY: ${APP_KEY:?put it in .env}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes:
      # The folder, because a file mounted alone doesn't follow an editor that replaces it.
      - ./config:/etc/memsieve:ro
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    networks: [default, stores]
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8700/readyz')"]
      interval: 5s
      timeout: 7s
    # A write may wait 300 seconds on its store.
    stop_grace_period: 340s
    restart: unless-stopped

  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    networks: [stores]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30
    restart: unless-stopped

  postgres:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
    networks: [stores]
    healthcheck:
      # Over TCP, which stays closed until the schema is made.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, app]
      interval: 2s
      retries: 30
    restart: unless-stopped

networks:
  # An application on the default network reaches the stores only through memsieve.
  stores: {internal: true}

volumes:
  redis:
  postgres:
