summary: MATR without a memory (Table 3)
class: ontal_bench.models.matr:Matr
ablation_of: matr
