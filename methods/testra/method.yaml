summary: Temporal smoothing transformer (Zhao and Krähenbühl, ECCV 2022), thresholded
class: ontal_bench.models.oad.method:OadMethod
