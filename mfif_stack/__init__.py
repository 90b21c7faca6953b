"""From files to aligned frames. This package knows no fusion method, network or metric.

A stack passes through four steps, each once::

    source = FrameSource(stack)                    # source.py
    plan = analyze_stack(source)                   # analysis/: modality, outliers, order, reference
    alignment = estimate_alignment(source, plan)   # alignment/: transforms, flow fields, gains
    frames = iter_aligned_frames(source, plan, alignment)
"""
