# A team on one machine. Run `deploy/compose/secrets.sh DIR` first: see docs/deploy.md.
name: remit

x-remit: &remit
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args:
      UID: ${REMIT_UID:?run deploy/compose/secrets.sh}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]

x-team: &team
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: remit
  REMIT_DATABASE_URL: postgresql://remit:${REMIT_DB_PASSWORD:?run deploy/compose/secrets.sh}@postgres:5432/remit
  REMIT_CODEC_KEY:
  REMIT_INBOX_URL:

x-tools: &tools
  image: temporalio/admin-tools:1.31.0
  entrypoint: [/bin/sh]
  volumes: ["./deploy/compose:/scripts:ro"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/secrets.sh}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?run deploy/compose/secrets.sh}
      REMIT_DB_PASSWORD: ${REMIT_DB_PASSWORD:?run deploy/compose/secrets.sh}
    command: [postgres, -c, max_connections=300]
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/compose/databases.sh:/docker-entrypoint-initdb.d/databases.sh:ro
    healthcheck:
      # Over TCP, which is off until the databases have been made.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 60

  schemas:
    <<: *tools
    command: [/scripts/schemas.sh]
    environment:
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?run deploy/compose/secrets.sh}
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?run deploy/compose/secrets.sh}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/remit.yaml
    ports: ["127.0.0.1:7233:7233"]
    volumes: ["./deploy/compose/temporal.yaml:/etc/temporal/config/dynamicconfig/remit.yaml:ro"]
    depends_on:
      schemas: {condition: service_completed_successfully}

  namespace:
    <<: *tools
    command: [/scripts/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: remit
    depends_on: [temporal]

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: remit
      # It has no login, so it must not be a way to answer an ask.
      TEMPORAL_DISABLE_WRITE_ACTIONS: "true"
    ports: ["127.0.0.1:8233:8080"]
    depends_on: [temporal]

  worker:
    <<: *remit
    command:
      - worker
      - --root=${REMIT_ROOT:?run deploy/compose/secrets.sh}
      - --pool=default
      - --ceiling=${REMIT_CEILING:-default}
      - --listen=0.0.0.0:9464
    environment:
      <<: *team
      # Missions that are fired on the host come to this worker.
      REMIT_HOST: ${REMIT_HOST:?run deploy/compose/secrets.sh}
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GEMINI_API_KEY:
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - worker:/var/lib/remit
      - {type: bind, source: "${REMIT_ROOT}", target: "${REMIT_ROOT}"}
    # What bubblewrap needs in a container: namespaces, mounts and a /proc of its own.
    security_opt:
      - seccomp=./deploy/seccomp.json
      - apparmor=unconfined
      - systempaths=unconfined
      - no-new-privileges=true
    stop_grace_period: 90s
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9464/readyz"]
    depends_on:
      namespace: {condition: service_completed_successfully}

  inbox:
    <<: *remit
    command: [web, --host=0.0.0.0, --port=8377]
    environment: *team
    ports: ["127.0.0.1:8377:8377"]
    security_opt: [no-new-privileges=true]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8377/healthz"]
    depends_on: [worker]

volumes:
  postgres:
  worker:
