"""Reading fitted models: their pipelines, trees, bags and predictions."""
