"""These tests use the mock vendor, in a network namespace that has only loopback."""

from interop.conftest import collect_ignore_glob  # noqa: F401
from logins.conftest import pytest_pyfunc_call, vendor  # noqa: F401
