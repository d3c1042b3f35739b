summary: "Offline: G-TAD (CVPR 2020), a graph over steps that scores every interval, and a classifier"
class: ontal_bench.models.two_stage.g_tad.method:GTad
