"""One timed read in a fresh process, with pandas' defaults or with the engine that is named."""
import json
import sys
import time

import pandas

started = time.perf_counter()
frame = pandas.read_csv(sys.argv[1], engine=sys.argv[2])
print(json.dumps({"seconds": time.perf_counter() - started, "rows": len(frame), "version": pandas.__version__}))
