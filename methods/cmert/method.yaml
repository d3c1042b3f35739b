summary: Context-enhanced memory-refined transformer (Pang et al., CVPR 2025), thresholded
class: ontal_bench.models.oad.method:OadMethod
