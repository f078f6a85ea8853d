import gin
import pytest
from hypothesis import settings

from tfrl import runtime

runtime.prepare()
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _clean_gin():
    gin.clear_config()
