"""Where the installed tools, the broker under test and the light client are."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("TOOLS_DIR", REPOSITORY / ".tools"))
OTTLA = Path(os.environ.get("OTTLA_BIN", REPOSITORY / "target/debug/ottla")).resolve()
LOAD = Path(os.environ.get("OTTLA_LOAD_BIN", OTTLA.parent / "examples/ottla-load")).resolve()
