"""The private names by which Python starts and ends a script still do their jobs."""

import subprocess
import sys

ENDING = """
    import atexit, gc, gzip, os, sys, tempfile, threading, time
    from sweep.internals import python

    class Last:
        def __del__(self):
            print("variable")

    parents = [tempfile.TemporaryDirectory(prefix="parents", dir=".")]
    sys.parents = parents
    gc.freeze()
    python.disown_finalizers()
    sys.own = tempfile.TemporaryDirectory(prefix="own", dir=".")
    last = Last()
    atexit.register(print, "atexit")
    threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
    sys.unclosed = open("text", "w")
    sys.unclosed.write("kept")
    python.shut_down(sys.modules["__main__"])
    os._exit(0)
"""


def output_of(project, script):
    command = [sys.executable, project.write("script.py", script)]
    return subprocess.check_output(command, cwd=project.root, text=True).split()


def test_shutting_down_finishes_what_the_script_began_and_not_what_it_inherited(project):
    assert output_of(project, ENDING) == ["thread", "atexit", "variable"]
    assert (project.root / "text").read_text() == "kept"
    assert list(project.root.glob("parents*")) and not list(project.root.glob("own*"))


def test_a_module_that_was_run_is_still_the_main_one(project):
    project.write("tool.py", "import sys\nseen = __name__, sys.argv[0] == __file__")
    script = """
        from sweep.internals.python import run_module_as_main

        run_module_as_main("tool")
        import __main__
        print(*__main__.seen)
    """
    assert output_of(project, script) == ["__main__", "True"]
