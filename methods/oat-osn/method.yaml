summary: Online anchor transformer with its suppression network (Kim et al., ECCV 2022)
class: ontal_bench.models.oat:Oat
