apiVersion: v2
name: memsieve
description: A memory firewall for AI agents, as a shared service or as a sidecar
version: 0.1.0
appVersion: 0.1.0
# For native sidecars, and a preStop hook that sleeps.
kubeVersion: ">=1.30.0-0"
