apiVersion: nodemuster.io/v1
kind: DaemonProfile
metadata: {name: aws-node}
spec:
  images:
    - amazon-k8s-cni-init
    - public.ecr.aws/eks/amazon-k8s-cni-init
  rules:
    - checked: "1.23"
      needs: nodemuster.io/provider=aws
      source: aws/amazon-vpc-cni-k8s, cmd/aws-vpc-cni-init/main.go
      fix: It runs only on an EC2 instance
