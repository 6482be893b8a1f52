# PostgreSQL and one replica of the control plane. From the repository's root, once:
#
#   export COMPOSE_FILE=deploy/compose.yaml COMPOSE_ENV_FILES=~/harness.env
#   (umask 077; set -C; printf '%s=%s\n' HARNESS_SECRET "$(openssl rand -hex 32)" \
#     POSTGRES_PASSWORD "$(openssl rand -hex 32)" > ~/harness.env)
#   docker compose run --rm server server init --address harness.example:7420 --name admin
#
# That prints the first administrator's invitation. Back up ~/harness.env, then `docker compose up -d`.
name: harness

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: harness
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of compose.yaml}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [database]
    shm_size: 256mb
    healthcheck:
      # Over TCP, because the temporary server that makes the database answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=harness]
      interval: 5s
      start_period: 1m
    restart: unless-stopped
    stop_grace_period: 1m

  server:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      # No TLS, because the link never leaves the internal network.
      HARNESS_DATABASE_URL: postgres://harness:${POSTGRES_PASSWORD:?}@postgres/harness?sslmode=disable
      HARNESS_SECRET: ${HARNESS_SECRET:?see the top of compose.yaml}
    ports:
      - "7420:7420"
      # Metrics and health checks ask for no login.
      - "127.0.0.1:7421:7421"
    networks: [default, database]
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 15s

networks:
  database:
    internal: true

volumes:
  postgres:
