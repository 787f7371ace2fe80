"""The private names of multiprocessing still do their jobs."""

import subprocess
import sys

TASKS = """
    import multiprocessing, os, sys
    from multiprocessing import resource_tracker
    from sweep.internals.multiprocessing import become_main_process

    def describe(connection):
        connection.send([os.getppid(), os.environ["PLACE"]])
        sys.exit(7)

    def start_afresh():
        inherited = resource_tracker.getfd()
        become_main_process()
        print(multiprocessing.current_process().name, multiprocessing.parent_process())
        print(multiprocessing.Process().name, resource_tracker.getfd() != inherited)
"""


def run(project, script):
    project.write("tasks.py", TASKS)
    command = [sys.executable, project.write("script.py", script)]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, timeout=60)
    assert not done.stderr
    return done.stdout.split()


def test_a_server_of_our_own_forks_without_importing_the_script_again(project):
    script = """
        import multiprocessing, os, socket, subprocess, sys
        import tasks
        from sweep.internals.multiprocessing import ForkClient, ForkContext

        print("imported")
        listener, (theirs, alive) = socket.socket(socket.AF_UNIX), os.pipe()
        listener.bind("socket")
        listener.listen()
        given, client = (listener.fileno(), theirs), ForkClient("socket", alive)
        code = f"from sweep.internals.multiprocessing import *; serve_forks(*{given}, {client.key})"
        environment = os.environ | {"PLACE": "server"}
        server = subprocess.Popen([sys.executable, "-c", code], pass_fds=given, env=environment)
        listener.close()

        here, there = multiprocessing.Pipe()
        context = ForkContext(client)
        context.Process(target=tasks.describe, args=[there]).start()
        context.process.join()
        print(here.recv() == [server.pid, "server"], context.process.exitcode)
        os.close(alive)
        print(server.wait())
    """
    assert run(project, script) == ["imported", "True", "7", "0"]


def test_the_tracker_frees_a_semaphore_in_silence(project):
    script = """
        import multiprocessing, os
        from sweep.internals.multiprocessing import start_quiet_tracker

        start_quiet_tracker()
        lock = multiprocessing.get_context("spawn").Lock()
        os._exit(0)
    """
    assert run(project, script) == []


def test_a_fork_can_pass_for_the_main_process(project):
    script = """
        import multiprocessing, tasks

        multiprocessing.get_context("fork").Process(target=tasks.start_afresh).start()
    """
    assert run(project, script) == ["MainProcess", "None", "Process-1", "True"]
