import os
import tempfile

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Tests neither read nor fill the user's own cache.
_cache = tempfile.TemporaryDirectory(prefix="tensorlet-tests-")
os.environ["TENSORLET_CACHE_DIR"] = _cache.name

pytest_plugins = ["op_coverage"]
