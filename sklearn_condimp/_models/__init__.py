"""Reading tables, pipelines and ensembles: all that knows their shapes."""
