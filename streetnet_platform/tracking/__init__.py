"""MLflow: runs, stored models and the registry."""
