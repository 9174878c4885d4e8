"""Pipecat's own Smart Turn on some samples. Prints its model's folder and the probabilities."""

import json
import sys
from importlib.resources import files

import numpy as np
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

analyzer = LocalSmartTurnAnalyzerV3()
odds = [analyzer._predict_endpoint(s)["probability"] for s in np.load(sys.argv[1]).values()]
print(json.dumps({"folder": str(files("pipecat.audio.turn.smart_turn.data")), "odds": odds}))
