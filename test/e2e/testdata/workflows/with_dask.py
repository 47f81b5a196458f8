import os

from dask_jobqueue import SLURMCluster
from distributed import Client


def size():
    from dask.system import cpu_count
    from distributed.system import memory_limit

    return cpu_count(), os.cpu_count(), memory_limit() >> 20


if __name__ == "__main__":
    with SLURMCluster(cores=1, memory="400MB", scheduler_options={"dashboard_address": None}) as cluster, Client(cluster) as client:
        cluster.scale(jobs=1)
        print(*client.submit(size).result(), sum(client.nthreads().values()))
