"""Loads an inline function and calls it once, as Lambda's runtime would."""

import faulthandler
import gc
import importlib
import json
import logging
import os
import sys
import time
import traceback
import urllib.request

RAISED = 70  # exitRaised in failure.go


class Context:
    identity = None
    client_context = None

    def __init__(self, invocation):
        self.function_name = os.environ["AWS_LAMBDA_FUNCTION_NAME"]
        self.function_version = os.environ["AWS_LAMBDA_FUNCTION_VERSION"]
        self.memory_limit_in_mb = os.environ["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"]
        self.log_group_name = os.environ["AWS_LAMBDA_LOG_GROUP_NAME"]
        self.log_stream_name = os.environ["AWS_LAMBDA_LOG_STREAM_NAME"]
        self.invoked_function_arn = invocation["event"]["ServiceToken"]
        self.aws_request_id = invocation["event"]["RequestId"]
        self._deadline = time.monotonic() + invocation["seconds"]

    def get_remaining_time_in_millis(self):
        return max(0, int((self._deadline - time.monotonic()) * 1000))

    def log(self, message):
        sys.stdout.write(str(message))


def call(invocation_url):
    module, _, name = os.environ["_HANDLER"].rpartition(".")
    handler = getattr(importlib.import_module(module), name)
    # Asking for the event starts the clock, so loading the code is not counted.
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(invocation_url) as reply:
        invocation = json.load(reply)
    # A function that is about to be killed for its time shows where it is.
    faulthandler.dump_traceback_later(max(0.1, invocation["seconds"] - 0.25))
    handler(invocation["event"], Context(invocation))


def report(error):
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != os.path.join(os.environ["LAMBDA_TASK_ROOT"], "index.py"):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def main():
    # boto3 makes many objects and little garbage as it loads.
    gc.set_threshold(50_000)
    logging.basicConfig(stream=sys.stdout, format="[%(levelname)s] %(message)s")
    code = 0
    try:
        call(sys.argv.pop())
    except SystemExit as error:
        print(f"sys.exit({error.code!r})")
    except BaseException as error:
        report(error)
        code = RAISED
    # As on Lambda, threads that the function left are not waited for.
    os._exit(code)


main()
