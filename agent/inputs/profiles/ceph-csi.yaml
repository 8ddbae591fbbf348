apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: ceph-csi}
spec:
  images:
    - quay.io/cephcsi/cephcsi
  rules:
    # CephFS and the provisioner have the same image. The node server loads the module itself.
    - checked: "3.13"
      when: [{arg: type, values: [rbd]}, {arg: nodeserver, values: ["true", "1", "t"]}]
      modules: [rbd]
      source: ceph/ceph-csi, internal/rbd/driver/driver.go
