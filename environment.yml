# conda-forge provides Python and a compiler. While this environment is active, `make` installs
# the versions of uv.lock into it, in place of .venv. Binder also reads this file: see postBuild.
name: mfif
channels: [conda-forge]
dependencies:
  - python=3.14
  - cxx-compiler
  - make
  - pip
