"""Workers on other machines, through Dask.

    coordinator - ClusterPool - Hub == Dask scheduler == relay (a Dask task) - LocalPool - slots

A relay passes the messages of an ordinary LocalPool on unchanged, so the coordinator treats
remote slots as it does local ones. A "Dask worker" is Dask's process and stands for a machine;
a plain "worker" is one of ours, as in the sweep file's `workers`.
"""
