"""Where the installed tools and the broker under test are."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("TOOLS_DIR", REPOSITORY / ".tools"))
OTTLA = Path(os.environ.get("OTTLA_BIN", REPOSITORY / "target/debug/ottla")).resolve()
