summary: History-augmented anchor transformer (Reza et al., ECCV 2024)
class: ontal_bench.models.hat:Hat
