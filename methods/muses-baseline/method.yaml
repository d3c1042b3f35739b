summary: "Offline: the MUSES baseline (CVPR 2021), multi-scale convolutions under BSN-style proposals"
class: ontal_bench.models.two_stage.refiners.muses:MusesBaseline
