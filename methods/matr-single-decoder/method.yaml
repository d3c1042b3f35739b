summary: MATR with one decoder for both ends (Table 2)
class: ontal_bench.models.matr:Matr
ablation_of: matr
