# A kubelet that runs with --root-dir=/data/kubelet.
kubelet:
  root: /data/kubelet
  # Only if /var/lib/kubelet is a link to it:
  # devicePlugins: /data/kubelet/device-plugins
