# The worker and the inbox. Build from the checkout's top: docker build -f deploy/Dockerfile .
FROM python:3.13-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/remit \
    && /opt/remit/bin/pip install --no-cache-dir --constraint /source/requirements.txt /source

FROM python:3.13-slim-trixie
# Add the toolchains that your missions need: the sandbox shows what is on this PATH.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git openssh-client \
    && rm -rf /var/lib/apt/lists/*
# The owner of the workspaces that are mounted.
ARG UID=1000
RUN useradd --non-unique --uid "$UID" --create-home remit \
    && install --directory --owner remit --mode 700 /var/lib/remit
COPY --from=build /opt/remit /opt/remit
ENV REMIT_HOME=/var/lib/remit
USER remit
ENTRYPOINT ["/opt/remit/bin/remit"]
CMD ["worker", "--pool=default", "--ceiling=default"]
