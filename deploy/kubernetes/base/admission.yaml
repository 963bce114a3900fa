# A "wish" is any berth/ annotation, in any letter case, but the three that berth writes: plan, placement and retry.
# pods/status and Bindings are matched too, because both can change a pod's annotations.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-scheduler-name
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status]}
      # A template is refused too, or its author would find the error only in a controller's Events.
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
    # A static pod meets no scheduler, and the agent reads its wishes from its mirror.
    - name: not-a-mirror
      expression: |-
        !('system:nodes' in request.userInfo.groups &&
          'kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))
  variables:
    # The new pod or template, and then the old one if there is one.
    - name: pods
      expression: |-
        (oldObject == null ? [object] : [object, oldObject]).map(o,
          has(o.spec.jobTemplate) ? o.spec.jobTemplate.spec.template : has(o.spec.template) ? o.spec.template : o)
    - name: astray
      expression: |-
        variables.pods.map(pod, pod.spec.schedulerName != 'berth' &&
          pod.?metadata.?annotations.orValue({}).exists(key,
            key.lowerAscii().startsWith('berth/') && !(key in ['berth/plan', 'berth/placement', 'berth/retry'])))
  validations:
    # What was astray before berth came can still be updated, and so lose its finalizers.
    - expression: "!variables.astray[0] || (size(variables.astray) == 2 && variables.astray[1])"
      message: "a pod with berth/ annotations needs schedulerName: berth"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-scheduler-name
spec: {policyName: berth-scheduler-name, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-annotations
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
  variables:
    - {name: new, expression: "object.metadata.?annotations.orValue({})"}
    - {name: old, expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"}
    - name: changed
      expression: |-
        variables.new.filter(key, key.lowerAscii().startsWith('berth/') &&
                                  variables.new[?key] != variables.old[?key]) +
        variables.old.filter(key, key.lowerAscii().startsWith('berth/') && !(key in variables.new))
    - {name: binding, expression: "request.kind.kind == 'Binding'"}
  validations:
    - expression: |-
        !('berth/plan' in variables.changed) ||
        (variables.binding && request.userInfo.username == 'system:serviceaccount:berth-system:berth-scheduler')
      message: only berth's scheduler writes berth/plan; leave it out of a copy of a pod
    - expression: |-
        !('berth/placement' in variables.changed) ||
        request.userInfo.username == 'system:serviceaccount:berth-system:berth-agent'
      message: only berth's agent writes berth/placement; leave it out of a copy of a pod
    - expression: |-
        !(variables.binding || (oldObject != null && has(oldObject.spec.nodeName))) ||
        variables.changed.all(key, key in ['berth/plan', 'berth/placement', 'berth/retry'])
      message: a pod's berth/ annotations cannot change once it is bound; replace the pod
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-annotations
spec: {policyName: berth-annotations, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-own-patches
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status, nodes]}
  matchConditions:
    - name: by-the-agent
      expression: "request.userInfo.username == 'system:serviceaccount:berth-system:berth-agent'"
  variables:
    - {name: node, expression: "request.kind.kind == 'Node'"}
    - {name: new, expression: "object.metadata.?annotations.orValue({})"}
    - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: own, expression: "variables.node ? ['berth/machine', 'berth/grants'] : ['berth/placement']"}
  validations:
    # The token of a pod names the pod's Node.
    - expression: |-
        (variables.node ? object.metadata.name : dyn(object).spec.?nodeName.orValue('')) in
          request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: an agent may change only its own Node and the pods on it
    - expression: |-
        variables.new.all(key, key in variables.own || variables.new[?key] == variables.old[?key]) &&
        variables.old.all(key, key in variables.own || key in variables.new) &&
        object.spec == oldObject.spec &&
        dyn(object).?status == dyn(oldObject).?status &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences
      message: berth may change nothing but its own annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-own-patches
spec: {policyName: berth-own-patches, validationActions: [Deny]}
