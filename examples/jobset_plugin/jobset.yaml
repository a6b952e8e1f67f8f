apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
spec:
  replicatedJobs:
    - name: leader
      template:
        spec:
          template:
            spec:
              containers:
                - name: leader
                  image: trainer
                  resources:
                    requests: {cpu: 2, memory: 4Gi}
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 4
          completions: 4
          template:
            spec:
              nodeSelector:
                nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
              containers:
                - name: worker
                  image: trainer
                  resources:
                    requests: {cpu: 16, memory: 128Gi}
                    limits: {nvidia.com/gpu: 8}
