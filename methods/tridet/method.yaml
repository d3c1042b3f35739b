summary: "Offline: TriDet (CVPR 2023), ActionFormer's pyramid with SGP blocks and the Trident head"
class: ontal_bench.models.offline.tridet:TriDet
