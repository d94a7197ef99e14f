"""Times Pumice and its peers on the same models. Run `python -m bench --help` in the repository's root."""

import sys
from pathlib import Path

# The language models are timed exactly as the text example runs them.
sys.path.append(str(Path(__file__).parent.parent / "examples"))
