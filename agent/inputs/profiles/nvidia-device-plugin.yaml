apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: nvidia-device-plugin}
spec:
  images:
    - nvcr.io/nvidia/k8s-device-plugin
  rules:
    # Only the device is asked for, since an operator may bring the driver later. WSL shows no PCI device.
    - checked: "0.20"
      unless:
        - {env: FAIL_ON_INIT_ERROR, values: ["false", "0", "f"]}
        - {env: GFD_FAIL_ON_INIT_ERROR, values: ["false", "0", "f"]}
        - {arg: fail-on-init-error, values: ["false", "0", "f"]}
        - {env: CONFIG_FILE}
        - {arg: config-file}
      exceptKernels: ["*-microsoft-*"]
      needs: nodemuster.io/accelerator.nvidia=true
      source: NVIDIA/k8s-device-plugin, internal/plugin/factory.go
