# From the repository's root: docker build -f deploy/docker/Dockerfile -t pulsar-sifter .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/sifter && /opt/sifter/bin/pip install --no-cache-dir '/source[mpi]'

FROM python:3.11-slim-bookworm
COPY --from=build /opt/sifter /opt/sifter
RUN useradd --uid 10001 --home-dir /var/lib/sifter --create-home sifter && chmod 755 /var/lib/sifter
ENV PATH=/opt/sifter/bin:$PATH NUMBA_CACHE_DIR=/var/lib/sifter/cache
USER 10001
WORKDIR /var/lib/sifter
VOLUME /var/lib/sifter
CMD ["sifter", "--help"]
