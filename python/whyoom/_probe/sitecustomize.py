"""What `whyoom run --probe` puts first on PYTHONPATH. Any Python may run this, however old."""

import os
import sys

here = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.hexversion >= 0x03080000:
        __import__("_whyoom_probe").start(prints=True)
finally:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    ours = sys.modules.pop(__name__)
    try:
        # The site's own, which this one has hidden.
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, ours)
