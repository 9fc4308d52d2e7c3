# In a pod, nvidia-smi shows 47 GB in use and no process: the PID namespace hides the owner.
model: A6000
gpus: 4
driver: {version: 525.85.12}
engine: {name: rke2}
containers:
  - {name: notebook, command: jupyter-lab, cuda: "11.8", gpus: [0, 1, 2, 3]}
  - {name: llm-api, namespace: serving, cuda: "11.8", gpus: [0], uses: [{gpu: 0, mib: 47000}]}
inside: notebook
