apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

labels:
  - pairs:
      app.kubernetes.io/name: carpool
    includeSelectors: true

resources:
  - deployment.yaml
  - services.yaml
  - scaling.yaml

configMapGenerator:
  - name: carpool
    files: [carpool.yaml]

secretGenerator:
  - name: carpool
    files: [userlist.txt]

# A hash in the name would restart the pods at each change. Carpool reloads instead.
generatorOptions:
  disableNameSuffixHash: true
