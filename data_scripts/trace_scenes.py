"""Ray-trace the 30 test and 10 validation scenes into runs/traced: half a CPU minute each."""

from tqdm import tqdm

from mfif_experiments.render import tracing

if __name__ == "__main__":
    for seed in tqdm([*tracing.VALIDATION_SEEDS, *tracing.TEST_SEEDS], "ray tracing", unit="scene"):
        tracing.ensure_scene_directory(seed)
