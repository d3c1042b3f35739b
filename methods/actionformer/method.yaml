summary: "Offline: ActionFormer (ECCV 2022), a pyramid of local attention over the whole video"
class: ontal_bench.models.offline.actionformer:ActionFormer
