import gc
import importlib

import gin
import pytest
from hypothesis import settings

from tfrl import runtime

runtime.prepare()
tf = importlib.import_module("tensorflow")
gc.freeze()  # Otherwise each full collection goes through all of the libraries' objects.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _clean_gin():
    gin.clear_config()
