"""Where workers run: on this machine, on a Dask cluster or in Slurm jobs."""
