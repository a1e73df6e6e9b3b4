#!/usr/bin/env bash
# Writes the plans that tests/plans pins, as the planners now make them.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

build_with_python all hypothesis ml_dtypes pytest
KILN_TEST_RENEW_PLANS=1 "$python" -B -m pytest --quiet tests/python/test_plans.py
git --no-pager diff --stat tests/plans
