summary: Two switches and an interval classifier (Kang et al., ECCV 2024)
class: ontal_bench.models.actionswitch:ActionSwitch
