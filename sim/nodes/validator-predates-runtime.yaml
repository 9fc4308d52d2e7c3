# After a move to containerd the validator crash-loops. Its sandbox was made before nvidia became the
# default handler, and a pod keeps its sandbox's runtime.
model: T4
engine: {configured: 900, started: 905}
containers:
  - name: nvidia-operator-validator-7xk2p
    namespace: gpu-operator
    container: toolkit-validation
    state: crash-looping
    pod_started: 120
    injection: none
    log:
      - 'time="2024-03-11T09:14:02Z" level=info msg="Error: error validating toolkit installation: exec: \"nvidia-smi\": executable file not found in $PATH"'
  - {name: train-0, gpus: [1], uses: [{gpu: 1, mib: 9000}]}
