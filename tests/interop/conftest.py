"""These tests are heavy. They are collected only under scripts/interop.sh, or by a file's name."""

import os

collect_ignore_glob = [] if os.environ.get("TEST_INTEROP") else ["test_*.py"]
