apiVersion: v2
name: gpunode
description: Makes NVIDIA GPUs work in pods, and names the root cause when they do not
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.26.0-0"
keywords: [gpu, nvidia, device-plugin, cdi]
