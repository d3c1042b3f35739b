summary: MATR that stores every segment (Table 2)
class: ontal_bench.models.matr:Matr
ablation_of: matr
