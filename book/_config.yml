title: Focus stacking and depth from focus
author: the mfif contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_build, results, traced, benchmarks/*, gpu-check.md]
execute:
  execute_notebooks: "off"  # papermill has run them: see build.py
bibtex_bibfiles: [references.bib]
launch_buttons:
  colab_url: ""
  binderhub_url: ""
sphinx:
  extra_extensions: [sphinx-mathjax-offline, sphinx.ext.autodoc, sphinx.ext.napoleon]
  config:
    autodoc_typehints: none
    bibtex_reference_style: author_year
    copybutton_prompt_is_regexp: true
    copybutton_prompt_text: '>>> |\.\.\. '
    default_role: code
    html_context: {default_mode: auto}
    html_extra_path: [extra]
    html_show_search_summary: false  # _static/search.js writes the snippets
    napoleon_use_ivar: true
    nb_code_prompt_hide: Hide the code
    nb_code_prompt_show: Show the code
