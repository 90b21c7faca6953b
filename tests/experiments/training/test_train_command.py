"""`python -m mfif_experiments train`."""

import subprocess
import sys

from mfif_core.networks import storage

BLOCKED_MODULES = ["pandas", "matplotlib", "onnxruntime", "OpenImageIO", "pydensecrf", "joblib"]


def test_train_command_runs_without_optional_dependencies(tmp_path):
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({BLOCKED_MODULES}));"
        "from mfif_experiments.__main__ import main; sys.exit(main())"
    )
    arguments = ["train", "dtmnet", "--scale", "smoke", "--results", tmp_path]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    (path,) = tmp_path.glob("weights/*.safetensors")
    _, record = storage.load_tensors(path)
    expected_keys = {"format", "settings", "seed", "scale", "device", "commit", "versions", "data"}
    assert expected_keys <= set(record)
