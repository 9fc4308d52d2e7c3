# Every node offers its GPUs to claims. With `mode: plugin` and `dra.enabled`, only those labelled gpunode/mode=dra do.
mode: dra
