#!/bin/sh
# Runs inside the image, and fails if one of its programs or compiled dependencies does not work there:
#   docker run --rm --interactive --entrypoint sh IMAGE < scripts/check_image.sh
set -eu
helm version
git --version
ssh -V
python -c 'import reconciler.cli.run, re2; from cel_expr_python import cel'
reconciler init /tmp/site
reconciler render /tmp/site/examples/hello.yaml --packs /tmp/site > /dev/null
