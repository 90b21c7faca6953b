"""Replace nbval's kernel manager, for which it has no setting, by one that is safe in parallel."""

import nbval.kernel

from mfif_experiments.kernels import SocketKernelManager

nbval.kernel.KernelManager = SocketKernelManager
