"""Workers on other machines, through Dask.

    coordinator - ClusterPool - Hub == Dask scheduler == relay (a Dask task) - LocalPool - workers

A relay passes the messages of an ordinary LocalPool on unchanged, so the coordinator treats
remote workers as it does local ones. A "Dask worker" is Dask's process and stands for a machine;
a plain "worker" is one of ours, as in the sweep file's `workers`.
"""
