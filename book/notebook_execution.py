"""Execute the notebooks with papermill, and write their executed copies into a book directory.

papermill and the library are imported on first use, so that a build with nothing to do is fast.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from book_paths import NOTEBOOK_PATHS, get_page_path

#: The maximum number of notebooks that run at the same time, each in its own kernel process.
MAX_KERNEL_COUNT = 8
#: The tag of the cell in which papermill assigns the parameters.
INJECTED_PARAMETERS_TAG = "injected-parameters"


def execute_notebook(notebook_path: Path, output_path: Path, parameters: dict[str, Any]) -> None:
    """Execute a notebook, write it without papermill's metadata, and print the elapsed time.

    Args:
        notebook_path: The source notebook, which is not modified.
        output_path: The file for the executed copy. Its directory is created if necessary.
        parameters: Values that override those of the cell tagged `parameters`.

    Raises:
        papermill.PapermillExecutionError: A cell raised an exception.
    """
    import nbformat
    import papermill

    from mfif_experiments.kernels import AsyncSocketKernelManager

    start_time = time.monotonic()
    notebook = papermill.execute_notebook(
        notebook_path,
        None,
        parameters,
        progress_bar=False,
        kernel_manager_class=AsyncSocketKernelManager,
        stderr_file=sys.stderr,
        extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
    )
    for cell in notebook.cells:
        cell.metadata.pop("papermill", None)
        cell.metadata.pop("execution", None)
        if INJECTED_PARAMETERS_TAG in cell.metadata.tags:
            cell.metadata.tags.append("remove-cell")
        if cell.cell_type == "code":
            # stderr holds progress bars, which were already forwarded to the terminal.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    del notebook.metadata["papermill"]
    output_path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, output_path)
    elapsed_seconds = time.monotonic() - start_time
    print(f"{notebook_path.stem}: {elapsed_seconds:.0f} s", flush=True)


def execute_with_shipped_results(notebook_paths: list[Path], book_directory: Path) -> None:
    """Execute notebooks in parallel on the shipped results, which require no training.

    Args:
        notebook_paths: The source notebooks.
        book_directory: The directory that receives the executed copies.

    Raises:
        papermill.PapermillExecutionError: A cell raised an exception, as for a missing result.
    """

    def write_page(notebook_path: Path) -> None:
        page_path = get_page_path(notebook_path, book_directory)
        execute_notebook(notebook_path, page_path, {"results": "shipped"})

    os.environ["OMP_NUM_THREADS"] = "1"
    kernel_count = min(os.process_cpu_count() or 1, MAX_KERNEL_COUNT)
    with ThreadPoolExecutor(kernel_count) as executor:
        list(executor.map(write_page, notebook_paths))


def execute_sequentially(
    book_directory: Path, parameters: dict[str, Any], journal_path: Path
) -> None:
    """Execute every notebook, one at a time, and let each compute the results that it lacks.

    They do not run in parallel, because each uses all cores and some measure time. The training
    notebooks run first. A failure does not prevent later notebooks from storing their results.

    Args:
        book_directory: The directory that receives the executed copies.
        parameters: The papermill parameters of every notebook.
        journal_path: The file that lists the name and path of each result that was used. It exists
            afterwards only if every notebook succeeded.

    Raises:
        SystemExit: At least one notebook failed. The message lists the failures.
    """
    from papermill import PapermillExecutionError

    from mfif_experiments.results.store import JOURNAL_VARIABLE

    journal_path.parent.mkdir(parents=True, exist_ok=True)
    journal_path.unlink(missing_ok=True)
    temporary_path = journal_path.with_suffix(".unfinished")
    temporary_path.write_text("", encoding="utf-8")
    os.environ[JOURNAL_VARIABLE] = str(temporary_path)
    failures = []
    notebook_paths = sorted(NOTEBOOK_PATHS, key=lambda path: "training" not in path.name)
    for number, notebook_path in enumerate(notebook_paths, 1):
        print(f"Notebook {number} of {len(notebook_paths)}", flush=True)
        page_path = get_page_path(notebook_path, book_directory)
        try:
            execute_notebook(notebook_path, page_path, parameters)
        except PapermillExecutionError as error:
            failures.append(f"{notebook_path.stem}: {error.ename}: {error.evalue}")
    if failures:
        advice = "The completed results are stored: repeat the command to resume."
        sys.exit("\n".join([*failures, advice]))
    temporary_path.rename(journal_path)
