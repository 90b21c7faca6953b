"""The `mfif` command line.

`arguments` defines the options, and `main` dispatches to the command's module (`fuse`, `depth`,
`score` or `compare`), which has `run_command(args)`. Only those modules may import NumPy, so that
`mfif --help` starts fast.
"""
