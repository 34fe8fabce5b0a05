apiVersion: v2
name: extauthz
description: A rate-limit service for Envoy and Istio that needs no Redis
type: application
version: 0.1.0-dev
appVersion: 0.1.0-dev
kubeVersion: ">=1.27.0-0"
