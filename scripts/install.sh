#!/usr/bin/env bash
# Install the versions of uv.lock. The Makefile calls this as: install.sh UV ENVIRONMENT TORCH_BUILD
#
# uv.lock holds PyPI's torch, which brings several gigabytes of CUDA libraries. So torch is
# installed separately, in the build that TORCH_BUILD names: cpu, cuda, cu126 or pypi.
set -euo pipefail
uv=$1
export UV_PROJECT_ENVIRONMENT=$2
torch_build=$3
# Where Python cannot write bytecode, as in many containers, it would compile torch at every import.
export UV_COMPILE_BYTECODE=1
python=$UV_PROJECT_ENVIRONMENT/bin/python

fail() {
  echo "$1" >&2
  exit 1
}

# PyPI's torch is built for CUDA 13, which needs driver 580 and compute capability 7.5 (Turing).
# The build for CUDA 12.6 needs driver 525, and runs on compute capabilities up to 9.0 (Hopper).
select_cuda_build() {
  { nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null || true; } |
    awk -F, '
      { minimum = $2 + 0 > 9.0 ? 580 : 525 }
      $1 + 0 < minimum { outdated = "NVIDIA driver " $1 " is too old: update it to " minimum }
      $1 + 0 < 580 || $2 + 0 < 7.5 { needs_cu126 = 1 }
      END {
        if (outdated) { print outdated ", or use DEVICE=cpu." > "/dev/stderr"; exit 1 }
        print (NR && !needs_cu126) ? "pypi" : "cu126"
      }'
}

install_packages() {
  "$uv" pip install --quiet --python "$python" "$@"
}

# Try the configured package index first, and then PyTorch's own.
install_torch_build() {
  local arguments=("torch==$torch_version+$1" --constraints "$constraints")
  install_packages "${arguments[@]}" 2>/dev/null ||
    UV_HTTP_RETRIES=1 install_packages "${arguments[@]}" --torch-backend "$1" 2>/dev/null
}

install_pypi_torch() {
  "$uv" sync --quiet --frozen --inexact --extra dev --reinstall-package torch
}

read -r compiler _ <<<"${CXX:-c++}"
command -v "$compiler" >/dev/null ||
  fail "pydensecrf2 needs a C++ compiler, but '$compiler' was not found (Debian: apt install g++)."
if [ "$torch_build" = cuda ]; then
  torch_build=$(select_cuda_build)
fi

echo "Installing into $UV_PROJECT_ENVIRONMENT. The first installation takes a few minutes."
constraints=$(mktemp)
trap 'rm -f "$constraints"' EXIT
"$uv" export --quiet --frozen --extra dev --no-hashes --no-emit-project >"$constraints"
torch_version=$(sed -n 's/^torch==\([0-9.]*\).*/\1/p' "$constraints")

"$uv" sync --quiet --frozen --inexact --only-group crf
"$uv" export --quiet --frozen --extra dev --no-default-groups --prune torch |
  install_packages --requirements -

case $torch_build in
  pypi) install_pypi_torch ;;
  cpu)
    # A CUDA build also runs on the CPU, so an installed one of the locked version is kept.
    if ! install_packages --no-index --dry-run "torch==$torch_version" 2>/dev/null &&
      ! install_torch_build cpu; then
      echo "No package index within reach has a CPU build of torch, so PyPI's build is installed."
      install_pypi_torch
    fi
    ;;
  *)
    install_torch_build "$torch_build" ||
      fail "torch $torch_version+$torch_build is not available: check the network, or use TORCH=pypi."
    ;;
esac
