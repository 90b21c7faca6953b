"""What `mfif --help` imports."""

import subprocess
import sys


def test_parser_does_not_import_numpy():
    program = (
        "import sys, mfif_core.__main__, mfif_core.cli.main;"
        "mfif_core.cli.arguments.build_parser().format_help();"
        "print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
