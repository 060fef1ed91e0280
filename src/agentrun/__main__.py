import sys

from agentrun.cli.main import main

sys.exit(main())
