apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.nodemuster.io
spec:
  group: nodemuster.io
  scope: Cluster
  names: {kind: Pool, listKind: PoolList, plural: pools, singular: pool}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A set of nodes. Each joins by itself, once the pool's daemons are sure to run on it.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name != 'none' && size(self.metadata.name) <= 63
              message: a pool's name has at most 63 characters, and is not none
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                priority:
                  description: Of the pools that admit it, a node joins the highest, then the first by name.
                  type: integer
                  format: int32
                  minimum: -2147483648
                  maximum: 2147483647
                nodeSelectorTerms:
                  description: As in node affinity, on the node without any pool's labels. Absent means any node.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    properties:
                      matchExpressions:
                        type: array
                        maxItems: 64
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: &key
                              type: string
                              maxLength: 317
                              pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                            operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]}
                            values:
                              type: array
                              items: &value
                                type: string
                                maxLength: 63
                                pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                          x-kubernetes-validations:
                            - &values-suit-operator
                              rule: (has(self.values) && size(self.values) > 0) != (self.operator in ['Exists', 'DoesNotExist'])
                              message: Exists and DoesNotExist take no values, and the other operators need some
                            - rule: >-
                                !(self.operator in ['Gt', 'Lt']) ||
                                (has(self.values) && size(self.values) == 1 && self.values[0].matches('^[0-9]{1,19}$'))
                              message: Gt and Lt need exactly one integer
                      matchFields:
                        type: array
                        items:
                          type: object
                          required: [key, operator, values]
                          properties:
                            key: {type: string, enum: [metadata.name]}
                            operator: {type: string, enum: [In, NotIn]}
                            values: {type: array, minItems: 1, maxItems: 1, items: {type: string}}
                requiredDaemonSets:
                  description: These must be targeted, be able to run, and fit together.
                  type: array
                  maxItems: 256
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.name) != has(self.selector)
                        message: must have either a name or a selector
                    properties:
                      namespace:
                        <<: &name
                          type: string
                          maxLength: 253
                          pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                        default: default
                      name: *name
                      selector:
                        description: At least one of the DaemonSets with these labels.
                        type: object
                        properties:
                          matchLabels: {type: object, additionalProperties: *value}
                          matchExpressions:
                            type: array
                            maxItems: 64
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: *key
                                operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                                values: {type: array, items: *value}
                              x-kubernetes-validations: [*values-suit-operator]
                labels:
                  description: Put on members. One added later reaches them; a removal waits for a move.
                  type: object
                  maxProperties: 128
                  additionalProperties: *value
                  x-kubernetes-validations:
                    - rule: >-
                        self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      message: a key is not a valid label key
                    - rule: self.all(key, !key.matches('(^|[.])(kubernetes|k8s)[.]io/'))
                      message: Kubernetes' own domains (kubernetes.io, k8s.io) are refused; use your own
                    - rule: >-
                        self.all(key, !key.matches('^nodemuster[.]io/(pool|arch|variant|cpu-level|page-size|va-bits|atomics|board|site|provider|stack|accelerator[.](amd|coral|hailo|intel|nvidia))$'))
                      message: a label that the agent sets itself is refused
                    - rule: "!('apps.openyurt.io/nodepool' in self)"
                      message: apps.openyurt.io/nodepool is set by spec.openYurtNodePool
                taints:
                  description: Put on members, in the same write as the labels.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [key, effect]
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: *key
                      value: *value
                      effect:
                        description: NoExecute is refused, since joining would evict the node's pods.
                        type: string
                        enum: [NoSchedule, PreferNoSchedule]
                    x-kubernetes-validations:
                      - rule: self.key != 'nodemuster.io/not-ready'
                        message: this is the startup taint, which the agent only ever removes
                ignore:
                  description: Reason codes that only warn in this pool. Those about targeting have no effect here.
                  type: array
                  maxItems: 64
                  items: {type: string, maxLength: 63, pattern: '^[A-Z][A-Za-z0-9]*$'}
                openYurtNodePool:
                  <<: *name
                  maxLength: 63
                  description: Members also join this OpenYurt NodePool, once. That restarts their containers.
