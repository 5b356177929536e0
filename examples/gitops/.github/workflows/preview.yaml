name: Preview
on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  preview:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      # Name the repository that holds template-reconciler, and the commit that your cluster runs.
      - uses: OWNER/template-reconciler@COMMIT
        with:
          paths: |
            dev
            prod
