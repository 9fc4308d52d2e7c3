# Spark reports what looks like a CUDA mismatch. Image 11.8 runs well on driver 580, but containerd has
# no nvidia handler, so the driver never reaches the pod.
model: P100
gpus: 4
driver: {version: 580.105.08}
engine: {handler: none}
containers:
  - name: exec-1
    namespace: spark
    container: executor
    command: java org.apache.spark.executor.CoarseGrainedExecutorBackend
    cuda: "11.8"
    log:
      - "ai.rapids.cudf.CudaException: cudaErrorInsufficientDriver CUDA driver version is insufficient for CUDA runtime version"
