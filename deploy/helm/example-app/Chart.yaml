apiVersion: v2
name: example-app
description: An application with memsieve as its sidecar
version: 0.1.0
dependencies:
  - name: memsieve
    version: 0.1.0
    repository: file://../memsieve
