import os
import stat

import numpy as np
import pytest
from safetensors.numpy import save_file

from longdoc.base.files import atomic


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_weights_are_as_readable_as_the_users_other_files(tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        with atomic(tmp_path / "model") as scratch:
            scratch.mkdir()
            save_file({"weights": np.zeros(1)}, scratch / "model.safetensors")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "model" / "model.safetensors").stat().st_mode) == mode
