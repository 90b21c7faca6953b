"""Run the notebooks through papermill, then build the book or refresh their stored outputs."""

import argparse
import sys

from incremental_build import build_book
from publishing import build_publishable_book
from reproduction import compute_missing_results, reproduce_book
from stored_outputs import refresh_stored_outputs

#: The jobs that take no options, by their names on the command line.
JOBS_WITHOUT_OPTIONS = {
    "build": build_book,
    "publish": build_publishable_book,
    "refresh": refresh_stored_outputs,
    "complete": compute_missing_results,
}


def main() -> None:
    """Run the job that the command line names. Only `reproduce` uses the options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=[*JOBS_WITHOUT_OPTIONS, "reproduce"])
    parser.add_argument("--scale", default="cpu")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.job == "reproduce":
        try:
            reproduce_book(arguments.scale, arguments.device, arguments.seed)
        except KeyboardInterrupt:
            sys.exit("The completed results are stored: repeat the command to resume.")
    else:
        JOBS_WITHOUT_OPTIONS[arguments.job]()


if __name__ == "__main__":
    main()
