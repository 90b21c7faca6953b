"""One module for each file format, built on the library that supports it best.

A reader has `read_pages(path)`, which reads only headers. A writer has
`write_file(file, image, tags)`. The modules are imported on first use, because importing a library
takes as long as decoding a frame.
"""
