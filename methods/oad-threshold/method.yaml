summary: Plain frame classifier with causal smoothing and a threshold
class: ontal_bench.models.oad.method:OadMethod
