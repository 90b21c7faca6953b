"""The scores of a fused image and of a depth map.

`fusion.SCORES` lists the fusion scores. Each `compute_q_*` function takes the sources A and B and
any number of fused images, and gives one value for each fused image, so that the terms that depend
only on the sources are computed once. All of them are "gray levels": float64 arrays
(height, width) of whole numbers from 0 to 255, as `inputs.ScoreInputs` prepares them.

"The toolbox" is Zheng Liu's MATLAB code (zhengliu6699/imageFusionMetrics, d6f7f1a). The scores
reproduce it, including its departures from the papers, because published tables contain those.
"""
