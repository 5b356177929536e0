# Any Debian-based image with a Python that pyproject.toml allows, its venv module, and CA certificates.
ARG BASE_IMAGE=python:3.11-slim-bookworm

# Helm publishes archives, but no image. The checksums are those of its release notes.
FROM ${BASE_IMAGE} AS helm
ARG HELM_VERSION=4.2.0
ARG HELM_SHA256_AMD64=97dbeb971be4ac4b27e3839976d9564c0fb35c6f3b1da89dd1e292d236af4096
ARG HELM_SHA256_ARM64=1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670
ARG HELM_DOWNLOADS=https://get.helm.sh
WORKDIR /helm
RUN arch=$(dpkg --print-architecture) \
 && case $arch in \
      amd64) checksum=$HELM_SHA256_AMD64 ;; \
      arm64) checksum=$HELM_SHA256_ARM64 ;; \
      *) echo "the image is for amd64 and arm64, not $arch" >&2; exit 1 ;; \
    esac \
 && python3 -c 'import sys, urllib.request; urllib.request.urlretrieve(sys.argv[1], "helm.tar.gz")' \
      "$HELM_DOWNLOADS/helm-v$HELM_VERSION-linux-$arch.tar.gz" \
 && echo "$checksum  helm.tar.gz" | sha256sum --check --strict \
 && tar --extract --file helm.tar.gz --strip-components 1 --no-same-owner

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
COPY --from=helm /helm/helm /usr/local/bin/helm
COPY --from=helm /helm/LICENSE /usr/local/share/doc/helm/LICENSE
COPY --from=build /opt/reconciler /opt/reconciler
ENV PATH=/opt/reconciler/bin:$PATH HOME=/tmp PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["tini", "--", "reconciler"]
CMD ["run"]
