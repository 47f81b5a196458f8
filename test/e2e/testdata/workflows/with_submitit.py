import os

import submitit


def size():
    return os.process_cpu_count(), submitit.JobEnvironment().num_tasks


executor = submitit.AutoExecutor(folder="submitit", cluster="slurm")
executor.update_parameters(timeout_min=5, cpus_per_task=1)
print(*executor.submit(size).result())
