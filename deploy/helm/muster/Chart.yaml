apiVersion: v2
name: muster
description: Elastic Slurm clusters on Kubernetes, behind the API of AWS Parallel Computing Service
type: application
version: 0.2.0
kubeVersion: ">=1.30.0-0"
home: https://github.com/muster-hpc/muster
keywords: [slurm, hpc]
