# A database with an owner, an extension, and two roles that may connect to it. The objects can be applied in any order.
# First create the Secrets that they name:
#   kubectl create secret generic postgres --from-file=password --from-file=ca.crt
#   kubectl create secret generic reports-password --from-file=password=reports-password
apiVersion: postgres.m.example.org/v1alpha1
kind: Grant
metadata: {name: shop-readers}
spec:
  providerConfigRef: {kind: ProviderConfig, name: default}
  forProvider:
    roleRefs: [{name: reports}, {name: audit}]
    databaseRef: {name: shop}
    privileges: [CONNECT, TEMPORARY]
---
apiVersion: postgres.m.example.org/v1alpha1
kind: Extension
metadata: {name: shop-citext}
spec:
  providerConfigRef: {kind: ProviderConfig, name: default}
  forProvider:
    extension: citext
    databaseRef: {name: shop}
---
apiVersion: postgres.m.example.org/v1alpha1
kind: Database
metadata: {name: shop}
spec:
  providerConfigRef: {kind: ProviderConfig, name: default}
  forProvider:
    ownerRef: {name: shop}
    encoding: utf-8
---
apiVersion: postgres.m.example.org/v1alpha1
kind: Role
metadata: {name: shop}
spec:
  providerConfigRef: {kind: ProviderConfig, name: default}
  forProvider: {connectionLimit: 20}
  writeConnectionSecretToRef: {name: shop}
---
apiVersion: postgres.m.example.org/v1alpha1
kind: Role
metadata: {name: reports}
spec:
  providerConfigRef: {kind: ProviderConfig, name: default}
  forProvider:
    passwordSecretRef: {name: reports-password, key: password}
---
apiVersion: postgres.m.example.org/v1alpha1
kind: Role
metadata: {name: audit}
spec:
  providerConfigRef: {kind: ProviderConfig, name: default}
  forProvider: {login: false}
---
apiVersion: postgres.m.example.org/v1alpha1
kind: ProviderConfig
metadata: {name: default}
spec:
  host: localhost
  port: 5432
  username: provisioner
  passwordSecretRef: {name: postgres, key: password}
