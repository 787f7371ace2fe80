from contextlib import closing

import pytest
from hypothesis import settings
from support import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    with closing(Project(tmp_path)) as project:
        yield project
