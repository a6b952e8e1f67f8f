apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: churn
spec:
  runPolicy: {activeDeadlineSeconds: 7200}
  xgbReplicaSpecs:
    Master:
      template:
        spec:
          containers:
            - name: xgboost
              image: trainer
              resources:
                requests: {cpu: 2, memory: 4Gi}
    Worker:
      replicas: 8
      template:
        spec:
          nodeSelector:
            nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
          containers:
            - name: xgboost
              image: trainer
              resources:
                requests: {cpu: 16, memory: 128Gi}
                limits: {nvidia.com/gpu: 8}
