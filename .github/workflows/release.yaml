# docs/development.md says how to set it up, and how to run its steps by hand.
name: Release
on:
  push:
    tags: ["v*"]

permissions: {}

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}
  IMAGE: ${{ vars.REGISTRY }}/template-reconciler

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Check the versions, and build the wheel and the chart
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY to HOST/OWNER}"
          python3 -m venv "$RUNNER_TEMP/build"
          "$RUNNER_TEMP/build/bin/pip" install --quiet --require-hashes --requirement requirements-build.txt
          "$RUNNER_TEMP/build/bin/python" -m scripts.release "$GITHUB_REF_NAME" "$IMAGE"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: packages
          path: dist/
          if-no-files-found: error
      - name: Check that every dependency has wheels
        run: |
          "$RUNNER_TEMP/build/bin/pip" install --quiet uv==0.13.15
          PATH="$RUNNER_TEMP/build/bin:$PATH" python -m scripts.check_wheels

  image:
    needs: package
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    permissions:
      contents: read
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Build the image, and try it
        run: |
          name="$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --platform "linux/$ARCH" --tag "$name" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .
          docker run --rm --interactive --network none --read-only --tmpfs /tmp --entrypoint sh "$name" \
            < scripts/check_image.sh
          docker save --output "image-$ARCH.tar" "$name"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: image-${{ matrix.arch }}
          path: image-${{ matrix.arch }}.tar
          if-no-files-found: error
          retention-days: 7

  # The only job that may write. It starts once all is built, and runs no code of the project or its dependencies.
  publish:
    needs: [package, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          merge-multiple: true
      - name: Push the image and the chart
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          version="${GITHUB_REF_NAME#v}"
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"
          for arch in amd64 arm64; do
            docker load --input "image-$arch.tar"
            docker push "$IMAGE:$version-$arch"
          done
          docker buildx imagetools create --tag "$IMAGE:$version" "$IMAGE:$version-amd64" "$IMAGE:$version-arm64"
          helm push "template-reconciler-$version.tgz" "oci://$REGISTRY/charts"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.whl *.tgz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes \
            ./*.whl ./*.tgz SHA256SUMS
