//! A real Kubernetes API server for testing Crossplane providers.
