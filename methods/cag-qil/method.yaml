summary: Actionness grouped by a Q-imitation agent (Kang et al., ICCV 2021)
class: ontal_bench.models.oad.method:OadMethod
