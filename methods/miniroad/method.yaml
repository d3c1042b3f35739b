summary: One GRU, trained on the last step of each window (An et al., ICCV 2023), thresholded
class: ontal_bench.models.oad.method:OadMethod
