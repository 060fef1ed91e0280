# agentrun's binary, with what its sandbox and delegation need, for a user who is not root.
# Add the agent CLIs in an image of your own: see docs/guides/containers.md. Build it with docker/build.sh.
ARG BASE=ubuntu:24.04

FROM ${BASE}
# 1000 is most hosts' first user, who owns the mounted project. Ubuntu's image has one already.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates git ripgrep tini \
    && rm -rf /var/lib/apt/lists/* \
    && if id ubuntu >/dev/null 2>&1; then userdel --remove ubuntu; fi \
    && useradd --create-home --uid 1000 agent \
    && install -d -o agent -g agent /project
COPY agentrun /usr/local/bin/agentrun
COPY LICENSE THIRD-PARTY-LICENSES.txt /usr/local/share/licenses/agentrun/
ENV LANG=C.UTF-8
USER 1000:1000
WORKDIR /project
# Unpacks the binary now, so that no container has to.
RUN HOME=/home/agent agentrun --version
LABEL org.opencontainers.image.title=agentrun
ENTRYPOINT ["tini", "--", "agentrun"]
CMD ["--help"]
