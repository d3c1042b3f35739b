summary: "Offline: P-GCN (ICCV 2019), graph convolutions over BSN-style proposals"
class: ontal_bench.models.two_stage.refiners.p_gcn:PGcn
