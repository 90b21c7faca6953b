"""Commands that run outside the notebooks: `python -m mfif_experiments COMMAND`.

Each handler returns True on success, and its docstring is the command's help text. Handlers import
pandas and the ONNX exporter lazily, so that `train` runs on a machine that lacks them.
"""

import argparse
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from mfif_experiments.results import weights
from mfif_experiments.results.migration import migrate_results
from mfif_experiments.results.pool import JobsFailedError
from mfif_experiments.results.run import Run
from mfif_experiments.training import fitting
from mfif_experiments.training.recipes import catalogue
from mfif_stack.errors import InputError


def _build_run(args: argparse.Namespace) -> Run:
    """Return the run that the options of `_add_run_options` select."""
    results_directory = args.results or f"runs/{args.scale}/results"
    return Run(args.scale, args.seed, args.device, results_directory)


def _run_train(args: argparse.Namespace) -> bool:
    """Run one training, or resume it. It needs torch, safetensors, tqdm, OpenCV and skimage."""
    run = _build_run(args)
    recipe = run.build_recipe(args.name)
    weights_name = weights.get_weights_name(run, recipe)
    path = run.store.get_output_path(weights_name)
    migrate_results(Path(run.results))
    is_finished = path.exists() or weights.train_recipe(run, recipe, path, args.minutes)
    print(path if is_finished else "Out of time: run the same command to resume.")
    return True


def _run_fit(args: argparse.Namespace) -> bool:
    """Fine-tune a shipped network on a directory of sharp images, or train from random weights."""
    fitting.fit_network(
        args.method,
        args.image_directory,
        args.output,
        step_count=args.steps,
        fine_tune=not args.from_nothing,
        seed=args.seed,
        device=args.device,
    )
    print(f"Use it with --method {args.method} --weights {args.output}")
    return True


def _run_plan(args: argparse.Namespace) -> bool:
    """Profile each pending training, and print the time and memory that they need."""
    from mfif_experiments.plan import run_preflight_check

    return run_preflight_check(_build_run(args))


def _run_train_all(args: argparse.Namespace) -> bool:
    """Print the plan, then run or resume every training that the book needs."""
    from mfif_experiments.plan import run_preflight_check, train_required_recipes

    run = _build_run(args)
    migrate_results(Path(run.results))
    if not run_preflight_check(run):
        return False
    train_required_recipes(run)
    return True


def _run_export(args: argparse.Namespace) -> bool:
    """Export the shipped networks to ONNX."""
    from mfif_experiments.training.export import export_shipped_networks

    export_shipped_networks()
    return True


def _run_gpu_check(args: argparse.Namespace) -> bool:
    """Run every code path that uses a GPU, and write the report that the book includes."""
    from mfif_experiments.gpu_check import run_gpu_check

    run = Run("paper", device=args.device, results="runs/paper/results")
    return run_gpu_check(run)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that correspond to the fields of `Run`."""
    parser.add_argument("--scale", choices=list(catalogue.RECIPES_BY_SCALE), default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--results", help="the results directory (default: runs/SCALE/results)")


def _add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of the `fit` command."""
    parser.add_argument("method", choices=fitting.METHODS)
    parser.add_argument(
        "image_directory",
        metavar="folder",
        type=Path,
        help="all-in-focus images, in any format that mfif reads",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="the weights: a .safetensors file"
    )
    parser.add_argument(
        "--steps",
        type=int,
        help=f"default: {fitting.FINE_TUNING_STEP_COUNT}, "
        "or with --from-nothing as many as the shipped weights had",
    )
    parser.add_argument(
        "--from-nothing", action="store_true", help="do not start from the shipped weights"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")


def _build_parser() -> argparse.ArgumentParser:
    """Return the parser. Each command stores its function in the attribute `handler`."""
    parser = argparse.ArgumentParser(prog="python -m mfif_experiments")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        name: str, handler: Callable[[argparse.Namespace], bool]
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=handler.__doc__)
        subparser.set_defaults(handler=handler)
        return subparser

    train_parser = add_command("train", _run_train)
    _add_run_options(train_parser)
    train_parser.add_argument("name", choices=list(catalogue.CPU_RECIPES))
    train_parser.add_argument(
        "--minutes", type=float, default=float("inf"), help="stop after this long"
    )
    _add_fit_arguments(add_command("fit", _run_fit))
    _add_run_options(add_command("plan", _run_plan))
    _add_run_options(add_command("train-all", _run_train_all))
    add_command("export", _run_export)
    gpu_check_parser = add_command("gpu-check", _run_gpu_check)
    gpu_check_parser.add_argument("--device", default="cuda")
    return parser


def main(argv: list[str] | None = None) -> int:
    """Run one command. An expected error is printed to stderr without a traceback.

    Args:
        argv: The arguments without the program name; by default `sys.argv[1:]`.

    Returns:
        The exit status: 0 on success, 1 on failure and 130 after Ctrl-C.
    """
    args = _build_parser().parse_args(argv)
    try:
        return 0 if args.handler(args) else 1
    except (InputError, JobsFailedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted: run the same command to resume.", file=sys.stderr)
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
