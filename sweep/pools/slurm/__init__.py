"""Slurm jobs that join a Dask scheduler in the coordinator. pools/dask does the rest."""
