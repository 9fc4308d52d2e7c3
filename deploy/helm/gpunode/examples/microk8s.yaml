# MicroK8s, where /var/lib/kubelet is a link.
kubelet:
  root: /var/snap/microk8s/common/var/lib/kubelet
  devicePlugins: /var/snap/microk8s/common/var/lib/kubelet/device-plugins
