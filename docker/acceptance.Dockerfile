# What the acceptance suite needs: Node, the pinned agent CLIs and bubblewrap.
# It contains no agentrun and no credentials: accept.sh mounts the binary, and keys come by environment.
# Do not publish it, since not every CLI's licence allows that. Build it with docker/build.sh.
ARG BASE=ubuntu:24.04

FROM ${BASE} AS clis
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates npm python3-venv
COPY package.json package-lock.json requirements.txt /opt/clis/
# The distribution's Node only installs. The lock file brings the one that the CLIs need.
RUN export NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    && npm ci --prefix /opt/clis --loglevel error --no-audit --no-fund \
    && python3 -m venv /opt/clis/python \
    && /opt/clis/python/bin/pip install --quiet --cert "$NODE_EXTRA_CA_CERTS" \
        --requirement /opt/clis/requirements.txt \
    && mkdir /opt/clis/bin \
    && ln -s ../python/bin/dsh /opt/clis/bin/dsh

FROM ${BASE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates curl git libatomic1 procps python3 ripgrep tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 tester
COPY --from=clis /opt/clis /opt/clis
ENV PATH=/opt/clis/node_modules/.bin:/opt/clis/bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8
USER tester
WORKDIR /home/tester
ENTRYPOINT ["tini", "--"]
CMD ["bash"]
