# These policies refuse a labelled object that would skip its queue. They need Kubernetes 1.30 or later, and
# apply to the namespaces with the label vecsched/admission=enforce.
#
# With --queue-label, replace vecsched/queue throughout. If the worker has another service account, replace
# system:serviceaccount:vecsched:vecsched-worker throughout.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: vecsched-jobs
spec:
  failurePolicy: Fail
  matchConstraints:
    # This matches an update if either the old or the new object has the label.
    objectSelector:
      matchExpressions:
        - {key: vecsched/queue, operator: Exists}
    resourceRules:
      - {apiGroups: [batch], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [jobs]}
      - {apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [jobsets]}
      - {apiGroups: [ray.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [rayjobs, rayclusters]}
      - {apiGroups: [sparkoperator.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [sparkapplications]}
      - {apiGroups: [kubeflow.org], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [pytorchjobs, mpijobs]}
      - {apiGroups: [trainer.kubeflow.org], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [trainjobs]}
  matchConditions:
    - name: not-the-worker
      expression: request.userInfo.username != 'system:serviceaccount:vecsched:vecsched-worker'
    # An operator may pass its object's labels on, as KubeRay does from a RayJob to its RayCluster.
    - name: not-a-part-of-another
      expression: >-
        !(oldObject == null ? object : oldObject).metadata.?ownerReferences.orValue([]).exists(owner,
          owner.?controller.orValue(false) && owner.kind in
          ['Job', 'JobSet', 'RayJob', 'RayCluster', 'SparkApplication', 'PyTorchJob', 'MPIJob', 'TrainJob'])
  variables:
    - name: field
      expression: "request.resource.group == 'kubeflow.org' ? 'spec.runPolicy.suspend' : 'spec.suspend'"
    - name: isSuspended
      expression: >-
        (request.resource.group == 'kubeflow.org' ? dyn(object).spec.?runPolicy.?suspend : dyn(object).spec.?suspend)
          .orValue(false)
    - name: isLabelled
      expression: "'vecsched/queue' in object.metadata.?labels.orValue({})"
    # It has the label and is not suspended, so it was admitted, or else it is older than these policies.
    - name: wasRunning
      expression: >-
        oldObject != null && 'vecsched/queue' in oldObject.metadata.?labels.orValue({}) &&
        !(request.resource.group == 'kubeflow.org' ? dyn(oldObject).spec.?runPolicy.?suspend : dyn(oldObject).spec.?suspend)
          .orValue(false)
    - name: released
      expression: "oldObject == null ? '' : oldObject.metadata.?annotations[?'vecsched/released'].orValue('')"
    # Kubernetes gives a Job that has no labels those of its template, which are meant for its pods.
    - name: queuesItsPods
      expression: >-
        oldObject == null && request.resource.group == 'batch' &&
        'vecsched/queue' in dyn(object).spec.template.?metadata.?labels.orValue({}) &&
        dyn(object).spec.template.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'vecsched/admission')
    - name: hasNewController
      expression: >-
        oldObject != null && object.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.?controller.orValue(false) && owner.kind in
          ['Job', 'JobSet', 'RayJob', 'RayCluster', 'SparkApplication', 'PyTorchJob', 'MPIJob', 'TrainJob'])
  validations:
    - expression: variables.isSuspended || variables.wasRunning || !variables.isLabelled || variables.queuesItsPods
      messageExpression: >-
        'only vecsched starts an object with the label vecsched/queue. Set ' + variables.field + ' to true.'
    - expression: variables.isLabelled || variables.released == ''
      message: vecsched has admitted this object, so the label vecsched/queue must stay. Create a new object.
    - expression: >-
        oldObject == null ||
        object.metadata.?annotations[?'vecsched/released'].orValue('') == variables.released
      message: only vecsched changes the annotation vecsched/released. Leave it as it is.
    - expression: "!variables.hasNewController"
      message: a queued object cannot become a part of another. Create a new object.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: vecsched-jobs
spec:
  policyName: vecsched-jobs
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {vecsched/admission: enforce}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: vecsched-pods
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    - name: not-the-worker
      expression: request.userInfo.username != 'system:serviceaccount:vecsched:vecsched-worker'
    - name: queued
      expression: >-
        [object, oldObject].exists(pod, pod != null &&
          pod.metadata.?labels.orValue({}).exists(key, key in ['vecsched/queue', 'vecsched/admitted']))
  variables:
    - name: gates
      expression: object.spec.?schedulingGates.orValue([]).map(gate, gate.name)
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
  validations:
    # The pods of an admitted object have the second label, and may have been given the first by its operator.
    - expression: >-
        'vecsched/queue' in variables.oldLabels || !('vecsched/queue' in variables.labels) ||
        'vecsched/admission' in variables.gates || 'vecsched/admitted' in variables.labels
      message: >-
        only vecsched starts a Pod with the label vecsched/queue. Add {name: vecsched/admission} to
        spec.schedulingGates.
    - expression: >-
        oldObject == null || oldObject.spec.?schedulingGates.orValue([]).all(gate,
          !(gate.name in ['vecsched/admission', 'vecsched/placement']) || gate.name in variables.gates)
      message: only vecsched removes its scheduling gates. Wait until it admits the pod, or delete the pod.
    - expression: >-
        oldObject == null || (
          ['vecsched/admitted', 'vecsched/pod-sets'].all(key, variables.labels[?key] == variables.oldLabels[?key]) &&
          ('vecsched/queue' in variables.labels || !('vecsched/queue' in variables.oldLabels)) &&
          object.metadata.?annotations[?'vecsched/released'] == oldObject.metadata.?annotations[?'vecsched/released'])
      message: vecsched counts this pod by its labels and annotations. Leave those of vecsched in place.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: vecsched-pods
spec:
  policyName: vecsched-pods
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {vecsched/admission: enforce}
---
# vecsched admits the pods and the Jobs that these kinds make, so the label has an effect only in a template.
# Without this policy they would skip the queue, or be refused later, where their owner does not see it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: vecsched-templates
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs]}
  matchConditions:
    # An operator may pass its object's labels on.
    - name: not-a-part-of-another
      expression: "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))"
  variables:
    - name: isCronJob
      expression: request.resource.group == 'batch'
    - name: template
      expression: "variables.isCronJob ? dyn(object).spec.jobTemplate : dyn(object).spec.template"
    - name: pod
      expression: "variables.isCronJob ? variables.template.spec.template : variables.template"
    - name: isLabelled
      expression: >-
        [dyn(object), variables.template, variables.pod].exists(part,
          'vecsched/queue' in part.?metadata.?labels.orValue({}))
    # One that is older than this policy can still be scaled, paused and deleted.
    - name: isUnchanged
      expression: >-
        oldObject != null &&
        oldObject.metadata.?labels[?'vecsched/queue'] == object.metadata.?labels[?'vecsched/queue'] &&
        variables.template == (variables.isCronJob ? dyn(oldObject).spec.jobTemplate : dyn(oldObject).spec.template)
    - name: queuesItsPods
      expression: >-
        'vecsched/queue' in variables.pod.?metadata.?labels.orValue({}) &&
        variables.pod.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'vecsched/admission')
    - name: queuesItsJobs
      expression: >-
        variables.isCronJob && 'vecsched/queue' in variables.template.?metadata.?labels.orValue({}) &&
        variables.template.spec.?suspend.orValue(false)
  validations:
    - expression: "!variables.isLabelled || variables.isUnchanged || variables.queuesItsPods || variables.queuesItsJobs"
      messageExpression: >-
        variables.isCronJob ?
        'vecsched admits the Jobs of a CronJob. Put the label vecsched/queue in spec.jobTemplate.metadata.labels, ' +
        'and set spec.jobTemplate.spec.suspend to true.' :
        'vecsched admits the pods of this kind. Put the label vecsched/queue in spec.template.metadata.labels, ' +
        'and add {name: vecsched/admission} to spec.template.spec.schedulingGates.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: vecsched-templates
spec:
  policyName: vecsched-templates
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {vecsched/admission: enforce}
