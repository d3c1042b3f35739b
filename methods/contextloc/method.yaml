summary: "Offline: ContextLoc (ICCV 2021), P-GCN with local and global context"
class: ontal_bench.models.two_stage.refiners.contextloc:ContextLoc
