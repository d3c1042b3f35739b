summary: Memory-augmented transformer (Song et al., ECCV 2024)
class: ontal_bench.models.matr:Matr
