import parsl
from parsl.addresses import address_by_interface
from parsl.executors import HighThroughputExecutor
from parsl.providers import SlurmProvider


@parsl.python_app
def size():
    import os

    return os.environ["PARSL_WORKER_COUNT"], os.process_cpu_count()


# With no number of workers given, Parsl starts one for each core.
executor = HighThroughputExecutor(provider=SlurmProvider(init_blocks=1, max_blocks=1), address=address_by_interface("eth0"))
with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
    print(*size().result())
