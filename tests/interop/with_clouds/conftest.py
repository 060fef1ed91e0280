"""These tests use the mock clouds, in a network namespace that has only loopback."""

from clouds.conftest import pytest_pyfunc_call, vendor  # noqa: F401
from interop.conftest import collect_ignore_glob  # noqa: F401
