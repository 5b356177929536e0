# Set RECONCILER to what pip should install, such as git+https://HOST/OWNER/template-reconciler@COMMIT.
# The image needs a Python that template-reconciler supports, git, and kustomize or kubectl.
preview:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  before_script:
    - pip install --quiet "$RECONCILER"
  script:
    - reconciler diff dev prod --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --format markdown >preview.md || test $? = 1
  artifacts:
    when: always
    expose_as: Preview
    paths: [preview.md]
