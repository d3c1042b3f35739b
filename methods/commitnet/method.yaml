summary: "Our own method: constant cost per step, overlap scores, and a learned moment to commit"
class: ontal_bench.models.commitnet:CommitNet
