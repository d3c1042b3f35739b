summary: Frame classifier that reads its own past outputs (Tang et al., 2022)
class: ontal_bench.models.oad.method:OadMethod
