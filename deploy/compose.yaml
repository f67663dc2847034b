# Everthread with its three servers. Put PASSWORD and the model's settings in deploy/.env.
name: everthread

x-everthread: &everthread
  build:
    context: ..
    dockerfile: deploy/Containerfile
  image: everthread
  hostname: everthread  # It stays the same, so that forked agents count as this machine's.
  restart: unless-stopped
  env_file: .env
  environment:
    EVERTHREAD_DATABASE_URL: postgresql://everthread:${PASSWORD:?set it in deploy/.env}@postgres/everthread
    EVERTHREAD_CHROMA__URL: http://chroma:8000
    EVERTHREAD_NEO4J__URI: bolt://neo4j:7687
    EVERTHREAD_NEO4J__PASSWORD: ${PASSWORD}
  volumes:
    - home:/data
    - cache:/cache
  depends_on:
    postgres:
      condition: service_healthy
    chroma:
      condition: service_started
    neo4j:
      condition: service_started

services:
  serve:
    <<: *everthread
    ports:
      - 127.0.0.1:8765:8765

  worker:
    <<: *everthread
    command: [worker]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: everthread
      POSTGRES_PASSWORD: ${PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --username, everthread, --host, 127.0.0.1]
      interval: 5s
      retries: 20
    volumes:
      - postgres:/var/lib/postgresql/data

  chroma:
    image: chromadb/chroma:1.5.9
    restart: unless-stopped
    volumes:
      - chroma:/data

  neo4j:
    image: neo4j:5
    restart: unless-stopped
    environment:
      NEO4J_AUTH: neo4j/${PASSWORD}
    volumes:
      - neo4j:/data

volumes:
  home:
  cache:
  postgres:
  chroma:
  neo4j:
