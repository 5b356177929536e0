# Any Debian-based image with Python 3.11 or later, its venv module, and CA certificates.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY requirements.txt requirements-build.txt ./
RUN python3 -m venv /opt/build \
 && /opt/build/bin/pip install --quiet --no-cache-dir --require-hashes --requirement requirements-build.txt \
 && python3 -m venv --without-pip /opt/reconciler \
 && /opt/build/bin/pip --python /opt/reconciler/bin/python install --quiet --no-cache-dir \
      --require-hashes --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY templates templates
COPY reconciler reconciler
RUN /opt/build/bin/hatchling build --target wheel \
 && /opt/build/bin/pip --python /opt/reconciler/bin/python install --quiet --no-deps --no-index dist/*.whl
# Python packages with further drivers, as pip takes them, with spaces between them.
ARG DRIVERS=""
RUN [ -z "$DRIVERS" ] || /opt/build/bin/pip --python /opt/reconciler/bin/python install --quiet --no-cache-dir $DRIVERS

FROM ${BASE_IMAGE}
# git and ssh are for --git, and tini reaps what git leaves behind.
# ssh needs the user to have a name, which libnss-unknown gives to any user that a cluster assigns.
# useradd goes first, as it would then find every ID taken.
RUN useradd --uid 65532 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin reconciler \
 && apt-get update -qq \
 && apt-get install -qq --no-install-recommends git libnss-unknown openssh-client tini \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY --from=build /opt/reconciler /opt/reconciler
ENV PATH=/opt/reconciler/bin:$PATH HOME=/tmp PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["tini", "--", "reconciler"]
CMD ["run"]
