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
  - networkpolicy.yaml

configMapGenerator:
  - name: carpool
    files: [carpool.yaml]

secretGenerator:
  - name: carpool
    # Both are blank here, so nobody can log in until an overlay replaces them.
    files: [userlist.txt, dashboard-password]

# A hash in the name would restart the pods at each change. Carpool reloads instead.
generatorOptions:
  disableNameSuffixHash: true
