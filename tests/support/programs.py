"""Where the tests find programs: the pinned ones first."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
#: packaging/test.sh sets the variable, to put the binary through these tests.
AGENTRUN = os.environ.get("TEST_AGENTRUN") or str(Path(sys.executable).with_name("agentrun"))
PATH = os.pathsep.join(
    [str(TOOLS / "clis/node_modules/.bin"), str(TOOLS / "bin"), os.environ["PATH"]]
)
