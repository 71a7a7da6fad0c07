# See docs/deployment.md. Set POSTGRES_PASSWORD and TICKONCE_TOKEN, then: docker compose -p tickonce up --build
x-app: &app
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  environment: &store
    TICKONCE_URL: postgresql://app@postgres:5432/app
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}  # apart from the URL, so it needs no escaping

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that the image runs while it sets itself up listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, app]
      interval: 2s
      retries: 30

  # Workers would set the store up themselves, but the dashboard does not.
  migrate:
    <<: *app
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *app
    # The port is not published. A Prometheus on this network finds each replica under the name `worker`.
    command: [run, "app:scheduler", --health, "0.0.0.0:8080", --metrics, --shutdown-timeout, 20s]
    stop_grace_period: 30s
    restart: unless-stopped
    deploy: {replicas: 2}
    depends_on: &migrated
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as http; http.urlopen('http://127.0.0.1:8080/')"]
      interval: 10s
      timeout: 5s

  dashboard:
    <<: *app
    command: [web, --host, 0.0.0.0, --port, "8421"]
    restart: unless-stopped
    environment:
      <<: *store
      TICKONCE_TOKEN: ${TICKONCE_TOKEN:?choose a token for the dashboard}
    ports: ["127.0.0.1:8421:8421"]
    depends_on: *migrated
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as http; http.urlopen('http://127.0.0.1:8421/health')"]
      interval: 10s
      timeout: 5s

volumes:
  postgres:
