summary: Memory-and-anticipation transformer (Wang et al., ICCV 2023), thresholded
class: ontal_bench.models.oad.method:OadMethod
