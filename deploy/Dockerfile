# From the checkout's root: docker build -f deploy/Dockerfile -t memsieve .
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /build
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv --without-pip /opt/memsieve \
    && python -m pip --python /opt/memsieve/bin/python install --no-cache-dir --constraint constraints.txt '.[pgvector]'

FROM ${BASE}
COPY --from=build /opt/memsieve /opt/memsieve
RUN install -d -o 10001 -g 10001 -m 0700 /var/lib/memsieve
ENV PATH=/opt/memsieve/bin:$PATH
ENV MEMSIEVE_DATA_DIR=/var/lib/memsieve
VOLUME /var/lib/memsieve
# Every command finds a memsieve.yaml that is mounted here.
WORKDIR /etc/memsieve
# By number, so that Kubernetes can tell that it isn't root.
USER 10001:10001
ENTRYPOINT ["memsieve"]
CMD ["serve"]
