"""Times NeSy4PPM on one Helpdesk case. rules_nesy4ppm.py runs this in NeSy4PPM's environment."""

import csv
import json
import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", TF_CPP_MIN_LOG_LEVEL="3")

from NeSy4PPM.Data_preprocessing import shared_variables
from NeSy4PPM.Data_preprocessing.log_utils import LogData
from NeSy4PPM.Data_preprocessing.utils import Encodings, NN_model, load_bk
from NeSy4PPM.Prediction import inference_algorithm
from NeSy4PPM.Prediction.predict_suffix import predict_evaluate
from NeSy4PPM.Training.train_model import learn

TRAINING_CASES, EPOCHS = 400, 3  # enough for suffixes of the usual length, which sets their cost

drift, folder = map(Path, sys.argv[1:])
log = LogData(drift, train_log="helpdesk_train.xes.gz", test_log="helpdesk_test.xes.gz")
log.evaluation_prefix_start, log.evaluation_prefix_end = 1, 4
network = {"encoder": Encodings.Index_based, "model_arch": NN_model.Transformer}
if not list(folder.rglob("*.keras")):
    shared_variables.epochs = EPOCHS
    log.training_trace_ids = log.training_trace_ids[-TRAINING_CASES:]
    learn(log, **network, resource=True, output_folder=folder)

started = []
with patch.object(  # it calls this before each prefix length
    inference_algorithm.tqdm,
    "pandas",
    lambda real=inference_algorithm.tqdm.pandas: (started.append(time.process_time()), real()),
):
    predict_evaluate(
        log,
        **network,
        output_filename="timed.csv",
        output_folder=folder,
        evaluation_trace_ids=log.evaluation_trace_ids[:1],
        bk_model=load_bk(drift / "helpdesk.decl"),
        beam_size=3,
        weight=0.9,
        resource=True,
    )
seconds = time.process_time() - started[1]  # the first suffix also warms TensorFlow up
with next(folder.rglob("timed.csv")).open() as results:
    steps = [
        row["Predicted Acts"].count(">>") + 1 for row in csv.DictReader(results, quotechar="|")
    ]
del steps[0]
count = len(steps)
print(json.dumps({"seconds": seconds / count, "suffixes": count, "steps": sum(steps) / count}))
