summary: Temporal smoothing transformer (Zhao and Krähenbühl, ECCV 2022), thresholded
class: ontal_bench.methods.oad.method:OadMethod
