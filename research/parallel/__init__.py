"""Running trials on threads, processes or a Dask cluster."""
