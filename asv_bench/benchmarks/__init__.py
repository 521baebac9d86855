"""The asv suite, which follows fastkm against its own history: `asv run --python=same`."""

import sys
from importlib.util import find_spec
from pathlib import Path

# asv imports this folder alone, but the data generators live one level up. Appending lets the
# installed fastkm, which is the commit under test, win over the checkout's.
ROOT = str(Path(__file__).resolve().parents[2])
if not find_spec("asv_bench"):
    sys.path.append(ROOT)
