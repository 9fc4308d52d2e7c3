# Eight H100s on an NVSwitch board, with two pods at work.
name: hgx-3
model: H100
gpus: 8
driver: {version: 570.172.08, flavour: open}
containers:
  - name: train-0
    cuda: "12.8"
    gpus: [0, 1]
    uses: [{gpu: 0, mib: 61440}, {gpu: 1, mib: 61440}]
  - name: llm-api
    namespace: serving
    command: vllm serve
    gpus: [4]
    uses: [{gpu: 4, mib: 73000, utilization: 35}]
